package cpu

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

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

func extremePass[T number](th *Threads, kind prim.Reduction, dst, src *array.Array, r prim.Extents) error {
	least, to, from := extreme[T](kind == prim.Min), array.Elements[T](dst), array.Elements[T](src)
	ofRuns := least.ofRuns
	if src.Type == dtype.Bool {
		ofRuns = least.ofBools
	}
	if err := reduce(th, to, from, r, choosers[kind]()[src.Type], ofRuns); err != nil || r.Inner == 1 || !src.Type.IsFloat() {
		return err
	}
	return th.over(len(to), r.Length, func(_ *worker, first, end int) error {
		for i := first; i < end; i++ {
			if to[i] == 0 {
				to[i] = least.zeroOf(to[i], from[i/r.Inner*r.Length*r.Inner+i%r.Inner:], r)
			}
		}
		return nil
	})
}

// zeroOf looks again at a column whose extreme is a zero, since the vector kernel keeps the first of two.
func (least extreme[T]) zeroOf(found T, column []T, r prim.Extents) T {
	for row := 0; row < r.Length && math.Signbit(float64(found)) != bool(least); row++ {
		found = least.of(found, column[row*r.Inner])
	}
	return found
}

// ofBools is a rowReducer.
func (least extreme[T]) ofBools(_ *worker, dst, src grid, rows, length int) {
	decisive := byte(1 - oneIf(bool(least)))
	for row := range rows {
		*(*byte)(dst.at(row, 0, 1)) = decisive ^ byte(oneIf(bytes.IndexByte(rowOf[byte](src, row, length), decisive) < 0))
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
