package graph

import (
	"fmt"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/ops"
)

// A GPU chooses among its own kernels, cuBLAS and cuDNN by size, so these tests have sizes on each side.

// productAndSums returns a product alone, with a row added, and with a matrix added.
func productAndSums(g *G.ExprGraph, size prim.Gemm, dt tensor.Dtype) G.Nodes {
	operand := func(seed uint64, transposed bool, rows, cols int) *G.Node {
		if transposed {
			rows, cols = cols, rows
		}
		return variable(g, get(ops.Convert(uniform(seed, -1, 1, size.Batch, rows, cols), dt)))
	}
	product := func() *G.Node {
		return must(G.BatchedMatMul(operand(1, size.TransA, size.M, size.K), operand(2, size.TransB, size.K, size.N), size.TransA, size.TransB))
	}
	row := variable(g, get(ops.Convert(uniform(3, -1, 1, 1, 1, size.N), dt)))
	return G.Nodes{
		product(), must(G.BroadcastAdd(product(), row, nil, []byte{0, 1})), must(G.Add(operand(4, false, size.M, size.N), product())),
	}
}

func TestProductsOfEverySizeWithWhatIsAddedToThem(t *testing.T) {
	long(t)
	for _, sizes := range [][4]int{
		{1, 70, 10, 300}, {3, 9, 33, 5}, {1, 2, 3, 5000}, {1, 2, 3, 9000}, {1, 130, 70, 7}, {1, 64, 128, 96}, {1, 33, 47, 19},
		{5, 40, 24, 32}, {1, 20, 24, 3000}, {70000, 2, 2, 2},
	} {
		for form := range 4 {
			size := prim.Gemm{Batch: sizes[0], M: sizes[1], N: sizes[2], K: sizes[3], TransA: form&1 != 0, TransB: form&2 != 0}
			t.Run(fmt.Sprint(size), func(t *testing.T) {
				parallel(t)
				checkProduct(t, gpu(t), size)
			})
		}
	}
	t.Run("fake", func(t *testing.T) { checkProduct(t, fakeDevice(t, 1<<30), prim.Gemm{Batch: 2, M: 20, N: 24, K: 18}) })
}

func checkProduct(t *testing.T, d device, size prim.Gemm) {
	want := plainProductAndSums(size)
	for _, c := range []struct {
		dt        tensor.Dtype
		mode      ops.MathMode
		tolerance float64
	}{{G.Float64, ops.Exact, 1e-14}, {G.Float32, ops.Exact, 1e-6}, {G.Float32, ops.TF32, 1e-3}, {G.Float32, ops.BF16Math, 1e-2}} {
		fused, replaced := productAndSums(G.NewGraph(), size, c.dt), productAndSums(G.NewGraph(), size, c.dt)
		get(ops.Fuse(fused[0].Graph(), d.on(), ops.Precision(c.mode)))
		get(ops.Replace(replaced[0].Graph(), d.on(), ops.Precision(c.mode)))
		run(t, fused[0].Graph())
		run(t, replaced[0].Graph())
		for i := range want {
			near(t, fused[i].Value(), want[i], c.tolerance*math.Sqrt(float64(size.K)))
			same(t, fused[i].Value(), replaced[i].Value())
		}
	}
}

func plainProductAndSums(s prim.Gemm) (all [3][]float64) {
	a, b := floats(uniform(1, -1, 1, s.Batch*s.M*s.K)), floats(uniform(2, -1, 1, s.Batch*s.K*s.N))
	row, matrix := floats(uniform(3, -1, 1, s.N)), floats(uniform(4, -1, 1, s.Batch*s.M*s.N))
	index := func(transposed bool, i, j, rows, cols int) int {
		if transposed {
			return j*rows + i
		}
		return i*cols + j
	}
	for at, addend := range matrix {
		batch, i, j, sum := at/s.N/s.M, at/s.N%s.M, at%s.N, 0.0
		for k := range s.K {
			sum += a[batch*s.M*s.K+index(s.TransA, i, k, s.M, s.K)] * b[batch*s.K*s.N+index(s.TransB, k, j, s.K, s.N)]
		}
		all = [3][]float64{append(all[0], sum), append(all[1], sum+row[j]), append(all[2], sum+addend)}
	}
	return all
}

func TestFilterGradientsOfFewAndOfManyChannels(t *testing.T) {
	d := gpu(t)
	for _, filters := range [][]int{{19, 3, 3, 3}, {7, 1, 5, 5}, {9, 4, 1, 2}, {3, 3, 7, 7}, {6, 40, 3, 3}} {
		w, shape := window{filters[2:], []int{2, 1}, []int{1, 2}, []int{1, 1}}, []int{5, filters[1], 37, 30}
		images := nd{shape, floats(uniform(1, -1, 1, shape...))}
		shape = []int{5, filters[0], w.positions(images, 0), w.positions(images, 1)}
		incoming := nd{shape, floats(uniform(2, -1, 1, shape...))}
		want := tabulate(filters, func(f []int) float64 {
			return total(tabulate([]int{5, shape[2], shape[3]}, func(i []int) float64 {
				return incoming.at(i[0], f[0], i[1], i[2]) * w.under(images, i[0], f[1], i[1], i[2], f[2], f[3])
			}).values)
		})
		for dt, tolerance := range map[tensor.Dtype]float64{G.Float64: 1e-12, G.Float32: 3e-4} {
			g := G.NewGraph()
			of := func(a nd) *G.Node { return variable(g, get(ops.Convert(dense(a.values, a.shape...), dt))) }
			weights := of(want)
			y := must(G.Conv2d(of(images), weights, w.kernel, w.pad, w.stride, w.dilation))
			gradient := get(G.Grad(must(G.Sum(must(G.HadamardProd(y, of(incoming))))), weights))[0]
			get(ops.Fuse(g, d.on()))
			run(t, g)
			near(t, gradient.Value(), want.values, tolerance)
		}
	}
}

func TestModelsTrainToTheSameLossOnTensorCores(t *testing.T) {
	// At Adam's usual rate, a change in the last bit of the weights already moves the transformer's loss by 2%; at this one, by 0.1%.
	const rate, steps, last = 2.5e-4, 600, 20
	for name, config := range map[string]workloads.Config{
		"MLP":         workloads.MLP{Batch: 64, Widths: []int{96, 64, 32, 10}},
		"ConvNet":     workloads.ConvNet{Batch: 32, Side: 16, Channels: 32, Classes: 10},
		"LSTM":        workloads.LSTM{Batch: 32, Steps: 8, Features: 32, Width: 40, Classes: 10},
		"Transformer": workloads.Transformer{Batch: 4, Tokens: 32, Width: 64, Heads: 2, Layers: 2, Vocabulary: 32},
	} {
		t.Run(name, func(t *testing.T) {
			d := gpu(t)
			losses := func(mode ops.MathMode) []float64 {
				w := get(workloads.New(config))
				d.move(t, w.Weights...)
				get(ops.Fuse(w.Graph, d.on(), ops.Precision(mode)))
				trainer := w.Trainer(ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(rate))))
				defer trainer.Close()
				return train(trainer, steps)
			}
			exact := losses(ops.Exact)
			want := average(exact[steps-last:])
			if !(want < 0.7*exact[0]) {
				t.Fatalf("the model does not learn: %v", exact)
			}
			for mode, tolerance := range map[ops.MathMode]float64{ops.TF32: 0.01, ops.BF16Math: 0.03} {
				rounded := losses(mode)
				got := average(rounded[steps-last:])
				t.Logf("mode %v: from %.4f to %.4f, against %.4f", mode, rounded[0], got, want)
				if !(math.Abs(got-want) <= tolerance*want) || slices.Equal(rounded, exact) {
					t.Errorf("the loss must differ, but by no more than %v of itself", tolerance)
				}
			}
		})
	}
}
