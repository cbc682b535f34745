package cpu

import (
	"iter"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// reducedCols is how much of the inner axis a block of a reduction covers.
const reducedCols = 512

// reduction cuts the work on a packed array into blocks.
type reduction[T number] struct {
	prim.Extents
	dst, src []T
	group    int // outer indices in a block
	across   int // blocks along the inner axis
}

func newReduction[T number](dst, src *array.Array, r prim.Extents) reduction[T] {
	return reduction[T]{
		Extents: r, dst: array.Elements[T](dst), src: array.Elements[T](src),
		group: max(blockSize/(r.Length*r.Inner), 1), across: ceilDiv(r.Inner, reducedCols),
	}
}

func (r *reduction[T]) blocks() int { return ceilDiv(r.Outer, r.group) * r.across }

// parts yields, for each outer index of a block, its neighbouring results and the source from their first element on.
func (r *reduction[T]) parts(block int) iter.Seq2[[]T, []T] {
	return func(yield func(dst, src []T) bool) {
		first, col := block/r.across*r.group, block%r.across*reducedCols
		for outer := first; outer < min(first+r.group, r.Outer); outer++ {
			if !yield(r.dst[outer*r.Inner+col:][:min(reducedCols, r.Inner-col)], r.src[outer*r.Length*r.Inner+col:]) {
				return
			}
		}
	}
}

// Max writes the maxima of src to dst. Both are packed and not empty, and hold numbers other than the 16-bit floats.
// A NaN beats everything, and 0 beats -0.
func Max(th *Threads, dst, src *array.Array, r prim.Extents) error {
	return maxPasses[src.Type](th, dst, src, r)
}

var maxPasses = [dtype.Count]func(th *Threads, dst, src *array.Array, r prim.Extents) error{
	dtype.Uint8: maxPass[uint8], dtype.Int8: maxPass[int8], dtype.Int16: maxPass[int16], dtype.Int32: maxPass[int32],
	dtype.Int: maxPass[int], dtype.Int64: maxPass[int64], dtype.Float32: maxPass[float32], dtype.Float64: maxPass[float64],
}

type maxJob[T number] struct{ reduction[T] }

func maxPass[T number](th *Threads, dst, src *array.Array, r prim.Extents) error {
	j := &maxJob[T]{newReduction[T](dst, src, r)}
	return th.parallel(j, j.blocks(), 4*len(j.src))
}

func (j *maxJob[T]) do(_ *worker, block int) error {
	for dst, src := range j.parts(block) {
		if j.Inner == 1 {
			dst[0] = maxOfRun(src[:j.Length])
			continue
		}
		copy(dst, src)
		for row := 1; row < j.Length; row++ {
			for i, v := range src[row*j.Inner:][:len(dst)] {
				dst[i] = max(dst[i], v)
			}
		}
	}
	return nil
}

// maxOfRun compares first, since that is cheaper than the built-in max and seldom finds a new largest.
func maxOfRun[T number](x []T) T {
	largest := x[0]
	for _, v := range x[1:] {
		if v < largest {
			continue
		}
		largest = max(largest, v)
	}
	return largest
}
