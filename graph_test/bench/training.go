package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
)

//go:embed twins.py
var twinsScript string

// model is a workload at the benchmark's sizes.
type model struct {
	name string
	// config has a batch of the given size.
	config func(batch int) workloads.Config
	batch  int
	// repeatable, if set, is the same model without dropout, for comparing losses.
	repeatable workloads.Config
	gpuOnly    bool
	// otherForm, if set, is a second way to write the twin. The faster one counts.
	otherForm string
	// cpuBatch, if set, is the batch there.
	cpuBatch int
	// alone means that it has no twin.
	alone bool
}

func gpt2(batch int) workloads.GPT2 {
	return workloads.GPT2{Batch: batch, Tokens: 1024, Width: 768, Heads: 12, Layers: 12, Vocabulary: 50304}
}

// largeModels train with AdamW.
var largeModels = []model{
	{name: "GPT-2", batch: 8, cpuBatch: 1, config: func(batch int) workloads.Config {
		return gpt2(batch)
	}},
	{name: "GPT-2 by hand", batch: 8, cpuBatch: 1, alone: true, config: func(batch int) workloads.Config { return workloads.GPT2ByHand(gpt2(batch)) }},
	{name: "Llama", batch: 4, gpuOnly: true, config: func(batch int) workloads.Config {
		return workloads.Llama{Batch: batch, Tokens: 2048, Width: 1024, Heads: 16, KeyHeads: 4, Hidden: 2816, Layers: 24, Vocabulary: 32000}
	}},
	{name: "ResNet-18", batch: 128, cpuBatch: 32, otherForm: "channels last", config: func(batch int) workloads.Config {
		return workloads.ResNet{Batch: batch, Side: 224, Channels: 64, Classes: 1000, Blocks: []int{2, 2, 2, 2}}
	}},
	{name: "ResNet-50", batch: 128, gpuOnly: true, otherForm: "channels last", config: func(batch int) workloads.Config {
		return workloads.ResNet{Batch: batch, Side: 224, Channels: 64, Classes: 1000, Blocks: []int{3, 4, 6, 3}, Bottleneck: true}
	}},
}

// variedModels do so too.
var variedModels = []model{
	{name: "MobileNet", batch: 128, cpuBatch: 16, otherForm: "channels last", config: func(batch int) workloads.Config {
		return workloads.MobileNet{Batch: batch, Side: 224, Classes: 1000, Stages: [][4]int{
			{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
		}}
	}},
	{name: "U-Net", batch: 32, cpuBatch: 2, otherForm: "channels last", config: func(batch int) workloads.Config {
		return workloads.UNet{Batch: batch, Side: 128, Channels: 32, Levels: 4, Classes: 8}
	}},
	{name: "2-layer LSTM", batch: 64, cpuBatch: 32, config: func(batch int) workloads.Config {
		return workloads.StackedLSTM{Batch: batch, Steps: 64, Width: 512, Layers: 2, Vocabulary: 256}
	}},
}

var trainedModels = []model{
	{name: "MLP", batch: 256, config: func(batch int) workloads.Config {
		return workloads.MLP{Batch: batch, Widths: []int{784, 1024, 512, 10}}
	}},
	{name: "ConvNet", batch: 64, otherForm: "channels last", config: func(batch int) workloads.Config {
		return workloads.ConvNet{Batch: batch, Side: 32, Channels: 32, Classes: 10, Dropout: 0.25}
	}, repeatable: workloads.ConvNet{Batch: 64, Side: 32, Channels: 32, Classes: 10}},
	{name: "LSTM", batch: 64, otherForm: "nn.LSTM", config: func(batch int) workloads.Config {
		return workloads.LSTM{Batch: batch, Steps: 32, Features: 128, Width: 250, Classes: 10}
	}},
	{name: "Transformer", batch: 8, config: func(batch int) workloads.Config {
		return workloads.Transformer{Batch: batch, Tokens: 128, Width: 256, Heads: 4, Layers: 4, Vocabulary: 256}
	}},
	{name: "Large transformer", batch: 8, gpuOnly: true, config: func(batch int) workloads.Config {
		return workloads.Transformer{Batch: batch, Tokens: 512, Width: 768, Heads: 12, Layers: 12, Vocabulary: 256}
	}},
}

const (
	comparedSteps = 5
	turnMillis    = 500
)

// job tells a contestant's process what to train.
type job struct {
	Contestant, Form, Model string
	Config                  json.RawMessage
	GPU                     bool
	Precision               string
	Steps                   int
	// Large trains with AdamW. Profile has a Go contestant print where its time goes.
	Large, Profile bool
	// Data is the file that holds the weights and then the batches, for a twin.
	Data    string
	Weights []tensorSpec
	Batches [][]tensorSpec
}

// opening is a contestant's first answer: the seconds to the end of its first step, its first losses, and the device
// memory that it has taken by then.
type opening struct {
	First     float64
	DeviceMiB int
	Losses    []float64
	Card      string
}

// contestant is a process that trains.
type contestant struct {
	*process
	opening
	job job
}

func wholeSteps(b *bench) {
	others, memory := []string{"PyTorch", "PyTorch compiled", "stock"}, "peak memory, MiB"
	if b.gpu {
		others, memory = []string{"gorgems without Move", "PyTorch", "PyTorch graph", "PyTorch compiled"}, "device memory, MiB"
	}
	header("model", "contestant", "training step, ms", "against gorgems", "first step, s", memory, "results off gorgems' by")
	b.train(job{}, trainedModels, others, func(_ contest, c *contestant, _ float64) []string {
		return []string{fmt.Sprint(cmp.Or(c.DeviceMiB, c.peakMiB()))}
	})
}

// peakRates has NVIDIA's figures for dense products in TFLOP/s, by a card's name and the math mode.
var peakRates = map[string]map[string]float64{
	"NVIDIA H200":           {"exact": 67, "tf32": 495, "bf16": 989, "mixed": 989},
	"NVIDIA H100 80GB HBM3": {"exact": 67, "tf32": 495, "bf16": 989, "mixed": 989},
}

func largeSteps(b *bench)  { b.trainLayered(largeModels, "PyTorch", "PyTorch compiled") }
func variedSteps(b *bench) { b.trainLayered(variedModels, "PyTorch") }

// trainLayered counts the operations of a step as three times those of the forward pass.
func (b *bench) trainLayered(models []model, rivals ...string) {
	header("model", "contestant", "training step, ms", "against gorgems", "first step, s", "tokens or images a second", "TFLOP/s",
		"device memory, MiB", "host memory, MiB", "results off gorgems' by")
	b.train(job{Large: true}, models, rivals, func(m contest, c *contestant, millis float64) []string {
		teraflops := 3 * float64(m.operations) / millis / 1e9
		rate := fmt.Sprintf("%.3g", teraflops)
		if peak := peakRates[c.Card][b.precision]; peak > 0 {
			rate += fmt.Sprintf(", %.0f%% of the peak", 100*teraflops/peak)
		}
		return []string{us(float64(m.labels) / millis * 1e3), rate, fmt.Sprint(c.DeviceMiB), fmt.Sprint(c.statusMiB("VmRSS"), ", at most ", c.peakMiB())}
	})
}

// cells returns the middle of a contestant's row.
type cells func(m contest, c *contestant, millis float64) []string

func (b *bench) train(j job, models []model, others []string, middle cells) {
	j.GPU, j.Precision, j.Profile = b.gpu, b.precision, b.profile
	names := append([]string{"gorgems"}, slices.DeleteFunc(others, func(name string) bool { return !b.rivals.MatchString(name) })...)
	var contests []contest
	for _, m := range models {
		if b.models.MatchString(m.name) && (b.gpu || !m.gpuOnly) {
			contests = append(contests, b.prepare(m, j, names))
		}
	}
	for _, c := range contests {
		for _, process := range slices.Concat(c.timed, c.compared) {
			check(process.answers.Decode(new(string))) // it has loaded its libraries
		}
	}
	for _, c := range contests {
		b.compete(c, middle)
	}
}

// contest is the processes that run one model. Those of all models load their libraries at once, which takes long.
type contest struct {
	name        string
	contestants []string
	// compared has the model's repeatable form, if it needs one.
	timed, compared []*contestant
	// operations are those of a forward pass, and labels counts the tokens or the images of a batch.
	operations, labels int
}

func (b *bench) prepare(m model, j job, names []string) contest {
	if !b.gpu {
		m.batch = cmp.Or(m.cpuBatch, m.batch)
	}
	if m.alone {
		names = names[:1]
	}
	config := m.config(m.batch)
	w := get(workloads.New(config))
	c := contest{name: m.name, contestants: names, timed: b.enter(j, config, w, names, m.otherForm), operations: w.Operations, labels: w.Logits.Shape()[0]}
	if m.repeatable != nil {
		c.compared = b.enter(j, m.repeatable, get(workloads.New(m.repeatable)), names, m.otherForm)
	}
	return c
}

func (b *bench) compete(m contest, middle cells) {
	all := m.timed
	open(all)
	defer leave(all)
	var turns []func() float64
	for _, c := range all {
		turns = append(turns, c.turn)
	}
	times, compared := race(turns...), all
	if m.compared != nil {
		compared = m.compared
		open(compared)
		defer leave(compared)
	}
	for _, name := range m.contestants {
		i := fastest(all, times, name)
		c := all[i]
		first := []string{m.name, strings.TrimSuffix(name+", "+c.job.Form, ", "), us(times[i]), ratio(times[i] / times[0]), fmt.Sprintf("%.2f", c.First)}
		row(append(append(first, middle(m, c, times[i])...), fmt.Sprintf("%.0e", largestGap(compared[i].Losses, compared[0].Losses)))...)
		if isTwin(name) {
			b.bars = append(b.bars, bar{fmt.Sprintf("%s training step, against %s", m.name, name), times[i] / times[0]})
		}
	}
}

func isTwin(contestant string) bool { return strings.HasPrefix(contestant, "PyTorch") }

// fastest returns the place of a contestant's fastest form.
func fastest(all []*contestant, times []float64, name string) int {
	best := slices.IndexFunc(all, func(c *contestant) bool { return c.job.Contestant == name })
	for i, c := range all {
		if c.job.Contestant == name && times[i] < times[best] {
			best = i
		}
	}
	return best
}

func largestGap(got, want []float64) (gap float64) {
	for i, w := range want {
		gap = max(gap, math.Abs((got[i]-w)/w))
	}
	return gap
}

// enter starts the contestants' processes.
func (b *bench) enter(j job, config workloads.Config, w *workloads.Workload, names []string, otherForm string) (all []*contestant) {
	data := get(os.CreateTemp("", "gorgems-bench-*"))
	j.Model, j.Config, j.Steps, j.Data = reflect.TypeOf(config).Name(), get(json.Marshal(config)), comparedSteps, data.Name()
	j.export(w, data)
	check(data.Close())
	for _, j.Contestant = range names {
		forms := []string{""}
		if otherForm != "" && isTwin(j.Contestant) {
			forms = append(forms, otherForm)
		}
		if j.Large && j.GPU && j.Precision != "exact" { // tensor cores leave no doubt about the layout
			forms = forms[len(forms)-1:]
		}
		for _, j.Form = range forms {
			all = append(all, b.start(j))
		}
	}
	return all
}

// open has one contestant after the other give its opening.
func open(all []*contestant) {
	defer os.Remove(all[0].job.Data)
	for _, c := range all {
		get(fmt.Fprintln(c.turns, 0))
		if err := c.answers.Decode(&c.opening); err != nil {
			log.Panicf("%s could not run the %s", c.job.Contestant, c.job.Model)
		}
	}
}

func (b *bench) start(j job) *contestant {
	text := string(get(json.Marshal(j)))
	if isTwin(j.Contestant) {
		return &contestant{process: startProcess(b.python, "-c", twinsScript, text), job: j}
	}
	return &contestant{process: startProcess(get(os.Executable()), "-trainee", text), job: j}
}

func (j *job) export(w *workloads.Workload, to io.Writer) {
	for _, n := range w.Weights {
		j.Weights = append(j.Weights, writeTensor(to, n.Value().(*tensor.Dense)))
	}
	for _, batch := range w.Batches {
		var specs []tensorSpec
		for _, t := range batch {
			specs = append(specs, writeTensor(to, t))
		}
		j.Batches = append(j.Batches, specs)
	}
}

// turn returns the mean time of a step in ms, over half a second and at least three steps.
func (c *contestant) turn() (t float64) {
	get(fmt.Fprintln(c.turns, turnMillis))
	check(c.answers.Decode(&t))
	return t
}

func leave(all []*contestant) {
	for _, c := range all {
		c.stop()
	}
}
