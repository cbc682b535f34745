package workloads

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// large is a Config that is written with our layers, and has integer labels. Its weights lie as PyTorch's do.
type large interface{ isLarge() }

func (GPT2) isLarge()   {}
func (Llama) isLarge()  {}
func (ResNet) isLarge() {}

// symbols adds an input of integers below a count.
func (w *Workload) symbols(name string, count int, shape ...int) *G.Node {
	return w.input(name, func() *tensor.Dense { return filled(shape, func() int64 { return w.random.Int64N(int64(count)) }) })
}

const initialDeviation = 0.02

func (w *Workload) project(x, weight, bias *G.Node) *G.Node {
	w.Operations += 2 * x.Shape().TotalSize() * weight.Shape()[0]
	return must(ops.Linear(x, weight, bias))
}

func (w *Workload) unbiased(x *G.Node, out int) *G.Node {
	return w.project(x, w.weight(0, initialDeviation, out, width(x)), nil)
}

func (w *Workload) biased(x *G.Node, out int) *G.Node {
	return w.project(x, w.weight(0, initialDeviation, out, width(x)), w.weight(0, initialDeviation, out))
}

func width(x *G.Node) int { return x.Shape()[x.Dims()-1] }

// splitHeads turns (batch, tokens, heads × size) into (batch, heads, tokens, size).
func splitHeads(x *G.Node, heads int) *G.Node {
	return must(ops.Permute(must(ops.Reshape(x, x.Shape()[0], x.Shape()[1], heads, -1)), 0, 2, 1, 3))
}

func (w *Workload) attend(q, k, v *G.Node) *G.Node {
	batch, tokens := q.Shape()[0], q.Shape()[2]
	w.Operations += 2 * q.Shape().TotalSize() * tokens // the mask hides half
	return must(ops.Reshape(must(ops.Permute(must(ops.Attention(q, k, v, ops.Causal())), 0, 2, 1, 3)), batch, tokens, -1))
}

// GPT2 has learned positions, and its last layer shares the weights of its first.
type GPT2 struct{ Batch, Tokens, Width, Heads, Layers, Vocabulary int }

func (c GPT2) build(w *Workload) *G.Node {
	norm := func(x *G.Node) *G.Node {
		return must(ops.LayerNorm(x, w.weight(1, initialDeviation, c.Width), w.weight(0, initialDeviation, c.Width)))
	}
	table, places := w.weight(0, initialDeviation, c.Vocabulary, c.Width), w.weight(0, initialDeviation, c.Tokens, c.Width)
	x := must(ops.Add(must(ops.Embedding(w.symbols("x", c.Vocabulary, c.Batch, c.Tokens), table)), places))
	for range c.Layers {
		qkv, err := ops.Split(w.biased(norm(x), 3*c.Width), -1, c.Width)
		if err != nil {
			panic(err)
		}
		x = must(ops.Add(x, w.biased(w.attend(splitHeads(qkv[0], c.Heads), splitHeads(qkv[1], c.Heads), splitHeads(qkv[2], c.Heads)), c.Width)))
		x = must(ops.Add(x, w.biased(must(ops.GELU(w.biased(norm(x), 4*c.Width), ops.ByTanh())), c.Width)))
	}
	return must(ops.Reshape(w.project(norm(x), table, nil), -1, c.Vocabulary))
}

// Llama has rotary positions, grouped queries and a gated feed-forward layer.
type Llama struct{ Batch, Tokens, Width, Heads, KeyHeads, Hidden, Layers, Vocabulary int }

func (c Llama) build(w *Workload) *G.Node {
	norm := func(x *G.Node) *G.Node {
		return must(ops.RMSNorm(x, w.weight(1, initialDeviation, c.Width), ops.Epsilon(1e-5)))
	}
	heads := func(x *G.Node, count int) *G.Node { return splitHeads(w.unbiased(x, count*c.Width/c.Heads), count) }
	table := w.weight(0, initialDeviation, c.Vocabulary, c.Width)
	x := must(ops.Embedding(w.symbols("x", c.Vocabulary, c.Batch, c.Tokens), table))
	for range c.Layers {
		h := norm(x)
		q, k, v := must(ops.Rotary(heads(h, c.Heads))), must(ops.Rotary(heads(h, c.KeyHeads))), heads(h, c.KeyHeads)
		x = must(ops.Add(x, w.unbiased(w.attend(q, k, v), c.Width)))
		h = norm(x)
		x = must(ops.Add(x, w.unbiased(must(ops.Mul(must(ops.SiLU(w.unbiased(h, c.Hidden))), w.unbiased(h, c.Hidden))), c.Width)))
	}
	return must(ops.Reshape(w.unbiased(norm(x), c.Vocabulary), -1, c.Vocabulary))
}

// ResNet is as torchvision has it. Each of its stages has twice the channels of the one before.
type ResNet struct {
	Batch, Side, Channels, Classes int
	Blocks                         []int // of each stage
	Bottleneck                     bool
}

func (c ResNet) build(w *Workload) *G.Node {
	x := must(ops.ReLU(w.convolve(w.features(c.Batch, 3, c.Side, c.Side), c.Channels, 7, 2)))
	x = must(ops.MaxPool(x, []int{3}, ops.Stride(2), ops.Padding(1)))
	for stage, blocks := range c.Blocks {
		for block := range blocks {
			stride := 1
			if stage > 0 && block == 0 {
				stride = 2
			}
			x = c.block(w, x, c.Channels<<stage, stride)
		}
	}
	return w.biased(must(ops.Reshape(must(ops.AdaptiveAvgPool(x, 1)), c.Batch, -1)), c.Classes)
}

func (c ResNet) block(w *Workload, x *G.Node, channels, stride int) (y *G.Node) {
	if c.Bottleneck {
		y = must(ops.ReLU(w.convolve(x, channels, 1, 1)))
		y = w.convolve(must(ops.ReLU(w.convolve(y, channels, 3, stride))), 4*channels, 1, 1)
	} else {
		y = w.convolve(must(ops.ReLU(w.convolve(x, channels, 3, stride))), channels, 3, 1)
	}
	if !y.Shape().Eq(x.Shape()) {
		x = w.convolve(x, y.Shape()[1], 1, stride)
	}
	return must(ops.ReLU(must(ops.Add(y, x))))
}

// convolve adds a convolution and its batch norm.
func (w *Workload) convolve(x *G.Node, channels, side, stride int) *G.Node {
	return w.convolveGroups(x, channels, side, stride, 1)
}

func (w *Workload) convolveGroups(x *G.Node, channels, side, stride, groups int) *G.Node {
	terms := x.Shape()[1] / groups * side * side
	filters := w.weight(0, math.Sqrt(2/float64(terms)), channels, x.Shape()[1]/groups, side, side)
	y := must(ops.Conv(x, filters, nil, ops.Stride(stride), ops.Padding(side/2), ops.Groups(groups)))
	w.Operations += 2 * y.Shape().TotalSize() * terms
	running := func(name string, value float32) *G.Node {
		return must(ops.Variable(w.Graph, filled([]int{channels}, func() float32 { return value }), fmt.Sprint(name, len(w.Weights))))
	}
	return must(ops.BatchNorm(y, running("mean", 0), running("variance", 1), w.weight(1, initialDeviation, channels), w.weight(0, initialDeviation, channels)))
}
