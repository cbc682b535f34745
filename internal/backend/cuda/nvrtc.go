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
	GetPTXSize           function `c:"nvrtcGetPTXSize"`
	GetPTX               function `c:"nvrtcGetPTX"`
	GetCUBIN             function `c:"nvrtcGetCUBIN"`
}

// Division and roots are IEEE, subnormals are kept, and no multiplication is contracted with an addition: that
// would make a fused step differ from its parts.
var exactFlags = []string{"--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"}

// compiler is one version of NVRTC, for one kind of card.
type compiler struct {
	*nvrtcAPI
	major, minor int
	// target is the compute capability that it compiles for, such as 90. A card also runs the machine code of an earlier
	// minor version, and its driver can finish the PTX of any earlier version.
	target int
	toPTX  bool
}

// loadCompiler returns the first NVRTC that makes machine code for a compute capability, or else the first that makes PTX.
func loadCompiler(majors []int, capability int) (c *compiler, err error) {
	for _, lowest := range []int{capability / 10 * 10, 0} {
		if c, err = load(nvrtcLibrary, majors, func(path string) (*compiler, error) { return openCompiler(path, lowest, capability) }); err == nil {
			break
		}
	}
	return c, err
}

// openCompiler unloads one that it refuses, which the loader would otherwise offer by name from then on.
func openCompiler(path string, lowest, capability int) (_ *compiler, err error) {
	library, err := dlopen(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			dlclose(library)
		}
	}()
	api, err := bindLoaded[nvrtcAPI](library)
	if err != nil {
		return nil, err
	}
	var major, minor, count int32
	api.Version.call(uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
	api.GetNumSupportedArchs.call(uintptr(unsafe.Pointer(&count)))
	known, target := make([]int32, max(count, 1)), -1
	api.GetSupportedArchs.call(uintptr(unsafe.Pointer(&known[0])))
	for _, arch := range known {
		if int(arch) <= capability {
			target = max(target, int(arch))
		}
	}
	if target < lowest {
		return nil, fmt.Errorf("%s is NVRTC %d.%d, which knows compute capabilities %.1f to %.1f but not the card's %.1f",
			path, major, minor, float64(slices.Min(known))/10, float64(slices.Max(known))/10, float64(capability)/10)
	}
	if filepath.IsAbs(path) { // NVRTC asks the loader for this part by name, and would get none or another's
		_, err = dlopen(fmt.Sprintf("%s/libnvrtc-builtins.so.%d.%d", filepath.Dir(path), major, minor))
	}
	return &compiler{api, int(major), int(minor), target, target/10 != capability/10}, err
}

// compile returns machine code if it can, which unlike PTX also loads on a driver that is older than the toolkit. It
// comes from the disk cache if it is there.
func (c *compiler) compile(source string) ([]byte, error) {
	architecture := fmt.Sprint("sm_", c.target)
	if c.toPTX {
		architecture = fmt.Sprint("compute_", c.target)
	} else if c.target == 90 { // with the instructions that only this one has
		architecture += "a"
	}
	flags := append(slices.Clip(exactFlags), "--gpu-architecture="+architecture)
	key := fmt.Sprintf("NVRTC %d.%d %v\n%s", c.major, c.minor, flags, source)
	return cache.Open().Get(key, func() ([]byte, error) {
		c.warmUp(flags)
		defer trimHeap()
		return c.run(source, flags)
	})
}

// warm has each NVRTC that has compiled, by one of its functions. Signal handlers belong to the process, so cards share it.
var warm = struct {
	sync.Mutex
	libraries map[function]bool
}{libraries: map[function]bool{}}

// warmUp lets the shortest compile there is do the harm to the signal handlers. The real one reports any failure.
func (c *compiler) warmUp(flags []string) {
	warm.Lock()
	defer warm.Unlock()
	if !warm.libraries[c.CompileProgram] {
		keepingSignals(func() { _, _ = c.run("", flags) })
		warm.libraries[c.CompileProgram] = true
	}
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
	getSize, get := c.GetCUBINSize, c.GetCUBIN
	if c.toPTX {
		getSize, get = c.GetPTXSize, c.GetPTX
	}
	image, status := fetch(program, getSize, get)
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
