package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// clipEpsilon is added to a norm, as in PyTorch.
const clipEpsilon = 1e-6

// ClipFactor returns what clips gradients of some norm to a limit.
func ClipFactor(norm, limit float64) float64 { return min(limit/(norm+clipEpsilon), 1) }

// GuardedClipFactor is ClipFactor for the root of a sum of squares times a unit. It is NaN if that sum is not finite.
func GuardedClipFactor(b *prim.Builder, squares, limit, unit prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value {
		norm := v[0].Do("sqrt").Mul(v[2])
		return v[1].Div(norm.Add(norm.Num(clipEpsilon))).Do("min", norm.Num(1)).Add(v[0].Sub(v[0]))
	}, squares, limit, unit)
}

// SumOfSquares returns that of all elements of some packed values, as one element of a type. It reads each once, in rows that are
// squared and summed in one step.
func SumOfSquares(b *prim.Builder, t dtype.Type, values []prim.View) prim.View {
	var pieces []prim.View
	count := 0
	for _, v := range values {
		flat, rows := b.Reshape(v, []int{v.Count()}), v.Count()/prim.ShortRow
		if rows > 0 {
			pieces, count = append(pieces, b.Reshape(flat.Narrow(0, 0, rows*prim.ShortRow), []int{rows, prim.ShortRow})), count+rows
		}
		if rest := v.Count() % prim.ShortRow; rest > 0 {
			pieces, count = append(pieces, b.Reshape(flat.Narrow(0, rows*prim.ShortRow, v.Count()), []int{1, rest})), count+1
		}
	}
	sums, done := b.New(array.Spec{Type: t, Shape: []int{count, 1}}), 0
	for _, piece := range pieces {
		squares := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("square") }, piece)
		b.CopyInto(sums.Narrow(0, done, done+piece.Shape[0]), b.Reduce(prim.Sum, squares, []bool{false, true}))
		done += piece.Shape[0]
	}
	return b.Reshape(b.Reduce(prim.Sum, sums, []bool{true, true}), []int{1})
}
