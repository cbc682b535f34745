// Command bench times the ops beside stock Gorgonia, NumPy, PyTorch and ONNX Runtime in one run, and prints Markdown tables.
//
//	go run ./graph_test/bench        the CPU
//	go run ./graph_test/bench -gpu   the GPU
//
// It needs a Python with NumPy and PyTorch, and for serving with onnx and onnxruntime. docs/benchmarks.md has the method and the results.
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/examples/models"
	"github.com/gorgems/gorgems/kernels"
	"github.com/gorgems/gorgems/ops"
)

// section prints one table.
type section struct {
	name string
	run  func(*bench)
}

type bench struct {
	*peers
	python, precision string
	models, rivals    *regexp.Regexp // the ones to train, and against whom
	gpu, profile      bool
	rounds            int // of a duel
	bars              []bar
}

func main() {
	python := flag.String("python", "python3", "a Python that has NumPy and PyTorch")
	only := flag.String("only", "", "run only the sections whose names match this expression")
	chart := flag.String("chart", "", "draw the headline ratios in this SVG file")
	rows := flag.String("rows", "", "write each section's rows to a CSV file in this folder")
	models := flag.String("models", "", "time only the models or the functions whose names match this expression")
	rivals := flag.String("against", "", "train only against the contestants whose names match this expression")
	precision := flag.String("precision", "exact", "train on the GPU in this math mode: exact, tf32, bf16 or mixed")
	profile := flag.Bool("profile", false, "print where the time of each of our training steps goes")
	rounds := flag.Uint("rounds", 21, "how many turns each contestant has in a case of serving")
	gpu := flag.Bool("gpu", G.CUDA, "run on GPU 0")
	job := flag.String("trainee", "", "be one contestant of the training section, which sets this itself")
	service := flag.String("server", "", "be one contestant of the serving sections, which set this themselves")
	if flag.Parse(); *job != "" {
		trainee(*job)
		return
	} else if *service != "" {
		server(*service)
		return
	}
	if _, known := mathModes[*precision]; !known {
		log.Fatalf("there is no math mode %q", *precision)
	}
	wanted := get(regexp.Compile(*only))
	b := &bench{
		peers: startPeers(*python, *gpu), python: *python, precision: *precision, gpu: *gpu, profile: *profile, rounds: max(int(*rounds), 1),
		models: get(regexp.Compile(*models)), rivals: get(regexp.Compile(*rivals)),
	}
	defer b.stop()
	defer func() { fmt.Printf("\n%s\n", b.about()) }()
	sections, title := cpuSections, fmt.Sprintf("CPU, %d threads, %s, float32: times faster", runtime.GOMAXPROCS(0), kernels.InstructionSet())
	if *gpu {
		sections, title = gpuSections, "GPU: times faster"
	}
	if *gpu == G.CUDA {
		sections = append(sections, section{"examples", trainingSteps})
	}
	for _, s := range sections {
		if wanted.MatchString(s.name) {
			fmt.Printf("\n### %s\n\n", s.name)
			s.run(b)
			check(saveTable(*rows, b.fileName(s)))
		}
	}
	if *chart != "" {
		check(drawChart(*chart, title, b.bars))
	}
}

// fileName tells the runs of a section in several math modes apart.
func (b *bench) fileName(s section) string {
	return strings.ReplaceAll(strings.TrimSuffix(s.name+" "+b.precision, " exact"), " ", "-") + ".csv"
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](v T, err error) T {
	check(err)
	return v
}

// micros returns the median time of f in µs, over 11 samples of at least 2 ms each. peers.py does the same.
func micros(f func()) float64 {
	sample := func(calls int) float64 {
		start := time.Now()
		for range calls {
			f()
		}
		return float64(time.Since(start).Nanoseconds()) / 1e3 / float64(calls)
	}
	f()
	calls, samples := int(2000/sample(2))+1, make([]float64, 11)
	for i := range samples {
		samples[i] = sample(calls)
	}
	return median(samples)
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// race takes turns among the contestants three times, and returns each one's best. A shared machine's speed drifts.
func race(contestants ...func() float64) []float64 {
	best := make([]float64, len(contestants))
	for round := range 3 {
		for i, measure := range contestants {
			settle()
			if t := measure(); round == 0 || t < best[i] {
				best[i] = t
			}
		}
	}
	return best
}

// settle waits until the last contestant's threads have stopped spinning.
func settle() { time.Sleep(10 * time.Millisecond) }

func timed(f func()) func() float64 { return func() float64 { return micros(f) } }

func running(vm G.VM) func() float64 {
	return timed(func() {
		vm.Reset()
		check(vm.RunAll())
	})
}

// random returns values from 1 to 101, as peers.py does.
func random(dt tensor.Dtype, shape ...int) *tensor.Dense {
	count := tensor.Shape(shape).TotalSize()
	if dt == tensor.Int32 {
		return filled(shape, count, func() int32 { return 1 + rand.Int32N(100) })
	}
	return get(ops.Convert(filled(shape, count, func() float32 { return 1 + 100*rand.Float32() }), dt))
}

func filled[T any](shape []int, count int, next func() T) *tensor.Dense {
	values := make([]T, count)
	for i := range values {
		values[i] = next()
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func variable(g *G.ExprGraph, v G.Value) *G.Node {
	n := G.NewTensor(g, v.Dtype(), v.Shape().Dims(), G.WithShape(v.Shape()...), G.WithName(fmt.Sprint(len(g.AllNodes()))))
	check(G.Let(n, v))
	return n
}

func name(dt tensor.Dtype) string { return strings.ToLower(dt.Name()) }

func trainingSteps(b *bench) {
	header("model", "nodes, stock", "nodes, fused", "stock on the CPU, µs", "Replace, µs", "Fuse, µs", "Fuse with reuse, µs", "Fuse against stock")
	for i, build := range []func(*G.ExprGraph) (*models.Model, error){models.MLP, models.LSTM, models.Norm} {
		label := []string{"MLP", "LSTM", "Norm"}[i]
		all := []*models.Model{get(build(G.NewGraph())), get(build(G.NewGraph())), get(build(G.NewGraph())), get(build(G.NewGraph()))}
		get(ops.Replace(all[1].Graph))
		get(ops.Fuse(all[2].Graph))
		get(ops.Fuse(all[3].Graph, ops.ReuseBuffers()))
		before, after := len(all[0].Graph.AllNodes()), len(all[2].Graph.AllNodes())
		var contestants []func() float64
		trainers := []*models.Trainer{get(all[0].StockTrainer()), all[1].Trainer(), all[2].Trainer(), all[3].Trainer()}
		for _, trainer := range trainers {
			contestants = append(contestants, timed(func() { get(trainer.Step()) }))
		}
		t := race(contestants...)
		for _, trainer := range trainers {
			check(trainer.Close())
		}
		row(label, fmt.Sprint(before), fmt.Sprint(after), us(t[0]), us(t[1]), us(t[2]), us(t[3]), ratio(t[0]/t[2]))
		if !G.CUDA {
			b.bars = append(b.bars, bar{label + " step after Fuse, against stock", t[0] / t[2]})
		}
	}
}
