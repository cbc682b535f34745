package cpu

import (
	"bytes"
	"iter"
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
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

// Extreme writes the maxima or the minima of src to dst. Both are packed and not empty, and hold anything but the 16-bit floats.
// A NaN beats everything, and 0 is above -0.
func Extreme(th *Threads, kind prim.Reduction, dst, src *array.Array, r prim.Extents) error {
	return extremePasses[src.Type](th, kind, dst, src, r)
}

var extremePasses = [dtype.Count]func(th *Threads, kind prim.Reduction, dst, src *array.Array, r prim.Extents) error{
	dtype.Bool: extremePass[uint8], dtype.Uint8: extremePass[uint8], dtype.Int8: extremePass[int8], dtype.Int16: extremePass[int16],
	dtype.Int32: extremePass[int32], dtype.Int: extremePass[int], dtype.Int64: extremePass[int64],
	dtype.Float32: extremePass[float32], dtype.Float64: extremePass[float64],
}

var choosers = map[prim.Reduction]func() [dtype.Count]*step{prim.Max: steppers("maximum"), prim.Min: steppers("minimum")}

// extreme is a maximum, or if it is true a minimum.
type extreme[T number] bool

type extremeJob[T number] struct {
	reduction[T]
	least  extreme[T]
	choose *step
	bools  bool
}

func extremePass[T number](th *Threads, kind prim.Reduction, dst, src *array.Array, r prim.Extents) error {
	j := &extremeJob[T]{newReduction[T](dst, src, r), kind == prim.Min, choosers[kind]()[src.Type], src.Type == dtype.Bool}
	return th.parallel(j, j.blocks(), len(j.src))
}

func (j *extremeJob[T]) do(w *worker, block int) error {
	for dst, src := range j.parts(block) {
		switch decisive := byte(1 - oneIf(bool(j.least))); {
		case j.Inner > 1:
			j.down(w, dst, src)
		case j.bools:
			dst[0] = T(decisive ^ byte(oneIf(bytes.IndexByte(unsafe.Slice(bytesAt(&src[0]), j.Length), decisive) < 0)))
		default:
			j.least.ofRuns(w, grid{ptr: unsafe.Pointer(&dst[0])}, grid{ptr: unsafe.Pointer(&src[0])}, 1, j.Length)
		}
	}
	return nil
}

// down goes by rows with the vector kernel, which keeps the first of two zeros. So it looks again where that has left the wrong one.
func (j *extremeJob[T]) down(w *worker, dst, src []T) {
	copy(dst, src)
	for row := 1; row < j.Length; row++ {
		accumulate(w, j.choose, dst, src[row*j.Inner:])
	}
	for i := 0; i < len(dst) && T(1)/2 != 0; i++ {
		for row := 1; row < j.Length && dst[i] == 0 && math.Signbit(float64(dst[i])) != bool(j.least); row++ {
			dst[i] = j.least.of(dst[i], src[row*j.Inner+i])
		}
	}
}

func (least extreme[T]) of(a, b T) T {
	if least {
		return min(a, b)
	}
	return max(a, b)
}

// kernel returns nil unless there is a vector kernel for runs of some length.
func (least extreme[T]) kernel(length int) simd.Extremes {
	if unsafe.Sizeof(T(0)) != 4 || T(1)/2 == 0 || 4*length < simd.FillBytes {
		return nil
	}
	return [...]simd.Extremes{simd.Active.Maxima, simd.Active.Minima}[oneIf(bool(least))]
}

// ofRuns is a rowReducer.
func (least extreme[T]) ofRuns(_ *worker, dst, src grid, rows, length int) {
	size, vector := int(unsafe.Sizeof(T(0))), least.kernel(length)
	if vector != nil {
		vector((*byte)(dst.ptr), (*byte)(src.ptr), rows, length*size, dst.row*size, src.row*size)
	}
	for row := range rows {
		if best := (*T)(dst.at(row, 0, size)); vector == nil || *best == 0 || *best != *best {
			*best = least.ofRun(unsafe.Slice((*T)(src.at(row, 0, size)), length))
		}
	}
}

// ofRun compares first, since that is cheaper than the built-in functions and seldom finds a new extreme.
func (least extreme[T]) ofRun(x []T) T {
	best := x[0]
	for _, v := range x[1:] {
		if bool(least) && v > best || !bool(least) && v < best {
			continue
		}
		best = least.of(best, v)
	}
	return best
}
