package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// productAlong multiplies in T, as PyTorch does.
type productAlong[T wide] prim.Product

var multipliers = steppers("mul")

func (p productAlong[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	return reduce(th, array.Elements[T](&out[0]), array.Elements[T](&in[0]), p.Extents, multipliers()[in[0].Type], multiplyRuns[T])
}

// multiplyRuns is a rowReducer.
func multiplyRuns[T wide](_ *worker, dst, src grid, rows, length int) {
	size := int(unsafe.Sizeof(T(0)))
	if vector, isFloat := simd.Active.RowProducts[size], T(1)/2 != 0; isFloat && vector != nil {
		vector((*byte)(dst.ptr), (*byte)(src.ptr), rows, length, dst.row*size, src.row*size)
		return
	}
	for row := range rows {
		*(*T)(dst.at(row, 0, size)) = multiplyRun(rowOf[T](src, row, length))
	}
}

// multiplyRun has the order of the vector kernel.
func multiplyRun[T wide](x []T) T {
	const lanes = simd.SumLanes
	partial := [lanes + 1]T{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1} // the last is the tail's
	whole := len(x) &^ (lanes - 1)
	for i, v := range x[:whole] {
		partial[i%lanes] *= v
	}
	for _, v := range x[whole:] {
		partial[lanes] *= v
	}
	for half := lanes / 2; half > 0; half /= 2 {
		for i := range half {
			partial[i] *= partial[i+half]
		}
	}
	return partial[0] * partial[lanes]
}
