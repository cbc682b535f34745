package workloads

import (
	"fmt"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// Decoder is one step of a GPT2, whose Tokens are the capacity of its caches.
type Decoder struct {
	// Inputs are the token, its position, and then each layer's caches of keys and of values.
	Inputs       G.Nodes
	Logits, Next *G.Node
	// WeightBytes is what a step has to read of the weights.
	WeightBytes int
}

// Decoder builds that with weights of a float dtype, which are the same for any capacity up to the positions.
func (c GPT2) Decoder(dt tensor.Dtype, positions int) *Decoder {
	w, d := &Workload{Graph: G.NewGraph(), random: rand.New(rand.NewPCG(1, 2))}, new(Decoder)
	input := func(dt tensor.Dtype, shape ...int) *G.Node {
		d.Inputs = append(d.Inputs, must(ops.Variable(w.Graph, tensor.New(tensor.Of(dt), tensor.WithShape(shape...)), fmt.Sprint("input", len(d.Inputs)))))
		return d.Inputs[len(d.Inputs)-1]
	}
	weight := func(mean float64, shape ...int) *G.Node {
		t, err := ops.Convert(w.normal(mean, initialDeviation, shape...), dt)
		if err != nil {
			panic(err)
		}
		d.WeightBytes += int(t.MemSize())
		return must(ops.Variable(w.Graph, t, fmt.Sprint("weight", d.WeightBytes)))
	}
	linear := func(x *G.Node, out int) *G.Node { return must(ops.Linear(x, weight(0, out, width(x)), weight(0, out))) }
	norm := func(x *G.Node) *G.Node { return must(ops.LayerNorm(x, weight(1, c.Width), weight(0, c.Width))) }
	token, position := input(tensor.Int64, 1, 1), input(tensor.Int64, 1)
	length := must(ops.Add(position, ops.Scalar(w.Graph, int64(1))))
	remember := func(x *G.Node) *G.Node {
		return must(ops.UpdateSliceInPlace(input(dt, 1, c.Heads, c.Tokens, c.Width/c.Heads), 2, position, splitHeads(x, c.Heads)))
	}
	table := weight(0, c.Vocabulary, c.Width)
	x := must(ops.Add(must(ops.Embedding(token, table)), must(ops.Embedding(position, weight(0, positions, c.Width)))))
	d.WeightBytes -= (positions - 1) * c.Width * int(dt.Size())
	for range c.Layers {
		qkv, err := ops.Split(linear(norm(x), 3*c.Width), -1, c.Width)
		if err != nil {
			panic(err)
		}
		attended := must(ops.Attention(splitHeads(qkv[0], c.Heads), remember(qkv[1]), remember(qkv[2]), ops.Lengths(length)))
		x = must(ops.Add(x, linear(must(ops.Reshape(attended, 1, 1, -1)), c.Width)))
		x = must(ops.Add(x, linear(must(ops.GELU(linear(norm(x), 4*c.Width), ops.ByTanh())), c.Width)))
	}
	d.Logits = must(ops.Linear(norm(x), table, nil))
	d.Next = must(ops.ArgMax(d.Logits, ops.Along(-1)))
	return d
}
