package main

import (
	"fmt"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

const (
	side  = 1 << 13 // 2^26 elements
	nodes = 16
	runs  = 4 // between two waits for the device, here and in peers.py
)

var (
	gpuSections = []section{{"training", wholeSteps}, {"large models", largeSteps}, {"varied models", variedSteps}, {"functions", functions}, {"generation", generation}, {"ops", residentOps}, {"fusion", fusedChain}, {"launches", launches}, {"eager", eagerCalls}}
	theGPU      = sync.OnceValue(func() *cudaops.Device { return get(cudaops.Open(0)) })
)

type builder = func(a, b *G.Node) (*G.Node, error)

// queued returns the contestant that gives the time of one run, when the device is waited for after every few.
func queued(vm G.VM) func() float64 {
	return func() float64 {
		return micros(func() {
			for range runs {
				vm.Reset()
				check(vm.RunAll())
			}
			check(cudaops.Synchronize())
		}) / runs
	}
}

func resident(dt tensor.Dtype, shape ...int) *cudaops.Tensor {
	return get(cudaops.Upload(random(dt, shape...)))
}

// repeated returns the contestant that runs 16 copies of an expression, each into a resident tensor of its own, and
// gives the time for one. It also returns the bytes in a result.
func repeated(build func(g *G.ExprGraph) *G.Node) (perNode func() float64, bytes uintptr, release func()) {
	g := G.NewGraph()
	results, outputs := make(G.Nodes, nodes), []*cudaops.Tensor{}
	for i := range results {
		results[i] = build(g)
	}
	get(ops.Fuse(g, ops.On(theGPU())))
	for _, n := range results {
		outputs = append(outputs, get(cudaops.New(n.Dtype(), n.Shape()...)))
		check(cudaops.Into(n, outputs[len(outputs)-1]))
	}
	vm := G.NewTapeMachine(g)
	return func() float64 { return queued(vm)() / nodes }, outputs[0].MemSize(), func() {
		check(vm.Close())
		for _, t := range outputs {
			t.Free()
		}
	}
}

func residentOps(b *bench) {
	header("dtype", "op", "gorgems, µs", "PyTorch, µs", "against PyTorch", "GB/s")
	for _, dt := range []tensor.Dtype{ops.Float16, tensor.Float32, tensor.Float64, tensor.Int32} {
		x, y := resident(dt, side, side), resident(dt, side, side)
		for _, c := range []struct {
			op     string
			f      builder
			second *cudaops.Tensor
			reads  uintptr // whole tensors
		}{
			{"hypot", ops.Hypot, y, 2}, {"lt", func(a, b *G.Node) (*G.Node, error) { return ops.Lt(a, b, false) }, y, 2},
			{"div", ops.Div, y, 2}, {"trunc_div", ops.TruncDiv, y, 2}, {"floor_div", ops.FloorDiv, y, 2},
			{"remainder", ops.Remainder, y, 2},
			{"zeros_like", func(a, _ *G.Node) (*G.Node, error) { return ops.ZerosLike(a) }, y, 0},
			{"unsafe_view", func(a, _ *G.Node) (*G.Node, error) { return ops.UnsafeView(a, -1) }, y, 1},
			{"div row", ops.Div, resident(dt, side), 1}, {"div column", ops.Div, resident(dt, side, 1), 1},
			{"div transposed", func(a, b *G.Node) (*G.Node, error) { return ops.Div(a, get(G.Transpose(b))) }, y, 2},
		} {
			ours, written, release := repeated(func(g *G.ExprGraph) *G.Node { return get(c.f(variable(g, x), variable(g, c.second))) })
			peer := b.peer("torch", c.op, dt, side)
			if c.op == "hypot" && dt == tensor.Int32 { // PyTorch has none, so it gets float32, which moves as many bytes
				peer = b.peer("torch", c.op, tensor.Float32, side)
			}
			t := race(ours, peer)
			release()
			row(name(dt), c.op, us(t[0]), us(t[1]), ratio(t[1]/t[0]), fmt.Sprintf("%.0f", float64(c.reads*x.MemSize()+written)/t[0]/1e3))
			if label := name(dt) + " " + c.op; slices.Contains([]string{
				"float32 div", "float16 floor_div", "float32 div column", "float16 div row", "float32 div transposed",
			}, label) {
				b.bars = append(b.bars, bar{label, t[1] / t[0]})
			}
		}
		x.Free()
		y.Free()
	}
}

func fusedChain(b *bench) {
	x, y, z := resident(tensor.Float32, side, side), resident(tensor.Float32, side, side), resident(tensor.Float32, side, side)
	ours, _, release := repeated(func(g *G.ExprGraph) *G.Node {
		a, c := variable(g, x), variable(g, z)
		left := get(ops.Remainder(get(ops.Div(get(ops.Hypot(a, variable(g, y))), c)), ops.Scalar(g, 0.75)))
		return get(ops.Lt(left, get(ops.FloorDiv(a, c)), false))
	})
	defer release()
	t := race(ours, b.peer("torch", "chain", tensor.Float32, side), b.peer("torch.compile", "chain", tensor.Float32, side))
	header("Fuse, µs", "PyTorch eager, µs", "torch.compile, µs", "against eager", "against torch.compile")
	row(us(t[0]), us(t[1]), us(t[2]), ratio(t[1]/t[0]), ratio(t[2]/t[0]))
	b.bars = append(b.bars, bar{"float32 five-op chain after Fuse", t[1] / t[0]})
}

func launches(b *bench) {
	chain := func(length int) G.VM {
		g := G.NewGraph()
		nearOne := filled([]int{32, 32}, 1024, func() float32 { return 1.05 })
		n, divisor := variable(g, resident(tensor.Float32, 32, 32)), variable(g, get(cudaops.Upload(nearOne)))
		for range length {
			n = get(ops.Div(n, divisor))
		}
		get(ops.Replace(g, ops.On(theGPU())))
		check(cudaops.Into(n, get(cudaops.New(tensor.Float32, 32, 32))))
		return G.NewTapeMachine(g)
	}
	long, short := chain(200), chain(1)
	defer long.Close()
	defer short.Close()
	t := race(queued(long), b.peer("torch", "200 divisions", tensor.Float32, 32), timed(func() {
		short.Reset()
		check(short.RunAll())
		check(cudaops.Synchronize())
	}))
	header("200 divisions of 1,024 elements, µs a node", "PyTorch, µs a node", "against PyTorch", "RunAll of one such node and a wait, µs")
	row(us(t[0]/200), us(t[1]), ratio(200*t[1]/t[0]), us(t[2]))
}

// eagerCalls times calls on tensors so small that only the call's own cost counts.
func eagerCalls(b *bench) {
	const small, calls = 32, nodes * runs
	x, y, out := resident(tensor.Float32, small, small), resident(tensor.Float32, small, small), resident(tensor.Float32, small, small)
	into := tensor.WithReuse(out)
	header("call on 32×32 float32", "gorgems, µs", "PyTorch, µs", "against PyTorch")
	for _, c := range []struct {
		op   string
		call func() (tensor.Tensor, error)
	}{
		{"div", func() (tensor.Tensor, error) { return eager.Div(x, y, into) }},
		{"div new", func() (tensor.Tensor, error) { return eager.Div(x, y) }},
		{"div number", func() (tensor.Tensor, error) { return eager.Div(x, 3.0, into) }},
		{"hypot", func() (tensor.Tensor, error) { return eager.Hypot(out, y, tensor.UseUnsafe()) }},
		{"lt new", func() (tensor.Tensor, error) { return eager.Lt(x, y) }},
		{"zeros_like", func() (tensor.Tensor, error) { return eager.ZerosLike(x, eager.ZerosInto(out)) }},
		{"zeros_like new", func() (tensor.Tensor, error) { return eager.ZerosLike(x) }},
		{"unsafe_view", func() (tensor.Tensor, error) { return eager.UnsafeView(x, x.Shape(), into) }},
	} {
		t := race(timed(func() {
			for range calls {
				get(c.call())
			}
			check(cudaops.Synchronize())
		}), b.peer("torch", c.op, tensor.Float32, small))
		row(c.op, us(t[0]/calls), us(t[1]), ratio(calls*t[1]/t[0]))
	}
}
