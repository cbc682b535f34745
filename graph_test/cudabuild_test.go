//go:build cuda

package graph

import (
	"fmt"
	"os"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	nn "gorgonia.org/gorgonia/ops/nn"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

func TestLispMachineGivesAClearError(t *testing.T) {
	failingLisp(t)
	g := G.NewGraph()
	must(G.Sum(must(ops.Div(variable(g, f64(1, 2)), ops.Scalar(g, 2)))))
	vm := G.NewLispMachine(g)
	defer vm.Close()
	says(t, vm.RunAll(), ops.ErrDevice, "NewTapeMachine")
}

func TestASkippedLayerRunsOnCuDNNBesideOurOps(t *testing.T) {
	weights := floats(uniform(2, -1, 1, 4*3*9))
	for i := range weights { // there it flips its filters, so these are symmetric
		weights[i] = weights[i-i%9+min(i%9, 8-i%9)]
	}
	costs := make(G.Nodes, 2)
	for i, skipped := range [][]string{nil, {"conv"}} {
		g, ones := G.NewGraph(), []int{1, 1}
		image, filter := variable(g, uniform(1, -1, 1, 2, 3, 8, 8)), variable(g, dense(weights, 4, 3, 3, 3))
		costs[i] = must(G.Mean(must(G.Square(must(nn.Conv2d(must(G.Tanh(image)), filter, tensor.Shape{3, 3}, ones, ones, ones))))))
		get(ops.Fuse(g, ops.Skip(skipped...)))
		run(t, g)
	}
	near(t, costs[1].Value(), floats(costs[0].Value()), 1e-9)
}

// convNet has each layer, from package nn or in the form that it has on the CPU. It returns the cost and the gradients.
func convNet(g *G.ExprGraph, fromNN bool, rewrite func()) (results G.Nodes, evaluate func()) {
	conv, pool, rectify, dropout := G.Conv2d, G.MaxPool2D, G.Rectify, G.Dropout
	if fromNN {
		conv, pool, rectify, dropout = nn.Conv2d, nn.MaxPool2D, nn.Rectify, nn.Dropout
	}
	weights := G.Nodes{
		variable(g, uniform(1, -1, 1, 3, 2, 9, 8)), variable(g, uniform(2, -1, 1, 4, 2, 3, 2)),
		variable(g, uniform(3, 1, 2, 1, 4, 9, 4)), variable(g, uniform(4, -1, 1, 1, 4, 9, 4)),
	}
	y := must(conv(weights[0], weights[1], tensor.Shape{3, 2}, []int{1, 0}, []int{1, 2}, []int{1, 1}))
	if fromNN {
		normal, _, _, op, err := nn.BatchNorm(y, weights[2], weights[3], 0.9, 1e-5)
		y, evaluate = must(normal, err), op.SetTesting
	} else {
		normal, _, _, op, err := G.BatchNorm(y, weights[2], weights[3], 0.9, 1e-5)
		y, evaluate = must(normal, err), func() { _ = op.SetTraining(false) }
	}
	y = must(dropout(must(pool(must(rectify(y)), tensor.Shape{3, 2}, []int{0, 0}, []int{2, 2})), 0.25))
	cost := must(G.Mean(must(G.Square(y))))
	rewrite()
	return append(get(G.Grad(cost, weights...)), cost), evaluate
}

func TestLayersAgreeWithTheirFormsOnTheCPU(t *testing.T) {
	for name, rewrite := range rewriters {
		for _, before := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " before G.Grad: ", before), func(t *testing.T) {
				var values [2][]float64
				for i := range values {
					g := G.NewGraph()
					results, evaluate := convNet(g, i == 1, func() {
						if before {
							get(rewrite(g))
						}
					})
					if report := get(rewrite(g, ops.Seed(1))); len(report.Left)+len(report.Warnings()) > 0 {
						t.Fatal(report)
					}
					rerun := machine(t, g)
					for range 2 {
						ok(t, rerun())
						for _, n := range results {
							values[i] = append(values[i], floats(n.Value())...)
						}
						evaluate()
					}
				}
				near(t, f64(values[1]...), values[0], 1e-12)
			})
		}
	}
}

// TestAProgramNeedsNoDeviceOrRewrite covers what only this build offers.
func TestAProgramNeedsNoDeviceOrRewrite(t *testing.T) {
	state, g := get(cudaops.Upload(f64(8, 16))), G.NewGraph()
	defer state.Free()
	x := variable(g, state)
	ok(t, cudaops.Into(must(ops.Div(x, ops.Scalar(g, 2))), state))
	run(t, g)
	run(t, g)
	equal(t, state, 2, 4)
	clone := g.Clone().(*G.ExprGraph) // which has a copy of the variable, and the same destination
	ok(t, G.Let(clone.ByName(x.Name())[0], f64(6, 10)))
	run(t, clone)
	equal(t, state, 3, 5)
}

// TestAnUnfusedGraphFailsAndCloses runs itself in a new process, where cuBLAS takes longest to start.
func TestAnUnfusedGraphFailsAndCloses(t *testing.T) {
	if rerunsCold(t) {
		return
	}
	for range 100 {
		g := G.NewGraph()
		must(G.Add(variable(g, f64(1, 2)), variable(g, f64(3, 4))))
		ok(t, G.NewTapeMachine(g).Close())
		vm := G.NewTapeMachine(g)
		if err := vm.RunAll(); err == nil || !strings.Contains(err.Error(), "does not have the function") {
			t.Errorf("got %v, want Gorgonia's own error", err)
		}
		ok(t, vm.Close())
	}
}

// TestOnlyAnUnfusedGraphGetsAdvice runs each graph in a process of its own, since a process is advised once.
func TestOnlyAnUnfusedGraphGetsAdvice(t *testing.T) {
	const variableName = "GORGEMS_TEST_GRAPH"
	kind := os.Getenv(variableName)
	if kind == "" {
		for kind, want := range map[string]int{"sum": 1, "product": 1, "fused": 0} {
			if out := rerunWith(t, variableName+"="+kind); strings.Count(out, "call ops.Fuse(g)") != want {
				t.Errorf("the %s graph printed %q", kind, out)
			}
		}
		return
	}
	g, build := G.NewGraph(), G.Mul
	if kind == "sum" {
		build = G.Add
	}
	must(build(variable(g, uniform(1, 0, 1, 2, 2)), variable(g, uniform(2, 0, 1, 2, 2))))
	if kind == "fused" {
		get(ops.Fuse(g))
	}
	if err := tryRun(g); (err != nil) != (kind == "sum") {
		t.Errorf("got %v", err)
	}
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

// A machine's second run captures a CUDA graph, and a Close waits for the whole device.
func TestMachinesCloseWhileOthersCapture(t *testing.T) {
	one, centre := func(int) float64 { return 1 }, func(i int) float64 { return map[int]float64{4: 1}[i%9] }
	for worker := range 12 {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			for round := range 15 { // each shape is new, since cuDNN captures while it plans
				g := G.NewGraph()
				y, filter := variable(g, narrowed([]int{2, 8, 4 + worker, 4 + round}, one)), variable(g, narrowed([]int{8, 8, 3, 3}, centre))
				for range 6 {
					y = must(G.Conv2d(y, filter, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
				}
				mean := must(G.Mean(y))
				get(ops.Fuse(g))
				vm := G.NewTapeMachine(g)
				for range 3 {
					runAgain(t, vm)
					near(t, mean.Value(), []float64{1 << 18}, 1e-4)
				}
				ok(t, vm.Close())
			}
		})
	}
}
