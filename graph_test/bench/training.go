package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/workloads"
)

//go:embed twins.py
var twinsScript string

// model is a workload at the benchmark's sizes.
type model struct {
	name   string
	config workloads.Config
	// repeatable, if set, is the same model without dropout, for comparing losses.
	repeatable workloads.Config
}

var trainedModels = []model{
	{name: "MLP", config: workloads.MLP{Batch: 256, Widths: []int{784, 1024, 512, 10}}},
	{
		name:       "ConvNet",
		config:     workloads.ConvNet{Batch: 64, Side: 32, Channels: 32, Classes: 10, Dropout: 0.25},
		repeatable: workloads.ConvNet{Batch: 64, Side: 32, Channels: 32, Classes: 10},
	},
	{name: "LSTM", config: workloads.LSTM{Batch: 64, Steps: 32, Features: 128, Width: 250, Classes: 10}},
	{name: "Transformer", config: workloads.Transformer{Batch: 8, Tokens: 128, Width: 256, Heads: 4, Layers: 4, Vocabulary: 256}},
}

const (
	comparedSteps = 5
	turnMillis    = 1000
)

// job tells a contestant's process what to train.
type job struct {
	Contestant, Model string
	Config            json.RawMessage
	GPU               bool
	Steps             int
	// Data is the file that holds the weights and then the batches, for a twin.
	Data    string
	Weights []tensorSpec
	Batches [][]tensorSpec
}

type tensorSpec struct {
	Dtype string
	Shape []int
}

// opening is a contestant's first answer: the seconds to the end of its first step, and its first losses.
type opening struct {
	First  float64
	Losses []float64
}

// contestant is a process of its own, so that its peak memory is too.
type contestant struct {
	opening
	cmd     *exec.Cmd
	turns   io.WriteCloser
	answers *json.Decoder
}

func wholeSteps(b *bench) {
	names := []string{"PyTorch", "gorgems", "stock"}
	if b.gpu {
		names[2] = "PyTorch graph"
	}
	header("model", "contestant", "step, ms", "against gorgems", "first step, s", "peak host memory, MiB", "losses off PyTorch's by")
	for _, m := range trainedModels {
		if b.models.MatchString(m.name) {
			b.compete(m, names)
		}
	}
}

func (b *bench) compete(m model, names []string) {
	all := b.enter(m.name, m.config, names)
	var turns []func() float64
	for _, c := range all {
		turns = append(turns, c.turn)
	}
	times, compared := race(turns...), all
	if m.repeatable != nil {
		compared = b.enter(m.name, m.repeatable, names)
		defer leave(compared)
	}
	for i, c := range all {
		row(m.name, names[i], us(times[i]), ratio(times[i]/times[1]), fmt.Sprintf("%.2f", c.First),
			fmt.Sprint(c.peakMiB()), fmt.Sprintf("%.0e", largestGap(compared[i].Losses, compared[0].Losses)))
	}
	leave(all)
	b.bars = append(b.bars, bar{m.name + " training step, against PyTorch eager", times[0] / times[1]})
}

func largestGap(got, want []float64) (gap float64) {
	for i, w := range want {
		gap = max(gap, math.Abs(got[i]-w)/w)
	}
	return gap
}

// enter starts the contestants one after the other, and waits for each one's opening.
func (b *bench) enter(model string, config workloads.Config, names []string) (all []*contestant) {
	data := get(os.CreateTemp("", "gorgems-bench-*"))
	defer os.Remove(data.Name())
	j := job{Model: model, Config: get(json.Marshal(config)), GPU: b.gpu, Steps: comparedSteps, Data: data.Name()}
	j.export(get(workloads.New(config)), data)
	check(data.Close())
	for _, j.Contestant = range names {
		text := string(get(json.Marshal(j)))
		c := &contestant{cmd: exec.Command(b.python, "-c", twinsScript, text)}
		if j.Contestant == "gorgems" || j.Contestant == "stock" {
			c.cmd = exec.Command(get(os.Executable()), "-trainee", text)
		}
		c.cmd.Stderr = os.Stderr
		c.turns, c.answers = get(c.cmd.StdinPipe()), json.NewDecoder(get(c.cmd.StdoutPipe()))
		check(c.cmd.Start())
		if err := c.answers.Decode(&c.opening); err != nil {
			log.Panicf("%s could not train the %s", j.Contestant, model)
		}
		all = append(all, c)
	}
	return all
}

func (j *job) export(w *workloads.Workload, to io.Writer) {
	write := func(t *tensor.Dense) tensorSpec {
		get(to.Write(t.Raw))
		return tensorSpec{name(t.Dtype()), t.Shape()}
	}
	for _, n := range w.Weights {
		j.Weights = append(j.Weights, write(n.Value().(*tensor.Dense)))
	}
	for _, batch := range w.Batches {
		var specs []tensorSpec
		for _, t := range batch {
			specs = append(specs, write(t))
		}
		j.Batches = append(j.Batches, specs)
	}
}

// turn returns the mean time of a step in ms, over a second and at least three steps.
func (c *contestant) turn() (t float64) {
	get(fmt.Fprintln(c.turns, turnMillis))
	check(c.answers.Decode(&t))
	return t
}

// peakMiB returns the process's largest resident size so far. It needs Linux.
func (c *contestant) peakMiB() int {
	status := get(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.cmd.Process.Pid)))
	return get(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}

func leave(all []*contestant) {
	for _, c := range all {
		check(c.turns.Close())
		check(c.cmd.Wait())
	}
}
