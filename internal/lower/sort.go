package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// sorting is a Joint that keeps so many elements of each row of a matrix, and their indices.
type sorting struct {
	prim.Sort
	keep int
}

func (r sorting) results(b *prim.Builder, in []prim.View) []prim.View {
	kept := array.Spec{Type: in[0].Type.Work(), Shape: []int{in[0].Shape[0], r.keep}}
	return b.Call(r.Sort, widenedViews(b, in), kept, indicesLike(kept))
}

func (r sorting) gradientOf(_ int, op *Op, _ int) *Chain {
	return op.written(0, func(x []Value, _, g Value) Value {
		return x[0].Filled(0).Put(1, Apply(Result{r, 1}, indicesLike(g.Spec), x[0]), g, prim.KeepLast)
	})
}

// Sort returns the first elements of a widened value in their order along an axis, and their indices.
func (v Value) Sort(axis, keep int, descending bool) (sorted, indices Value) {
	order, last := v.LastOrder(axis), len(v.Shape)-1
	v = v.Permute(order...)
	r, rows := sorting{prim.Sort{Descending: descending}, keep}, v.asRows()
	restore := func(rows Value) Value {
		return rows.Reshape(v.Resized(last, keep).Shape...).Permute(prim.Inverse(order)...)
	}
	kept := rows.Resized(1, keep)
	return restore(Apply(Result{r, 0}, kept, rows)), restore(Apply(Result{r, 1}, indicesLike(kept), rows))
}

func (v Value) asRows() Value {
	last := len(v.Shape) - 1
	return v.Reshape(array.Count(v.Shape[:last]), v.Shape[last])
}

type search struct {
	gradientless
	prim.Search
}

func (r search) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return widenedCall(b, r.Search, op.Out, in...)
}

// Search returns where values of v's widened type belong in its sorted rows. Unless v is a vector they have its other axes.
func (v Value) Search(values Value, right bool) Value {
	rows := values.Reshape(1, values.Count())
	if len(v.Shape) > 1 {
		rows = values.asRows()
	}
	return Apply(search{Search: prim.Search{Right: right}}, indicesLike(values.Spec), v.asRows(), rows)
}
