//go:build cuda

package main

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

const (
	side       = 1 << 13 // 2^26 elements
	nodes      = 16
	runs       = 4 // between two waits for the device, here and in peers.py
	chartTitle = "GPU, 2²⁶ resident elements: times faster than PyTorch eager"
)

var sections = []section{{"ops", residentOps}, {"fusion", fusedChain}, {"launches", launches}, {"transfers", transfers}}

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
	var outputs []*cudaops.Tensor
	for range nodes {
		n := build(g)
		outputs = append(outputs, get(cudaops.New(n.Dtype(), n.Shape()...)))
		check(cudaops.Into(n, outputs[len(outputs)-1]))
	}
	get(ops.Fuse(g))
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

// stockDiv is the kernel that stock Gorgonia expects its user to have built: a[i] /= b[i].
const stockDiv = `.version 7.0
.target sm_70
.address_size 64
.visible .entry div_vv_f32(.param .u64 a, .param .u64 b, .param .u32 n) {
	.reg .u32 i, block, size, count; .reg .u64 p, q, at; .reg .f32 x, y; .reg .pred beyond;
	mov.u32 i, %tid.x; mov.u32 block, %ctaid.x; mov.u32 size, %ntid.x; mad.lo.u32 i, block, size, i;
	ld.param.u32 count, [n]; setp.ge.u32 beyond, i, count; @beyond ret;
	ld.param.u64 p, [a]; ld.param.u64 q, [b]; mul.wide.u32 at, i, 4; add.u64 p, p, at; add.u64 q, q, at;
	ld.global.f32 x, [p]; ld.global.f32 y, [q]; div.rn.f32 x, x, y; st.global.f32 [p], x;
	ret;
}`

func transfers(b *bench) {
	x, y := random(tensor.Float32, side, side), random(tensor.Float32, side, side)
	pinned := func(from *tensor.Dense) *tensor.Dense {
		t := get(cudaops.NewPinned(tensor.Float32, side, side))
		copy(t.Raw, from.Raw)
		return t
	}
	G.AddToStdLib("elembinop", stockDiv, []string{"div_vv_f32"})
	stock, pageable, locked := G.NewGraph(), G.NewGraph(), G.NewGraph()
	var read G.Value
	out := pinned(x)
	G.Read(get(G.HadamardDiv(variable(stock, x), variable(stock, y))), &read)
	get(ops.Div(variable(pageable, x), variable(pageable, y)))
	check(cudaops.Into(get(ops.Div(variable(locked, pinned(x)), variable(locked, pinned(y)))), out))
	contestants := []func() float64{b.peer("torch", "pageable", tensor.Float32, side), b.peer("torch", "pinned", tensor.Float32, side)}
	for _, g := range []*G.ExprGraph{stock, pageable, locked} {
		vm := G.NewTapeMachine(g)
		defer vm.Close()
		contestants = append(contestants, running(vm))
	}
	t := race(contestants...)
	if !slices.Equal(read.Data().([]float32), out.Float32s()) {
		check(fmt.Errorf("stock's quotients differ from ours"))
	}
	header("stock, ms", "gorgems pageable, ms", "PyTorch pageable, ms", "gorgems pinned, ms", "PyTorch pinned, ms", "pinned against stock")
	row(us(t[2]/1e3), us(t[3]/1e3), us(t[0]/1e3), us(t[4]/1e3), us(t[1]/1e3), ratio(t[2]/t[4]))
}
