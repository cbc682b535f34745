package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// trust says whether the indices of a rule are known to be in range. A gradient is as trusting as its op.
type trust bool

func (t trust) call(b *prim.Builder, c *prim.Call) prim.View {
	c.Trusted = bool(t)
	return b.Make(c)[0]
}

// asInts converts indices once, so that the scheduler knows them when a gradient takes them again.
func asInts(b *prim.Builder, indices prim.View) prim.View {
	return b.Once(func() []prim.View { return []prim.View{b.Convert(indices, dtype.Int)} }, "ints", indices)[0]
}

// Gather picks from its first operand by the indices in its second.
type Gather struct {
	prim.Extents
	trust
}

func (r Gather) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return r.call(b, b.Packed(prim.Gather{Extents: r.Extents}, []prim.View{in[0], asInts(b, in[1])}, array.Spec{Type: in[0].Type, Shape: op.Out.Shape}))
}

func (r Gather) gradient(op *Op, operand int) *Chain {
	return indexedInverse(op, operand, Scatter(r))
}

// Scatter adds its first operand to zeros, at the indices in its second.
type Scatter Gather

func (r Scatter) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	terms := b.Widen(in[0])
	return r.call(b, b.Packed(prim.Scatter{Extents: r.Extents}, []prim.View{terms, asInts(b, in[1])}, array.Spec{Type: terms.Type, Shape: op.Out.Shape}))
}

func (r Scatter) gradient(op *Op, operand int) *Chain {
	return indexedInverse(op, operand, Gather(r))
}

// scatterOnto adds to its third operand, which is widened, in place of zeros.
type scatterOnto Gather

func (r scatterOnto) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	c := b.Packed(prim.ScatterOnto{Scatter: prim.Scatter{Extents: r.Extents}}, []prim.View{b.Widen(in[0]), asInts(b, in[1]), b.Widen(in[2])}, op.Out)
	if c.Trusted = bool(r.trust); in[1].Count() == 0 {
		return in[2]
	}
	return b.CallOr(c, func() []prim.View { return []prim.View{plus(b, in[2], Scatter(r).lower(b, op, in))} })[0]
}

func (r scatterOnto) gradient(op *Op, operand int) *Chain {
	if operand < 2 {
		return Scatter(r).gradient(op, operand)
	}
	return op.written(operand, func(_ []Value, _, g Value) Value { return g })
}

func indexedInverse(op *Op, operand int, back Rule) *Chain {
	if operand > 0 || !op.Out.Type.IsFloat() {
		return nil
	}
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out, op.In[1]}, op.In[0]}, op.resultGradient(), 1)
}

// Gather picks indices along an axis, whose shape takes its place.
func (v Value) Gather(axis int, indices Value) Value {
	v.mustHave(axis, indices)
	return Apply(Gather{prim.ExtentsAlong(v.Shape, axis), v.script.trust}, v.shaped(slices.Concat(v.Shape[:axis], indices.Shape, v.Shape[axis+1:])), v, indices)
}

// ScatterAdd adds widened floats to v along an axis, at a vector of indices.
func (v Value) ScatterAdd(axis int, indices, terms Value) Value {
	v.mustHave(axis, indices)
	return Apply(scatterOnto{prim.ExtentsAlong(v.Shape, axis), v.script.trust}, v.Spec, terms, indices, v)
}

func (v Value) mustHave(axis int, indices Value) {
	if v.Shape[axis] == 0 && indices.Count() > 0 {
		Refuse(errs.ErrRange, "axis %d of %v has no index", axis, v.Spec)
	}
}

// Reindex gathers along each axis for which there is a vector of int64, all in range. Short neighbours are gathered in one pass.
func (v Value) Reindex(indices map[int]Value) Value {
	defer v.script.trusting()()
	const mostJoined = 1 << 18
	for end := len(v.Shape); end > 0; end-- {
		joined, first, out := indices[end-1], end-1, v.Clone()
		if joined.Absent() {
			continue
		}
		for out.Shape[first] = joined.Count(); !indices[first-1].Absent() && indices[first-1].Count()*joined.Count() <= mostJoined; {
			outer := indices[first-1]
			joined = outer.Reshape(outer.Count(), 1).Times(array.Count(v.Shape[first:end])).Add(joined).Flat()
			first--
			out.Shape[first] = outer.Count()
		}
		v, end = v.AsOneAxis(prim.InOrder(end)[first:]...).Gather(1, joined).Reshape(out.Shape...), first+1
	}
	return v
}

// take has the operands of a prim.Take, with any number of axes.
type take struct {
	axis int
	trust
}

// byExtents views indices or values as the routines take them.
func byExtents(b *prim.Builder, v prim.View, axis int) prim.View {
	if e := prim.ExtentsAlong(v.Shape, axis); !v.Immediate {
		return b.Reshape(v, []int{e.Outer, e.Length, e.Inner})
	}
	return byExtents(b, b.Copy(v.Restrided(nil)).Broadcast(v.Shape), axis)
}

func (r take) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return r.call(b, &prim.Call{
		Routine: prim.Take{Extents: prim.ExtentsAlong(in[0].Shape, r.axis)}, In: []prim.View{b.Pack(in[0]), byExtents(b, in[1], r.axis)},
		Out: []prim.View{b.New(array.Spec{Type: in[0].Type, Shape: op.Out.Shape})},
	})
}

func (r take) gradient(op *Op, operand int) *Chain {
	return op.written(operand, func(x []Value, _, g Value) Value {
		g.script.trust = r.trust
		return x[0].Widen().Filled(0).Put(r.axis, x[1], g.Widen(), prim.AddUp)
	})
}

// Take picks an element for each of some int64 indices along an axis. Along the others they have v's sizes.
func (v Value) Take(axis int, indices Value) Value {
	v.mustHave(axis, indices)
	return Apply(take{axis, v.script.trust}, v.shaped(indices.Shape), v, indices)
}

// put has the operands of a prim.Put, with any number of axes.
type put struct {
	axis int
	mode prim.PutMode
	trust
}

func (r put) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if in[1].Count() == 0 {
		return in[0]
	}
	t := op.In[0].Type
	base := b.Convert(in[0], t)
	if base.Strides == (array.Strides{}) {
		base = base.Restrided(nil)
	}
	return r.call(b, &prim.Call{
		Routine: prim.Put{Extents: prim.ExtentsAlong(in[0].Shape, r.axis), Mode: r.mode},
		In:      []prim.View{b.Pack(base), byExtents(b, in[1], r.axis), byExtents(b, b.Convert(in[2], t), r.axis)},
		Out:     []prim.View{b.New(op.In[0])},
	})
}

// gradient is PyTorch's: a value that a later one has replaced gets a gradient too, and those that tie share one.
func (r put) gradient(op *Op, operand int) *Chain {
	return op.written(operand, func(x []Value, y, g Value) Value {
		indices := x[1]
		switch g.script.trust = r.trust; {
		case r.mode == prim.KeepLargest:
			stays, wins := x[0].Do("eq", y).Cast(g.Type), x[2].Do("eq", y.Take(r.axis, indices)).Cast(g.Type)
			if g = g.Div(stays.Put(r.axis, indices, wins, prim.AddUp)); operand == 0 {
				return g.Mul(stays)
			}
			return g.Take(r.axis, indices).Mul(wins)
		case operand > 0:
			return g.Take(r.axis, indices)
		case r.mode == prim.KeepLast:
			return g.Put(r.axis, indices, x[2].Filled(0), prim.KeepLast)
		}
		return g
	})
}

// Put returns v with values where Take would pick them. Unless it keeps the last, both are widened.
func (v Value) Put(axis int, indices, values Value, mode prim.PutMode) Value {
	v.mustHave(axis, indices)
	return Apply(put{axis, mode, v.script.trust}, v.Spec, v, indices, values)
}

// oneHot takes int64 indices, and what each one's row has there.
type oneHot struct{ gradientless }

// lower has the host clear the rows and put the values. A device compares each element as fast as it can write it.
func (oneHot) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	classes := op.Out.Shape[len(op.Out.Shape)-1]
	return inline(b, op, in, func(x []Value) Value {
		ids := x[0].Reshape(x[0].Count(), 1)
		values, zero := x[1].Expand(x[0].Shape...).Reshape(ids.Shape...), ids.Int(0).Cast(op.Out.Type)
		if b.StridedProducts {
			return zero.Expand(ids.Count(), classes).Put(1, ids, values, prim.KeepLast)
		}
		return ids.If(ids.Within(classes)).Do("eq", ids.Positions(classes, dtype.Int64)).Pick(values, zero)
	})
}

// OneHot returns rows of zeros that have one of the values at each of v's int64 indices.
func (v Value) OneHot(classes int, values Value) Value {
	return Apply(oneHot{}, array.Spec{Type: values.Type, Shape: append(slices.Clone(v.Shape), classes)}, v, values)
}
