package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// Gather picks from its first operand by the indices in its second.
type Gather struct{ prim.Extents }

func (r Gather) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return b.Call(prim.Gather(r), []prim.View{in[0], b.Convert(in[1], dtype.Int)}, array.Spec{Type: in[0].Type, Shape: op.Out.Shape})[0]
}

func (r Gather) gradient(op *Op, operand int) *Chain { return indexedInverse(op, operand, Scatter(r)) }

// Scatter adds its first operand to zeros, at the indices in its second.
type Scatter struct{ prim.Extents }

func (r Scatter) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	terms := b.Widen(in[0])
	return b.Call(prim.Scatter(r), []prim.View{terms, b.Convert(in[1], dtype.Int)}, array.Spec{Type: terms.Type, Shape: op.Out.Shape})[0]
}

func (r Scatter) gradient(op *Op, operand int) *Chain { return indexedInverse(op, operand, Gather(r)) }

func indexedInverse(op *Op, operand int, back Rule) *Chain {
	if operand > 0 || !op.Out.Type.IsFloat() {
		return nil
	}
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out, op.In[1]}, op.In[0]}, op.resultGradient(), 1)
}
