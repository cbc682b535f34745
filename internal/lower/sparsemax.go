package lower

import (
	"cmp"
	"fmt"
	"math/bits"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Sparsemax] = family{"sparsemax", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseSparsemax(n, n.Op)
		return r, []int{0}, err
	}}
	families["sparsemaxDiffOp"] = family{"sparsemax", func(n *Builtin) (Rule, []int, error) {
		r, err := recogniseSparsemax(n, n.FirstOperandOp) // the gradient's own op has no axis
		return sparsemaxGradient(r), []int{0, 1}, err
	}}
}

// sparsemax is max(x - τ, 0), with the τ for which that sums to 1 along an axis.
type sparsemax struct{ axis int }

func recogniseSparsemax(n *Builtin, op G.Op) (sparsemax, error) {
	if upstream.Kind(op) != upstream.Sparsemax {
		return sparsemax{}, n.misfit()
	}
	d, err := upstream.Describe[upstream.AxisOp](op)
	axis, inRange := axisOf(n.Out, d.Axis)
	return sparsemax{axis}, cmp.Or(err, inRange, wideFloats(n))
}

func (r sparsemax) String() string { return fmt.Sprint("sparsemax ", r.axis) }

// lower finds τ by Newton's method from below. The sum is convex and piecewise linear in τ, so each round drops an element
// until τ is exact, and also cuts the product of the excess and the number of elements left to a quarter.
func (r sparsemax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	x := b.Reshape(in[0], op.Out.Shape)
	length, digits := x.Shape[r.axis], map[dtype.Type]int{dtype.Float32: 24, dtype.Float64: 53}[x.Type]
	x = b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]) }, x, foldAlong(b, prim.Max, x, r.axis))
	threshold := b.Number(x.Type, -1)
	above := func() prim.View {
		return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("max", v[0].Num(0)) }, x, threshold)
	}
	for range min(length, bits.Len(uint(length))+digits/2+1) {
		parts := above()
		threshold = b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[0].Num(1)).Div(v[1]).Add(v[2]) },
			foldAlong(b, prim.Sum, parts, r.axis), foldAlong(b, prim.Sum, positive(b, parts), r.axis), threshold)
	}
	return above()
}

func positive(b *prim.Builder, v prim.View) prim.View {
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Num(0).Below(v[0]) }, v)
}

func (r sparsemax) gradient(op *Op, _ int) *Chain {
	return op.from(sparsemaxGradient(r), 0, op.result(), op.resultGradient())
}

// sparsemaxGradient takes the result of a sparsemax and the gradient of that.
type sparsemaxGradient sparsemax

func (r sparsemaxGradient) String() string { return "gradient of " + sparsemax(r).String() }

func (r sparsemaxGradient) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	chosen, g := positive(b, b.Reshape(in[0], op.Out.Shape)), b.Reshape(in[1], op.Out.Shape)
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1].Div(v[2])).Mul(v[3]) },
		g, foldAlong(b, prim.Sum, times(b, g, chosen), r.axis), foldAlong(b, prim.Sum, chosen, r.axis), chosen)
}

func (sparsemaxGradient) gradient(*Op, int) *Chain { return Unsupported }
