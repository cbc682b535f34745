package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

// Sizes are a transformer's. Context is how many characters it sees.
type Sizes struct{ Context, Width, Heads, Layers int }

// Model is all that is saved.
type Model struct {
	Sizes
	Alphabet []rune
	Weights  []*tensor.Dense
}

// network is a model's graph for one batch size. All networks of a model share its weights.
type network struct {
	*Model
	graph          *G.ExprGraph
	batch          int
	tokens, logits *G.Node
	weights        G.Nodes
	random         *rand.Rand
}

var (
	must       = G.Must
	rows, cols = []byte{0}, []byte{1}
)

// network gives a new model its weights.
func (m *Model) network(batch int) *network {
	n := &network{Model: m, graph: G.NewGraph(), batch: batch, random: rand.New(rand.NewPCG(1, 1))}
	count := batch * m.Context
	n.tokens = G.NewVector(n.graph, G.Int, G.WithShape(count), G.WithName("tokens"))
	x := reshape(must(G.ByIndices(n.weight(0, 1, len(m.Alphabet), m.Width), n.tokens, 0)), batch, m.Context*m.Width)
	x = reshape(must(G.BroadcastAdd(x, n.weight(0, 0.5, 1, m.Context*m.Width), nil, rows)), count, m.Width)
	mask := n.causalMask()
	for range m.Layers {
		x = must(G.Add(x, n.attention(n.norm(x), mask)))
		x = must(G.Add(x, n.linear(must(G.Rectify(n.linear(n.norm(x), 4*m.Width))), m.Width)))
	}
	n.logits = n.linear(n.norm(x), len(m.Alphabet))
	return n
}

// fuse also moves the weights to the GPU, if there is one.
func (n *network) fuse(gpu *cudaops.Device) error {
	var opts []ops.Option
	if gpu != nil {
		if err := gpu.Move(n.weights...); err != nil {
			return err
		}
		opts = append(opts, ops.On(gpu))
	}
	_, err := ops.Fuse(n.graph, opts...)
	return err
}

// weight returns the model's next one, which starts as noise around a mean.
func (n *network) weight(mean, deviation float64, shape ...int) *G.Node {
	index := len(n.weights)
	if index == len(n.Weights) {
		t := tensor.New(tensor.Of(G.Float32), tensor.WithShape(shape...))
		for i := range t.Float32s() {
			t.Float32s()[i] = float32(mean + deviation*n.random.NormFloat64())
		}
		n.Weights = append(n.Weights, t)
	}
	n.weights = append(n.weights, G.NodeFromAny(n.graph, n.Weights[index], G.WithName(fmt.Sprint("weight ", index))))
	return n.weights[index]
}

func (n *network) linear(x *G.Node, width int) *G.Node {
	in := x.Shape()[1]
	product := must(G.Mul(x, n.weight(0, 1/math.Sqrt(float64(in)), in, width)))
	return must(G.BroadcastAdd(product, n.weight(0, 0, 1, width), nil, rows))
}

func (n *network) norm(x *G.Node) *G.Node {
	centred := must(G.BroadcastSub(x, must(G.Mean(x, 1)), nil, cols))
	variance := must(G.Add(must(G.Mean(must(G.Square(centred)), 1)), G.NewConstant(float32(1e-5))))
	normal := must(G.BroadcastHadamardDiv(centred, must(G.Sqrt(variance)), nil, cols))
	return must(G.BroadcastHadamardProd(normal, n.weight(1, 0, 1, n.Width), nil, rows))
}

func (n *network) causalMask() *G.Node {
	mask := make([]float32, n.Context*n.Context)
	for i := range mask {
		if i%n.Context > i/n.Context {
			mask[i] = float32(math.Inf(-1))
		}
	}
	return G.NodeFromAny(n.graph, tensor.New(tensor.WithShape(1, n.Context, n.Context), tensor.WithBacking(mask)), G.WithName("mask"))
}

func (n *network) attention(x, mask *G.Node) *G.Node {
	size := n.Width / n.Heads
	heads := func() *G.Node {
		split := reshape(n.linear(x, n.Width), n.batch, n.Context, n.Heads, size)
		return reshape(must(G.Transpose(split, 0, 2, 1, 3)), n.batch*n.Heads, n.Context, size)
	}
	query, key, value := heads(), heads(), heads()
	scores := must(G.Mul(must(G.BatchedMatMul(query, key, false, true)), G.NewConstant(float32(1/math.Sqrt(float64(size))))))
	shares := must(G.SoftMax(must(G.BroadcastAdd(scores, mask, nil, rows))))
	mixed := reshape(must(G.BatchedMatMul(shares, value)), n.batch, n.Heads, n.Context, size)
	return n.linear(reshape(must(G.Transpose(mixed, 0, 2, 1, 3)), n.batch*n.Context, n.Width), n.Width)
}

func reshape(x *G.Node, shape ...int) *G.Node { return must(G.Reshape(x, shape)) }
