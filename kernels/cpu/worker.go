package cpu

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/kernels/internal/simd"
)

const cacheLine = 64

// tile holds one intermediate value. The extra cache line keeps neighbours from aliasing 4 KiB apart.
type tile [(tileBytes + cacheLine) / 8]uint64

// worker is one thread's scratch space.
type worker struct {
	k      *Map
	call   call
	grids  []grid
	homes  []grid // where the results belong, while grids stages them
	values []operand
	blocks []grid // the values, in runGrids
	links  []simd.Link
	locals scratch // of a chain
	tiles  []tile
	staged []scratch
	// For a matrix product: its operands' blocks, its result's, and a tile at the result's edge.
	packedA, packedB, block, edge  scratch
	patches, transformed, products scratch // of a convolution
	unfolded                       []grid
	segments                       []segment
	runSums                        scratch // of a reduction
	// serial is the product that multiply works on.
	serial product
}

var workers = sync.Pool{New: func() any { return new(worker) }}

// fit makes room for a program.
func (w *worker) fit(k *Map) {
	if w.k == k {
		return
	}
	w.k = k
	w.grids = slices.Grow(w.grids[:0], len(k.sizes))[:len(k.sizes)]
	w.homes = slices.Grow(w.homes[:0], len(k.program.Results))[:len(k.program.Results)]
	w.values = slices.Grow(w.values[:0], len(k.program.Code))[:len(k.program.Code)]
	w.blocks = slices.Grow(w.blocks[:0], len(k.program.Code))[:len(k.program.Code)]
	if len(w.tiles) < k.slots {
		w.tiles = make([]tile, max(k.slots, 8)) // large enough for the allocator to align it to a page
	}
	for i := range k.consts {
		at := unsafe.Pointer(&k.consts[i].value)
		w.values[k.consts[i].index], w.blocks[k.consts[i].index] = operand{ptr: at}, grid{ptr: at}
	}
}

// staging returns the i-th buffer, with room for n bytes.
func (w *worker) staging(i, n int) unsafe.Pointer {
	for len(w.staged) <= i {
		w.staged = append(w.staged, nil)
	}
	return w.staged[i].reserve(n)
}

// scratch is memory that grows on demand.
type scratch []uint64

// reserve returns room for n bytes that starts on a cache line. Its contents are unspecified.
func (s *scratch) reserve(n int) unsafe.Pointer {
	if words := ceilDiv(n+cacheLine, 8); len(*s) < words {
		*s = make(scratch, words)
	}
	p := unsafe.Pointer(&(*s)[0])
	return unsafe.Add(p, -uintptr(p)%cacheLine)
}

// release returns w to the pool, without the pointers that would keep operands alive.
func (w *worker) release() {
	w.k, w.call = nil, call{}
	clear(w.grids)
	clear(w.homes)
	clear(w.values)
	clear(w.blocks)
	clear(w.links[:cap(w.links)])
	workers.Put(w)
}
