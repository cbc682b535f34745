package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

type bags[T scalar.Float] prim.Bags

// sparse is the rows of a sparse matrix.
type sparse[T scalar.Float] struct {
	starts, indices []int64
	weights         []T
}

func (s sparse[T]) rows(first, end int) sparse[T] {
	return sparse[T]{s.starts[first : end+1], s.indices, s.weights}
}

func (s sparse[T]) check(length int) error {
	last := int64(0)
	for _, start := range s.starts {
		if start < last || start > int64(len(s.indices)) {
			return errs.New(errs.ErrRange, "the offset %d comes after %d, among %d indices", start, last, len(s.indices))
		}
		last = start
	}
	for _, index := range s.indices {
		if index >= int64(length) {
			return outOfRange(index, length)
		}
	}
	return nil
}

func (b bags[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	all := sparse[T]{array.Elements[int64](&in[1]), array.Elements[int64](&in[2]), array.Elements[T](&in[3])}
	if err := all.check(b.Length); err != nil {
		return err
	}
	dst, src, sums, outers := array.Elements[T](&out[0]), array.Elements[T](&in[0]), (len(all.starts)-1)/b.Groups, b.Outer/b.Groups
	terms, lanes := 1+len(all.indices)/(sums*b.Groups), blendLanes[T]()
	if b.Largest {
		larger := choosers[prim.Max]()[in[0].Type]
		return th.over(b.Outer, sums*terms*b.Inner, func(w *worker, outer, end int) error {
			for ; outer < end; outer++ {
				all.largest(w, larger, dst[outer*sums*b.Inner:], src[outer*b.Length*b.Inner:], b.Inner)
			}
			return nil
		})
	}
	if side := lanes / b.Inner; side > 1 && outers > 1 {
		blocks := ceilDiv(outers, side)
		return th.over(b.Groups*blocks, (sums*terms+b.Length)*lanes, func(w *worker, unit, end int) error {
			for ; unit < end; unit++ {
				group, skipped := unit/blocks, unit%blocks*side
				outer := group*outers + skipped
				b.sideBySide(w, all.rows(group*sums, (group+1)*sums), dst[outer*sums*b.Inner:], src[outer*b.Length*b.Inner:], min(side, outers-skipped))
			}
			return nil
		})
	}
	return th.over(b.Outer*sums, terms*b.Inner, func(_ *worker, at, end int) error {
		for at < end {
			outer := at / sums
			first, count := outer/outers*sums+at%sums, min(end-at, sums-at%sums)
			all.rows(first, first+count).multiply(dst[at*b.Inner:], src[outer*b.Length*b.Inner:][:b.Length*b.Inner], b.Inner)
			at += count
		}
		return nil
	})
}

// blendLanes is 0 if there is no vector kernel.
func blendLanes[T scalar.Float]() int {
	if unsafe.Sizeof(T(0)) == 4 {
		return simd.Active.Blend.Lanes
	}
	return 0
}

// sideBySide makes rows that fill the vector kernel of some narrow matrices.
func (b bags[T]) sideBySide(w *worker, s sparse[T], dst, src []T, matrices int) {
	lanes, sums, size := blendLanes[T](), len(s.starts)-1, int(unsafe.Sizeof(T(0)))
	wideSrc, wideDst := room[T](&w.packedA, b.Length*lanes), room[T](&w.block, sums*lanes)
	if matrices*b.Inner < lanes { // what was left there may be slow to compute with
		clear(wideSrc)
	}
	at := func(elements []T, first, row, col int) grid { return grid{unsafe.Pointer(&elements[first]), row, col} }
	move := movers[size].copy
	if b.Inner == 1 {
		move(at(wideSrc, 0, lanes, 1), at(src, 0, 1, b.Length), b.Length, matrices)
		s.multiply(wideDst, wideSrc, lanes)
		move(at(dst, 0, sums, 1), at(wideDst, 0, 1, lanes), matrices, sums)
		return
	}
	for m := range matrices {
		move(at(wideSrc, m*b.Inner, lanes, 1), at(src, m*b.Length*b.Inner, b.Inner, 1), b.Length, b.Inner)
	}
	s.multiply(wideDst, wideSrc, lanes)
	for m := range matrices {
		move(at(dst, m*sums*b.Inner, b.Inner, 1), at(wideDst, m*b.Inner, lanes, 1), sums, b.Inner)
	}
}

// ahead returns how many terms ahead to fetch, since the processor cannot foresee the rows of a large matrix.
func (s sparse[T]) ahead(src []T, cols int) int {
	const elements = 4096
	if len(src) < coldElements {
		return 0
	}
	return min(ceilDiv(elements, cols), len(s.indices)-int(s.starts[len(s.starts)-1]))
}

// multiply writes the product with a matrix of so many columns. A last chunk of them may overlap the one before.
func (s sparse[T]) multiply(dst, src []T, cols int) {
	sums := len(s.starts) - 1
	if lanes := blendLanes[T](); lanes > 0 && cols >= lanes {
		blend := func(col, chunks int) {
			simd.Active.Blend.Run(bytesAt(&dst[col]), bytesAt(&src[col]), &s.starts[0], &s.indices[0], bytesAt(&s.weights[0]), sums, chunks, 4*cols,
				s.ahead(src, cols))
		}
		if blend(0, cols/lanes); cols%lanes != 0 {
			blend(cols-lanes, 1)
		}
		return
	}
	clear(dst[:sums*cols])
	for row := range sums {
		for term := s.starts[row]; term < s.starts[row+1]; term++ {
			if index, weight, to := int(s.indices[term]), s.weights[term], dst[row*cols:][:cols]; index >= 0 {
				for i, v := range src[index*cols:][:len(to)] {
					to[i] += T(weight * v)
				}
			}
		}
	}
}

func (s sparse[T]) largest(w *worker, larger *step, dst, src []T, cols int) {
	for row := range len(s.starts) - 1 {
		indices, to := s.indices[s.starts[row]:s.starts[row+1]], dst[row*cols:][:cols]
		if cols == 1 {
			best := src[indices[0]]
			for _, index := range indices[1:] {
				best = max(best, src[index])
			}
			to[0] = best
			continue
		}
		copy(to, src[int(indices[0])*cols:])
		for _, index := range indices[1:] {
			accumulate(w, larger, to, src[int(index)*cols:])
		}
	}
}
