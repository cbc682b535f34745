package kernels

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Sum writes the sums of src to dst. Both are packed, not empty, and hold numbers other than the 16-bit floats.
// The order of additions is pairwise and depends on the shape alone, never on threads or the instruction set.
func Sum(dst, src *array.Array, r prim.Extents) error { return sumPasses[src.Type](dst, src, r) }

var sumPasses = [dtype.Count]func(dst, src *array.Array, r prim.Extents) error{
	dtype.Uint8: sumPass[uint8], dtype.Int8: sumPass[int8], dtype.Int16: sumPass[int16], dtype.Int32: sumPass[int32],
	dtype.Int: sumPass[int], dtype.Int64: sumPass[int64], dtype.Float32: sumPass[float32], dtype.Float64: sumPass[float64],
}

var adders = sync.OnceValue(func() (s [dtype.Count]*step) {
	for t := dtype.Uint8; t < dtype.Count; t++ {
		p, _ := expr.Binary{Op: expr.Lookup("add"), A: dtype.Operand{Type: t}, B: dtype.Operand{Type: t}}.Program()
		s[t] = &ForCPU(p).steps[0]
	}
	return s
})

type sumJob[T number] struct {
	reduction[T]
	add *step
}

func sumPass[T number](dst, src *array.Array, r prim.Extents) error {
	j := &sumJob[T]{newReduction[T](dst, src, r), adders()[src.Type]}
	return parallel(j, j.blocks(), len(j.src))
}

func (j *sumJob[T]) do(w *worker, block int) error {
	for dst, src := range j.parts(block) {
		if j.Inner == 1 {
			dst[0] = sumRun(src[:j.Length])
			continue
		}
		spare := len(dst) * bits.Len(uint(j.Length))
		if err := j.sumRows(w, dst, src, j.Length, unsafe.Slice((*T)(w.staging(0, spare*j.add.size)), spare)); err != nil {
			return err
		}
	}
	return nil
}

func (j *sumJob[T]) sumRows(w *worker, dst, src []T, rows int, scratch []T) (err error) {
	accumulate := func(row []T) error {
		to := unsafe.Pointer(&dst[0])
		w.call = call{to, [3]lane{{to, 1}, {unsafe.Pointer(&row[0]), 1}}, len(dst)}
		return j.add.run(&w.call, false)
	}
	if rows <= 32 {
		copy(dst, src)
		for r := 1; r < rows && err == nil; r++ {
			err = accumulate(src[r*j.Inner:])
		}
		return err
	}
	half, second := rows/2, scratch[:len(dst)]
	if err = j.sumRows(w, dst, src, half, scratch); err != nil {
		return err
	}
	if err = j.sumRows(w, second, src[half*j.Inner:], rows-half, scratch[len(dst):]); err != nil {
		return err
	}
	return accumulate(second)
}

func sumRun[T number](x []T) T {
	if len(x) > 256 {
		half := len(x) / 2 &^ 7
		return sumRun(x[:half]) + sumRun(x[half:])
	}
	var s0, s1, s2, s3 T
	for ; len(x) >= 8; x = x[8:] {
		s0 += x[0] + x[4]
		s1 += x[1] + x[5]
		s2 += x[2] + x[6]
		s3 += x[3] + x[7]
	}
	for _, v := range x {
		s0 += v
	}
	return s0 + s1 + (s2 + s3)
}
