//go:build cuda

package graph

import (
	"testing"

	G "gorgonia.org/gorgonia"
	nn "gorgonia.org/gorgonia/ops/nn"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

func TestLispMachineGivesAClearError(t *testing.T) {
	failingLisp(t)
	g := G.NewGraph()
	must(G.Sum(must(ops.Div(variable(g, f64(1, 2)), ops.Scalar(g, 2)))))
	vm := G.NewLispMachine(g)
	defer vm.Close()
	says(t, vm.RunAll(), ops.ErrDevice, "NewTapeMachine")
}

func TestConvolutionsWorkBesideOurOps(t *testing.T) {
	weights := floats(uniform(2, -1, 1, 4*3*9))
	for i := range weights { // nn.Conv2d flips its kernels and G.Conv2d does not, so these are symmetric
		weights[i] = weights[i-i%9+min(i%9, 8-i%9)]
	}
	type convolution = func(im, filter *G.Node, kernel tensor.Shape, pad, stride, dilation []int) (*G.Node, error)
	build := func(g *G.ExprGraph, conv convolution) (cost *G.Node, wrt G.Nodes) {
		image, filter := variable(g, uniform(1, -1, 1, 2, 3, 8, 8)), variable(g, dense(weights, 4, 3, 3, 3))
		y := must(conv(must(G.Tanh(image)), filter, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		return must(G.Mean(must(G.Square(y)))), G.Nodes{image, filter}
	}
	opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
		cost, wrt := build(g, G.Conv2d)
		_, err := G.Grad(cost, wrt...)
		return G.Nodes{cost}, err
	})
	// Only forward for cuDNN: nn.Conv2d gives each of its two gradients the other's operand.
	costs := make(G.Nodes, 2)
	for i, conv := range []convolution{G.Conv2d, nn.Conv2d} {
		g := G.NewGraph()
		costs[i], _ = build(g, conv)
		get(ops.Fuse(g))
		run(t, g)
	}
	near(t, costs[1].Value(), floats(costs[0].Value()), 1e-9)
}

// TestAProgramNeedsNoDeviceOrRewrite covers what only this build offers.
func TestAProgramNeedsNoDeviceOrRewrite(t *testing.T) {
	state, g := get(cudaops.Upload(f64(8, 16))), G.NewGraph()
	defer state.Free()
	x := variable(g, state)
	ok(t, cudaops.Into(must(ops.Div(x, ops.Scalar(g, 2))), state))
	run(t, g)
	run(t, g.Clone().(*G.ExprGraph))
	equal(t, state, 2, 4)
}

func TestARunAfterCloseIsAnError(t *testing.T) {
	for runs := range 2 {
		g := G.NewGraph()
		must(ops.Div(variable(g, f64(1, 2)), ops.Scalar(g, 2)))
		vm := G.NewTapeMachine(g)
		for range runs {
			ok(t, vm.RunAll())
		}
		ok(t, vm.Close())
		vm.Reset()
		says(t, vm.RunAll(), ops.ErrReleased, "after Close")
	}
}

func TestBuiltinOpsBesideOneOfOursNeedNoRewrite(t *testing.T) {
	g := G.NewGraph()
	x := variable(g, dense([]float64{1, 2, 3, 4}, 2, 2))
	product := must(G.Mul(x, x))
	sum := must(G.Add(must(ops.Div(product, ops.Scalar(g, 2))), x))
	run(t, g)
	equal(t, product.Value(), 7, 10, 15, 22)
	equal(t, sum.Value(), 4.5, 7, 10.5, 15)
}
