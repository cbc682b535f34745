package lower

import (
	"math/bits"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Sparsemax is max(x - τ, 0), with the τ for which that sums to 1 along an axis.
type Sparsemax struct{ Axis int }

// lower finds τ by Newton's method from below. The sum is convex and piecewise linear in τ, so each round drops an element
// until τ is exact, and also cuts the product of the excess and the number of elements left to a quarter.
func (r Sparsemax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	x := b.Reshape(in[0], op.Out.Shape)
	length, digits := x.Shape[r.Axis], map[dtype.Type]int{dtype.Float32: 24, dtype.Float64: 53}[x.Type.Work()]
	x = b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, x, reduceAlong(b, prim.Max, x, r.Axis))
	threshold := b.Number(x.Type, -1)
	above := func() prim.View {
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("max", v[0].Num(0)) }, x, threshold)
	}
	for range min(length, bits.Len(uint(length))+digits/2+1) {
		parts := above()
		threshold = b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[0].Num(1)).Div(v[1]).Add(v[2]) },
			reduceAlong(b, prim.Sum, parts, r.Axis), reduceAlong(b, prim.Sum, positive(b, parts), r.Axis), threshold)
	}
	return above()
}

func positive(b *prim.Builder, v prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Num(0).Below(v[0]) }, v)
}

func (r Sparsemax) gradient(op *Op, _ int) *Chain {
	return op.from(SparsemaxGradient(r), 0, op.result(), op.resultGradient())
}

// SparsemaxGradient takes the result of a sparsemax and the gradient of that.
type SparsemaxGradient Sparsemax

func (r SparsemaxGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	chosen, g := positive(b, b.Reshape(in[0], op.Out.Shape)), b.Reshape(in[1], op.Out.Shape)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Div(v[2])).Mul(v[3]) },
		g, reduceAlong(b, prim.Sum, times(b, g, chosen), r.Axis), reduceAlong(b, prim.Sum, chosen, r.Axis), chosen)
}

func (SparsemaxGradient) gradient(*Op, int) *Chain { return Unsupported }
