package array

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
)

// large is the size from which an allocation is checked against the machine's memory and asks for huge pages.
const large = 4 << 20

// mallocgc is the runtime's allocator, whose signature Go keeps for such use: see go.dev/issue/67401.
//
//go:linkname mallocgc runtime.mallocgc
func mallocgc(size uintptr, pointerFree unsafe.Pointer, zeroed bool) unsafe.Pointer

// Alloc returns n bytes of garbage-collected memory, aligned for any element and not initialised.
func Alloc(n int) ([]byte, error) {
	if n == 0 {
		return []byte{}, nil
	}
	// The runtime ends the process when it cannot map memory, so a hopeless request must stop here.
	if n >= large && uint64(n) > hostMemory() {
		return nil, errs.New(errs.ErrOutOfMemory, "%d bytes are more than the memory of this machine or container", n)
	}
	// Zeroing would be a whole extra pass, on one thread, over a result that a kernel is about to fill.
	data := unsafe.Slice((*byte)(mallocgc(uintptr(n+7)&^7, nil, false)), n)
	if n >= large {
		adviseHugePages(data)
	}
	return data, nil
}
