package ops

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Expand broadcasts x to a shape, as a view. A size of -1 keeps that of x.
func Expand(x *G.Node, shape ...int) (*G.Node, error) {
	return write("Expand", func(x []term) term {
		shape, added := slices.Clone(shape), len(shape)-len(x[0].Shape)
		for axis := max(added, 0); axis < len(shape); axis++ {
			if shape[axis] == -1 {
				shape[axis] = x[0].Shape[axis-added]
			}
		}
		lower.Check(array.CheckShape(shape))
		return x[0].Expand(shape...)
	}, x)
}

// Squeeze drops those of the given axes whose size is 1. With none given it drops all such.
func Squeeze(x *G.Node, axes ...int) (*G.Node, error) {
	return write("Squeeze", func(x []term) term {
		var shape []int
		axes := withAxis(x[0]).Axes(axes)
		for axis, size := range x[0].Shape {
			if size != 1 || len(axes) > 0 && !slices.Contains(axes, axis) {
				shape = append(shape, size)
			}
		}
		return x[0].Reshape(shape...)
	}, x)
}

// newAxis takes one of a result that has one more than x.
func newAxis(x term, axis int) int {
	rank := len(x.Shape) + 1
	need(axis >= -rank && axis < rank, errs.ErrShape, "the result has no axis %d", axis)
	return (axis + rank) % rank
}

// Unsqueeze adds an axis of size 1, which has the given number in the result.
func Unsqueeze(x *G.Node, axis int) (*G.Node, error) {
	return write("Unsqueeze", func(x []term) term {
		return x[0].Reshape(slices.Insert(slices.Clone(x[0].Shape), newAxis(x[0], axis), 1)...)
	}, x)
}

// Stack puts nodes of one shape side by side along a new axis, in the dtype that they promote to.
func Stack(axis int, nodes ...*G.Node) (*G.Node, error) {
	if len(nodes) == 0 {
		return nil, errs.New(errs.ErrArgument, "ops.Stack: there are no nodes")
	}
	return write("Stack", func(x []term) term {
		parts, t := slices.Clone(x[:len(nodes)]), dtype.Bool
		for _, part := range parts {
			ofShape("each node", part, x[0].Shape...)
			t = dtype.Join(t, part.Type)
		}
		for i := range parts {
			parts[i] = parts[i].Cast(t)
		}
		return lower.Stack(newAxis(x[0], axis), parts...)
	}, nodes...)
}

// Flip reverses the order along some axes.
func Flip(x *G.Node, axes ...int) (*G.Node, error) {
	return write("Flip", func(v []term) term {
		x, from := withAxis(v[0]), map[int]term{}
		for _, axis := range x.Axes(axes) {
			from[axis] = x.Int(x.Shape[axis] - 1).Sub(x.Index(axis).Flat())
		}
		return x.Reindex(from).Reshape(v[0].Shape...)
	}, x)
}

// Roll moves the elements along each of some axes by a shift, and those that leave at one end come in at the other. With no
// axes it takes one shift, and moves them in row-major order.
func Roll(x *G.Node, shifts []int, axes ...int) (*G.Node, error) {
	return write("Roll", func(v []term) term {
		x, axes := v[0], axes
		if len(axes) == 0 {
			x, axes = x.Flat(), []int{0}
		}
		need(len(shifts) == len(axes), errs.ErrArgument, "there are %d shifts for %d axes", len(shifts), len(axes))
		for i, given := range axes {
			axis := x.Axis(given)
			if size := max(x.Shape[axis], 1); shifts[i]%size != 0 {
				stays := size - (shifts[i]%size+size)%size
				x = lower.Join(axis, x.Narrow(axis, stays, size-stays), x.Narrow(axis, 0, stays))
			}
		}
		return x.Reshape(v[0].Shape...)
	}, x)
}

// Tile repeats x so many times along each of its last axes. With more counts than axes, it first gets new ones in front.
func Tile(x *G.Node, counts ...int) (*G.Node, error) {
	return write("Tile", func(v []term) term {
		sizes("a count", 0, counts...)
		ones := func(n int) []int { return slices.Repeat([]int{1}, max(n, 0)) }
		x := v[0].Reshape(append(ones(len(counts)-len(v[0].Shape)), v[0].Shape...)...)
		return tile(x, append(ones(len(x.Shape)-len(counts)), counts...))
	}, x)
}

// tile makes one copy for every three axes that it repeats, each of which gets an axis of copies before it.
func tile(x term, counts []int) term {
	from, to, shape, rest := []int{1}, []int{1}, slices.Clone(x.Shape), slices.Clone(counts)
	for axis, count := range counts {
		if count != 1 && len(to)+2 <= array.MaxRank {
			lower.Check(array.CheckShape([]int{count, shape[axis]}))
			from, to, shape[axis], rest[axis] = append(from, 1, 1), append(to, count, 1), count*shape[axis], 1
		}
		from[len(from)-1] *= x.Shape[axis]
		to[len(to)-1] *= x.Shape[axis]
	}
	if x = x.Reshape(from...).Expand(to...).Reshape(shape...); slices.Equal(rest, counts) {
		return x
	}
	return tile(x, rest)
}

// RepeatInterleave gives each index along an axis so many times in a row.
func RepeatInterleave(x *G.Node, repeats, axis int) (*G.Node, error) {
	return write("RepeatInterleave", func(v []term) term {
		sizes("the number of repeats", 0, repeats)
		x := withAxis(v[0])
		axis := x.Axis(axis)
		e := prim.ExtentsAlong(x.Shape, axis)
		return x.Reshape(e.Outer*e.Length, 1, e.Inner).Expand(e.Outer*e.Length, repeats, e.Inner).Reshape(x.Resized(axis, e.Length*repeats).Shape...)
	}, x)
}

// PixelShuffle turns images of (..., channels × factor², height, width) into ones of (..., channels, height × factor, width × factor).
func PixelShuffle(x *G.Node, factor int) (*G.Node, error) {
	return write("PixelShuffle", func(v []term) term {
		x, axis := v[0], v[0].Axis(-3)
		need(factor > 0 && factor < 1<<15 && x.Shape[axis]%(factor*factor) == 0, errs.ErrShape, "the channels are no multiple of the square of %d", factor)
		channels, height, width := x.Shape[axis]/factor/factor, x.Shape[axis+1], x.Shape[axis+2]
		return x.Reshape(array.Count(x.Shape[:axis])*channels, factor, factor, height, width).Permute(0, 3, 1, 4, 2).
			Reshape(append(slices.Clone(x.Shape[:axis]), channels, height*factor, width*factor)...)
	}, x)
}

// Detach returns x as a value through which no gradient passes.
func Detach(x *G.Node) (*G.Node, error) {
	return write("Detach", func(x []term) term { return x[0].Detach() }, x)
}
