package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Tensordot sums products along pairs of axes. The result has the first operand's other axes, and then the second's.
type Tensordot struct{ Summed [2][]int }

// free returns the axes of an operand that are not summed.
func (r *Tensordot) free(op *Op, operand int) []int {
	return slices.DeleteFunc(prim.InOrder(len(op.In[operand].Shape)), func(axis int) bool { return slices.Contains(r.Summed[operand], axis) })
}

func sizes(shape, axes []int) (picked []int) {
	for _, axis := range axes {
		picked = append(picked, shape[axis])
	}
	return picked
}

func (r *Tensordot) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	rows, cols := r.free(op, 0), r.free(op, 1)
	p := Product{
		Batch: 1, M: array.Count(sizes(in[0].Shape, rows)), N: array.Count(sizes(in[1].Shape, cols)), K: array.Count(sizes(in[0].Shape, r.Summed[0])),
	}
	return p.lower(b, op, []prim.View{in[0].Permuted(slices.Concat(rows, r.Summed[0])...), in[1].Permuted(slices.Concat(r.Summed[1], cols)...)})
}

// gradient sums the result's gradient with the other operand along that one's free axes, and puts the axes back in order.
func (r *Tensordot) gradient(op *Op, operand int) *Chain {
	other, name, want := 1-operand, op.Name.Gradient(), op.In[operand]
	order, otherFree, inResult := r.free(op, operand), r.free(op, other), prim.InOrder(len(op.Out.Shape))
	if operand == 0 {
		inResult = inResult[len(order):]
	} else {
		inResult = inResult[:len(otherFree)]
	}
	for _, axis := range slices.Sorted(slices.Values(r.Summed[other])) {
		order = append(order, r.Summed[operand][slices.Index(r.Summed[other], axis)])
	}
	mixed := array.Spec{Type: want.Type, Shape: sizes(want.Shape, order)}
	back := array.Axes(order).Inverse(len(order)).Through(array.Aligned(mixed.Shape, len(order)))
	return &Chain{[]int{op.resultGradient(), other}, []*Op{
		{name, &Tensordot{[2][]int{inResult, otherFree}}, []array.Spec{op.Out, op.In[other]}, mixed},
		NewPointwise(name, expr.Convert(want.Type, want.Type), want.Shape, []array.Spec{mixed}, []array.Axes{back}),
	}}
}
