//go:build cuda

package kernels

/*
#cgo LDFLAGS: -lnvrtc
#include <nvrtc.h>
#include <stdlib.h>
*/
import "C"

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels/internal/cache"
)

// Division and roots are IEEE, subnormals are kept, and no multiplication is contracted with an addition: that
// would make a fused region differ from its parts.
var exactFlags = []string{"--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"}

// Compile returns the launch's kernel, named "run", for a compute capability such as 90. The result is machine code,
// which unlike PTX also loads on a driver that is older than the toolkit. It comes from the disk cache if it can.
func (l *Launch) Compile(capability int) ([]byte, error) {
	var major, minor C.int
	C.nvrtcVersion(&major, &minor)
	source, flags := l.Source(), append(slices.Clip(exactFlags), fmt.Sprintf("--gpu-architecture=sm_%d", capability))
	key := fmt.Sprintf("NVRTC %d.%d %v\n%s", major, minor, flags, source)
	return cache.Open().Get(key, func() ([]byte, error) { return nvrtc(source, flags) })
}

func nvrtc(source string, flags []string) ([]byte, error) {
	text := C.CString(source)
	defer C.free(unsafe.Pointer(text))
	options := make([]*C.char, len(flags))
	for i, f := range flags {
		options[i] = C.CString(f)
		defer C.free(unsafe.Pointer(options[i]))
	}
	var program C.nvrtcProgram
	if status := C.nvrtcCreateProgram(&program, text, nil, 0, nil, nil); status != C.NVRTC_SUCCESS {
		return nil, nvrtcError(status, "")
	}
	defer C.nvrtcDestroyProgram(&program)

	var size C.size_t
	if status := C.nvrtcCompileProgram(program, C.int(len(options)), &options[0]); status != C.NVRTC_SUCCESS {
		C.nvrtcGetProgramLogSize(program, &size)
		log := make([]byte, size+1)
		C.nvrtcGetProgramLog(program, (*C.char)(unsafe.Pointer(&log[0])))
		return nil, nvrtcError(status, strings.TrimRight(string(log), "\x00\n"))
	}
	C.nvrtcGetCUBINSize(program, &size)
	cubin := make([]byte, size+1)
	if status := C.nvrtcGetCUBIN(program, (*C.char)(unsafe.Pointer(&cubin[0]))); status != C.NVRTC_SUCCESS {
		return nil, nvrtcError(status, "")
	}
	return cubin[:size], nil
}

func nvrtcError(status C.nvrtcResult, log string) error {
	return errs.New(errs.ErrDevice, "NVRTC could not compile a kernel: %s\n%s", C.GoString(C.nvrtcGetErrorString(status)), log)
}
