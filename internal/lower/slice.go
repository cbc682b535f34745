package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Range is Count indices along one axis of a whole, which are Step apart from Start on.
type Range struct{ Axis, Start, Count, Step int }

func (r Range) in(whole prim.View) prim.View { return whole.Pick(r.Axis, r.Start, r.Count, r.Step) }

// Cut gives a range of its operand.
type Cut struct{ Range }

func (r Cut) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View { return r.in(in[0]) }

func (r Cut) gradient(op *Op, _ int) *Chain { return inverse(op, Pad(r)) }

// Pad gives zeros with its operand in a range.
type Pad struct{ Range }

func (r Pad) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	if r.Count == 0 {
		return b.Zeros(op.Out)
	}
	whole, size, zero := b.New(op.Out), op.Out.Shape[r.Axis], expr.Zero(op.Out.Type)
	b.CopyInto(r.in(whole), in[0])
	b.MapInto(whole.Narrow(r.Axis, 0, r.Start), zero)
	for gap := 1; gap < r.Step && r.Count > 1; gap++ {
		b.MapInto(whole.Pick(r.Axis, r.Start+gap, r.Count-1, r.Step), zero)
	}
	b.MapInto(whole.Narrow(r.Axis, r.Start+(r.Count-1)*r.Step+1, size), zero)
	return whole
}

func (r Pad) gradient(op *Op, _ int) *Chain { return inverse(op, Cut(r)) }

// Range returns that of a Cut or a Pad, with the size of its axis, or false for any other op.
func (op *Op) Range() (r Range, size int, ok bool) {
	switch rule := op.Rule.(type) {
	case Cut:
		return rule.Range, op.In[0].Shape[rule.Axis], true
	case Pad:
		return rule.Range, op.Out.Shape[rule.Axis], true
	}
	return r, 0, false
}

// Over returns a Cut or a Pad of another range of as many indices.
func (op *Op) Over(r Range) *Op {
	if _, pads := op.Rule.(Pad); pads {
		return op.with(Pad{r})
	}
	return op.with(Cut{r})
}

// Indexed returns a Cut or a Pad that learns its range at run time, from one more operand, which Indices fills.
func (op *Op) Indexed() *Op {
	r, size, _ := op.Range()
	rule, count := Rule(indexedPad{r.Axis, r.Count}), size
	if _, cuts := op.Rule.(Cut); cuts {
		rule, count = Gather{Extents: prim.ExtentsAlong(op.In[0].Shape, r.Axis)}, r.Count
	}
	return &Op{op.Name, rule, []array.Spec{op.In[0], {Type: dtype.Int, Shape: []int{count}}}, op.Out}
}

// Indices fills the last operand of op.Indexed().
func (op *Op) Indices(indices []int) {
	r, _, _ := op.Range()
	if _, cuts := op.Rule.(Cut); cuts {
		for i := range indices {
			indices[i] = r.Start + i*r.Step
		}
		return
	}
	for i := range indices {
		indices[i] = r.Count
	}
	for i := range r.Count {
		indices[r.Start+i*r.Step] = i
	}
}

// indexedPad gathers from its operand with zeros after it. A scatter would turn -0 into 0.
type indexedPad struct{ axis, count int }

func (r indexedPad) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	longer := op.Out.Clone()
	longer.Shape[r.axis] = r.count + 1
	padded := Pad{Range{r.axis, 0, r.count, 1}}.lower(b, &Op{Out: longer}, in)
	return b.Call(prim.Gather{Extents: prim.ExtentsAlong(longer.Shape, r.axis)}, []prim.View{padded, in[1]}, op.Out)[0]
}

func (indexedPad) gradient(*Op, int) *Chain { return Unsupported }

// inverse returns the gradient of an op that is linear in its one operand, given the rule that is its transpose.
func inverse(op *Op, back Rule) *Chain {
	if !op.Out.Type.IsFloat() {
		return nil
	}
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out}, op.In[0]}, op.resultGradient())
}

// Element gives the one that comes At-th in row-major order.
type Element struct{ At int }

func (r Element) lower(_ *prim.Builder, _ *Op, in []prim.View) prim.View {
	v, rest := in[0], r.At
	for axis, size := range slices.Backward(in[0].Shape) {
		v, rest = v.Pick(axis, rest%size, 1, 1), rest/size
	}
	return v
}

func (r Element) gradient(op *Op, _ int) *Chain {
	name, flat := op.Name.Gradient(), array.Spec{Type: op.Out.Type, Shape: []int{op.In[0].Count()}}
	if !flat.Type.IsFloat() {
		return nil
	}
	spread := &Op{name, Pad{Range{Start: r.At, Count: 1, Step: 1}}, []array.Spec{op.Out}, flat}
	return &Chain{[]int{op.resultGradient()}, []*Op{spread, NewReshape(name, flat, op.In[0].Shape)}}
}
