package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// bags has the operands of a prim.Bags, of which the first has any number of axes. Embedding bags, average pools and all
// that interpolates are such sparse products, and so are their gradients.
type bags struct {
	axis, groups int
	largest      bool
	trust
}

// lower keeps the order in which the axes lie, such as channels last.
func (r bags) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	in, order := widenedViews(b, in), prim.InOrder(len(op.Out.Shape))
	if r.groups == 1 && in[0].Permuted(in[0].Order()...).Contiguous() {
		order = in[0].Order()
	}
	in[0] = in[0].Permuted(order...)
	routine := prim.Bags{Extents: prim.ExtentsAlong(in[0].Shape, slices.Index(order, r.axis)), Groups: r.groups, Largest: r.largest}
	return r.call(b, b.Packed(routine, in, prim.Whole(0, array.Spec{Type: in[0].Type, Shape: op.Out.Shape}).Permuted(order...).Spec)).Permuted(prim.Inverse(order)...)
}

func (r bags) gradient(op *Op, operand int) *Chain {
	return op.written(operand, func(x []Value, _, g Value) Value {
		source, indices, weights := x[0], x[2], x[3]
		length, count := source.Shape[r.axis], g.Shape[r.axis]
		if source.Count() == 0 || g.Count() == 0 {
			return x[operand].Filled(0)
		}
		if !r.trust {
			indices = indices.If(indices.Do("lt", g.Int(length)))
		}
		// These count through all groups.
		bag := x[1].Search(indices.Index(0), true).Plus(-1)
		group, absent := g.Int(0), indices.Do("lt", g.Int(0))
		if r.groups > 1 {
			group = g.Positions(r.groups, dtype.Int64).Times(count).Search(bag, true).Plus(-1)
		}
		from := group.Times(length).Add(indices)
		if operand == 0 {
			sorted, order := absent.Pick(g.Int(r.groups*length), from).Sort(0, indices.Count(), false)
			starts := sorted.Search(g.Positions(r.groups*length+1, dtype.Int64), false)
			return g.Bags(r.axis, r.groups, starts, absent.Pick(indices, bag.Sub(group.Times(count))).Gather(0, order), weights.Gather(0, order))
		}
		products := r.joined(g).Gather(1, bag).Mul(r.joined(source).Gather(1, from.Do("max", g.Int(0))))
		return absent.Pick(g.Num(0), products.Sum(0, 2).Flat())
	})
}

// joined returns (outer, length, inner), with the groups one after the other along the middle axis.
func (r bags) joined(v Value) Value {
	e := prim.ExtentsAlong(v.Shape, r.axis)
	return v.Reshape(r.groups, e.Outer/r.groups, e.Length, e.Inner).Permute(1, 0, 2, 3).Reshape(e.Outer/r.groups, r.groups*e.Length, e.Inner)
}

// Bags returns weighted sums of widened floats along an axis: see prim.Bags. The groups are along the first axis, or 1.
func (v Value) Bags(axis, groups int, starts, indices, weights Value) Value {
	return Apply(bags{axis, groups, false, v.script.trust}, v.Resized(axis, (starts.Count()-1)/groups), v, starts, indices, weights)
}

// Blend is Bags with as many terms in each sum. Their indices, none too large, and weights broadcast to (groups, sums, terms).
func (v Value) Blend(axis int, indices, weights Value) Value {
	defer v.script.trusting()()
	shape := Must(array.Broadcast(Must(array.Broadcast(indices.Shape, weights.Shape)), []int{1, 1, 1}))
	starts := v.Positions(shape[0]*shape[1]+1, dtype.Int64).Times(shape[2])
	sums := v.Bags(axis, max(shape[0], 1), starts, indices.Expand(shape...).Flat(), weights.Cast(v.Type).Expand(shape...).Flat())
	return sums.Reshape(v.Resized(axis, shape[1]).Shape...) // which differs only without groups
}

// LargestOf returns the maximum along an axis for each row of a matrix of indices, all in range. It passes no gradient on.
func (v Value) LargestOf(axis int, indices Value) Value {
	starts := v.Positions(indices.Shape[0]+1, dtype.Int64).Times(indices.Shape[1])
	return Apply(bags{axis, 1, true, true}, v.Resized(axis, indices.Shape[0]), v, starts, indices.Flat(), indices.Flat().Cast(v.Type)).Detach()
}
