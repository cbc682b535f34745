package main

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/ops"
)

// server is our process in the serving sections. It says that it is ready, and answers each load. served.py does the same.
func server(model string) {
	weights, functions := &workloads.Served{Config: servedModels[model].config}, map[int]*ops.Function{}
	functions[0], functions[1] = ops.JIT(weights.Build, ops.Frozen()), ops.JIT(weights.Build, ops.Frozen(), ops.Threads(1))
	loads, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	check(answers.Encode("ready"))
	for l := (load{}); loads.Decode(&l) == nil; l = (load{}) {
		warmUp := l
		warmUp.Millis = 20
		warmUp.on(functions[l.Threads])
		check(answers.Encode(l.on(functions[l.Threads])))
	}
}

// on takes each shape once before the clock starts.
func (l *load) on(f *ops.Function) (s served) {
	longest := slices.MaxFunc(l.Shapes, func(a, b []int) int { return cmp.Compare(array.Count(a), array.Count(b)) })
	numbers, inputs := workloads.Input(longest...).Float32s(), make([]tensor.Tensor, len(l.Shapes))
	for i, shape := range slices.Backward(l.Shapes) {
		inputs[i], s.Results = tensor.New(tensor.WithShape(shape...), tensor.WithBacking(numbers[:array.Count(shape)])), nil
		for _, v := range get(f.Run(context.Background(), inputs[i]))[0].Data().([]float32) {
			s.Results = append(s.Results, float64(v))
		}
	}
	var callers sync.WaitGroup
	var requests atomic.Int64
	start, spent := time.Now(), cpuTime()
	for range l.Callers {
		callers.Go(func() {
			for time.Since(start).Milliseconds() < int64(l.Millis) {
				get(f.Run(context.Background(), inputs[requests.Add(1)*shapeStride%int64(len(inputs))]))
				time.Sleep(time.Duration(l.PauseMicros) * time.Microsecond)
			}
		})
	}
	callers.Wait()
	each := 1e3 * float64(requests.Load())
	s.Micros, s.CPUMicros = float64(time.Since(start))/each, float64(cpuTime()-spent)/each
	return s
}

// shapeStride is a prime, by which the requests go round the shapes.
const shapeStride = 37
