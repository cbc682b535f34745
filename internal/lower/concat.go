package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Concat puts its operands side by side along an axis, each from its start on, with zeros where there is none.
type Concat struct {
	Axis         int
	Starts, Ends []int
}

// NewConcat returns the op that puts each operand in its range along an axis. The ranges are in order and do not overlap.
func NewConcat(name Name, in []array.Spec, out array.Spec, axis int, starts, ends []int) *Op {
	return &Op{name, &Concat{axis, starts, ends}, in, out}
}

func (r *Concat) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole, zero, filled := b.New(op.Out), expr.Zero(op.Out.Type), 0
	for i, v := range in {
		b.MapInto(whole.Narrow(r.Axis, filled, r.Starts[i]), zero)
		b.CopyInto(whole.Narrow(r.Axis, r.Starts[i], r.Ends[i]), v)
		filled = r.Ends[i]
	}
	b.MapInto(whole.Narrow(r.Axis, filled, whole.Shape[r.Axis]), zero)
	return whole
}

func (r *Concat) gradient(op *Op, operand int) *Chain {
	if !op.Out.Type.IsFloat() {
		return nil
	}
	part := Cut{Range{r.Axis, r.Starts[operand], r.Ends[operand] - r.Starts[operand], 1}}
	return chain(&Op{op.Name.Gradient(), part, []array.Spec{op.Out}, op.In[operand]}, op.resultGradient())
}

// Diagonal gives a square of zeros with its operand's elements on the diagonal.
type Diagonal struct{}

func (Diagonal) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole, n := b.New(op.Out), in[0].Count()
	b.CopyInto(whole.Restrided([]int{n}, n+1), in[0])
	between := whole.Restrided([]int{max(n-1, 0), n}, n+1, 1)
	between.Offset++
	b.MapInto(between, expr.Zero(op.Out.Type))
	return whole
}

func (Diagonal) gradient(op *Op, _ int) *Chain { return inverse(op, offSquare{}) }

// offSquare gives the diagonal of a square.
type offSquare struct{}

func (offSquare) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View {
	return in[0].Restrided(in[0].Shape[:1], in[0].Strides[0]+in[0].Strides[1])
}

func (offSquare) gradient(op *Op, _ int) *Chain { return inverse(op, Diagonal{}) }
