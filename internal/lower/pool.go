package lower

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	pool := func(label string, rule func(sweep) Rule, reads ...int) family {
		return family{label, func(n *Builtin) (Rule, []int, error) {
			s, err := recognisePool(n)
			return rule(s), reads, err
		}}
	}
	families["maxPoolOp"] = pool("max_pool", func(s sweep) Rule { return maxPool{s} }, 0)
	families["maxPoolDiffOp"] = pool("max_pool", func(s sweep) Rule { return maxUnpool{s} }, 0, 2)
	families["avgPoolOp"] = pool("average_pool", func(s sweep) Rule { return averagePool{s} }, 0)
	families["avgPoolDiffOp"] = pool("average_pool", func(s sweep) Rule { return averageUnpool{s} }, 2)
	families["globalAveragePoolOp"] = family{"average_pool", func(n *Builtin) (Rule, []int, error) {
		if len(n.In[0].Shape) != 4 {
			return nil, nil, n.misfit()
		}
		size, ones := [2]int(n.In[0].Shape[2:]), [2]int{1, 1}
		s, err := newSweep(prim.Window{Kernel: size, Stride: ones, Dilation: ones}, n.In[0], [2]int{})
		return averagePool{s}, []int{0}, err
	}}
}

// recognisePool keeps Gorgonia's way with four pads: the south and the east one go before the image.
func recognisePool(n *Builtin) (sweep, error) {
	d, err := upstream.Describe[upstream.PoolOp](n.Op)
	if err != nil {
		return sweep{}, err
	}
	w := prim.Window{Kernel: [2]int{d.H, d.W}, Pad: [2]int{d.South, d.East}, Stride: [2]int{d.StrideH, d.StrideW}, Dilation: [2]int{1, 1}}
	return newSweep(w, n.In[0], [2]int{d.North, d.West})
}

// maxPool gives the largest element in each window.
type maxPool struct{ sweep }

func (r maxPool) String() string { return fmt.Sprint("max pool ", r.sweep) }

// choose returns the largest elements and their taps.
func (r maxPool) choose(b *prim.Builder, images prim.View) []prim.View {
	return b.Once(func() []prim.View {
		shape := r.result(r.images[1])
		return b.Call(prim.MaxPool{Window: r.Window}, []prim.View{b.Reshape(images, r.images[:])},
			array.Spec{Type: images.Type, Shape: shape}, array.Spec{Type: dtype.Int32, Shape: shape})
	}, r, images)
}

func (r maxPool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return r.choose(b, in[0])[0]
}

// gradient goes to the first of the elements that tie, as in Gorgonia.
func (r maxPool) gradient(op *Op, _ int) *Chain {
	return op.from(maxUnpool(r), 0, 0, op.resultGradient())
}

// maxUnpool takes the images of a maxPool, and the gradient of its result.
type maxUnpool struct{ sweep }

func (r maxUnpool) String() string { return "gradient of " + maxPool(r).String() }

func (r maxUnpool) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	taps := maxPool(r).choose(b, in[0])[1]
	return b.Call(prim.MaxUnpool{Window: r.Window}, []prim.View{b.Reshape(in[1], taps.Shape), taps}, op.Out)[0]
}

func (maxUnpool) gradient(*Op, int) *Chain { return Unsupported }

// averagePool gives the mean of each window, in which the padding counts as zeros.
type averagePool struct{ sweep }

func (r averagePool) String() string { return fmt.Sprint("average pool ", r.sweep) }

func (r averagePool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return mean(b, r.windows(b, in[0]), []bool{4: true, 5: true})
}

func (r averagePool) gradient(op *Op, _ int) *Chain { return inverse(op, averageUnpool(r)) }

// mean averages along the marked axes, which get a size of 1.
func mean(b *prim.Builder, v prim.View, along []bool) prim.View {
	sum := b.Reduce(prim.Sum, v, along)
	return divided(b, sum, v.Count()/max(sum.Count(), 1))
}

func divided(b *prim.Builder, v prim.View, by int) prim.View {
	return b.Formula(func(x []expr.Value) expr.Value { return x[0].Div(x[1]) }, v, b.Number(v.Type, float64(by)))
}

// averageUnpool takes the gradient of an averagePool's result.
type averageUnpool struct{ sweep }

func (r averageUnpool) String() string { return "gradient of " + averagePool(r).String() }

func (r averageUnpool) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	each := b.Reshape(divided(b, in[0], r.Taps()), slices.Concat(r.result(r.images[1]), []int{1, 1})).Broadcast(r.patches())
	if r.Kernel == [2]int(r.images[2:]) && r.positions == [2]int{1, 1} && r.Pad == [2]int{} { // one window has all
		return each
	}
	return r.overlay(b, each)
}

func (r averageUnpool) gradient(op *Op, _ int) *Chain { return inverse(op, averagePool(r)) }
