package workloads

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// MLP is linear layers with rectifiers between them. Widths starts with the features and ends with the classes.
type MLP struct {
	Batch  int
	Widths []int
}

func (c MLP) build(w *Workload) *G.Node {
	x := w.features(c.Batch, c.Widths[0])
	for i, width := range c.Widths[1:] {
		if i > 0 {
			x = must(G.Rectify(x))
		}
		x = w.linear(c.Widths[i], width)(x)
	}
	return x
}

// ConvNet classifies square colour images: a convolution and a pool, a residual block, a wider convolution and
// a pool, then dropout and a linear layer. Each convolution is 3×3, with a batch norm.
type ConvNet struct {
	Batch, Side, Channels, Classes int
	Dropout                        float64
}

func (c ConvNet) build(w *Workload) *G.Node {
	pool := func(x *G.Node) *G.Node {
		return must(G.MaxPool2D(must(G.Rectify(x)), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	}
	x := pool(w.convolution(w.features(c.Batch, 3, c.Side, c.Side), c.Channels))
	x = must(G.Rectify(must(G.Add(x, w.convolution(x, c.Channels)))))
	x = pool(w.convolution(x, 2*c.Channels))
	x = reshape(x, c.Batch, x.Shape().TotalSize()/c.Batch)
	if c.Dropout > 0 {
		x = must(G.Dropout(x, c.Dropout))
	}
	return w.linear(x.Shape()[1], c.Classes)(x)
}

func (w *Workload) convolution(x *G.Node, channels int) *G.Node {
	in, ones := x.Shape()[1], []int{1, 1}
	filter := w.weight(0, 1/math.Sqrt(float64(9*in)), channels, in, 3, 3)
	x = must(G.Conv2d(x, filter, tensor.Shape{3, 3}, ones, ones, ones))
	x, _, _, norm, err := G.BatchNorm(x, w.weight(1, 0.01, 1, channels, 1, 1), w.weight(0, 0.01, 1, channels, 1, 1), 0.1, 1e-5)
	if err == nil && w.served != nil {
		err = norm.SetStats(w.tensor(0, 0.1, channels), w.tensor(1, 0.1, channels))
	}
	return must(x, err)
}

// LSTM classifies a sequence by its last hidden state. Gorgonia takes slices whose bounds are equal modulo 256 for
// one node, so Width must not be a multiple of 128.
type LSTM struct{ Batch, Steps, Features, Width, Classes int }

func (c LSTM) build(w *Workload) *G.Node {
	sequence := w.features(c.Steps, c.Batch, c.Features)
	fromInput, recurrent := w.linear(c.Features, 4*c.Width), w.weight(0, 1/math.Sqrt(float64(c.Width)), c.Width, 4*c.Width)
	zeros := func(name string) *G.Node {
		return G.NewMatrix(w.Graph, tensor.Float32, G.WithShape(c.Batch, c.Width), G.WithName(name), G.WithInit(G.Zeroes()))
	}
	hidden, cell := zeros("hidden"), zeros("cell")
	for t := range c.Steps {
		gates := must(G.Add(fromInput(must(G.Slice(sequence, G.S(t)))), must(G.Mul(hidden, recurrent))))
		gate := func(i int, activate func(*G.Node) (*G.Node, error)) *G.Node {
			return must(activate(must(G.Slice(gates, nil, G.S(i*c.Width, (i+1)*c.Width)))))
		}
		kept := must(G.HadamardProd(gate(1, G.Sigmoid), cell))
		cell = must(G.Add(kept, must(G.HadamardProd(gate(0, G.Sigmoid), gate(2, G.Tanh)))))
		hidden = must(G.HadamardProd(gate(3, G.Sigmoid), must(G.Tanh(cell))))
	}
	return w.linear(c.Width, c.Classes)(hidden)
}

// Transformer predicts a token at each position, with learned embeddings, layer norms before each part, causal
// attention, and rectified feed-forward parts four times as wide.
type Transformer struct{ Batch, Tokens, Width, Heads, Layers, Vocabulary int }

func (c Transformer) embed(w *Workload, table *G.Node) *G.Node {
	count := c.Batch * c.Tokens
	tokens := w.input("x", func() *tensor.Dense {
		return filled([]int{count}, func() int { return w.random.IntN(c.Vocabulary) })
	})
	x := reshape(must(G.ByIndices(table, tokens, 0)), c.Batch, c.Tokens*c.Width)
	return reshape(must(G.BroadcastAdd(x, w.weight(0, 0.1, 1, c.Tokens*c.Width), nil, rows)), count, c.Width)
}

func (c Transformer) build(w *Workload) *G.Node {
	x := c.embed(w, w.weight(0, 1, c.Vocabulary, c.Width))
	mask := c.causalMask(w.Graph)
	for range c.Layers {
		x = must(G.Add(x, c.attention(w, w.layerNorm(x), mask)))
		normal := w.layerNorm(x)
		wide := must(G.Rectify(w.linear(c.Width, 4*c.Width)(normal)))
		x = must(G.Add(x, w.linear(4*c.Width, c.Width)(wide)))
	}
	x = w.layerNorm(x)
	return w.linear(c.Width, c.Vocabulary)(x)
}

func (c Transformer) causalMask(g *G.ExprGraph) *G.Node {
	mask := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1, c.Tokens, c.Tokens))
	for i := range mask.Float32s() {
		if i%c.Tokens > i/c.Tokens {
			mask.Float32s()[i] = -1e9
		}
	}
	return G.NodeFromAny(g, mask, G.WithName("mask"))
}

func (c Transformer) attention(w *Workload, x, mask *G.Node) *G.Node {
	size := c.Width / c.Heads
	heads := func() *G.Node {
		split := reshape(w.linear(c.Width, c.Width)(x), c.Batch, c.Tokens, c.Heads, size)
		return reshape(must(G.Transpose(split, 0, 2, 1, 3)), c.Batch*c.Heads, c.Tokens, size)
	}
	query, key, value := heads(), heads(), heads()
	scores := must(G.Mul(must(G.BatchedMatMul(query, key, false, true)), G.NewConstant(float32(1/math.Sqrt(float64(size))))))
	if mask != nil {
		scores = must(G.BroadcastAdd(scores, mask, nil, rows))
	}
	mixed := reshape(must(G.BatchedMatMul(must(G.SoftMax(scores)), value)), c.Batch, c.Heads, c.Tokens, size)
	return w.linear(c.Width, c.Width)(reshape(must(G.Transpose(mixed, 0, 2, 1, 3)), c.Batch*c.Tokens, c.Width))
}

func (w *Workload) layerNorm(x *G.Node) *G.Node {
	width := x.Shape()[1]
	centred := must(G.BroadcastSub(x, must(G.Mean(x, 1)), nil, cols))
	variance := must(G.Mean(must(G.Square(centred)), 1))
	deviation := must(G.Sqrt(must(G.Add(variance, G.NewConstant(float32(1e-5))))))
	normal := must(G.BroadcastHadamardDiv(centred, deviation, nil, cols))
	scaled := must(G.BroadcastHadamardProd(normal, w.weight(1, 0.01, 1, width), nil, rows))
	return must(G.BroadcastAdd(scaled, w.weight(0, 0.01, 1, width), nil, rows))
}
