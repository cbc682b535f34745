package array

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorgems/gorgems/internal/quota"
)

// hostMemory returns the bytes of RAM that the process may have, and of swap.
var hostMemory = sync.OnceValue(func() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxInt64
	}
	ram, swap, unit := uint64(info.Totalram), uint64(info.Totalswap), uint64(info.Unit) //nolint:unconvert // they are uint32 on 32-bit systems
	return min(ram*unit, uint64(quota.Memory())) + swap*unit
})

// adviseHugePages spares a fresh result most of its page faults. It is only a hint, so failure does not matter.
func adviseHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
