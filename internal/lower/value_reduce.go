package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file has the reductions of a script. They take widened types, and the axes stay with a size of 1.

func (v Value) marked(axes []int) []bool {
	along := make([]bool, len(v.Shape))
	for _, axis := range axes {
		along[axis] = true
	}
	return along
}

// Length returns how many elements a reduction along some axes takes for each result.
func (v Value) Length(axes ...int) int {
	length := 1
	for _, axis := range axes {
		length *= v.Shape[axis]
	}
	return length
}

// reduce cuts a few long rows into many short ones first. Those are computed in the pass that reduces them, by all threads.
func (v Value) reduce(kind prim.Reduction, axes []int) Value {
	const fewRows, shortestRow = 32, 256
	along, length := v.marked(axes), v.Length(axes...)
	out := v.shaped(prim.Reduced(v.Shape, along))
	if rows := out.Count(); rows > 0 && rows < fewRows && length >= fewRows*prim.ShortRow && array.Count(v.Shape[slices.Min(axes):]) == length {
		for part := prim.ShortRow; part >= shortestRow; part -= 16 {
			if length%part == 0 {
				return v.Reshape(rows, length/part, part).reduce(kind, []int{2}).reduce(kind, []int{1}).Reshape(out.Shape...)
			}
		}
	}
	return Apply(&Reduction{kind, along}, out, v)
}

// Sum adds along some axes.
func (v Value) Sum(axes ...int) Value { return v.reduce(prim.Sum, axes) }

// Mean averages floats.
func (v Value) Mean(axes ...int) Value { return v.Sum(axes...).Over(v.Length(axes...)) }

// Max takes any type but the 16-bit floats. Each element that ties for the maximum gets the whole gradient.
func (v Value) Max(axes ...int) Value {
	return Apply(&Reduction{prim.Max, v.marked(axes)}, v.shaped(prim.Reduced(v.Shape, v.marked(axes))), v)
}

// extreme is a maximum or a minimum whose gradient the elements that tie share.
type extreme struct {
	kind prim.Reduction
	axes []int
}

func (r extreme) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return inline(b, op, in, func(x []Value) Value { return x[0].reduce(r.kind, r.axes) })
}

func (r extreme) gradient(op *Op, _ int) *Chain {
	return op.written(0, func(x []Value, y, g Value) Value {
		ties := x[0].Do("eq", y).Cast(g.Type)
		return g.Div(ties.Sum(r.axes...)).Mul(ties)
	})
}

// inline lowers a rule as a function of its operands, which cannot be refused.
func inline(b *prim.Builder, op *Op, in []prim.View, body func(x []Value) Value) prim.View {
	ops, _ := Write(op.Name, op.In, func(x []Value) []Value { return []Value{body(x)} })
	operands := make([]prim.View, len(ops[0].Reads))
	for i, operand := range ops[0].Reads {
		operands[i] = in[operand]
	}
	return ops[0].Lower(b, operands)
}

// Extreme is Max, or a minimum, but the elements that tie share the gradient.
func (v Value) Extreme(kind prim.Reduction, axes ...int) Value {
	return Apply(extreme{kind, axes}, v.shaped(prim.Reduced(v.Shape, v.marked(axes))), v)
}

// AsOneAxis returns v as (outer, length, inner), with the elements of a reduction along the middle axis.
func (v Value) AsOneAxis(axes ...int) Value {
	axes = slices.Sorted(slices.Values(axes))
	if len(axes) > 0 && axes[len(axes)-1]-axes[0] == len(axes)-1 {
		return v.Reshape(array.Count(v.Shape[:axes[0]]), v.Length(axes...), array.Count(v.Shape[axes[0]+len(axes):]))
	}
	return v.Permute(v.LastOrder(axes...)...).Reshape(array.Count(prim.Reduced(v.Shape, v.marked(axes))), v.Length(axes...), 1)
}

// widenedCall calls a routine that takes widened types, and gives one result.
func widenedCall(b *prim.Builder, r prim.Routine, out array.Spec, in ...prim.View) prim.View {
	return b.Call(r, widenedViews(b, in), out)[0]
}

// widenedViews undoes what mixed precision may have done.
func widenedViews(b *prim.Builder, in []prim.View) []prim.View {
	wide := make([]prim.View, len(in))
	for i, v := range in {
		wide[i] = b.Widen(v)
	}
	return wide
}

// product multiplies along the middle one of three axes.
type product struct{}

func (product) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if in[0].Shape[1] == 0 {
		return inline(b, op, in, func(x []Value) Value { return x[0].Num(1).Expand(op.Out.Shape...) })
	}
	return widenedCall(b, prim.Product{Extents: prim.ExtentsAlong(in[0].Shape, 1)}, op.Out, in[0])
}

// gradient multiplies what comes before each element and what comes after, and so needs no division by a zero.
func (product) gradient(op *Op, _ int) *Chain {
	return op.written(0, func(x []Value, _, g Value) Value {
		others := func(reverse bool) Value { return x[0].Scan(1, prim.RunningProduct, reverse).Shift(1, reverse, 1) }
		return others(false).Mul(others(true)).Mul(g)
	})
}

// Prod multiplies along some axes.
func (v Value) Prod(axes ...int) Value {
	rows := v.AsOneAxis(axes...)
	return Apply(product{}, rows.Resized(1, 1), rows).Reshape(prim.Reduced(v.Shape, v.marked(axes))...)
}

type argMax struct {
	gradientless
	least bool
}

func (r argMax) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return widenedCall(b, prim.ArgMax{Extents: prim.ExtentsAlong(in[0].Shape, 1), Least: r.least}, op.Out, in[0])
}

// ArgMax returns the first index of the largest element, or of the least. It counts through several axes in row-major order.
func (v Value) ArgMax(least bool, axes ...int) Value {
	return Apply(argMax{least: least}, array.Spec{Type: dtype.Int64, Shape: prim.Reduced(v.Shape, v.marked(axes))}, v.AsOneAxis(axes...))
}
