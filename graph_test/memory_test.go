package graph

import (
	"fmt"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/ops"
)

// recomputing calls f while even small schedules compute values again rather than keep them, and work in place.
func recomputing(f func()) {
	defer func(was int) { sched.Ample = was }(sched.Ample)
	sched.Ample = 0
	f()
}

func TestRecomputingSavesMemoryAndKeepsTheBits(t *testing.T) {
	model := workloads.Transformer{Batch: 2, Tokens: 48, Width: 8, Heads: 2, Layers: 6, Vocabulary: 11}
	everywhere(t, func(t *testing.T, d device) {
		measure := func() (losses []float64, planned int) {
			_, trainer, _ := fusedTrainer(t, d, model, asWritten)
			losses = train(trainer, 4)
			return losses, get(ops.Profile(func() error { train(trainer, 1); return nil })).Planned
		}
		want, kept := measure()
		recomputing(func() {
			got, lean := measure()
			if equal(t, f64(got...), want...); 3*lean > 2*kept {
				t.Errorf("%d bytes are planned, and %d without recomputing", lean, kept)
			}
		})
	})
}

func TestRandomGraphsKeepTheirBitsWhenRecomputed(t *testing.T) {
	long(t)
	for seed := range *graphCount / 5 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			everywhere(t, func(t *testing.T, d device) {
				_, want := compose(t, seed, 0, ops.Fuse, d)
				recomputing(func() {
					_, got := compose(t, seed, 0, ops.Fuse, d)
					for i := range want {
						equal(t, f64(got[i]...), want[i]...)
					}
				})
			})
		})
	}
}

const wideWeights = 2 * 256 * 256 * 4 // bytes

var wideMLP = workloads.MLP{Batch: 2, Widths: []int{256, 256, 256}}

// A weight, its gradient and Adam's state are four copies. The first step has five, as it uploads the gradient.
func TestWeightsMoveToADeviceWithLittleRoom(t *testing.T) {
	d := fakeDevice(t, wideWeights*11/2)
	_, trainer, _ := fusedTrainer(t, d, wideMLP)
	if losses := train(trainer, 9); !(losses[8] < losses[0]) {
		t.Errorf("the losses are %v", losses)
	}
	if free, total, err := d.Memory(); err != nil || total-free > wideWeights*9/2 {
		t.Errorf("%d bytes are in use for %d of weights: %v", total-free, wideWeights, err)
	}
}

func TestASumOfGradientsSurvivesALackOfMemory(t *testing.T) {
	d := fakeDevice(t, 8*wideWeights)
	w, trainer, _ := fusedTrainer(t, d, wideMLP)
	train(trainer, 3)
	again := func() error {
		defer trainer.Reset()
		return trainer.RunAll()
	}
	ok(t, again())
	want := floats(get(w.Weights[0].Grad()))
	free, _, err := d.Memory()
	hog := get(d.New(tensor.Uint8, get(free, err)))
	fails(t, again(), ops.ErrOutOfMemory)
	hog.Free()
	ok(t, again())
	for i := range want {
		want[i] *= 2
	}
	equal(t, get(w.Weights[0].Grad()), want...)
}
