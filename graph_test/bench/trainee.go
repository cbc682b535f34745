package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

// trainee is the process of a Go contestant. It answers with its opening, and then for each number of ms on its
// standard input trains that long and answers with the mean time of a step. twins.py does the same.
func trainee(text string) {
	var j job
	check(json.Unmarshal([]byte(text), &j))
	answers, start := json.NewEncoder(os.Stdout), time.Now()
	trainer := j.trainer()
	defer trainer.Close()
	var o opening
	for step := range j.Steps {
		if o.Losses = append(o.Losses, float64(get(trainer.Step()))); step == 0 {
			o.First = time.Since(start).Seconds()
		}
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
		check(answers.Encode(time.Since(start).Seconds() * 1e3 / float64(steps)))
	}
}

func (j *job) trainer() *workloads.Trainer {
	config := map[string]workloads.Config{
		"MLP": new(workloads.MLP), "ConvNet": new(workloads.ConvNet), "LSTM": new(workloads.LSTM), "Transformer": new(workloads.Transformer),
	}[j.Model]
	check(json.Unmarshal(j.Config, config))
	w := get(workloads.New(config))
	if j.Contestant == "stock" {
		return w.Trainer(G.NewAdamSolver())
	}
	var opts []ops.Option
	if j.GPU {
		opts = append(opts, onGPU())
	}
	get(ops.Fuse(w.Graph, opts...))
	return w.Trainer(ops.FuseSolver(G.NewAdamSolver()))
}
