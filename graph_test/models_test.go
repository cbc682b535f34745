package graph

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/examples/models"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

var allModels = map[string]func(*G.ExprGraph) (*models.Model, error){"MLP": models.MLP, "LSTM": models.LSTM, "Norm": models.Norm}

func TestModelsAreEquivalent(t *testing.T) { everywhere(t, checkModels) }

func checkModels(t *testing.T, d device) {
	for name, build := range allModels {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) { return G.Nodes{get(build(g)).Cost}, nil }, opstest.With(d.on()), opstest.Strict())
		})
	}
}

func TestModelsTrainToStockLosses(t *testing.T) { everywhere(t, checkLosses) }

func checkLosses(t *testing.T, d device) {
	long(t)
	losses := func(t *testing.T, trainer *models.Trainer) (all []float64) {
		defer trainer.Close()
		for range 20 {
			loss, err := trainer.Step()
			ok(t, err)
			all = append(all, float64(loss))
		}
		return all
	}
	for name, build := range allModels {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			want := losses(t, get(get(build(G.NewGraph())).StockTrainer()))
			if want[19] > 0.95*want[0] {
				t.Fatalf("the model does not learn: %v", want)
			}
			rewritten := func(rewrite rewriter, opts ...ops.Option) []float64 {
				m := get(build(G.NewGraph()))
				get(rewrite(m.Graph, append(opts, d.on())...))
				return losses(t, m.Trainer())
			}
			replaced, worst := rewritten(ops.Replace), 0.0
			for i, w := range want {
				worst = max(worst, math.Abs(replaced[i]-w)/w)
			}
			if t.Logf("largest relative difference: %.2g", worst); !(worst <= 1e-4) {
				t.Errorf("got losses %v, want %v", replaced, want)
			}
			equal(t, f64(rewritten(ops.Fuse)...), replaced...)
			equal(t, f64(rewritten(ops.Fuse, ops.ReuseBuffers())...), replaced...)
		})
	}
}

// BenchmarkFuse shows that the passes are near-linear: compare the time for each node at two sizes.
func BenchmarkFuse(b *testing.B) {
	for name, steps := range map[string]int{"small": 25, "ten times larger": 250} { // G.Slice merges steps from 256 on
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				g := get(models.LSTMOf(G.NewGraph(), steps)).Graph
				b.ReportMetric(float64(len(g.AllNodes())), "nodes")
				b.StartTimer()
				get(ops.Fuse(g))
				get(vm.Schedule(g, get(private.Sorted(g))))
			}
		})
	}
}

// BenchmarkStep is for profiles of a training step after Fuse.
func BenchmarkStep(b *testing.B) {
	for name, build := range allModels {
		b.Run(name, func(b *testing.B) {
			m := get(build(G.NewGraph()))
			get(ops.Fuse(m.Graph))
			trainer := m.Trainer()
			defer trainer.Close()
			get(trainer.Step())
			for b.Loop() {
				get(trainer.Step())
			}
		})
	}
}
