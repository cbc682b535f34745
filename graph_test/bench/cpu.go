package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

var (
	cpuSections = []section{
		{"training", wholeSteps}, {"large models", largeSteps}, {"varied models", variedSteps}, {"functions", functions}, {"generation", generation},
		{"serving latency", latencies}, {"serving throughput", throughputs}, {"serving with pauses", sparseRequests},
		{"serving fixed costs", fixedCosts}, {"products", products}, {"eager", eagerOps}, {"tape machine", tapeOps},
	}
	dtypes = []tensor.Dtype{tensor.Float32, tensor.Float64}
	sides  = []int{32, 256, 4096}
)

func parallelCopy(dst, src []byte) {
	var wg sync.WaitGroup
	for i, n := 0, runtime.GOMAXPROCS(0); i < n; i++ {
		wg.Go(func() { copy(dst[len(dst)*i/n:len(dst)*(i+1)/n], src[len(dst)*i/n:]) })
	}
	wg.Wait()
}

func eagerOps(b *bench) {
	header("dtype", "size", "op", "gorgems, µs", "NumPy, µs", "PyTorch, µs", "against the faster", "of a copy's rate")
	for _, dt := range dtypes {
		for _, side := range sides {
			// All memory comes from the module's allocator, so that the copy has huge pages too.
			x, y, flipped := random(dt, side, side), random(dt, side, side), random(dt, side, side)
			check(flipped.T())
			for _, c := range []struct {
				op     string
				f      func(a, b any, opts ...tensor.FuncOpt) (tensor.Tensor, error)
				second *tensor.Dense
			}{
				{"div", eager.Div, y}, {"lt", eager.Lt, y}, {"hypot", eager.Hypot, y}, {"trunc_div", eager.TruncDiv, y},
				{"floor_div", eager.FloorDiv, y}, {"remainder", eager.Remainder, y},
				{"div row", eager.Div, random(dt, side)}, {"div column", eager.Div, random(dt, side, 1)},
				{"div transposed", eager.Div, flipped},
			} {
				out := get(c.f(x, c.second)).(*tensor.Dense)
				reuse, spare := tensor.WithReuse(out), get(ops.Convert(x, dt))
				t := race(timed(func() { get(c.f(x, c.second, reuse)) }), b.peer("numpy", c.op, dt, side),
					b.peer("torch", c.op, dt, side), timed(func() { parallelCopy(spare.Raw, x.Raw) }))
				share, gain := "", min(t[1], t[2])/t[0]
				if side == 4096 {
					copying := min(t[3], b.peer("torch", "unsafe_view", dt, side)()) / float64(2*len(x.Raw))
					share = fmt.Sprintf("%.0f%%", 100*copying*float64(len(x.Raw)+len(c.second.Raw)+len(out.Raw))/t[0])
					if dt == tensor.Float32 && slices.Contains([]string{"div", "lt", "hypot", "floor_div", "remainder"}, c.op) {
						b.bars = append(b.bars, bar{c.op + " 4096², against NumPy or PyTorch", gain})
					}
				}
				row(name(dt), fmt.Sprint(side, "²"), c.op, us(t[0]), us(t[1]), us(t[2]), ratio(gain), share)
			}
		}
	}
}

func tapeOps(*bench) {
	header("dtype", "size", "op", "stock, µs", "Replace, µs", "with reuse, µs", "against stock", "with reuse")
	for _, dt := range dtypes {
		for _, side := range sides {
			x, y := random(dt, side, side), random(dt, side, side)
			for _, c := range []struct {
				op     string
				f      func(a, b *G.Node) (*G.Node, error)
				second *tensor.Dense
			}{
				{"div", G.HadamardDiv, y},
				{"lt", func(a, b *G.Node) (*G.Node, error) { return G.Lt(a, b, false) }, y},
				{"div column", func(a, b *G.Node) (*G.Node, error) { return G.BroadcastHadamardDiv(a, b, nil, []byte{1}) }, random(dt, side, 1)},
				{"hypot", func(a, b *G.Node) (*G.Node, error) { return G.Sqrt(get(G.Add(get(G.Square(a)), get(G.Square(b))))) }, y},
			} {
				var contestants []func() float64
				for i, opts := range [][]ops.Option{nil, nil, {ops.ReuseBuffers()}} {
					g := G.NewGraph()
					if get(c.f(variable(g, x), variable(g, c.second))); i > 0 {
						get(ops.Replace(g, opts...))
					}
					contestants = append(contestants, running(G.NewTapeMachine(g)))
				}
				t := race(contestants...)
				row(name(dt), fmt.Sprint(side, "²"), c.op, us(t[0]), us(t[1]), us(t[2]), ratio(t[0]/t[1]), ratio(t[0]/t[2]))
			}
		}
	}
}
