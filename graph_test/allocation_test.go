package graph

import (
	"errors"
	"runtime"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// These tests collect garbage hundreds of times. That is ten times quicker early in a run, before the caches have filled.

func TestReplacedWeightsLeaveNothingOnTheDevice(t *testing.T) {
	const length = 1000
	d := fakeDevice(t, 12*8*length)
	f, solver := newFitting(t, d, allOnes(length), allOnes(length)), ops.FuseSolver(G.NewAdamSolver())
	for range 30 {
		ok(t, errors.Join(G.Let(f.w, allOnes(length)), d.Move(f.w)))
		f.step(t, solver)
	}
}

func TestANewGraphForEachBatchLeaksNothing(t *testing.T) {
	needLisp(t)
	solver, w := ops.FuseSolver(G.NewAdamW()), allOnes(1<<14)
	heap := func(steps int, weight func() *tensor.Dense) uint64 {
		for range steps {
			n, run := sloped(t, device{}, weight(), allOnes(1<<14))
			run()
			ok(t, solver.Step([]G.ValueGrad{n}))
			runtime.GC()
		}
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	for _, weight := range []func() *tensor.Dense{func() *tensor.Dense { return w }, func() *tensor.Dense { return allOnes(1 << 14) }} {
		if before, after := heap(10, weight), heap(40, weight); after > before+2<<20 {
			t.Errorf("the heap grew from %d to %d bytes", before, after)
		}
	}
}

func TestAStateFollowsItsTensorIntoOtherGraphs(t *testing.T) {
	forEachSolver(t, func(t *testing.T, d device, name string, step func(...*G.Node)) {
		backing, gradients := []float64{1, 1}, []float64{1, -3, 2, 0.5}
		var w *G.Node
		for i, g := range gradients {
			var run func()
			d.hostWeights = d.hostWeights || i == 3
			w, run = sloped(t, d, dense(backing), f64(g, g)) // a new header each time
			run()
			step(w)
			runtime.GC()
		}
		want := afterSteps(name, gradients...)
		near(t, w.Value(), []float64{want, want}, 1e-12)
	})
}

func TestAVariableTakesItsStateToANewTensor(t *testing.T) {
	forEachSolver(t, func(t *testing.T, d device, name string, step func(...*G.Node)) {
		first := f64(1, 1)
		w, run := sloped(t, d, first, f64(1, 1))
		other, runOther := sloped(t, d, first, f64(-2, -2))
		run()
		step(w)
		runOther()
		step(other)
		for range 2 {
			ok(t, G.Let(w, f64(floats(w.Value())...)))
			runtime.GC()
			run()
			step(w)
		}
		runOther()
		step(other)
		moved, stayed := afterSteps(name, 1, -2, 1, 1), afterSteps(name, 1, -2, -2)
		near(t, w.Value(), []float64{moved, moved}, 1e-12)
		near(t, other.Value(), []float64{stayed, stayed}, 1e-12)
	})
}

func TestTrainingGoesOnAfterMemoryRanOut(t *testing.T) {
	long(t)
	for left := 0; left < 64<<10; left += 3 << 10 { // so that it runs out at many points
		d := fakeDevice(t, 128<<10)
		_, trainer, _ := fusedTrainer(t, d, smallMLP)
		free, _, err := d.Memory()
		hog := get(d.New(tensor.Uint8, get(free, err)-left))
		for range 3 {
			if _, err := trainer.Step(); err != nil {
				fails(t, err, ops.ErrOutOfMemory)
			}
		}
		hog.Free()
		if losses := train(trainer, 30); !(losses[29] < 0.7*losses[0]) {
			t.Fatalf("with %d bytes left, the losses became %v", left, losses)
		}
	}
}
