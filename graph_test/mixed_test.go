package graph

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

// layeredModels are written with our layers, so stock Gorgonia has no form of them.
var layeredModels = map[string]workloads.Config{
	"GPT-2":     workloads.GPT2{Batch: 3, Tokens: 20, Width: 32, Heads: 2, Layers: 2, Vocabulary: 24},
	"Llama":     workloads.Llama{Batch: 3, Tokens: 20, Width: 32, Heads: 4, KeyHeads: 2, Hidden: 48, Layers: 2, Vocabulary: 24},
	"ResNet-18": workloads.ResNet{Batch: 16, Side: 24, Channels: 8, Classes: 5, Blocks: []int{1, 1}},
	"ResNet-50": workloads.ResNet{Batch: 16, Side: 24, Channels: 8, Classes: 5, Blocks: []int{1, 1}, Bottleneck: true},
}

func trainLayered(t *testing.T, d device, c workloads.Config, rewrite rewriter, mode ops.MathMode, steps int) []float64 {
	w := get(workloads.New(c))
	get(rewrite(w.Graph, d.on(), ops.Precision(mode)))
	d.move(t, w.Weights...)
	trainer := w.Trainer(ops.FuseSolver(G.NewAdamW(G.WithLearnRate(1e-3))), ops.ShortTape())
	defer trainer.Close()
	return train(trainer, steps)
}

func TestLayeredModelsTrainToTheSameLossInEveryMode(t *testing.T) {
	long(t)
	const steps = 80
	for name, config := range layeredModels {
		t.Run(name, func(t *testing.T) {
			want := trainLayered(t, device{}, config, ops.Fuse, ops.Exact, steps)
			if !(want[steps-4] < 0.85*want[0]) {
				t.Fatalf("the model does not learn: %v", want)
			}
			onDevices(t, func(t *testing.T, d device) {
				for mode, tolerance := range map[ops.MathMode]float64{ops.Exact: 2e-3, ops.TF32: 0.01, ops.MixedBF16: 0.02} {
					got := trainLayered(t, d, config, ops.Fuse, mode, steps)
					near(t, f64(got...), want, tolerance)
					equal(t, f64(trainLayered(t, d, config, ops.Fuse, mode, 8)...), got[:8]...)
					equal(t, f64(trainLayered(t, d, config, ops.Replace, mode, 8)...), got[:8]...)
				}
			})
		})
	}
}

func isBFloat16(v G.Value) bool {
	return !slices.ContainsFunc(floats(v), func(f float64) bool { return float64(ops.NewBF16(float32(f)).Float32()) != f })
}

func TestMixedPrecisionRoundsActivationsAndNothingElse(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		p := newProbe()
		draw := func(seed uint64, shape ...int) *G.Node {
			return p.variable(get(ops.Convert(uniform(seed, -1, 1, shape...), tensor.Float32)), seed > 0)
		}
		first := must(ops.Linear(draw(0, 32, 40), draw(1, 24, 40), draw(2, 24)))
		hidden := must(ops.GELU(first))
		logits := must(ops.Linear(hidden, draw(3, 20, 24), nil))
		probabilities := must(ops.SoftMax(logits))
		cost := must(G.Sum(must(G.Square(probabilities))))
		gradients := get(ops.Grad(cost, p.wanted...))
		get(ops.Fuse(p.graph, d.on(), ops.Precision(ops.MixedBF16), ops.Keep(first, hidden, logits, probabilities)))
		run(t, p.graph)
		for want, nodes := range map[bool]G.Nodes{
			true:  {first, hidden, logits, first.Deriv(), hidden.Deriv(), logits.Deriv()},
			false: append(G.Nodes{probabilities, cost}, gradients...),
		} {
			for i, n := range nodes {
				if n.Value().Dtype() != tensor.Float32 || isBFloat16(n.Value()) != want {
					t.Errorf("node %d is of %v, and should be rounded: %v", i, n.Value().Dtype(), want)
				}
			}
		}
	})
}
