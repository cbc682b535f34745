package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file has the views and the copies of a script. Axes count from 0.

// Axis takes one as a user gives it, who may count from the end.
func (v Value) Axis(axis int) int { return Must(AxisOf(v.Spec, axis)) }

// Axes takes several, none of them twice.
func (v Value) Axes(given []int) (axes []int) {
	for _, axis := range given {
		if slices.Contains(axes, v.Axis(axis)) {
			Refuse(errs.ErrShape, "the axes %v name one twice", given)
		}
		axes = append(axes, v.Axis(axis))
	}
	return axes
}

// Resized returns v's spec with another size along one axis.
func (v Value) Resized(axis, size int) array.Spec {
	s := v.Clone()
	s.Shape[axis] = size
	return s
}

func (v Value) shaped(shape []int) array.Spec { return array.Spec{Type: v.Type, Shape: shape} }

// Reshape gives v's elements in a shape of as many.
func (v Value) Reshape(shape ...int) Value {
	if slices.Equal(v.Shape, shape) {
		return v
	}
	return Apply(Reshape{}, v.shaped(shape), v)
}

// Flat gives them as a vector.
func (v Value) Flat() Value { return v.Reshape(v.Count()) }

func (v Value) along(axes array.Axes, shape []int) Value {
	return Apply(&Pointwise{expr.Convert(v.Type, v.Type), []array.Axes{axes}}, v.shaped(shape), v)
}

// Expand broadcasts v to a shape.
func (v Value) Expand(shape ...int) Value {
	if !slices.Equal(Must(array.Broadcast(v.Shape, shape)), shape) {
		Refuse(errs.ErrShape, "%v does not broadcast to %v", v.Spec, v.shaped(shape))
	}
	if slices.Equal(v.Shape, shape) {
		return v
	}
	return v.along(array.Aligned(v.Shape, len(shape)), shape)
}

// Permute returns the view whose i-th axis is v's order[i]-th.
func (v Value) Permute(order ...int) Value {
	if slices.IsSorted(order) {
		return v
	}
	return v.along(array.Axes(order).Through(array.Aligned(v.Shape, len(order))), prim.Whole(0, v.Spec).Permuted(order...).Shape)
}

// LastOrder returns the order that puts some axes last.
func (v Value) LastOrder(axes ...int) []int {
	return append(slices.DeleteFunc(prim.InOrder(len(v.Shape)), func(axis int) bool { return slices.Contains(axes, axis) }), axes...)
}

// Narrow keeps so many indices along an axis, from start on.
func (v Value) Narrow(axis, start, count int) Value {
	if count == v.Shape[axis] {
		return v
	}
	return Apply(Cut{Range{axis, start, count, 1}}, v.Resized(axis, count), v)
}

// Join puts values of one type side by side along an axis.
func Join(axis int, parts ...Value) Value {
	if len(parts) == 1 {
		return parts[0]
	}
	r, size := &Concat{Axis: axis}, 0
	for _, v := range parts {
		r.Starts, r.Ends, size = append(r.Starts, size), append(r.Ends, size+v.Shape[axis]), size+v.Shape[axis]
	}
	return Apply(r, parts[0].Resized(axis, size), parts...)
}

// Stack puts values of one spec side by side along a new axis.
func Stack(axis int, parts ...Value) Value {
	all := prim.InOrder(len(parts) + 1)
	return Apply(&Concat{axis, all[:len(parts)], all[1:]}, parts[0].shaped(slices.Insert(slices.Clone(parts[0].Shape), axis, len(parts))), parts...)
}

// frame gives its first operand after so many indices along each axis, and around it the second, which is a scalar.
type frame struct{ before []int }

func (r frame) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	whole := b.New(op.Out)
	inside := whole
	for axis, size := range in[0].Shape {
		end := r.before[axis] + size
		for _, border := range []prim.View{inside.Narrow(axis, 0, r.before[axis]), inside.Narrow(axis, end, op.Out.Shape[axis])} {
			b.CopyInto(border, in[1].Broadcast(border.Shape))
		}
		inside = inside.Narrow(axis, r.before[axis], end)
	}
	b.CopyInto(inside, in[0])
	return whole
}

func (r frame) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.written(0, func(x []Value, _, g Value) Value {
		for axis, size := range x[0].Shape {
			g = g.Narrow(axis, r.before[axis], size)
		}
		return g
	})
}

// Frame surrounds v with a number, so many times before and after each axis.
func (v Value) Frame(before, after []int, fill float64) Value {
	out := v.Clone()
	for axis := range out.Shape {
		out.Shape[axis] += before[axis] + after[axis]
	}
	return Apply(frame{before}, out, v, v.Num(fill).Cast(v.Type))
}

// Shift moves v one index up an axis, or down it, and fills the gap with a number.
func (v Value) Shift(axis int, down bool, fill float64) Value {
	before, after, size := make([]int, len(v.Shape)), make([]int, len(v.Shape)), v.Shape[axis]
	switch {
	case size == 0:
		return v
	case down:
		after[axis] = 1
	default:
		before[axis] = 1
	}
	return v.Narrow(axis, after[axis], size-1).Frame(before, after, fill)
}

// diagonal gives that of the squares in its operand's last two axes.
type diagonal struct{}

func (diagonal) lower(_ *prim.Builder, op *Op, in []prim.View) prim.View {
	strides, last := in[0].Strides, len(op.Out.Shape)-1
	strides[last] += strides[last+1]
	return in[0].Restrided(op.Out.Shape, strides[:]...)
}

func (diagonal) gradient(op *Op, _ int) *Chain {
	return op.written(0, func(x []Value, _, g Value) Value {
		last := len(g.Shape) - 1
		return x[0].Index(last).Do("eq", x[0].Index(last+1)).Pick(g.Reshape(append(slices.Clone(g.Shape), 1)...), g.Num(0))
	})
}

// Diagonal drops two axes of one size, and gives their diagonal as the last.
func (v Value) Diagonal(first, second int) Value {
	squares := v.Permute(v.LastOrder(first, second)...)
	return Apply(diagonal{}, v.shaped(squares.Shape[:len(v.Shape)-1]), squares)
}
