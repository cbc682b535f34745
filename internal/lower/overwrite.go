package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// Overwrite takes a whole, a part of it along an axis, and an integer. It gives the whole with the part at that offset.
type Overwrite struct{ Axis int }

func (r Overwrite) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if in[1].Count() == 0 {
		return in[0]
	}
	operands := []prim.View{in[0], b.Convert(in[1], in[0].Type), b.Convert(in[2], dtype.Int64)}
	return b.Call(prim.Update{Extents: prim.ExtentsAlong(in[0].Shape, r.Axis)}, operands, array.Spec{Type: in[0].Type, Shape: op.Out.Shape})[0]
}

func (r Overwrite) gradient(op *Op, operand int) *Chain {
	return op.written(operand, func(x []Value, _, g Value) Value {
		if g.script.trust = false; operand == 0 {
			return Apply(r, g.Spec, g, x[1].Filled(0), x[2])
		}
		return g.Gather(r.Axis, g.Positions(x[1].Shape[r.Axis], dtype.Int64).Add(x[2].Reshape()))
	})
}
