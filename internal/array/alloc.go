package array

import (
	"strings"
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
)

// large is the size from which an allocation is checked against the machine's memory and asks for huge pages.
const large = 4 << 20

// Alloc returns n bytes of garbage-collected memory, aligned for any element and not initialised.
func Alloc(n int) ([]byte, error) {
	if n == 0 {
		return []byte{}, nil
	}
	// The runtime ends the process when it cannot map memory, so a hopeless request must stop here.
	if n >= large && uint64(n) > hostMemory() {
		return nil, errs.New(errs.ErrOutOfMemory, "%d bytes are more than this machine's memory", n)
	}
	// strings.Builder is the standard library's only way to memory that is not zeroed first. Zeroing would be a
	// whole extra pass, on one thread, over a result that a kernel is about to fill.
	var b strings.Builder
	b.Grow((n + 7) &^ 7)
	b.WriteByte(0)
	data := unsafe.Slice(unsafe.StringData(b.String()), n)
	if n >= large {
		adviseHugePages(data)
	}
	return data, nil
}
