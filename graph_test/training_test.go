package graph

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"hash"
	"math"
	"runtime"
	"sync"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"

	G "gorgonia.org/gorgonia"
)

var smallMLP = workloads.MLP{Batch: 24, Widths: []int{20, 33, 16, 5}}

// fusedTrainer is a user's two added lines.
func fusedTrainer(t *testing.T, d device, c workloads.Config, opts ...ops.Option) (*workloads.Workload, *workloads.Trainer, *ops.Solver) {
	w, solver := get(workloads.New(c)), ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(0.01)))
	if report := get(ops.Fuse(w.Graph, append(opts, d.on())...)); len(report.Left)+len(report.Warnings()) > 0 {
		t.Errorf("not all is taken over:\n%v", report)
	}
	d.move(t, w.Weights...)
	trainer := w.Trainer(solver, ops.ShortTape())
	t.Cleanup(func() { ok(t, trainer.Close()) })
	return w, trainer, solver
}

func train(trainer *workloads.Trainer, steps int) (losses []float64) {
	for range steps {
		losses = append(losses, float64(get(trainer.Step())))
	}
	return losses
}

func stockLosses(t *testing.T, c workloads.Config, steps int) []float64 {
	w := get(workloads.New(c))
	ok(t, importer.OnHost(w.Graph))
	trainer := w.Trainer(G.NewAdamSolver(G.WithLearnRate(0.01)))
	defer trainer.Close()
	return train(trainer, steps)
}

func TestAnMLPTrainsAsWithStock(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		want := stockLosses(t, smallMLP, 20)
		if want[19] > 0.8*want[0] {
			t.Fatalf("the model does not learn: %v", want)
		}
		_, trainer, _ := fusedTrainer(t, d, smallMLP)
		near(t, f64(train(trainer, 20)...), want, 1e-5)
	})
}

func TestASteadyStepAllocatesOnlyWhatTheUserMayHold(t *testing.T) {
	if G.CUDA || raceDetector {
		t.Skip("skipped: it is about the CPU, and the race detector empties pools")
	}
	wide := workloads.MLP{Batch: 64, Widths: []int{256, 256, 10}}
	const gradients, headers = 4 * (257*256 + 257*10), 24 << 10
	for most, opts := range map[uint64][]ops.Option{gradients + headers: nil, headers: {ops.ReuseBuffers()}} {
		_, trainer, _ := fusedTrainer(t, device{}, wide, opts...)
		least := uint64(math.MaxUint64)
		for range 20 { // a collection empties the pools of scratch memory
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			train(trainer, 1)
			runtime.ReadMemStats(&after)
			least = min(least, after.TotalAlloc-before.TotalAlloc)
		}
		if t.Log(least, "bytes"); least > most {
			t.Errorf("a step allocates %d bytes, want at most %d", least, most)
		}
	}
}

func TestOnlyTheBatchThePredictionsAndTheLossCrossTheBus(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	_, trainer, _ := fusedTrainer(t, d, workloads.MLP{Batch: 64, Widths: []int{128, 256, 10}})
	train(trainer, 4)
	before := d.fake.Counts()
	train(trainer, 1)
	after := d.fake.Counts()
	const batch, predictions = 4 * 64 * (128 + 10), 2 * 4 * 64 * 10
	if after.BytesUp != before.BytesUp+batch || after.BytesDown != before.BytesDown+predictions+4 ||
		after.Allocations != before.Allocations || after.Captures != before.Captures || after.Replays != before.Replays+1 {
		t.Errorf("a step took the counts from %+v to %+v", before, after)
	}
}

func TestACostThatIsStillOnItsWayReachesEveryReader(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		for name, watch := range map[string]func(cost *G.Node) []G.VMOpt{
			"plain": func(*G.Node) []G.VMOpt { return nil },
			"duals": func(*G.Node) []G.VMOpt { return []G.VMOpt{G.BindDualValues()} },
			"trace": func(cost *G.Node) []G.VMOpt { return []G.VMOpt{G.TraceExec(), G.WithWatchlist(cost)} },
		} {
			t.Run(name, func(t *testing.T) {
				g := G.NewGraph()
				x := variable(g, f64(0, 0))
				cost := must(G.Sum(must(G.Square(x))))
				var read G.Value
				G.Read(cost, &read)
				get(G.Grad(cost, x))
				get(ops.Fuse(g, d.on()))
				rerun := machine(t, g, watch(cost)...)
				for _, k := range []float64{1, 2, 3, 4} {
					ok(t, G.Let(x, f64(k, k)))
					ok(t, rerun())
					equal(t, read, 2*k*k)
					equal(t, cost.Value().(*G.F64), 2*k*k)
				}
			})
		}
	})
}

func TestSavingWeightsDoesNotDisturbTraining(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		w, trainer, solver := fusedTrainer(t, device{Device: d.Device, hostWeights: true}, smallMLP)
		old := w.Weights[0].Value().(*tensor.Dense)
		d.move(t, w.Weights...)
		losses := train(trainer, 5)
		want := floats(w.Weights[0].Value())
		for _, weight := range []tensor.Tensor{w.Weights[0].Value().(tensor.Tensor), old} {
			var viaGob, viaNpy tensor.Dense
			var file bytes.Buffer
			ok(t, errors.Join(gob.NewEncoder(&file).Encode(weight), gob.NewDecoder(&file).Decode(&viaGob)))
			ok(t, errors.Join(weight.WriteNpy(&file), viaNpy.ReadNpy(&file), solver.Sync()))
			equal(t, &viaGob, want...)
			equal(t, &viaNpy, want...)
		}
		_, undisturbed, _ := fusedTrainer(t, d, smallMLP)
		equal(t, f64(append(losses, train(trainer, 5)...)...), train(undisturbed, 10)...)
	})
}

func TestASecondGraphSharesTheWeights(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		host := f64(1, 2)
		f, solver := newFitting(t, d, host, f64(3, 3)), ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(0.01)))
		var predictions G.Nodes
		var reruns []func() error
		evaluate := func(w G.Value, where device) {
			g := G.NewGraph()
			predictions = append(predictions, must(G.Neg(variable(g, w))))
			get(ops.Fuse(g, where.on()))
			reruns = append(reruns, machine(t, g))
		}
		evaluate(host, d)
		evaluate(host, device{})
		f.step(t, solver)
		evaluate(f.w.Value(), d)
		for step := range 6 {
			if f.step(t, solver); step == 3 {
				ok(t, solver.Sync())
			}
			w := floats(f.w.Value())
			for i, n := range predictions {
				ok(t, reruns[i]())
				equal(t, n.Value(), -w[0], -w[1])
			}
		}
	})
}

func TestFourMachinesAtOnce(t *testing.T) {
	whereverWeightsLive(t, func(t *testing.T, d device) {
		var wg sync.WaitGroup
		trainers, losses := make([]*workloads.Trainer, 4), make([][]float64, 4)
		for i := range trainers {
			_, trainers[i], _ = fusedTrainer(t, d, smallMLP)
		}
		for i, trainer := range trainers {
			wg.Go(func() { losses[i] = train(trainer, 50) })
		}
		wg.Wait()
		for _, l := range losses[1:] {
			equal(t, f64(l...), losses[0]...)
		}
	})
}

// doubling is a user's own op, which splits a schedule into stages.
type doubling struct{ G.Op }

func (d doubling) WriteHash(h hash.Hash) { fmt.Fprint(h, "own ", d.Op) }
func (d doubling) Hashcode() uint32      { return private.Hashcode(d) }
func (doubling) OverwritesInput() int    { return -1 }
func (doubling) DiffWRT(int) []bool      { return []bool{true} }

func (doubling) Do(in ...G.Value) (G.Value, error) { return tensor.Mul(in[0].(*tensor.Dense), 2.0) }

func (d doubling) SymDiff(_ G.Nodes, _, grad *G.Node) (G.Nodes, error) {
	n, err := G.ApplyOp(d, grad)
	return G.Nodes{n}, err
}

func TestOpaqueOpsBetweenStages(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		opstest.Equivalent(t, func(g *G.ExprGraph) (G.Nodes, error) {
			x, w := variable(g, uniform(1, -1, 1, 3, 3)), variable(g, uniform(2, -1, 1, 3, 3))
			own := doubling{must(G.Neg(x)).Op()}
			h := must(G.ApplyOp(own, w))
			for range 2 {
				h = must(G.Add(must(G.ApplyOp(own, must(G.Tanh(must(G.Mul(h, x)))))), h))
			}
			cost := must(G.Mean(must(G.Square(h))))
			_, err := G.Grad(cost, x, w)
			return G.Nodes{cost, h}, err
		}, opstest.With(d.on()), opstest.Strict())
	})
}

func TestADebuggingMachineShowsEveryValue(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		if G.CUDA {
			t.Skip("skipped: this build does not run node by node")
		}
		build := func() (*G.ExprGraph, *G.Node) {
			g := G.NewGraph()
			inner := must(G.Exp(variable(g, dense([]float32{0, 200}))))
			must(G.Tanh(inner))
			get(ops.Fuse(g, d.on()))
			return g, inner
		}
		g, inner := build()
		run(t, g, G.TraceExec())
		equal(t, inner.Value(), 1, math.Inf(1))
		g, _ = build()
		if run(t, g); tryRun(g, G.WithInfWatch()) == nil {
			t.Error("the watch missed an infinity")
		}
	})
}

var smallModels = map[string]workloads.Config{
	"MLP":         smallMLP,
	"ConvNet":     workloads.ConvNet{Batch: 6, Side: 12, Channels: 5, Classes: 3},
	"LSTM":        workloads.LSTM{Batch: 5, Steps: 6, Features: 7, Width: 10, Classes: 3},
	"Transformer": workloads.Transformer{Batch: 3, Tokens: 8, Width: 16, Heads: 2, Layers: 2, Vocabulary: 11},
}

func TestACardWithoutTensorCoresIsExactInEveryMode(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	d.fake.Card.NoTensorCores = true
	_, exact, _ := fusedTrainer(t, d, smallModels["Transformer"])
	_, rounded, _ := fusedTrainer(t, d, smallModels["Transformer"], ops.Precision(ops.BF16Math))
	equal(t, f64(train(rounded, 3)...), train(exact, 3)...)
}

func TestKernelsRunSideBySideOnlyWhereThatIsSafe(t *testing.T) {
	for _, serial := range []bool{false, true} {
		d := fakeDevice(t, 1<<30)
		d.fake.Card.Serial = serial
		_, trainer, _ := fusedTrainer(t, d, smallModels["Transformer"])
		if train(trainer, 5); (d.fake.Counts().SideLaunches == 0) != serial {
			t.Errorf("with Serial %v: %+v", serial, d.fake.Counts())
		}
	}
}

// TestWholeModels has stock's first loss only: some of its gradients are wrong. The benchmark compares with PyTorch.
func TestWholeModels(t *testing.T) {
	for name, config := range smallModels {
		t.Run(name, func(t *testing.T) {
			_, trainer, _ := fusedTrainer(t, device{}, config)
			want := train(trainer, 24)
			if near(t, f64(want[0]), stockLosses(t, config, 1), 1e-5); !(want[20] < 0.85*want[0]) {
				t.Fatalf("the model does not learn: %v", want)
			}
			onDevices(t, func(t *testing.T, d device) {
				for mode, tolerance := range map[ops.MathMode]float64{ops.Exact: 1e-4, ops.TF32: 0.01, ops.BF16Math: 0.03, ops.MixedBF16: 0.03} {
					_, first, _ := fusedTrainer(t, d, config, ops.Precision(mode))
					_, second, _ := fusedTrainer(t, d, config, ops.Precision(mode))
					got := train(first, len(want))
					near(t, f64(got...), want, tolerance)
					equal(t, f64(train(second, len(want))...), got...)
				}
			})
		})
	}
}
