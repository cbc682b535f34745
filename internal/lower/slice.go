package lower

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Slice] = family{"slice", func(n *Builtin) (Rule, []int, error) {
		w, err := recogniseWindow(n, n.Out)
		return cut{w}, []int{0}, err
	}}
	families[upstream.SliceGradient] = family{"slice", func(n *Builtin) (Rule, []int, error) {
		w, err := recogniseWindow(n, n.In[1])
		return pad{w}, []int{1}, err
	}}
}

// window is the indices from start up to end along one axis of a whole.
type window struct{ axis, start, end int }

// recogniseWindow takes the slices that split a computed tensor into parts, such as gates. Models move other slices
// between runs with G.UnsafeLet, which needs the built-in op.
func recogniseWindow(n *Builtin, part array.Spec) (window, error) {
	s, err := upstream.Describe[upstream.SliceOp](n.Op)
	if err != nil {
		return window{}, err
	}
	whole := n.In[0].Shape
	if s.Along < len(whole) && n.Computed[0] && part.Type.IsFloat() && part.Count() > 0 {
		w, isRange := window{s.Along, 0, whole[s.Along]}, true
		if r := s.Range; r != nil {
			w.start, w.end, isRange = r.Start(), min(r.End(), w.end), r.Step() == 1 && r.Start() >= 0 && r.End()-r.Start() > 1
		}
		if isRange && part.Count()*whole[w.axis] == n.In[0].Count()*(w.end-w.start) {
			return w, nil
		}
	}
	return window{}, errs.New(errs.ErrArgument,
		"only a range of a computed float tensor is swapped, since G.UnsafeLet may move the others")
}

// cut gives a window of its operand.
type cut struct{ window }

func (r cut) String() string { return fmt.Sprint("cut ", r.window) }

func (r cut) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View {
	return in[0].Narrow(r.axis, r.start, r.end)
}

func (r cut) gradient(op *Op, _ int) *Chain { return inverse(op, pad(r)) }

// pad gives zeros with its operand in a window.
type pad struct{ window }

func (r pad) String() string { return fmt.Sprint("pad ", r.window) }

func (r pad) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole, t := b.New(op.Out), op.Out.Type
	inside := whole.Narrow(r.axis, r.start, r.end)
	b.MapInto(whole.Narrow(r.axis, 0, r.start), expr.Zero(t))
	b.MapInto(inside, expr.Convert(t, t), b.Reshape(in[0], inside.Shape))
	b.MapInto(whole.Narrow(r.axis, r.end, whole.Shape[r.axis]), expr.Zero(t))
	return whole
}

func (r pad) gradient(op *Op, _ int) *Chain { return inverse(op, cut(r)) }

// inverse returns the gradient of an op that only moves elements, given the rule that moves them back.
func inverse(op *Op, back Rule) *Chain {
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out}, op.In[0]}, op.resultGradient())
}
