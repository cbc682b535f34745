package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/kernels/cpu"
	"github.com/gorgems/gorgems/ops"
)

//go:embed served.py
var servedScript string

// servedModel is a workload as a server has it.
type servedModel struct {
	config func(shape []int) workloads.Config
	// example is the shape of one input, and mixed returns those of a server's traffic.
	example []int
	mixed   [][]int
	// forms are the ways to write it for ONNX Runtime. The fastest counts.
	forms []string
}

var servedModels = map[string]servedModel{
	"MLP": {
		config:  func(s []int) workloads.Config { return workloads.MLP{Batch: s[0], Widths: []int{784, 1024, 512, 10}} },
		example: []int{784}, mixed: batchesOf(32, []int{784}), forms: []string{"standard ops"},
	},
	"Encoder": {
		config: func(s []int) workloads.Config {
			return workloads.Encoder{Batch: s[0], Tokens: s[1], Width: 128, Heads: 4, Layers: 2, Classes: 10}
		},
		example: []int{64, 128}, mixed: batchesOf(3, lengthsOf(4, 64, 128)...), forms: []string{"standard ops", "fused ops"},
	},
	"ConvNet": {
		config: func(s []int) workloads.Config {
			return workloads.ConvNet{Batch: s[0], Side: 32, Channels: 32, Classes: 10}
		},
		example: []int{3, 32, 32}, mixed: batchesOf(8, []int{3, 32, 32}), forms: []string{"standard ops"},
	},
}

var servedBatches = []int{1, 2, 4, 8, 16, 32}

func batchesOf(most int, examples ...[]int) (shapes [][]int) {
	for batch := 1; batch <= most; batch++ {
		for _, example := range examples {
			shapes = append(shapes, append([]int{batch}, example...))
		}
	}
	return shapes
}

func lengthsOf(least, most, width int) (examples [][]int) {
	for length := least; length <= most; length++ {
		examples = append(examples, []int{length, width})
	}
	return examples
}

// service tells a contestant's process what to serve.
type service struct {
	Model, Form string
	Config      workloads.Config
	// Data is the file that holds the Tensors.
	Data    string
	Tensors []tensorSpec
	// Threads are the settings to try for one run. The fastest counts.
	Threads []int
}

// load is a turn: so many callers go round the shapes for some time, each with a pause after each request.
type load struct {
	Shapes          [][]int
	Callers, Millis int
	PauseMicros     int
	// Threads limits a run of ours, unless it is 0.
	Threads int
}

// served is the answer: the wall time and the CPU time for each request, and the results for the first shape.
type served struct {
	Micros, CPUMicros float64
	Results           []float64
}

// servers starts our process for a model, and ONNX Runtime's for each of its forms.
func (b *bench) servers(model string, threads []int) (ours *process, theirs []*process) {
	b.about() // so that no library is still loading
	m, data := servedModels[model], get(os.CreateTemp("", "gorgems-bench-*"))
	shape := append([]int{1}, m.example...)
	s, weights := service{Model: model, Config: m.config(shape), Data: data.Name(), Threads: threads}, &workloads.Served{Config: m.config}
	g := G.NewGraph()
	get(weights.Build(g, variable(g, workloads.Input(shape...))))
	for _, t := range weights.Tensors {
		s.Tensors = append(s.Tensors, writeTensor(data, t))
	}
	check(data.Close())
	ours = startProcess(get(os.Executable()), "-server", model)
	for _, s.Form = range m.forms {
		theirs = append(theirs, startProcess(b.python, "-c", servedScript, string(get(json.Marshal(s)))))
	}
	failed := slices.ContainsFunc(append([]*process{ours}, theirs...), func(p *process) bool { return p.answers.Decode(new(string)) != nil })
	if check(os.Remove(data.Name())); failed {
		log.Fatalf("a server has failed: %s needs the packages onnx and onnxruntime", b.python)
	}
	return ours, theirs
}

func (p *process) serve(l load) (s served) {
	settle()
	check(json.NewEncoder(p.turns).Encode(l))
	check(p.answers.Decode(&s))
	return s
}

// duel returns our time for a load, the fastest of theirs, and how far apart the results are. A shared machine's speed
// changes by half within a second, so the times are both from one round of short turns: that of the median ratio.
func (b *bench) duel(ours *process, theirs []*process, l load) (own, best, gap float64) {
	type round struct{ own, best float64 }
	rounds := make([]round, b.rounds)
	for i := range rounds {
		mine := ours.serve(l)
		rounds[i] = round{mine.Micros, math.Inf(1)}
		for _, p := range theirs {
			other := p.serve(l)
			rounds[i].best = min(rounds[i].best, other.Micros)
			for at, v := range other.Results {
				gap = max(gap, math.Abs(v-mine.Results[at]))
			}
		}
	}
	slices.SortFunc(rounds, func(a, b round) int { return cmp.Compare(a.best/a.own, b.best/b.own) })
	median := rounds[(len(rounds)-1)/2]
	return median.own, median.best, gap
}

func stopAll(ours *process, theirs []*process) {
	for _, p := range append(theirs, ours) {
		p.stop()
	}
}

func (b *bench) servedNames() []string {
	return slices.DeleteFunc([]string{"MLP", "Encoder", "ConvNet"}, func(name string) bool { return !b.models.MatchString(name) })
}

// latencies has one caller send requests of one shape.
func latencies(b *bench) {
	header("model", "batch", "gorgems, µs", "ONNX Runtime, µs", "times faster", "results apart by")
	var threads []int
	for n := cpu.Processors(); n > 0 && len(threads) < 4; n /= 2 {
		threads = append(threads, n)
	}
	logs, cases := 0.0, 0
	for _, name := range b.servedNames() {
		ours, theirs := b.servers(name, threads)
		for _, batch := range servedBatches {
			own, best, gap := b.duel(ours, theirs, load{Shapes: [][]int{append([]int{batch}, servedModels[name].example...)}, Callers: 1, Millis: 20})
			row(name, fmt.Sprint(batch), us(own), us(best), ratio(best/own), fmt.Sprintf("%.0e", gap))
			b.bars = append(b.bars, bar{fmt.Sprint(name, " at batch ", batch, ", against ONNX Runtime"), best / own})
			logs, cases = logs+math.Log(best/own), cases+1
		}
		stopAll(ours, theirs)
	}
	row("geometric mean", "", "", "", ratio(math.Exp(logs/float64(cases))), "")
}

// throughputs has as many callers as processors send requests of mixed shapes. ONNX Runtime does best with a thread each.
func throughputs(b *bench) {
	header("model", "shapes", "gorgems, requests/s", "ONNX Runtime, requests/s", "times faster", "gorgems, MiB", "ONNX Runtime, MiB")
	for _, name := range b.servedNames() {
		ours, theirs := b.servers(name, []int{1})
		shapes := servedModels[name].mixed
		own, best, _ := b.duel(ours, theirs, load{Shapes: shapes, Callers: cpu.Processors(), Millis: 300})
		least := slices.MinFunc(theirs, func(a, b *process) int { return cmp.Compare(a.peakMiB(), b.peakMiB()) })
		row(name, fmt.Sprint(len(shapes)), us(1e6/own), us(1e6/best), ratio(best/own), fmt.Sprint(ours.peakMiB()), fmt.Sprint(least.peakMiB()))
		stopAll(ours, theirs)
	}
}

// sparseRequests sends one example at a time, with a pause after each.
func sparseRequests(b *bench) {
	header("model", "CPU time, µs", "with Threads(1), µs", "ratio")
	for _, name := range b.servedNames() {
		ours := startProcess(get(os.Executable()), "-server", name)
		check(ours.answers.Decode(new(string)))
		costs := func(threads int) func() float64 {
			l := load{Shapes: [][]int{append([]int{1}, servedModels[name].example...)}, Callers: 1, Millis: 300, PauseMicros: 1000, Threads: threads}
			return func() float64 { return ours.serve(l).CPUMicros }
		}
		t := race(costs(0), costs(1))
		row(name, us(t[0]), us(t[1]), ratio(t[0]/t[1]))
		ours.stop()
	}
}

// fixedCosts times a run that has next to no work, and the first run of a shape beyond its later ones.
func fixedCosts(*bench) {
	header("what", "µs")
	g := G.NewGraph()
	x := variable(g, workloads.Input(1, 8))
	build := func(_ *G.ExprGraph, x ...*G.Node) (G.Nodes, error) { return G.Nodes{G.Must(G.Neg(x[0]))}, nil }
	for i, f := range []*ops.Function{get(ops.Compile(G.Nodes{x}, get(build(g, x)))), ops.JIT(build)} {
		input := workloads.Input(1, 8)
		row("a run of 8 negations, from "+[]string{"Compile", "JIT"}[i], us(micros(func() { get(f.Run(context.Background(), input)) })))
	}
	encoder := servedModels["Encoder"]
	f := ops.JIT((&workloads.Served{Config: encoder.config}).Build, ops.Frozen())
	var costs []float64
	for _, shape := range encoder.mixed {
		input, start := workloads.Input(shape...), time.Now()
		get(f.Run(context.Background(), input))
		first := time.Since(start)
		get(f.Run(context.Background(), input))
		costs = append(costs, float64(2*first-time.Since(start))/1e3)
	}
	slices.Sort(costs)
	row("a new shape of the encoder, median", us(costs[len(costs)/2]))
}
