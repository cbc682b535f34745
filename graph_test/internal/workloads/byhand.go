package workloads

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// GPT2ByHand is a GPT2 in stock Gorgonia calls, with G.Grad. Its labels are indices among all logits.
type GPT2ByHand GPT2

func (c GPT2ByHand) build(w *Workload) *G.Node {
	t, count := Transformer(c), c.Batch*c.Tokens
	table := w.weight(0, initialDeviation, c.Vocabulary, c.Width)
	x := t.embed(w, table)
	mask := t.causalMask(w.Graph)
	for range c.Layers {
		x = must(G.Add(x, t.attention(w, w.layerNorm(x), mask)))
		wide := gelu(w.linear(c.Width, 4*c.Width)(w.layerNorm(x)))
		x = must(G.Add(x, w.linear(4*c.Width, c.Width)(wide)))
	}
	w.Operations = 2 * count * c.Width * (c.Layers*(12*c.Width+c.Tokens) + c.Vocabulary)
	return must(G.Mul(w.layerNorm(x), must(G.Transpose(table))))
}

func (c GPT2ByHand) loss(w *Workload) *G.Node {
	count, classes := c.Batch*c.Tokens, c.Vocabulary
	labels := w.input("y", func() *tensor.Dense {
		row := -1
		return filled([]int{count}, func() int { row++; return row*classes + w.random.IntN(classes) })
	})
	return must(G.Neg(must(G.Mean(must(G.ByIndices(reshape(must(G.LogSoftMax(w.Logits)), count*classes), labels, 0))))))
}
