package kernels

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// tile holds one intermediate value. The extra cache line keeps neighbours from aliasing 4 KiB apart.
type tile [(tileBytes + simd.StreamAlign) / 8]uint64

// worker is one thread's scratch space.
type worker struct {
	k      *CPU
	call   call
	grids  []grid
	values []lane
	tiles  []tile
	staged [][]uint64
}

var workers = sync.Pool{New: func() any { return new(worker) }}

// fit makes room for a program.
func (w *worker) fit(k *CPU) {
	if w.k == k {
		return
	}
	w.k = k
	w.grids = slices.Grow(w.grids[:0], len(k.inputs)+1)[:len(k.inputs)+1]
	w.values = slices.Grow(w.values[:0], len(k.program.Code))[:len(k.program.Code)]
	if len(w.tiles) < k.slots {
		w.tiles = make([]tile, max(k.slots, 8)) // large enough for the allocator to align it to a page
	}
	for i := range k.consts {
		w.values[k.consts[i].index] = lane{ptr: unsafe.Pointer(&k.consts[i].value)}
	}
}

// staging returns the i-th buffer, with room for n bytes.
func (w *worker) staging(i, n int) unsafe.Pointer {
	for len(w.staged) <= i {
		w.staged = append(w.staged, nil)
	}
	if words := ceilDiv(n, 8); len(w.staged[i]) < words {
		w.staged[i] = make([]uint64, words)
	}
	return unsafe.Pointer(&w.staged[i][0])
}

// release returns w to the pool, without the pointers that would keep operands alive.
func (w *worker) release() {
	w.k, w.call = nil, call{}
	clear(w.grids)
	clear(w.values)
	workers.Put(w)
}
