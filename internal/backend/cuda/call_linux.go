//go:build amd64 || arm64

package cuda

import (
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const rtldNoLoad = 4

func dlopen(path string) (uintptr, error) {
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// dlclose can only fail on a handle that is none.
func dlclose(library uintptr) { _ = purego.Dlclose(library) }

func isLoaded(name string) bool {
	library, err := purego.Dlopen(name, purego.RTLD_NOW|rtldNoLoad)
	if err == nil {
		dlclose(library)
	}
	return err == nil
}

func dlsym(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }

// call takes integers and pointers only: a float that is passed by value would arrive garbled.
//
//go:uintptrescapes
func (f function) call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// keepingSignals calls f, and then puts back the handlers that NVRTC replaces in its first compile. Its own lack
// SA_ONSTACK, without which a signal crashes a Go program.
func keepingSignals(f func()) {
	const maskBytes = 8
	type action [4]uint64 // the kernel's struct sigaction
	for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGXFSZ} {
		saved := new(action)
		if _, _, failure := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(saved)), maskBytes, 0, 0); failure == 0 {
			defer func() {
				_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(saved)), 0, maskBytes, 0, 0)
			}()
		}
	}
	f()
}

// trimHeap gives back what NVRTC has freed: glibc would keep some 20 MB for each thread that has compiled.
func trimHeap() {
	if trim, err := dlsym(purego.RTLD_DEFAULT, "malloc_trim"); err == nil {
		function(trim).call(0)
	}
}
