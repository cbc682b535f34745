package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

// trainee is the process of a Go contestant. It says that it is ready, and answers the first line of its standard input
// with its opening. For each number of ms after that it trains that long and answers with the mean time of a step. twins.py does the same.
func trainee(text string) {
	var j job
	check(json.Unmarshal([]byte(text), &j))
	answers := json.NewEncoder(os.Stdout)
	check(answers.Encode("ready"))
	get(fmt.Scan(new(int)))
	free, start := j.freeMiB(), time.Now()
	trainer := j.trainer()
	defer trainer.Close()
	var o opening
	for step := range j.Steps {
		if o.Losses = append(o.Losses, float64(get(trainer.Step()))); step == 0 {
			o.First = j.secondsSince(start)
		}
	}
	if o.DeviceMiB = free - j.freeMiB(); j.GPU {
		o.Card = theGPU().Name()
	}
	if j.Profile {
		fmt.Fprintln(os.Stderr, get(ops.Profile(func() error { _, err := trainer.Step(); return err })))
	}
	check(answers.Encode(o))
	for millis := 0; ; {
		if _, err := fmt.Scan(&millis); err != nil {
			return
		}
		steps, start := 0, time.Now()
		for ; steps < 3 || time.Since(start).Milliseconds() < int64(millis); steps++ {
			get(trainer.Step())
		}
		check(answers.Encode(j.secondsSince(start) * 1e3 / float64(steps)))
	}
}

// secondsSince waits for the device first: a step returns with its gradients and its update still queued.
func (j *job) secondsSince(start time.Time) float64 {
	if j.GPU {
		check(cudaops.Synchronize())
	}
	return time.Since(start).Seconds()
}

func (j *job) freeMiB() int {
	if !j.GPU {
		return 0
	}
	free, _, err := theGPU().Memory()
	return get(free, err) >> 20
}

var mathModes = map[string]ops.MathMode{"exact": ops.Exact, "tf32": ops.TF32, "bf16": ops.BF16Math, "mixed": ops.MixedBF16}

func (j *job) trainer() *workloads.Trainer {
	config := map[string]workloads.Config{
		"MLP": new(workloads.MLP), "ConvNet": new(workloads.ConvNet), "LSTM": new(workloads.LSTM), "Transformer": new(workloads.Transformer),
		"GPT2": new(workloads.GPT2), "GPT2ByHand": new(workloads.GPT2ByHand), "Llama": new(workloads.Llama), "ResNet": new(workloads.ResNet),
		"MobileNet": new(workloads.MobileNet), "UNet": new(workloads.UNet), "StackedLSTM": new(workloads.StackedLSTM),
	}[j.Model]
	check(json.Unmarshal(j.Config, config))
	w, solver := get(workloads.New(config)), G.Solver(G.NewAdamSolver())
	if j.Large {
		solver = G.NewAdamW(G.WithLearnRate(1e-4))
	}
	if opts := []ops.Option{ops.Precision(mathModes[j.Precision])}; j.Contestant != "stock" {
		if j.GPU {
			opts = append(opts, ops.On(theGPU()))
		} else {
			opts, w.NoTotals = append(opts, ops.ReuseBuffers()), true
		}
		get(ops.Fuse(w.Graph, opts...))
		solver = ops.FuseSolver(solver)
	}
	if j.GPU && j.Contestant == "gorgems" {
		check(theGPU().Move(w.Weights...))
	}
	return w.Trainer(solver, ops.ShortTape())
}
