package main

import (
	"fmt"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// config is what this program reads of transformers' config.json.
type config struct {
	Kind       string  `json:"model_type"`
	Activation string  `json:"activation_function"`
	Symbols    int     `json:"vocab_size"`
	Positions  int     `json:"n_positions"`
	Width      int     `json:"n_embd"`
	Heads      int     `json:"n_head"`
	Layers     int     `json:"n_layer"`
	Epsilon    float64 `json:"layer_norm_epsilon"`
	Dropout    float64 `json:"resid_pdrop"`
	Tied       bool    `json:"tie_word_embeddings"`
	Scaled     bool    `json:"scale_attn_weights"`
	ByDepth    bool    `json:"scale_attn_by_inverse_layer_idx"`
}

// newConfig is that of a model of bytes, but for its sizes.
func newConfig() config {
	return config{Kind: "gpt2", Activation: "gelu_new", Symbols: 256, Epsilon: 1e-5, Dropout: 0.1, Tied: true, Scaled: true}
}

func (c config) check() error {
	switch {
	case c.Kind != "gpt2" || c.Activation != "gelu_new" || !c.Tied || !c.Scaled || c.ByDepth:
		return fmt.Errorf("the model is not a plain GPT-2: %+v", c)
	case min(c.Symbols, c.Positions, c.Width, c.Heads, c.Layers) < 1 || c.Width%c.Heads != 0 || !(c.Dropout >= 0 && c.Dropout < 1 && c.Epsilon > 0):
		return fmt.Errorf("the model's sizes must be above 0, and its width a multiple of its heads: %+v", c)
	}
	return nil
}

// model has the tensors that all its graphs share, under transformers' names.
type model struct {
	config
	tokenizer
	tensors map[string]*tensor.Dense
	random  *rand.Rand
	// source is the folder that the weights are still to be loaded from, if any.
	source string
}

// network is a graph of a model. Its sizes have been checked, so building it cannot fail.
type network struct {
	*model
	graph   *G.ExprGraph
	weights G.Nodes
}

var must = G.Must

func (m *model) newNetwork() *network { return &network{model: m, graph: G.NewGraph()} }

func (n *network) input(name string, dt tensor.Dtype, shape ...int) *G.Node {
	return G.NewTensor(n.graph, dt, len(shape), G.WithShape(shape...), G.WithName(name))
}

func (n *network) weight(name string, mean, deviation float64, shape ...int) *G.Node {
	if n.tensors[name] == nil {
		values := make([]float32, tensor.Shape(shape).TotalSize())
		for i := range values {
			values[i] = float32(mean + deviation*n.random.NormFloat64())
		}
		n.tensors[name] = tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
	}
	n.weights = append(n.weights, must(ops.Variable(n.graph, n.tensors[name], name)))
	return n.weights[len(n.weights)-1]
}

func (n *network) linear(name string, x *G.Node, out int) *G.Node {
	y := must(ops.MatMul(x, n.weight(name+".weight", 0, 0.02, x.Shape()[2], out)))
	return must(ops.Add(y, n.weight(name+".bias", 0, 0, out)))
}

func (n *network) norm(name string, x *G.Node) *G.Node {
	return must(ops.LayerNorm(x, n.weight(name+".weight", 1, 0, n.Width), n.weight(name+".bias", 0, 0, n.Width), ops.Epsilon(n.Epsilon)))
}

// attention takes a layer's name, and its queries, keys and values of (batch, heads, tokens, size).
type attention func(layer string, q, k, v *G.Node) *G.Node

// logits takes ids of (batch, tokens), and gives a row for each.
func (n *network) logits(ids, positions *G.Node, attend attention) *G.Node {
	batch, tokens := ids.Shape()[0], ids.Shape()[1]
	table, places := n.weight("wte.weight", 0, 0.02, n.Symbols, n.Width), n.weight("wpe.weight", 0, 0.01, n.Positions, n.Width)
	x := must(ops.Add(must(ops.Embedding(ids, table)), must(ops.Embedding(positions, places))))
	add := func(y *G.Node) { x = must(ops.Add(x, must(ops.Dropout(y, n.Dropout)))) }
	for i := range n.Layers {
		layer := fmt.Sprintf("h.%d.", i)
		qkv := n.linear(layer+"attn.c_attn", n.norm(layer+"ln_1", x), 3*n.Width)
		heads := func(part int) *G.Node {
			return must(ops.Permute(must(ops.Reshape(must(ops.Narrow(qkv, -1, part*n.Width, n.Width)), batch, tokens, n.Heads, -1)), 0, 2, 1, 3))
		}
		y := must(ops.Permute(attend(layer, heads(0), heads(1), heads(2)), 0, 2, 1, 3))
		add(n.linear(layer+"attn.c_proj", must(ops.Reshape(y, batch, tokens, n.Width)), n.Width))
		y = must(ops.GELU(n.linear(layer+"mlp.c_fc", n.norm(layer+"ln_2", x), 4*n.Width), ops.ByTanh()))
		add(n.linear(layer+"mlp.c_proj", y, n.Width))
	}
	return must(ops.Reshape(must(ops.Linear(n.norm("ln_f", x), table, nil)), -1, n.Symbols))
}
