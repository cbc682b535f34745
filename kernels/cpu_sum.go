package kernels

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/scalar"
)

// Reduction sums a packed (Outer, Length, Inner) array along its middle axis.
type Reduction struct{ Outer, Length, Inner int }

// Reductions splits the sum of a shape over some axes into passes, one for each group of neighbouring axes.
// There is always at least one pass.
func Reductions(shape []int, summed []bool) (passes []Reduction) {
	inner := 1
	for axis := len(shape) - 1; axis >= 0; {
		if !summed[axis] {
			inner *= shape[axis]
			axis--
			continue
		}
		length := 1
		for ; axis >= 0 && (summed[axis] || shape[axis] == 1); axis-- {
			length *= shape[axis]
		}
		passes = append(passes, Reduction{array.Count(shape[:axis+1]), length, inner})
	}
	if passes == nil {
		passes = []Reduction{{1, 1, inner}}
	}
	return passes
}

// Sum writes the sums of src to dst. Both are packed, not empty, and of float32 or float64.
// The order of additions is pairwise and depends on the shape alone, never on threads or the instruction set.
func Sum(dst, src *array.Array, passes []Reduction) error {
	from := *src
	for i, r := range passes {
		to := *dst
		if i < len(passes)-1 {
			var err error
			if to, err = array.New(array.Spec{Type: src.Type, Shape: []int{r.Outer, r.Inner}}); err != nil {
				return err
			}
		}
		pass := sumPass[float32]
		if src.Type == dtype.Float64 {
			pass = sumPass[float64]
		}
		if err := pass(&to, &from, r); err != nil {
			return err
		}
		from = to
	}
	return nil
}

var adders = sync.OnceValue(func() (s [dtype.Count]*step) {
	for _, t := range []dtype.Type{dtype.Float32, dtype.Float64} {
		p, _ := expr.Binary{Op: expr.Lookup("add"), A: dtype.Operand{Type: t}, B: dtype.Operand{Type: t}}.Program()
		s[t] = &ForCPU(p).steps[0]
	}
	return s
})

const sumCols = 512

type sumJob[T scalar.Float] struct {
	Reduction
	dst, src []T
	add      *step
	group    int // outer indices in a block
	across   int // blocks along the inner axis
}

func sumPass[T scalar.Float](dst, src *array.Array, r Reduction) error {
	j := &sumJob[T]{
		Reduction: r, dst: array.Elements[T](dst), src: array.Elements[T](src), add: adders()[src.Type],
		group: max(blockSize/(r.Length*r.Inner), 1), across: ceilDiv(r.Inner, sumCols),
	}
	return parallel(j, ceilDiv(r.Outer, j.group)*j.across, len(j.src))
}

func (j *sumJob[T]) do(w *worker, block int) error {
	first, col := block/j.across*j.group, block%j.across*sumCols
	cols := min(sumCols, j.Inner-col)
	for outer := first; outer < min(first+j.group, j.Outer); outer++ {
		src := j.src[outer*j.Length*j.Inner+col:]
		if j.Inner == 1 {
			j.dst[outer] = sumRun(src[:j.Length])
			continue
		}
		spare := cols * bits.Len(uint(j.Length))
		scratch := unsafe.Slice((*T)(w.staging(0, spare*j.add.size)), spare)
		if err := j.sumRows(w, j.dst[outer*j.Inner+col:][:cols], src, j.Length, scratch); err != nil {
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

func sumRun[T scalar.Float](x []T) T {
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
