package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Rotary turns pairs of elements along the last axis of its first operand. The angle is a position times a frequency. Its
// second operand has the positions, and broadcasts to the other axes. The third has a frequency for each pair.
type Rotary struct {
	// Interleaved pairs neighbours. Otherwise the first half is paired with the second.
	Interleaved bool
	backward    bool
}

// pairs returns a shape with an axis for the pairs and one within them in place of the last, and the second of those.
func (r Rotary) pairs(leading []int, count int) (shape []int, within int) {
	if r.Interleaved {
		return slices.Concat(leading, []int{count, 2}), len(leading) + 1
	}
	return slices.Concat(leading, []int{2, count}), len(leading)
}

// matrices returns the two columns of each rotation's, which all layers share.
func (r Rotary) matrices(b *prim.Builder, positions, frequencies prim.View) []prim.View {
	return b.Once(func() []prim.View {
		shape, within := r.pairs(positions.Shape, frequencies.Count())
		angles := times(b, frequencies.Broadcast(slices.Concat(positions.Shape, frequencies.Shape)),
			b.Reshape(positions, slices.Concat(positions.Shape, []int{1})))
		cosine := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("cos") }, angles)
		sine := b.Formula(func(v []expr.Value) expr.Value { return v[0].Do("sin") }, angles)
		opposite := b.Formula(func(v []expr.Value) expr.Value { return v[0].Neg() }, sine)
		if r.backward {
			sine, opposite = opposite, sine
		}
		column := func(top, bottom prim.View) prim.View {
			both := b.New(array.Spec{Type: angles.Type, Shape: shape})
			b.CopyInto(both.Narrow(within, 0, 1), top)
			b.CopyInto(both.Narrow(within, 1, 2), bottom)
			return both
		}
		return []prim.View{column(cosine, sine), column(opposite, cosine)}
	}, r, positions, frequencies)
}

// lower keeps the order that the axes have in memory, so that heads which lie side by side go on doing so.
func (r Rotary) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	shape, within := r.pairs(op.Out.Shape[:len(op.Out.Shape)-1], in[2].Count())
	x, columns := b.Reshape(in[0], shape), r.matrices(b, in[1], in[2])
	p, _ := expr.Formula(op.Out.Type.Work(), 4, func(v []expr.Value) []expr.Value { return []expr.Value{v[0].Mul(v[1]).Add(v[2].Mul(v[3]))} })
	order := append(slices.DeleteFunc(x.Order(), func(axis int) bool { return axis >= len(shape)-2 }), len(shape)-2, len(shape)-1)
	turned := b.ApplyInOrder(p, shape, order, x.Narrow(within, 0, 1), columns[0], x.Narrow(within, 1, 2), columns[1])
	return b.ApplyInOrder(expr.Convert(turned.Type, op.Out.Type), shape, order, turned)
}

func (r Rotary) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.from(Rotary{r.Interleaved, !r.backward}, 0, op.resultGradient(), 1, 2)
}
