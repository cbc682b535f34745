package cuda

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend/cuda/cache"
	"github.com/gorgems/gorgems/internal/errs"
)

// nvrtcAPI is the part of nvrtc.h that is used.
type nvrtcAPI struct {
	Version              function `c:"nvrtcVersion"`
	GetNumSupportedArchs function `c:"nvrtcGetNumSupportedArchs"`
	GetSupportedArchs    function `c:"nvrtcGetSupportedArchs"`
	GetErrorString       function `c:"nvrtcGetErrorString"`
	CreateProgram        function `c:"nvrtcCreateProgram"`
	DestroyProgram       function `c:"nvrtcDestroyProgram"`
	CompileProgram       function `c:"nvrtcCompileProgram"`
	GetProgramLogSize    function `c:"nvrtcGetProgramLogSize"`
	GetProgramLog        function `c:"nvrtcGetProgramLog"`
	GetCUBINSize         function `c:"nvrtcGetCUBINSize"`
	GetCUBIN             function `c:"nvrtcGetCUBIN"`
}

// Division and roots are IEEE, subnormals are kept, and no multiplication is contracted with an addition: that
// would make a fused step differ from its parts.
var exactFlags = []string{"--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"}

// compiler is one version of NVRTC.
type compiler struct {
	*nvrtcAPI
	major, minor int
	first        sync.Once
}

// loadCompiler returns the first NVRTC that knows a compute capability, such as 90.
func loadCompiler(majors []int, capability int) (*compiler, error) {
	return load(nvrtcLibrary, majors, func(path string) (*compiler, error) {
		api, err := bind[nvrtcAPI](path)
		if err != nil {
			return nil, err
		}
		var major, minor, count int32
		api.Version.call(uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
		api.GetNumSupportedArchs.call(uintptr(unsafe.Pointer(&count)))
		known := make([]int32, max(count, 1))
		api.GetSupportedArchs.call(uintptr(unsafe.Pointer(&known[0])))
		if !slices.Contains(known, int32(capability)) {
			return nil, fmt.Errorf("%s is NVRTC %d.%d, which knows compute capabilities %.1f to %.1f but not the card's %.1f",
				path, major, minor, float64(known[0])/10, float64(slices.Max(known))/10, float64(capability)/10)
		}
		if filepath.IsAbs(path) { // NVRTC asks the loader for this part by name, and would get none or another's
			_, err = dlopen(fmt.Sprintf("%s/libnvrtc-builtins.so.%d.%d", filepath.Dir(path), major, minor))
		}
		return &compiler{nvrtcAPI: api, major: int(major), minor: int(minor)}, err
	})
}

// compile returns machine code, which unlike PTX also loads on a driver that is older than the toolkit. It comes from
// the disk cache if it can.
func (c *compiler) compile(source string, capability int) ([]byte, error) {
	flags := append(slices.Clip(exactFlags), fmt.Sprintf("--gpu-architecture=sm_%d", capability))
	key := fmt.Sprintf("NVRTC %d.%d %v\n%s", c.major, c.minor, flags, source)
	return cache.Open().Get(key, func() ([]byte, error) {
		// The shortest compile there is takes the harm to the signal handlers. The real one reports any failure.
		c.first.Do(func() { keepingSignals(func() { _, _ = c.run("", flags) }) })
		return c.run(source, flags)
	})
}

func (c *compiler) run(source string, flags []string) ([]byte, error) {
	options := make([]*byte, len(flags))
	for i, f := range flags {
		options[i] = cString(f)
	}
	var program uintptr
	if status := c.CreateProgram.call(uintptr(unsafe.Pointer(&program)), uintptr(unsafe.Pointer(cString(source))), 0, 0, 0, 0); int32(status) != 0 {
		return nil, c.failure(status, nil)
	}
	defer func() { c.DestroyProgram.call(uintptr(unsafe.Pointer(&program))) }()
	if status := c.CompileProgram.call(program, uintptr(len(options)), uintptr(unsafe.Pointer(&options[0]))); int32(status) != 0 {
		log, _ := fetch(program, c.GetProgramLogSize, c.GetProgramLog)
		return nil, c.failure(status, log)
	}
	image, status := fetch(program, c.GetCUBINSize, c.GetCUBIN)
	if int32(status) != 0 {
		return nil, c.failure(status, nil)
	}
	return image, nil
}

func fetch(program uintptr, getSize, get function) (data []byte, status uintptr) {
	var size uintptr
	getSize.call(program, uintptr(unsafe.Pointer(&size)))
	data = make([]byte, size+1)
	return data[:size], get.call(program, uintptr(unsafe.Pointer(&data[0])))
}

func (c *compiler) failure(status uintptr, log []byte) error {
	return errs.New(errs.ErrDevice, "NVRTC could not compile a kernel: %s\n%s",
		returnedString(c.GetErrorString.call(status)), strings.TrimRight(string(log), "\x00\n"))
}
