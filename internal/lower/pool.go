package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// MaxPool is a Joint that gives the largest element in each window, and its tap.
type MaxPool struct{ Sweep }

func (r MaxPool) results(b *prim.Builder, in []prim.View) []prim.View {
	shape := r.result(r.images[1])
	return b.Call(prim.MaxPool{Window: r.Window}, []prim.View{b.Reshape(in[0], r.images[:])},
		array.Spec{Type: in[0].Type, Shape: shape}, array.Spec{Type: dtype.Int32, Shape: shape})
}

// gradientOf goes to the first of the elements that tie, as in Gorgonia.
func (r MaxPool) gradientOf(result int, op *Op, _ int) *Chain {
	if result > 0 {
		return nil
	}
	return op.from(MaxUnpool(r), 0, 0, op.resultGradient())
}

// MaxUnpool takes the images of a MaxPool, and the gradient of its result.
type MaxUnpool struct{ Sweep }

func (r MaxUnpool) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	taps := resultsOf(b, MaxPool(r), in[0])[1]
	return b.Call(prim.MaxUnpool{Window: r.Window}, []prim.View{b.Reshape(in[1], taps.Shape), taps}, op.Out)[0]
}

func (MaxUnpool) gradient(*Op, int) *Chain { return Unsupported }

// AveragePool gives the mean of each window, in which the padding counts as zeros.
type AveragePool struct{ Sweep }

func (r AveragePool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return mean(b, r.windows(b, in[0]), []bool{4: true, 5: true})
}

func (r AveragePool) gradient(op *Op, _ int) *Chain { return inverse(op, AverageUnpool(r)) }

// mean averages along the marked axes, which get a size of 1.
func mean(b *prim.Builder, v prim.View, along []bool) prim.View {
	sum := b.Reduce(prim.Sum, v, along)
	return divided(b, sum, v.Count()/max(sum.Count(), 1))
}

func divided(b *prim.Builder, v prim.View, by int) prim.View {
	return b.Formula(func(x []expr.Value) expr.Value { return x[0].Div(x[1]) }, v, b.Number(v.Type, float64(by)))
}

// AverageUnpool takes the gradient of an AveragePool's result.
type AverageUnpool struct{ Sweep }

func (r AverageUnpool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	each := b.Reshape(divided(b, in[0], r.Taps()), slices.Concat(r.result(r.images[1]), []int{1, 1})).Broadcast(r.Patches())
	if r.Kernel == [2]int(r.images[2:]) && r.positions == [2]int{1, 1} && r.Pad == [2]int{} { // one window has all
		return each
	}
	return r.overlay(b, each)
}

func (r AverageUnpool) gradient(op *Op, _ int) *Chain { return inverse(op, AveragePool(r)) }
