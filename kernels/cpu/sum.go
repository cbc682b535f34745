package cpu

import (
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Sum writes the sums of src to dst. Both are packed, not empty, and hold numbers other than the 16-bit floats.
// The order of additions is pairwise and depends on the shape alone, never on threads or the instruction set.
func Sum(th *Threads, dst, src *array.Array, r prim.Extents) error {
	return sumPasses[src.Type](th, dst, src, r)
}

var sumPasses = [dtype.Count]func(th *Threads, dst, src *array.Array, r prim.Extents) error{
	dtype.Uint8: sumPass[uint8], dtype.Int8: sumPass[int8], dtype.Int16: sumPass[int16], dtype.Int32: sumPass[int32],
	dtype.Int: sumPass[int], dtype.Int64: sumPass[int64], dtype.Float32: sumPass[float32], dtype.Float64: sumPass[float64],
}

var adders = steppers("add")

// steppers returns the step of a row of the op table for each type but the 16-bit floats, if the row takes that.
func steppers(row string) func() [dtype.Count]*step {
	return sync.OnceValue(func() (s [dtype.Count]*step) {
		for t := range dtype.Type(dtype.Count) {
			if p, err := (expr.Binary{Op: expr.Lookup(row), A: dtype.Operand{Type: t}, B: dtype.Operand{Type: t}}).Program(); err == nil {
				s[t] = &Compile(p).steps[0]
			}
		}
		return s
	})
}

func sumPass[T number](th *Threads, dst, src *array.Array, r prim.Extents) error {
	return reduce(th, array.Elements[T](dst), array.Elements[T](src), r, adders()[src.Type], sumRuns[T])
}
