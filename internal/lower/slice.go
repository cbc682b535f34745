package lower

import (
	"cmp"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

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
	families["atOp"] = family{"at", recogniseAt}
}

// window is count indices along one axis of a whole, which are step apart from start on.
type window struct {
	axis, start, count, step int
	// moving, if not nil, is where G.UnsafeLet puts other bounds.
	moving *tensor.Slice
}

// bounds returns the window that a slice picks from an axis of some size. One that is nil picks all.
func bounds(s tensor.Slice, axis, size int) (window, error) {
	if s == nil {
		return window{axis: axis, count: size, step: 1}, nil
	}
	if s.Start() == s.End() && s.Start() >= 0 && s.Start() <= size {
		return window{axis: axis, step: 1}, nil
	}
	if err := tensor.CheckSlice(s, size); err != nil || s.Step() < 0 {
		return window{}, errs.New(errs.ErrRange, "the slice %d:%d:%d is not in an axis of size %d", s.Start(), s.End(), s.Step(), size)
	}
	step := max(s.Step(), 1)
	return window{axis: axis, start: s.Start(), count: (min(s.End(), size) - s.Start() + step - 1) / step, step: step}, nil
}

// ErrMisdeclared is why a slice stays built in whose node has another shape than its value.
var ErrMisdeclared = errs.New(errs.ErrShape, "Gorgonia declares this stepped slice one element too short")

// recogniseWindow lets G.UnsafeLet move single indices and the slices of variables. The others split a computed tensor
// into parts, such as gates.
func recogniseWindow(n *Builtin, part array.Spec) (window, error) {
	s, err := upstream.Describe[upstream.SliceOp](n.Op)
	whole := n.In[0].Shape
	if err != nil || s.Along >= len(whole) {
		return window{}, cmp.Or(err, n.misfit())
	}
	w, err := bounds(*s.Range, s.Along, whole[s.Along])
	if err != nil {
		return w, err
	}
	if part.Count()*whole[w.axis] != n.In[0].Count()*w.count {
		return w, ErrMisdeclared
	}
	if *s.Range != nil && (!n.Computed[0] || w.count == 1 || w.step > 1) {
		w.moving = s.Range
	}
	return w, nil
}

func (w window) String() string {
	if w.moving != nil {
		return fmt.Sprint(w.axis, w.count, " moving")
	}
	return fmt.Sprint(w.axis, w.start, w.count, w.step)
}

// variant has the bounds as they were given.
func (w window) variant() Variant {
	if w.moving == nil || *w.moving == nil {
		return Variant{}
	}
	s := *w.moving
	return Variant{s.Start(), s.End(), s.Step()}
}

// in returns the window's view of a whole. If it was moved to where it does not fit, the builder fails.
func (w window) in(b *prim.Builder, whole prim.View) prim.View {
	if w.moving != nil {
		moved, err := bounds(*w.moving, w.axis, whole.Shape[w.axis])
		if err == nil && moved.count != w.count {
			err = errs.New(errs.ErrShape, "G.UnsafeLet has made a slice of %d indices one of %d", w.count, moved.count)
		}
		if b.Fail(err); err == nil {
			w = moved
		}
	}
	return whole.Pick(w.axis, w.start, w.count, w.step)
}

// NewSlice returns the op that slices one axis. As in Gorgonia, a slice of one index drops the axis.
func NewSlice(name Name, in array.Spec, axis int, s tensor.Slice) (*Op, error) {
	w, err := bounds(s, axis, in.Shape[axis])
	out := array.Spec{Type: in.Type, Shape: slices.Clone(in.Shape)}
	if out.Shape[axis] = w.count; w.count == 1 && s != nil {
		out.Shape = slices.Delete(out.Shape, axis, axis+1)
	}
	return &Op{name, cut{w}, []array.Spec{in}, out}, err
}

// Movable reports whether the op is a slice that G.UnsafeLet may move. Its node must keep the built-in op for that.
func (op *Op) Movable() bool {
	r, slices := op.Rule.(cut)
	return slices && r.moving != nil
}

// cut gives a window of its operand.
type cut struct{ window }

func (r cut) String() string { return fmt.Sprint("cut ", r.window) }

func (r cut) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View { return r.in(b, in[0]) }

func (r cut) gradient(op *Op, _ int) *Chain { return inverse(op, pad(r)) }

// pad gives zeros with its operand in a window.
type pad struct{ window }

func (r pad) String() string { return fmt.Sprint("pad ", r.window) }

func (r pad) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if r.count == 0 {
		return b.Zeros(op.Out)
	}
	whole := b.New(op.Out)
	inside, size, zero := r.in(b, whole), op.Out.Shape[r.axis], expr.Zero(op.Out.Type)
	b.CopyInto(inside, in[0])
	if size == r.count {
		return whole
	}
	unit := whole.Strides[r.axis]
	start, step := inside.Offset/unit, max(inside.Strides[r.axis]/unit, 1)
	b.MapInto(whole.Narrow(r.axis, 0, start), zero)
	for gap := 1; gap < step; gap++ {
		b.MapInto(whole.Pick(r.axis, start+gap, r.count-1, step), zero)
	}
	b.MapInto(whole.Narrow(r.axis, start+(r.count-1)*step+1, size), zero)
	return whole
}

func (r pad) gradient(op *Op, _ int) *Chain { return inverse(op, cut(r)) }

// Padded returns the axis and the range that an op puts its operand in among zeros, if it is such an op and stays so.
func (op *Op) Padded() (axis, start, end int, ok bool) {
	r, pads := op.Rule.(pad)
	return r.axis, r.start, r.start + r.count, pads && r.moving == nil && r.step == 1
}

// inverse returns the gradient of an op that is linear in its one operand, given the rule that is its transpose.
func inverse(op *Op, back Rule) *Chain {
	if !op.Out.Type.IsFloat() {
		return nil
	}
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out}, op.In[0]}, op.resultGradient())
}

// element gives the one that comes at-th in row-major order.
type element struct{ at int }

func recogniseAt(n *Builtin) (Rule, []int, error) {
	d, err := upstream.Describe[upstream.AtOp](n.Op)
	shape, at := n.In[0].Shape, 0
	if err != nil || len(d.Coordinates) != len(shape) {
		return nil, nil, cmp.Or(err, n.misfit())
	}
	for axis, i := range d.Coordinates {
		if at = at*shape[axis] + i; i < 0 || i >= shape[axis] {
			return nil, nil, errs.New(errs.ErrRange, "%v is not in a tensor of %v", d.Coordinates, n.In[0])
		}
	}
	return element{at}, []int{0}, nil
}

func (r element) String() string { return fmt.Sprint("element ", r.at) }

func (r element) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View {
	v, rest := in[0], r.at
	for axis, size := range slices.Backward(in[0].Shape) {
		v, rest = v.Pick(axis, rest%size, 1, 1), rest/size
	}
	return v
}

func (r element) gradient(op *Op, _ int) *Chain {
	name, flat := op.Name.Gradient(), array.Spec{Type: op.Out.Type, Shape: []int{op.In[0].Count()}}
	if !flat.Type.IsFloat() {
		return nil
	}
	spread := &Op{name, pad{window{start: r.at, count: 1, step: 1}}, []array.Spec{op.Out}, flat}
	return &Chain{[]int{op.resultGradient()}, []*Op{spread, NewReshape(name, flat, op.In[0].Shape)}}
}
