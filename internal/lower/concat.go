package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Concat] = family{"concat", recogniseConcat}
	families["diagFlatOp"] = family{"diag_flat", func(*Builtin) (Rule, []int, error) { return diagonal{}, []int{0}, nil }}
}

// concat puts its operands side by side along an axis, each from its start on, with zeros where there is none.
type concat struct {
	axis         int
	starts, ends []int
}

// NewConcat returns the op that puts each operand in its range along an axis. The ranges are in order and do not overlap.
func NewConcat(name Name, in []array.Spec, out array.Spec, axis int, starts, ends []int) *Op {
	return &Op{name, &concat{axis, starts, ends}, in, out}
}

func recogniseConcat(n *Builtin) (Rule, []int, error) {
	d, err := upstream.Describe[upstream.AxisOp](n.Op)
	if err != nil || d.Axis < 0 || d.Axis >= len(n.Out.Shape) {
		return nil, nil, cmp.Or(err, n.misfit())
	}
	r, end := &concat{axis: d.Axis}, 0
	for _, in := range n.In {
		shape := slices.Clone(in.Shape)
		if len(shape) != len(n.Out.Shape) || in.Type != n.Out.Type {
			return nil, nil, n.misfit()
		}
		r.starts, end = append(r.starts, end), end+shape[d.Axis]
		if r.ends, shape[d.Axis] = append(r.ends, end), n.Out.Shape[d.Axis]; !slices.Equal(shape, n.Out.Shape) {
			return nil, nil, n.misfit()
		}
	}
	return r, indices(len(n.In)), nil
}

// indices returns 0, 1 and so on.
func indices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func (r *concat) String() string { return fmt.Sprint("concat ", *r) }

func (r *concat) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole, zero, filled := b.New(op.Out), expr.Zero(op.Out.Type), 0
	for i, v := range in {
		b.MapInto(whole.Narrow(r.axis, filled, r.starts[i]), zero)
		b.CopyInto(whole.Narrow(r.axis, r.starts[i], r.ends[i]), v)
		filled = r.ends[i]
	}
	b.MapInto(whole.Narrow(r.axis, filled, whole.Shape[r.axis]), zero)
	return whole
}

func (r *concat) gradient(op *Op, operand int) *Chain {
	if !op.Out.Type.IsFloat() {
		return nil
	}
	part := cut{window{axis: r.axis, start: r.starts[operand], count: r.ends[operand] - r.starts[operand], step: 1}}
	return chain(&Op{op.Name.Gradient(), part, []array.Spec{op.Out}, op.In[operand]}, op.resultGradient())
}

// diagonal gives a square of zeros with its operand's elements on the diagonal.
type diagonal struct{}

func (diagonal) String() string { return "diagonal" }

func (diagonal) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole, n := b.New(op.Out), in[0].Count()
	b.CopyInto(whole.Restrided([]int{n}, n+1), in[0])
	between := whole.Restrided([]int{max(n-1, 0), n}, n+1, 1)
	between.Offset++
	b.MapInto(between, expr.Zero(op.Out.Type))
	return whole
}

func (diagonal) gradient(op *Op, _ int) *Chain { return inverse(op, offSquare{}) }

// offSquare gives the diagonal of a square.
type offSquare struct{}

func (offSquare) String() string { return "off the square" }

func (offSquare) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View {
	return in[0].Restrided(in[0].Shape[:1], in[0].Strides[0]+in[0].Strides[1])
}

func (offSquare) gradient(op *Op, _ int) *Chain { return inverse(op, diagonal{}) }
