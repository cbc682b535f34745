package cuda

import (
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	kernels "github.com/gorgems/gorgems/kernels/cuda"
)

// indexedCalls has the routines on indices and order, at sizes that take each of their kernels.
func indexedCalls(t dtype.Type, length int) (all []*prim.Call) {
	of := func(t dtype.Type, shape ...int) prim.View { return prim.Whole(0, array.Spec{Type: t, Shape: shape}) }
	add := func(r prim.Routine, in []prim.View, out ...prim.View) {
		all = append(all, &prim.Call{Routine: r, In: in, Out: out})
	}
	e, x, at := prim.Extents{Outer: 2, Length: length, Inner: 1}, of(t, 2, length, 1), of(dtype.Int64, 2, length, 1)
	add(prim.Take{Extents: e}, []prim.View{x, at}, x)
	add(prim.Update{Extents: e}, []prim.View{x, x, at}, x)
	add(prim.Search{}, []prim.View{x, x}, at)
	add(prim.Product{Extents: e}, []prim.View{x}, x)
	add(prim.ArgMax{Extents: e, Least: true}, []prim.View{x}, at)
	for _, mode := range []prim.PutMode{prim.KeepLast, prim.AddUp, prim.KeepLargest} {
		add(prim.Put{Extents: e, Mode: mode}, []prim.View{x, at, x}, x)
	}
	add(prim.Put{Extents: e, Mode: prim.AddUp}, []prim.View{x, at.Narrow(1, 0, 1), x.Narrow(1, 0, 1)}, x)
	for _, total := range []prim.Total{prim.RunningSum, prim.RunningMax} {
		add(prim.Scan{Extents: e, Total: total}, []prim.View{x}, x, at)
	}
	for _, keep := range []int{2, length} {
		add(prim.Sort{}, []prim.View{x}, of(t, 2, keep), of(dtype.Int64, 2, keep))
	}
	if t.IsFloat() {
		add(prim.Scan{Extents: e, Total: prim.Recurrence}, []prim.View{x, x}, x)
		add(prim.Scan{Extents: e, Total: prim.RunningLogSum}, []prim.View{x}, x)
		add(prim.Bags{Extents: e, Groups: 1, Largest: length < 10}, []prim.View{x, at, at, x}, x)
	}
	return all
}

func TestTheKernelsOnIndicesAndOrderCompile(t *testing.T) {
	c, compiled := nvrtc(t), map[string]bool{}
	for dt, capability := range map[dtype.Type]int{dtype.Float32: 90, dtype.Float64: 75, dtype.Int64: 80} {
		for _, call := range append(indexedCalls(dt, 9), indexedCalls(dt, 100_000)...) {
			for _, l := range kernels.Indexed(call) {
				if !compiled[l.Key] {
					compiled[l.Key] = true
					c.mustCompile(t, l, capability)
				}
			}
		}
	}
}

func TestTheKernelsOfGenerationCompile(t *testing.T) {
	c := nvrtc(t)
	for dt, capability := range map[dtype.Type]int{dtype.Float32: 90, dtype.Float64: 75, dtype.BFloat16: 80} {
		of := func(t dtype.Type, shape ...int) prim.View { return prim.Whole(0, array.Spec{Type: t, Shape: shape}) }
		product := &prim.MatMul{A: of(dt, 1, 4096), B: of(dt, 600, 4096).Transposed(), Out: of(dt, 1, 600)}
		g, _ := product.AsGemm()
		c.mustCompile(t, kernels.Dots(g, product), capability)
		for _, size := range []int{3, 64, 255} {
			q, cache := of(dt.Work(), 1, 2, 1, size), of(dt, 1, 2, 300, size)
			call := &prim.Call{Routine: prim.Attention{Limited: true, Decodes: true}, In: []prim.View{q, cache, cache, of(dtype.Int, 1)}, Out: []prim.View{q}}
			for _, l := range kernels.Attention(call, 0) {
				c.mustCompile(t, l, capability)
			}
		}
	}
}

func TestTheDepthwiseKernelsCompile(t *testing.T) {
	c := nvrtc(t)
	for dt, order := range map[dtype.Type][]int{dtype.Float64: prim.InOrder(4), dtype.BFloat16: prim.ChannelsLast} {
		images := new(prim.Builder).NewInOrder(array.Spec{Type: dt, Shape: []int{2, 8, 9, 9}}, order)
		w := prim.Conv{Window: prim.Window{Kernel: [2]int{3, 3}, Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}}, Groups: 8}
		for _, l := range kernels.Depthwise(&prim.Call{In: []prim.View{images, images}, Out: []prim.View{images}}, w, dt.IsHalf()) {
			c.mustCompile(t, l, 80)
		}
	}
}
