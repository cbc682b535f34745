package lower

import (
	"cmp"
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.ByIndices] = family{"by_indices", func(n *Builtin) (Rule, []int, error) {
		e, err := recogniseIndexing(n, n.In[1], n.Out)
		return gather{e}, []int{0, 1}, err
	}}
	families["byIndicesOpDiffOp"] = family{"by_indices", func(n *Builtin) (Rule, []int, error) {
		e, err := recogniseIndexing(n, n.In[2], n.In[1])
		return scatter{e}, []int{1, 2}, cmp.Or(err, wideFloat(n.Out))
	}}
}

func recogniseIndexing(n *Builtin, indices, picked array.Spec) (e prim.Extents, err error) {
	d, err := upstream.Describe[upstream.AxisOp](n.Op)
	shape := n.In[0].Shape
	if err != nil || d.Axis >= len(shape) || indices.Type != dtype.Int {
		return e, cmp.Or(err, n.misfit())
	}
	e = prim.Extents{Outer: array.Count(shape[:d.Axis]), Length: shape[d.Axis], Inner: array.Count(shape[d.Axis+1:])}
	if picked.Count() != e.Outer*indices.Count()*e.Inner || e.Length == 0 && picked.Count() > 0 {
		return e, n.misfit()
	}
	return e, nil
}

// gather picks from its first operand by the indices in its second.
type gather struct{ prim.Extents }

func (r gather) String() string { return fmt.Sprint("gather ", r.Extents) }

func (r gather) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return b.Call(prim.Gather(r), in, op.Out)[0]
}

func (r gather) gradient(op *Op, operand int) *Chain { return indexedInverse(op, operand, scatter(r)) }

// scatter adds its first operand to zeros, at the indices in its second.
type scatter struct{ prim.Extents }

func (r scatter) String() string { return fmt.Sprint("scatter ", r.Extents) }

func (r scatter) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return b.Call(prim.Scatter(r), in, op.Out)[0]
}

func (r scatter) gradient(op *Op, operand int) *Chain { return indexedInverse(op, operand, gather(r)) }

func indexedInverse(op *Op, operand int, back Rule) *Chain {
	if operand > 0 || wideFloat(op.Out) != nil {
		return nil
	}
	return chain(&Op{op.Name.Gradient(), back, []array.Spec{op.Out, op.In[1]}, op.In[0]}, op.resultGradient(), 1)
}
