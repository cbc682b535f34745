package cpu

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/prim"
)

const (
	// reducedCols is how much of the inner axis a block of a reduction covers, unless there are very many rows.
	reducedCols = 512
	plainRows   = 32 // that are combined one after the other
)

// rowReducer reduces each of some contiguous rows.
type rowReducer func(w *worker, dst, src grid, rows, length int)

// reduction cuts the work on a packed array into blocks. It halves the rows some times, as down would, so that few
// results still give each thread a block.
type reduction[T number] struct {
	prim.Extents
	dst, src      []T
	combine       *step
	ofRuns        rowReducer
	group         int // outer indices in a block
	width, across int // of a block, and their number along the inner axis
	halvings      int
	partials      []T // of each part
}

var partialResults = sync.Pool{New: func() any { return new(scratch) }}

// reduce combines the elements along the middle axis: by a step, or where they are contiguous by ofRuns.
func reduce[T number](th *Threads, dst, src []T, e prim.Extents, combine *step, ofRuns rowReducer) error {
	r := &reduction[T]{Extents: e, dst: dst, src: src, combine: combine, ofRuns: ofRuns, group: max(blockSize/(e.Length*e.Inner), 1), width: reducedCols}
	if len(src) >= manyBlocks*longBlock {
		r.group = max(longBlock/(e.Length*e.Inner), 1)
	}
	if e.Length >= manyBlocks*plainRows { // so that the memory is read in long runs
		r.width *= 4
	}
	r.across = ceilDiv(e.Inner, r.width)
	for e.Inner > 1 && r.blocks()<<r.halvings < th.worth(len(src)) && e.Length>>r.halvings > plainRows {
		r.halvings++
	}
	if r.partials = dst; r.halvings == 0 {
		return th.parallel(r, r.blocks(), len(src))
	}
	memory := partialResults.Get().(*scratch)
	defer partialResults.Put(memory)
	r.partials = room[T](memory, len(dst)<<r.halvings)
	defer r.joinParts()
	return th.parallel(r, r.blocks()<<r.halvings, len(src))
}

func (r *reduction[T]) blocks() int { return ceilDiv(r.Outer, r.group) * r.across }

func (r *reduction[T]) joinParts() {
	w, count := workers.Get().(*worker), len(r.dst)
	defer w.release()
	for apart := count; apart < len(r.partials); apart *= 2 {
		for at := 0; at < len(r.partials); at += 2 * apart {
			accumulate(w, r.combine, r.partials[at:][:count], r.partials[at+apart:])
		}
	}
	copy(r.dst, r.partials)
}

// rowsOf returns where a part starts, and how many rows it has.
func (r *reduction[T]) rowsOf(part int) (first, rows int) {
	rows = r.Length
	for bit := r.halvings - 1; bit >= 0; bit-- {
		if half := rows / 2; part>>bit&1 == 0 {
			rows = half
		} else {
			first, rows = first+half, rows-half
		}
	}
	return first, rows
}

func (r *reduction[T]) do(w *worker, block int) error {
	part, first, col := block/r.blocks(), block%r.blocks()/r.across*r.group, block%r.across*r.width
	end := min(first+r.group, r.Outer)
	if r.Inner == 1 {
		r.ofRuns(w, grid{unsafe.Pointer(&r.dst[first]), 1, 0}, grid{unsafe.Pointer(&r.src[first*r.Length]), r.Length, 1}, end-first, r.Length)
		return nil
	}
	row, rows := r.rowsOf(part)
	cols := min(r.width, r.Inner-col)
	spare := room[T](&w.runSums, cols*bits.Len(uint(rows)))
	for outer := first; outer < end; outer++ {
		r.down(w, r.partials[(part*r.Outer+outer)*r.Inner+col:][:cols], r.src[(outer*r.Length+row)*r.Inner+col:], rows, spare)
	}
	return nil
}

// down combines some rows in pairs of halves.
func (r *reduction[T]) down(w *worker, dst, src []T, rows int, spare []T) {
	if rows <= plainRows {
		r.inTurn(w, dst, src, rows)
		return
	}
	half, second := rows/2, spare[:len(dst)]
	r.down(w, dst, src, half, spare)
	r.down(w, second, src[half*r.Inner:], rows-half, spare[len(dst):])
	accumulate(w, r.combine, dst, second)
}

func (r *reduction[T]) inTurn(w *worker, dst, src []T, rows int) {
	copy(dst, src)
	if vector := &r.combine.vector; vector.Grid != nil && len(dst)%vector.Lanes == 0 && rows > 1 {
		vector.Grid(bytesAt(&dst[0]), bytesAt(&dst[0]), bytesAt(&src[r.Inner]), rows-1, len(dst)/vector.Lanes, 0, 0, r.Inner*r.combine.size, 1, 1)
		return
	}
	for row := 1; row < rows; row++ {
		accumulate(w, r.combine, dst, src[row*r.Inner:])
	}
}
