package graph

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

func eighths() *ops.Solver { return ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(0.125))) }

func TestAMovedWeightLivesOnTheDeviceAndSpoilsNothing(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		host := f64(1, 2)
		f := newFitting(t, d, host, f64(3, 3))
		f.step(t, eighths())
		if w := f.w.Value().(*cudaops.Tensor); fmt.Sprint(w) != fmt.Sprint(f64(0.625, 0.5)) {
			t.Errorf("the weight is %v", w)
		}
		equal(t, host, 1, 2)
		ok(t, f.rerun())
		equal(t, get(f.w.Grad()).(*cudaops.Tensor), 3*0.625*0.625, 0.75)
		ok(t, eighths().Sync())
		equal(t, host, 0.625, 0.5)
		equal(t, f.w.Value().(*cudaops.Tensor), 0.625, 0.5)
	})
}

func TestAnEditOfTheOldTensorAfterARunIsAnError(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		for _, length := range []int{2, 100000} { // a run looks at all of the first, and at a part of the second
			host := allOnes(length)
			f, solver := newFitting(t, d, host, allOnes(length)), eighths()
			f.step(t, solver)
			if host.Float64s()[length-1] = 0; length == 2 {
				says(t, f.rerun(), ops.ErrArgument, f.w.Name()+" had before Move")
			}
			says(t, solver.Sync(), ops.ErrArgument, "was edited")
			equal(t, get(host.Slice(G.S(length-2, length))), 0.875, 0.875)
			ok(t, errors.Join(solver.Sync(), f.rerun()))
		}
	})
}

func TestWeightsOutliveTheirGraphAndSolver(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		host := f64(1, 2)
		t.Run("training", func(t *testing.T) { newFitting(t, d, host, f64(3, 3)).step(t, eighths()) })
		for range 3 {
			runtime.GC()
		}
		ok(t, d.Close())
		equal(t, host, 0.625, 0.5)
	})
}

func TestTrainingGoesOnAfterClose(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		undisturbed, reference := newFitting(t, device{}, f64(1, 2), f64(3, -3)), ops.FuseSolver(G.NewAdamSolver())
		f, solver := newFitting(t, d, f64(1, 2), f64(3, -3)), ops.FuseSolver(G.NewAdamSolver())
		for step := range 6 {
			if step == 3 {
				runtime.GC() // the old tensor is gone
				held := f.w.Value()
				ok(t, d.Close())
				says(t, f.rerun(), ops.ErrReleased, "after Close")
				same(t, held, f.w.Value())
				f = newFitting(t, device{}, f.w.Value().(*tensor.Dense), f64(3, -3))
			}
			f.step(t, solver)
			undisturbed.step(t, reference)
		}
		near(t, f.w.Value(), floats(undisturbed.w.Value()), 1e-14)
	})
}

func TestAFailedMoveChangesNothing(t *testing.T) {
	d, g := fakeDevice(t, 1<<10), G.NewGraph()
	small, large := variable(g, f64(1, 2)), variable(g, allOnes(1000))
	for kind, others := range map[error]G.Nodes{
		ops.ErrOutOfMemory: {large},
		ops.ErrArgument:    {nil, must(G.Neg(small)), G.NewConstant(1.0), G.NewVector(g, G.Float64, G.WithShape(7)), variable(g, masked())},
	} {
		for _, other := range others {
			fails(t, d.Move(small, other), kind)
			equal(t, small.Value().(*tensor.Dense), 1, 2)
		}
	}
	if free, total, err := d.Memory(); free != total {
		t.Errorf("%d bytes are left in use: %v", total-free, err)
	}
	fails(t, (*cudaops.Device)(nil).Move(small), ops.ErrArgument)
}

func TestWhatCannotMoveStillTrains(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		shared, gappy := dense([]float64{1, 2, 3, 4}, 2, 2), dense([]float64{1, 9, 2, 9}, 2, 2)
		newFitting(t, d, shared, counting(2, 2))
		for _, w := range []G.Value{get(shared.Slice(G.S(0))), get(gappy.Slice(nil, G.S(0)))} {
			f := newFitting(t, d, w, f64(3, 3))
			f.step(t, eighths())
			equal(t, f.w.Value().(*tensor.Dense), 0.625, 0.5)
		}
		ok(t, d.Close())
		equal(t, shared, 0.625, 0.5, 3, 4)
		equal(t, gappy, 0.625, 9, 0.5, 9)
	})
}

// A collection comes once the transfers have cost as much as it does. The weight is large, so that this takes few steps.
func TestADroppedSliceStopsCostingTransfers(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	w, trainer, _ := fusedTrainer(t, d, workloads.MLP{Batch: 1, Widths: []int{512, 512}})
	train(trainer, 3)
	if len(w.Weights[0].Value().Data().([]float32)) != 512*512 {
		t.Fatal("Data has the wrong length")
	}
	for range 100000 {
		before := d.fake.Counts().BytesDown
		// The loss, the logits and their softmax.
		if train(trainer, 1); d.fake.Counts().BytesDown == before+4+2*4*512 {
			return
		}
	}
	t.Error("the weight still comes down in each step")
}

func TestTheReportSaysWhatCrossesTheBus(t *testing.T) {
	for hostWeights, want := range map[bool]string{
		true:  "each run uploads 1.5 MiB and downloads 1.0 MiB; gpu.Move(weights...) would spare 2.0 MiB of that",
		false: "each run uploads 512.0 KiB and downloads 4 bytes",
	} {
		onDevices(t, func(t *testing.T, d device) {
			w := get(workloads.New(workloads.MLP{Batch: 128, Widths: []int{512, 512}}))
			d.hostWeights = hostWeights
			d.move(t, w.Weights...)
			if report := get(ops.Fuse(w.Graph, d.on())).String(); !strings.HasSuffix(report, "\n"+want) {
				t.Errorf("got\n%s\nwant it to end with %q", report, want)
			}
		})
	}
}

func TestLargeWeightsOnTheHostGoInPieces(t *testing.T) {
	long(t)
	config := workloads.MLP{Batch: 8, Widths: []int{400, 400, 400, 400, 10}}
	_, onCPU, _ := fusedTrainer(t, device{}, config)
	want := train(onCPU, 6)
	onDevices(t, func(t *testing.T, d device) {
		d.hostWeights = true
		_, trainer, _ := fusedTrainer(t, d, config)
		near(t, f64(train(trainer, 6)...), want, 1e-3)
	})
}

func TestADeviceThatCannotPinMemoryStillWorks(t *testing.T) {
	d := fakeDevice(t, 1<<30)
	d.fake.NoPinning = true
	_, trainer, _ := fusedTrainer(t, d, smallMLP)
	near(t, f64(train(trainer, 5)...), stockLosses(t, smallMLP, 5), 1e-5)

	g, picks := G.NewGraph(), []int{1, 0}
	y := must(G.ByIndices(variable(g, counting(2, 2)), variable(g, dense(picks)), 0))
	get(ops.Fuse(g, d.on()))
	rerun := machine(t, g)
	for range 3 {
		picks[1] = 2
		fails(t, rerun(), ops.ErrRange)
		picks[1] = 0
		ok(t, rerun())
		equal(t, y.Value(), 3, 4, 1, 2)
	}
	_, err := d.NewPinned(tensor.Float32, 4)
	says(t, err, ops.ErrOutOfMemory, "locking 16 bytes")
}
