package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Pointwise runs a program on every element, and reads each operand by its Axes.
type Pointwise struct {
	Program *expr.Program
	Axes    []array.Axes
}

// NewPointwise returns the op that runs p over a shape.
func NewPointwise(name Name, p *expr.Program, shape []int, in []array.Spec, axes []array.Axes) *Op {
	return &Op{name, &Pointwise{p, axes}, in, array.Spec{Type: p.Type(), Shape: shape}}
}

// NewConversion returns the op that reads its operand by axes, as a value of another type and shape.
func NewConversion(name Name, from, to array.Spec, axes array.Axes) *Op {
	return NewPointwise(name, expr.Convert(from.Type, to.Type), to.Shape, []array.Spec{from}, []array.Axes{axes})
}

func (r *Pointwise) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	read := make([]prim.View, len(in))
	for i, v := range in {
		read[i] = v.Along(r.Axes[i], op.Out.Shape)
	}
	if r.Program.IsCopy() {
		return read[0]
	}
	return b.Apply(r.Program, op.Out.Shape, read...)
}

// gradient computes the derivative element by element, sums it along the axes that repeat the operand, and brings
// that to the operand's order and type. The 16-bit floats are narrowed only after the sum.
func (r *Pointwise) gradient(op *Op, operand int) *Chain {
	if !r.Program.Differentiable()[operand] {
		return nil
	}
	if r.Program.LacksGradient(operand) {
		return Unsupported
	}
	name, want, axes, shape := op.Name.Gradient(), op.In[operand], r.Axes[operand], op.Out.Shape
	final := slices.Equal(shape, want.Shape) && axes.InOrder()
	var builder expr.Builder
	v := builder.Gradient(r.Program, operand)
	if final {
		v = builder.Cast(v, want.Type)
	}
	p, used := builder.Finish(v)
	if len(used) == 0 || op.Out.Count() == 0 {
		return chain(NewZeros(name, want, want, true), operand)
	}

	c, have := &Chain{Reads: used}, array.Spec{Type: p.Type(), Shape: shape}
	if !p.IsCopy() {
		c.Ops = append(c.Ops, r.derivative(op, p, used))
	}
	if summed := repeated(axes, shape); slices.Contains(summed, true) {
		rest := prim.Reduced(shape, summed)
		if final = have.Type == want.Type && axes.InOrder(); final {
			rest = want.Shape
		}
		c.Ops = append(c.Ops, newReduction(Name{"sum", name.Errors}, prim.Sum, have, summed, rest))
		have.Shape = rest
	}
	if !final {
		c.Ops = append(c.Ops, NewConversion(name, have, want, axes.Inverse(len(want.Shape))))
	}
	return c
}

// derivative returns the op that runs p on the sources that it uses.
func (r *Pointwise) derivative(op *Op, p *expr.Program, used []int) *Op {
	shape := op.Out.Shape
	in, reads := make([]array.Spec, len(used)), make([]array.Axes, len(used))
	for i, source := range used {
		if in[i], reads[i] = op.Out, array.Aligned(shape, len(shape)); source < len(op.In) {
			in[i], reads[i] = op.In[source], r.Axes[source]
		}
	}
	return NewPointwise(op.Name.Gradient(), p, shape, in, reads)
}

// repeated marks the axes of a result along which an operand is read more than once.
func repeated(axes array.Axes, shape []int) []bool {
	marks := make([]bool, len(shape))
	for i, d := range shape {
		marks[i] = axes[i] == array.Repeated && d != 1
	}
	return marks
}
