package lower

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// MaxPool is a Joint that gives the largest element in each window, and its tap.
type MaxPool struct{ Sweep }

func (r MaxPool) results(b *prim.Builder, in []prim.View) []prim.View {
	images, shape := b.Reshape(in[0], r.images[:]), r.result(r.images[1])
	order, t, tap := prim.InOrder(4), images.Type.Work(), dtype.Int32
	if b.TensorCores && images.ChannelsLast() {
		if order, t = prim.ChannelsLast, images.Type; r.Taps() <= math.MaxUint8 {
			tap = dtype.Uint8
		}
	}
	results := b.Make(&prim.Call{Routine: prim.MaxPool{Window: r.Window}, In: []prim.View{b.Stored(images, t, order)}, Out: []prim.View{
		b.NewInOrder(array.Spec{Type: t, Shape: shape}, order), b.NewInOrder(array.Spec{Type: tap, Shape: shape}, order),
	}})
	if len(b.Constants) > 0 && in[0].ChannelsLast() && r.Taps() <= mostMappedTaps { // the call stays only if the taps are needed
		return []prim.View{r.byChannels(b, in[0]), results[1]}
	}
	return results
}

// mostMappedTaps is how many operands a Map can have.
const mostMappedTaps = 16

// byChannels gives the largest elements of images whose channels are last, by a Map with an operand for each tap.
func (r MaxPool) byChannels(b *prim.Builder, images prim.View) prim.View {
	lowest, _ := expr.Formula(images.Type, 1, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Num(math.Inf(-1))} })
	windows, shape := r.windows(b, images, lowest).Permuted(0, 2, 3, 1, 4, 5), r.result(r.images[1])
	taps := make([]prim.View, r.Taps())
	for i := range taps {
		y, x := i/r.Kernel[1], i%r.Kernel[1]
		taps[i] = b.Reshape(windows.Narrow(4, y, y+1).Narrow(5, x, x+1), []int{shape[0], shape[2], shape[3], shape[1]})
	}
	return b.Formula(func(x []expr.Value) expr.Value {
		largest := x[0]
		for _, v := range x[1:] {
			largest = largest.Do("max", v)
		}
		return largest
	}, taps...).Permuted(0, 3, 1, 2)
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

func (r MaxUnpool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	taps := resultsOf(b, MaxPool(r), in[0])[1]
	order, t := prim.InOrder(4), in[1].Type.Work()
	if taps.ChannelsLast() {
		order, t = prim.ChannelsLast, in[1].Type
	}
	values, images := b.Stored(b.Reshape(in[1], taps.Shape), t, order), b.NewInOrder(array.Spec{Type: t, Shape: r.images[:]}, order)
	return b.Make(&prim.Call{Routine: prim.MaxUnpool{Window: r.Window}, In: []prim.View{values, taps}, Out: []prim.View{images}})[0]
}

// gradient picks the elements that the pool has picked.
func (r MaxUnpool) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return nil
	}
	return op.written(operand, func(x []Value, _, g Value) Value {
		taps := Apply(Result{MaxPool(r), 1}, array.Spec{Type: dtype.Int32, Shape: r.result(r.images[1])}, x[0]).Cast(dtype.Int64)
		along := func(i int, row string) Value {
			at := taps.Index(2 + i).Times(r.Stride[i]).Add(taps.Do(row, g.Int(r.Kernel[1])).Times(r.Dilation[i])).Plus(-r.Pad[i])
			return at.Do("clamp", g.Int(0), g.Int(r.images[2+i]-1))
		}
		planes := r.images[0] * r.images[1]
		at := along(0, "floor_div").Times(r.images[3]).Add(along(1, "remainder"))
		return g.Reshape(planes, r.images[2]*r.images[3]).Take(1, at.Reshape(planes, r.positions[0]*r.positions[1]))
	})
}

// AveragePool gives the mean of each window, in which the padding counts as zeros.
type AveragePool struct{ Sweep }

func (r AveragePool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return mean(b, r.windows(b, in[0], expr.Zero(in[0].Type)), []bool{4: true, 5: true})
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
