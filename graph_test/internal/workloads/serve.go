package workloads

import (
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Encoder classifies a sequence of vectors by the mean of its positions. Each layer has attention and a feed-forward part
// four times as wide with GELU by tanh, and a layer norm after each, as BERT has.
type Encoder struct{ Batch, Tokens, Width, Heads, Layers, Classes int }

func (c Encoder) build(w *Workload) *G.Node {
	x, layer := reshape(w.features(c.Batch, c.Tokens, c.Width), c.Batch*c.Tokens, c.Width), Transformer{Batch: c.Batch, Tokens: c.Tokens, Width: c.Width, Heads: c.Heads}
	for range c.Layers {
		x = w.layerNorm(must(G.Add(x, layer.attention(w, x, nil))))
		wide := gelu(w.linear(c.Width, 4*c.Width)(x))
		x = w.layerNorm(must(G.Add(x, w.linear(4*c.Width, c.Width)(wide))))
	}
	return w.linear(c.Width, c.Classes)(reshape(must(G.Mean(reshape(x, c.Batch, c.Tokens, c.Width), 1)), c.Batch, c.Width))
}

func gelu(x *G.Node) *G.Node {
	times := func(x *G.Node, by float64) *G.Node { return must(G.Mul(x, G.NewConstant(float32(by)))) }
	inner := times(must(G.Add(x, times(must(G.Cube(x)), 0.044715))), math.Sqrt(2/math.Pi))
	return must(G.HadamardProd(times(x, 0.5), must(G.Add(must(G.Tanh(inner)), G.NewConstant(float32(1))))))
}

// Served is a model that takes inputs of any shape, with one set of weights.
type Served struct {
	// Config returns the sizes for an input's shape.
	Config func(shape []int) Config
	// Tensors are the weights and the batch norms' statistics, in the order of their use. The first Build draws them.
	Tensors []*tensor.Dense
}

// Build is for ops.JIT.
func (s *Served) Build(g *G.ExprGraph, inputs ...*G.Node) (G.Nodes, error) {
	w := &Workload{Graph: g, random: rand.New(rand.NewPCG(1, 2)), served: s, given: inputs[0]}
	return G.Nodes{s.Config(inputs[0].Shape()).build(w)}, nil
}

// Input returns numbers from -1 to 1 that depend on their place alone.
func Input(shape ...int) *tensor.Dense {
	i := 0
	return filled(shape, func() float32 { i++; return float32(i*7919%2003)/1001 - 1 })
}
