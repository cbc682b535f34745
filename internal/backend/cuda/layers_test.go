package cuda

import (
	"fmt"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// stepsOf schedules an op and the gradients of its first so many operands.
func stepsOf(b *prim.Builder, op *lower.Op, gradients int) []prim.Step {
	b.Begin(prim.Origin{}, 0)
	var sources []prim.View
	for _, s := range op.In {
		sources = append(sources, b.Input(s, prim.OnDevice))
	}
	if op.Role() == lower.Normalises && len(op.In[0].Shape) == 4 {
		sources[0] = b.Stored(sources[0], op.In[0].Type, prim.ChannelsLast)
	}
	sources = append(sources, op.Lower(b, sources), b.Input(op.Out, prim.OnDevice))
	b.Output(sources[len(op.In)], prim.OnDevice)
	for i := range gradients {
		c := op.Gradient(i)
		gradient, _ := lower.Follow(c, sources, func(step int, in []prim.View) (prim.View, error) { return c.Ops[step].Lower(b, in), nil })
		b.Output(gradient, prim.OnDevice)
	}
	return sched.Make(b.Graph, sched.Device).Steps
}

// layersIn has the layers with kernels of their own, and for each how many operands have gradients.
func layersIn(t dtype.Type) map[*lower.Op]int {
	of := func(shape ...int) array.Spec { return array.Spec{Type: t, Shape: shape} }
	op := func(r lower.Rule, out array.Spec, in ...array.Spec) *lower.Op {
		return &lower.Op{Rule: r, In: in, Out: out}
	}
	ints := func(shape ...int) array.Spec { return array.Spec{Type: dtype.Int64, Shape: shape} }
	heads, wide, images := of(1, 2, 200, 64), of(1, 2, 200, 128), of(16, 32, 64, 64)
	plain := lower.Attention{Attention: prim.Attention{Scale: 1, Causal: true}, Batch: 1, Heads: 2, KeyHeads: 2}
	full := lower.Attention{Attention: prim.Attention{Masked: true, Factored: true, Limited: true, Dropout: 0.5}, Batch: 1, Heads: 2, KeyHeads: 2, Training: true}
	pool, _ := lower.NewSweep(prim.Window{Kernel: [2]int{2, 2}, Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}}, images, [2]int{})
	loss := lower.CrossEntropy{Extents: prim.Extents{Outer: 64, Length: 5000, Inner: 1}}
	norm := lower.RunningNorm{Norm: lower.Norm{Shape: [3]int{16, 32, 64 * 64}}, Training: true}
	return map[*lower.Op]int{
		op(plain, heads, heads, heads, heads):                                                                              3,
		op(full, wide, wide, wide, wide, of(200, 200), of(200), ints(1), ints(2)):                                          3,
		op(loss, array.Spec{Type: t.Work()}, of(64, 5000), ints(64), of()):                                                 1,
		op(norm, images, images, of(32), of(32), of(32), of(32)):                                                           3,
		op(lower.Result{Of: lower.MaxPool{Sweep: pool}}, of(16, 32, 32, 32), images):                                       1,
		op(lower.Gather{Extents: prim.Extents{Outer: 1, Length: 5000, Inner: 64}}, of(2000, 64), of(5000, 64), ints(2000)): 1,
	}
}

func TestTheKernelsOfLayersCompileForOldAndNewCards(t *testing.T) {
	c := nvrtc(t)
	for _, form := range []struct {
		capability, sharedBytes int
		t                       dtype.Type
		precision               prim.Precision
	}{
		{75, 64 << 10, dtype.Float32, prim.Exact}, {75, 64 << 10, dtype.Float64, prim.Exact}, {80, 163 << 10, dtype.Float32, prim.TF32},
		{86, 99 << 10, dtype.Float16, prim.Exact}, {90, 227 << 10, dtype.BFloat16, prim.MixedBF16},
	} {
		t.Run(fmt.Sprint(form), func(t *testing.T) {
			d, compiled := &driver{sharedBytes: form.sharedBytes}, map[string]bool{}
			for op, gradients := range layersIn(form.t) {
				b := &prim.Builder{TensorCores: form.capability >= 80, Precision: form.precision, Supports: d.Supports}
				for _, step := range stepsOf(b, op, gradients) {
					if _, multiplies := step.Op.(*prim.MatMul); multiplies && form.t != dtype.Float64 {
						t.Fatalf("%T has fallen back", op.Rule)
					}
					for _, l := range d.ownLaunches(step.Op) {
						if !compiled[l.Key] {
							c.mustCompile(t, l, form.capability)
						}
						compiled[l.Key] = true
					}
				}
			}
		})
	}
}

func TestWinogradsTransformsCompileForOldCards(t *testing.T) {
	c := nvrtc(t)
	of := func(shape ...int) prim.View { return prim.Whole(0, array.Spec{Type: dtype.Float32, Shape: shape}) }
	ones, images, filters := [2]int{1, 1}, of(32, 64, 56, 56), of(64, 64, 3, 3)
	r := prim.Conv{Window: prim.Window{Kernel: [2]int{3, 3}, Pad: ones, Stride: ones, Dilation: ones}, Groups: 1}
	for _, call := range []*prim.Call{
		{Routine: r, In: []prim.View{images, filters}, Out: []prim.View{images}},
		{Routine: prim.ConvFilters(r), In: []prim.View{images, images}, Out: []prim.View{filters}},
	} {
		plan := byWinograd(call)
		for _, l := range append(plan.Before, plan.After...) {
			c.mustCompile(t, l, 75)
		}
	}
}
