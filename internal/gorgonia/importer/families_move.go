package importer

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file recognises the built-in ops that move elements.

func recogniseReshape(n *builtin) (lower.Rule, error) {
	if n.In[0].Count() != n.Out.Count() {
		return nil, n.misfit()
	}
	return lower.Reshape{}, nil
}

func byAxes(p *expr.Program, axes array.Axes) lower.Rule {
	return &lower.Pointwise{Program: p, Axes: []array.Axes{axes}}
}

// recogniseConversion rounds a float toward zero to make an integer, and fails the run if that does not fit.
func recogniseConversion(n *builtin) (lower.Rule, error) {
	from, to := n.In[0].Type, n.Out.Type
	axes, fits := array.Loosely(n.In[0].Shape, n.Out.Shape)
	switch {
	case !fits:
		return nil, n.misfit()
	case to.IsInt() && !from.IsHalf():
		return byAxes(expr.Narrowing(from, to), axes), nil
	case !to.Holds(from):
		return nil, errs.New(errs.ErrDtype, "there is no conversion from %v to %v", from, to)
	}
	return byAxes(expr.Convert(from, to), axes), nil
}

func recogniseRearrangement(n *builtin) (lower.Rule, error) {
	axes, err := rearranges(n)
	return byAxes(expr.Convert(n.Out.Type, n.Out.Type), axes), err
}

// rearranges returns how a transpose, a broadcast, or a reshape that only adds or drops sizes of 1 reads its first
// operand. It gives an error for any other node.
func rearranges(n *builtin) (array.Axes, error) {
	from, shape := n.In[0].Shape, n.Out.Shape
	switch private.Kind(n.Op) {
	case private.Reshape:
		if axes, ok := array.Matched(from, shape); ok {
			return axes, nil
		}
	case private.Transpose:
		t, err := private.Describe[private.TransposeOp](n.Op)
		if err != nil {
			return nil, err
		}
		if len(t.Pattern) == len(from) && len(from) == len(shape) {
			return array.Axes(t.Pattern).Through(array.Aligned(from, len(from))), nil
		}
	case private.Repeat:
		return broadcastAxes(n)
	}
	return nil, n.misfit()
}

func broadcastAxes(n *builtin) (array.Axes, error) {
	r, err := private.Describe[private.RepeatOp](n.Op)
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

func recogniseBroadcast(n *builtin) (lower.Rule, error) {
	if rule, err := recogniseRearrangement(n); err == nil {
		return rule, nil
	}
	return recogniseRepeat(n, n.In[0], n.Out)
}

func recogniseUnrepeat(n *builtin) (lower.Rule, error) {
	r, err := recogniseRepeat(n, n.Out, n.In[2])
	return lower.Unrepeat(r), cmp.Or(err, n.wideFloats())
}

func recogniseRepeat(n *builtin, few, many array.Spec) (r lower.Repeat, err error) {
	if len(few.Shape) != len(many.Shape) {
		return r, n.misfit()
	}
	for axis, size := range few.Shape {
		r.Shape, r.Repeated = append(r.Shape, size), append(r.Repeated, false)
		if times := many.Shape[axis] / max(size, 1); size*times != many.Shape[axis] {
			return r, n.misfit()
		} else if times != 1 {
			r.Shape, r.Repeated = append(r.Shape, times), append(r.Repeated, true)
		}
	}
	return r, array.CheckShape(r.Shape)
}

func recogniseConcat(n *builtin) (lower.Rule, error) {
	d, err := private.Describe[private.AxisOp](n.Op)
	if err != nil || d.Axis < 0 || d.Axis >= len(n.Out.Shape) {
		return nil, cmp.Or(err, n.misfit())
	}
	r, end := &lower.Concat{Axis: d.Axis}, 0
	for _, in := range n.In {
		shape := slices.Clone(in.Shape)
		if len(shape) != len(n.Out.Shape) || in.Type != n.Out.Type {
			return nil, n.misfit()
		}
		r.Starts, end = append(r.Starts, end), end+shape[d.Axis]
		if r.Ends, shape[d.Axis] = append(r.Ends, end), n.Out.Shape[d.Axis]; !slices.Equal(shape, n.Out.Shape) {
			return nil, n.misfit()
		}
	}
	return r, nil
}

// errMisdeclared is why a slice stays built in whose node has another shape than its value.
var errMisdeclared = errs.New(errs.ErrShape, "Gorgonia declares this stepped slice one element too short")

func recogniseCut(n *builtin) (lower.Rule, error) {
	r, err := recogniseRange(n, n.Out)
	return lower.Cut{Range: r}, err
}

func recognisePad(n *builtin) (lower.Rule, error) {
	r, err := recogniseRange(n, n.In[1])
	return lower.Pad{Range: r}, err
}

// recogniseRange lets G.UnsafeLet move single indices and the slices of variables. The others split a computed tensor
// into parts, such as gates.
func recogniseRange(n *builtin, part array.Spec) (lower.Range, error) {
	s, err := private.Describe[private.SliceOp](n.Op)
	whole := n.In[0].Shape
	if err != nil || s.Along >= len(whole) {
		return lower.Range{}, cmp.Or(err, n.misfit())
	}
	r, err := vm.RangeOf(*s.Range, s.Along, whole[s.Along])
	if err != nil {
		return r, err
	}
	if part.Count()*whole[r.Axis] != n.In[0].Count()*r.Count {
		return r, errMisdeclared
	}
	if *s.Range != nil && (!n.Computed[0] || r.Count == 1 || r.Step > 1) {
		n.live = vm.Bounds{Slice: s.Range}
	}
	return r, nil
}

func recogniseAt(n *builtin) (lower.Rule, error) {
	d, err := private.Describe[private.AtOp](n.Op)
	shape, at := n.In[0].Shape, 0
	if err != nil || len(d.Coordinates) != len(shape) {
		return nil, cmp.Or(err, n.misfit())
	}
	for axis, i := range d.Coordinates {
		if at = at*shape[axis] + i; i < 0 || i >= shape[axis] {
			return nil, errs.New(errs.ErrRange, "%v is not in a tensor of %v", d.Coordinates, n.In[0])
		}
	}
	return lower.Element{At: at}, nil
}

func recogniseGather(n *builtin) (lower.Rule, error) {
	e, err := recogniseIndexing(n, n.In[1], n.Out)
	return lower.Gather{Extents: e}, err
}

func recogniseScatter(n *builtin) (lower.Rule, error) {
	e, err := recogniseIndexing(n, n.In[2], n.In[1])
	return lower.Scatter{Extents: e}, cmp.Or(err, lower.WideFloat(n.Out))
}

func recogniseIndexing(n *builtin, indices, picked array.Spec) (e prim.Extents, err error) {
	d, err := private.Describe[private.AxisOp](n.Op)
	shape := n.In[0].Shape
	if err != nil || d.Axis >= len(shape) || indices.Type != dtype.Int {
		return e, cmp.Or(err, n.misfit())
	}
	if e = prim.ExtentsAlong(shape, d.Axis); picked.Count() != e.Outer*indices.Count()*e.Inner || e.Length == 0 && picked.Count() > 0 {
		return e, n.misfit()
	}
	return e, nil
}
