package graph

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

var checkedModels = map[string]workloads.Config{
	"MLP":         workloads.MLP{Batch: 256, Widths: []int{96, 1024, 512, 10}},
	"ConvNet":     workloads.ConvNet{Batch: 16, Side: 16, Channels: 16, Classes: 10, Dropout: 0.25},
	"LSTM":        workloads.LSTM{Batch: 8, Steps: 6, Features: 12, Width: 20, Classes: 5},
	"Transformer": workloads.Transformer{Batch: 2, Tokens: 32, Width: 64, Heads: 2, Layers: 2, Vocabulary: 40},
	"GPT-2":       workloads.GPT2{Batch: 2, Tokens: 32, Width: 64, Heads: 2, Layers: 2, Vocabulary: 64},
	"Llama":       workloads.Llama{Batch: 2, Tokens: 32, Width: 64, Heads: 4, KeyHeads: 2, Hidden: 96, Layers: 2, Vocabulary: 64},
	"ResNet":      workloads.ResNet{Batch: 8, Side: 32, Channels: 8, Classes: 16, Blocks: []int{1, 1}},
}

func eachCheckedModel(t *testing.T, check func(*testing.T, opstest.Model)) {
	long(t)
	for name, config := range checkedModels {
		t.Run(name, func(t *testing.T) {
			check(t, func(g *G.ExprGraph) (G.Nodes, error) {
				w, err := workloads.In(g, config)
				return G.Nodes{w.Cost, w.Logits}, err
			})
		})
	}
}

func TestWholeModelsAreEquivalentToStock(t *testing.T) {
	eachCheckedModel(t, func(t *testing.T, model opstest.Model) { opstest.Equivalent(t, model, opstest.Steps(2, adam)) })
}

func TestWholeModelsHaveTheGradientsOfTheirCosts(t *testing.T) {
	eachCheckedModel(t, func(t *testing.T, model opstest.Model) { opstest.Gradients(t, model) })
}

func TestWholeModelsAgreeOnADevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		eachCheckedModel(t, func(t *testing.T, model opstest.Model) {
			for _, mode := range []ops.MathMode{ops.TF32, ops.BF16Math, ops.MixedBF16} {
				opstest.InMode(t, model, mode, d.tested())
			}
			opstest.OnGPU(t, model, d.tested(), opstest.Steps(2, adam))
		})
	})
}
