package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// An index is an integer of any type, from 0 up to the size of its axis. The run fails with ErrRange on any other.

// cropped returns the part of x that is no larger than an index, except along one axis.
func cropped(x, index term, except int) term {
	need(len(x.Shape) == len(index.Shape), errs.ErrShape, "the index must have as many axes as the other operands")
	for axis, size := range index.Shape {
		if axis != except {
			need(size <= x.Shape[axis], errs.ErrShape, "the index is too large along axis %d", axis)
			x = x.Narrow(axis, 0, size)
		}
	}
	return x
}

// Gather picks an element of x for each element of index: along axis 1, result[i][j][k] is x[i][index[i][j][k]][k].
// The run fails with [ErrRange] on an index that is negative or too large.
func Gather(x *G.Node, axis int, index *G.Node) (*G.Node, error) {
	return write("Gather", func(v []term) term {
		x, index := withAxis(v[0]), withAxis(indices("the index", v[1]))
		return cropped(x, index, x.Axis(axis)).Take(x.Axis(axis), index).Reshape(v[1].Shape...)
	}, x, index)
}

// ScatterOption is an option of [Scatter].
type ScatterOption func(*prim.PutMode)

// ByAdding adds the values to what is at their index.
func ByAdding() ScatterOption { return func(mode *prim.PutMode) { *mode = prim.AddUp } }

// ByMaximum keeps the largest of the values and of what is at their index. Those that tie share the gradient.
func ByMaximum() ScatterOption { return func(mode *prim.PutMode) { *mode = prim.KeepLargest } }

// Scatter returns x with values where [Gather] would pick them. Those are a scalar, or of x's dtype and at least as large as
// the index. Of several for one place the last stays. Every run gives the same bits.
func Scatter(x *G.Node, axis int, index, values *G.Node, opts ...ScatterOption) (*G.Node, error) {
	return write("Scatter", func(v []term) term {
		mode, x, index, values := options(prim.KeepLast, opts), withAxis(v[0]), withAxis(indices("the index", v[1])), v[2]
		if len(values.Shape) == 0 {
			values = storable(values, x).Expand(index.Shape...)
		}
		sameType(x, values)
		cropped(x, index, x.Axis(axis))
		if values = cropped(values, index, len(x.Shape)); mode != prim.KeepLast {
			x, values = x.Widen(), values.Widen()
		}
		return putWithin(x, x.Axis(axis), index, values, mode).Cast(v[0].Type).Reshape(v[0].Shape...)
	}, x, index, values)
}

// storable gives a value x's type, unless it is of a higher category. An integer must fit.
func storable(value, x term) term {
	need(x.Type.Holds(value.Type), errs.ErrDtype, "%v cannot be stored in %v: use ops.Cast", value.Type, x.Type)
	if x.Type.IsInt() {
		return value.Narrowed(x.Type)
	}
	return value.Cast(x.Type)
}

// putWithin leaves alone what lies beyond the index along the other axes.
func putWithin(x term, axis int, index, values term, mode prim.PutMode) term {
	for other, size := range index.Shape {
		if rest := x.Shape[other] - size; other != axis && rest > 0 {
			return lower.Join(other, putWithin(x.Narrow(other, 0, size), axis, index, values, mode), x.Narrow(other, size, rest))
		}
	}
	return x.Put(axis, index, values, mode)
}

// IndexAdd returns x with the i-th slice of values along an axis added at index[i]. Every run gives the same bits.
func IndexAdd(x *G.Node, axis int, index, values *G.Node) (*G.Node, error) {
	return write("IndexAdd", func(v []term) term {
		x, index, values := withAxis(v[0]), withAxis(indices("the index", v[1])), withAxis(v[2])
		axis := x.Axis(axis)
		sameType(x, values)
		need(len(index.Shape) == 1, errs.ErrShape, "the index must be a vector")
		if ofShape("the values", values, x.Resized(axis, index.Count()).Shape...); x.Type.IsFloat() {
			x = x.Widen().ScatterAdd(axis, index, values.Widen())
		} else {
			x = x.Widen().Put(axis, index.Reshape(values.Index(axis).Shape...).Expand(values.Shape...), values.Widen(), prim.AddUp)
		}
		return x.Cast(v[0].Type).Reshape(v[0].Shape...)
	}, x, index, values)
}

// MaskedFill returns x with a value where a mask of bools is true. Both broadcast, and the value gets x's dtype.
func MaskedFill(x, mask, value *G.Node) (*G.Node, error) {
	return write("MaskedFill", func(v []term) term { return bools("the mask", v[1]).Pick(storable(v[2], v[0]), v[0]) }, x, mask, value)
}

// OneHot returns int64 with one more axis, which has 1 at each of the ids and 0 for the other classes. The run fails with
// [ErrRange] on an id that is no class.
func OneHot(ids *G.Node, classes int) (*G.Node, error) {
	return write("OneHot", func(x []term) term {
		sizes("the number of classes", 1, classes)
		return indices("the ids", x[0]).OneHot(classes, x[0].Int(1))
	}, ids)
}

// Tril returns the matrices in the last two axes with zeros above a diagonal. That is the main one for 0, and higher for more.
func Tril(x *G.Node, diagonal int) (*G.Node, error) { return triangle("Tril", "lte", x, diagonal) }

// Triu is [Tril] with the zeros below the diagonal.
func Triu(x *G.Node, diagonal int) (*G.Node, error) { return triangle("Triu", "gte", x, diagonal) }

func triangle(name, kept string, x *G.Node, diagonal int) (*G.Node, error) {
	return write(name, func(v []term) term {
		x := v[0]
		rows := x.Axis(-2)
		bound := x.Index(rows).Add(x.Int(max(min(diagonal, mostSize), -mostSize)))
		return x.Index(rows+1).Do(kept, bound).Pick(x, x.Num(0).Cast(x.Type))
	}, x)
}

// Diagonal drops two axes, and gives a diagonal of their matrices as the last. That is the main one for an offset of 0, and
// further along the second axis for more.
func Diagonal(x *G.Node, offset, rowAxis, colAxis int) (*G.Node, error) {
	return write("Diagonal", func(v []term) term {
		x, axes := v[0], v[0].Axes([]int{rowAxis, colAxis})
		rows, cols := x.Shape[axes[0]], x.Shape[axes[1]]
		offset := max(min(offset, cols), -rows)
		length := min(rows+min(offset, 0), cols-max(offset, 0))
		return x.Narrow(axes[0], max(-offset, 0), length).Narrow(axes[1], max(offset, 0), length).Diagonal(axes[0], axes[1])
	}, x)
}
