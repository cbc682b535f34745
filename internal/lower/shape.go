package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Reshape] = family{"reshape", recogniseReshape}
	families[upstream.Transpose] = family{"transpose", recogniseRearrangement}
}

// reshape gives its operand's elements in row-major order.
type reshape struct{}

// NewReshape returns the op that gives its operand a shape of as many elements.
func NewReshape(name Name, in array.Spec, shape []int) *Op {
	return &Op{name, reshape{}, []array.Spec{in}, array.Spec{Type: in.Type, Shape: shape}}
}

func recogniseReshape(n *Builtin) (Rule, []int, error) {
	if n.In[0].Count() != n.Out.Count() {
		return nil, nil, n.misfit()
	}
	return reshape{}, []int{0}, nil
}

func (reshape) String() string { return "reshape" }

func (reshape) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return in[0] }

func (reshape) gradient(op *Op, _ int) *Chain {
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

func (ownCopy) String() string { return "own copy" }

func (ownCopy) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return in[0] }

func (ownCopy) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return &Chain{Reads: []int{op.resultGradient()}}
}

func recogniseRearrangement(n *Builtin) (Rule, []int, error) {
	axes, err := Rearranges(n)
	return &Pointwise{expr.Convert(n.Out.Type, n.Out.Type), []array.Axes{axes}}, []int{0}, err
}

// Rearranges returns how a transpose, a broadcast, or a reshape that only adds or drops sizes of 1 reads its first
// operand. It gives an error for any other node.
func Rearranges(n *Builtin) (array.Axes, error) {
	from, shape := n.In[0].Shape, n.Out.Shape
	switch upstream.Kind(n.Op) {
	case upstream.Reshape:
		if axes, ok := array.Matched(from, shape); ok {
			return axes, nil
		}
	case upstream.Transpose:
		t, err := upstream.Describe[upstream.TransposeOp](n.Op)
		if err != nil {
			return nil, err
		}
		if len(t.Pattern) == len(from) && len(from) == len(shape) {
			return array.Axes(t.Pattern).Through(array.Aligned(from, len(from))), nil
		}
	case upstream.Repeat:
		return broadcastAxes(n)
	}
	return nil, n.misfit()
}

func broadcastAxes(n *Builtin) (array.Axes, error) {
	r, err := upstream.Describe[upstream.RepeatOp](n.Op)
	if err != nil {
		return nil, err
	}
	from, shape := n.In[0].Shape, n.Out.Shape
	if len(from) > 0 {
		stretched := slices.Clone(from)
		if len(from) != len(shape) || r.Along >= len(from) || from[r.Along] != 1 {
			return nil, errs.New(errs.ErrShape, "only a repeat of an axis of size 1 is a broadcast")
		}
		if stretched[r.Along] = shape[r.Along]; !slices.Equal(stretched, shape) {
			return nil, n.misfit()
		}
	}
	return array.Aligned(from, len(shape)), nil
}
