// Package workloads holds models of the sizes that people train and serve. The small ones are written with stock Gorgonia
// calls only, and the large ones with our layers.
// Each has a twin in graph_test/bench, for PyTorch or ONNX Runtime, which takes the same weights and batches in the same order.
package workloads

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// batchCount is how many batches a workload goes round.
const batchCount = 4

// Config is a model's sizes. The benchmark hands it to the twin as JSON.
type Config interface {
	build(w *Workload) (logits *G.Node)
}

// Workload is a float32 graph with its gradients built, and random batches for its inputs.
type Workload struct {
	Graph   *G.ExprGraph
	Logits  *G.Node
	Cost    *G.Node
	Weights G.Nodes
	Inputs  G.Nodes
	// Batches holds, for each batch, a value for each of Inputs.
	Batches [batchCount][]*tensor.Dense
	// Operations counts those of the products in one forward pass of a large model.
	Operations int
	// NoTotals has a Trainer step by the gradients of the last run, and not add them up first.
	NoTotals bool

	random *rand.Rand
	runs   int
	// served, if not nil, has the weights, and given is the input.
	served *Served
	given  *G.Node
	drawn  int
}

// New builds a model, with its first batch bound. Its weights and batches depend on the sizes alone.
func New(c Config) (*Workload, error) { return In(G.NewGraph(), c) }

// In is New for a graph of the caller's.
func In(g *G.ExprGraph, c Config) (*Workload, error) {
	w := forwardIn(g, c)
	if _, isLarge := c.(large); isLarge {
		shape := w.Logits.Shape()
		w.Cost = must(ops.CrossEntropy(w.Logits, w.symbols("y", shape[1], slices.Concat(shape[:1], shape[2:])...)))
		_, err := ops.Grad(w.Cost, w.Weights...)
		return w, err
	}
	if own, has := c.(interface{ loss(*Workload) *G.Node }); has {
		w.Cost = own.loss(w)
	} else {
		w.Cost = w.crossEntropy(w.Logits)
	}
	_, err := G.Grad(w.Cost, w.Weights...)
	return w, err
}

// Forward builds a model with no labels, cost or gradients.
func Forward(c Config) *Workload { return forwardIn(G.NewGraph(), c) }

func forwardIn(g *G.ExprGraph, c Config) *Workload {
	w := &Workload{Graph: g, random: rand.New(rand.NewPCG(1, 2))}
	w.Logits = c.build(w)
	return w
}

var (
	must       = G.Must
	rows, cols = []byte{0}, []byte{1}
)

func filled[T any](shape []int, next func() T) *tensor.Dense {
	values := make([]T, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = next()
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func (w *Workload) normal(mean, deviation float64, shape ...int) *tensor.Dense {
	const piece = 1 << 20 // a larger tensor is drawn side by side
	values, drawing := make([]float32, tensor.Shape(shape).TotalSize()), new(sync.WaitGroup)
	draw := func(values []float32, random *rand.Rand) {
		for i := range values {
			values[i] = float32(mean + deviation*random.NormFloat64())
		}
	}
	for part := range slices.Chunk(values[min(piece, len(values)):], piece) {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		drawing.Go(func() { draw(part, random) })
	}
	draw(values[:min(piece, len(values))], w.random)
	drawing.Wait()
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

// tensor returns the next of the model's. A served one draws each only once.
func (w *Workload) tensor(mean, deviation float64, shape ...int) *tensor.Dense {
	s := w.served
	if s == nil {
		return w.normal(mean, deviation, shape...)
	}
	if w.drawn++; len(s.Tensors) < w.drawn {
		s.Tensors = append(s.Tensors, w.normal(mean, deviation, shape...))
	}
	return s.Tensors[w.drawn-1]
}

func (w *Workload) weight(mean, deviation float64, shape ...int) *G.Node {
	n := G.NodeFromAny(w.Graph, w.tensor(mean, deviation, shape...), G.WithName(fmt.Sprint("w", len(w.Weights))))
	w.Weights = append(w.Weights, n)
	return n
}

func (w *Workload) input(name string, next func() *tensor.Dense) *G.Node {
	for i := range w.Batches {
		w.Batches[i] = append(w.Batches[i], next())
	}
	n := G.NodeFromAny(w.Graph, w.Batches[0][len(w.Inputs)], G.WithName(name))
	w.Inputs = append(w.Inputs, n)
	return n
}

func (w *Workload) features(shape ...int) *G.Node {
	if w.given != nil {
		return w.given
	}
	return w.input("x", func() *tensor.Dense { return w.normal(0, 1, shape...) })
}

// linear makes a layer's weights, and returns the function that applies them.
func (w *Workload) linear(in, out int) func(x *G.Node) *G.Node {
	weights, bias := w.weight(0, 1/math.Sqrt(float64(in)), in, out), w.weight(0, 0.01, 1, out)
	return func(x *G.Node) *G.Node { return must(G.BroadcastAdd(must(G.Mul(x, weights)), bias, nil, rows)) }
}

// crossEntropy adds an input of one-hot labels, and returns the mean loss of the rows of logits.
func (w *Workload) crossEntropy(logits *G.Node) *G.Node {
	count, classes := logits.Shape()[0], logits.Shape()[1]
	labels := w.input("y", func() *tensor.Dense {
		t := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(count, classes))
		for row := range count {
			t.Float32s()[row*classes+w.random.IntN(classes)] = 1
		}
		return t
	})
	return must(G.Neg(must(G.Mean(must(G.Sum(must(G.HadamardProd(labels, must(G.LogSoftMax(logits)))), 1))))))
}

func reshape(x *G.Node, shape ...int) *G.Node { return must(G.Reshape(x, shape)) }
