package array

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// hostMemory returns the bytes of RAM and swap.
var hostMemory = sync.OnceValue(func() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxInt64
	}
	return uint64(info.Totalram+info.Totalswap) * uint64(info.Unit) //nolint:unconvert // the sizes are uint32 on 32-bit systems
})

// adviseHugePages spares a fresh result most of its page faults. It is only a hint, so failure does not matter.
func adviseHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
