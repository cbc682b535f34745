//go:build cuda

package main

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Only Gorgonia's own CUDA build has a stock contestant on the GPU.
func init() { gpuSections = append(gpuSections, section{"transfers", transfers}) }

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
