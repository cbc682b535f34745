package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// Reshape gives its operand's elements in row-major order.
type Reshape struct{}

// NewReshape returns the op that gives its operand a shape of as many elements.
func NewReshape(name Name, in array.Spec, shape []int) *Op {
	return &Op{name, Reshape{}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: shape}}
}

func (Reshape) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return b.Unmerged(in[0], op.Out.Shape)
}

func (Reshape) gradient(op *Op, _ int) *Chain {
	if !op.Out.Type.IsFloat() {
		return nil
	}
	return chain(NewReshape(op.Name.Gradient(), op.Out, op.In[0].Shape), op.resultGradient())
}

// ownCopy gives its first operand. The second only keeps apart the copies for several nodes.
type ownCopy struct{}

// NewOwnCopy returns the op that gives a variable a gradient that is no other node's value. A solver writes to it.
func NewOwnCopy(gradient, variable array.Spec) *Op {
	return &Op{Named("copy").Gradient(), ownCopy{}, []array.Spec{gradient, variable}, gradient}
}

func (ownCopy) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return in[0] }

func (ownCopy) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return &Chain{Reads: []int{op.resultGradient()}}
}
