package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// PickedLogSoftmax takes a matrix of logits and indices, and gives those elements, in row-major order, of its rows' log softmax.
type PickedLogSoftmax struct{}

// picking returns each row's largest logit and Σ exp(logit - largest), and the row of each index.
func picking(b *prim.Builder, logits, indices prim.View) (largest, total, rows prim.View) {
	all := b.Once(func() []prim.View {
		var e expr.Builder
		index := e.Input(0, dtype.Operand{Type: dtype.Int})
		p, _ := e.Finish(index.Do("trunc_div", e.Const(index.Operand, uint64(logits.Shape[1]))))
		rows := b.Map(p, indices.Shape, indices)[0]
		largest := reduceAlong(b, prim.Max, logits, 1)
		powers := b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Do("exp") }, logits, largest)
		return []prim.View{largest, reduceAlong(b, prim.Sum, powers, 1), rows}
	}, "picking", logits, indices)
	return all[0], all[1], all[2]
}

func flat(v prim.View) prim.Extents { return prim.Extents{Outer: 1, Length: v.Count(), Inner: 1} }

func (PickedLogSoftmax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	largest, total, rows := picking(b, in[0], in[1])
	pick := func(from, indices prim.View) prim.View {
		return Gather{Extents: flat(from)}.lower(b, op, []prim.View{from, indices})
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Sub(v[1]).Sub(v[2].Do("log")) }, pick(in[0], in[1]), pick(largest, rows), pick(total, rows))
}

func (PickedLogSoftmax) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.fromAll(pickedGradient{}, 0)
}

// pickedGradient takes the operands of a PickedLogSoftmax, and the gradient of its result.
type pickedGradient struct{}

func (pickedGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	largest, total, rows := picking(b, in[0], in[1])
	spread := func(like, indices prim.View) prim.View {
		return Scatter{flat(like), true}.lower(b, &Op{Out: array.Spec{Shape: like.Shape}}, []prim.View{in[2], indices})
	}
	scale := b.Formula(func(v []expr.Value) expr.Value { return v[0].Div(v[1]) }, spread(total, rows), total)
	return b.Formula(func(v []expr.Value) expr.Value { return v[3].Sub(v[0].Sub(v[1]).Do("exp").Mul(v[2])) }, in[0], largest, scale, spread(in[0], in[1]))
}

func (pickedGradient) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		return Apply(Softmax{Axis: 1, Log: true}, x[0].Spec, x[0]).Flat().Gather(0, x[1]).Pullback(x[2], x[0])
	})
}
