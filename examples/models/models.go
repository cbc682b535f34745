// Package models holds three models written with stock Gorgonia ops only, for tests, benchmarks and examples.
package models

import (
	"fmt"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Model is a float32 graph with its data bound and its gradients built.
type Model struct {
	Graph   *G.ExprGraph
	Cost    *G.Node
	Weights G.Nodes

	random *rand.Rand
}

func newModel(g *G.ExprGraph) *Model { return &Model{Graph: g, random: rand.New(rand.NewPCG(1, 2))} }

func (m *Model) variable(name string, values []float32, shape ...int) *G.Node {
	return G.NodeFromAny(m.Graph, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), G.WithName(name))
}

func (m *Model) normal(name string, mean, deviation float64, shape ...int) *G.Node {
	values := make([]float32, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = float32(mean + deviation*m.random.NormFloat64())
	}
	return m.variable(name, values, shape...)
}

func (m *Model) weight(name string, mean, deviation float64, shape ...int) *G.Node {
	m.Weights = append(m.Weights, m.normal(name, mean, deviation, shape...))
	return m.Weights[len(m.Weights)-1]
}

func (m *Model) matrix(name string, in, out int) *G.Node {
	return m.weight(name, 0, 1/math.Sqrt(float64(in)), in, out)
}

func (m *Model) finish(cost *G.Node) (*Model, error) {
	m.Cost = cost
	_, err := G.Grad(cost, m.Weights...)
	return m, err
}

var (
	must       = G.Must
	rows, cols = []byte{0}, []byte{1}
)

func squaredError(y, target *G.Node) *G.Node {
	return must(G.Mean(must(G.Square(must(G.Sub(y, target))))))
}

// MLP classifies the iris flowers with one hidden layer and a softmax.
func MLP(g *G.ExprGraph) (*Model, error) {
	features, classes, err := iris()
	if err != nil {
		return nil, err
	}
	m, count := newModel(g), len(features)/4
	x := must(G.Reshape(m.variable("x", features, len(features)), tensor.Shape{count, 4}))
	y := m.variable("y", classes, count, 3)
	layer := func(name string, x *G.Node, in, out int) *G.Node {
		return must(G.BroadcastAdd(must(G.Mul(x, m.matrix("w"+name, in, out))), m.weight("b"+name, 0, 0.1, 1, out), nil, rows))
	}
	scores := must(G.Exp(layer("2", must(G.Tanh(layer("1", x, 4, 16))), 16, 3)))
	p := must(G.BroadcastHadamardDiv(scores, must(G.Sum(scores, 1)), nil, cols))
	return m.finish(must(G.Neg(must(G.Mean(must(G.Sum(must(G.HadamardProd(y, must(G.Log(p)))), 1)))))))
}

// LSTM is unrolled over 24 steps, with a batch of 32, 16 inputs and 32 hidden units.
func LSTM(g *G.ExprGraph) (*Model, error) { return LSTMOf(g, 24) }

// LSTMOf is LSTM with any number of steps.
func LSTMOf(g *G.ExprGraph, steps int) (*Model, error) {
	const batch, inputs, hidden = 32, 16, 32
	m := newModel(g)
	gate := func(name string, activate func(*G.Node) (*G.Node, error)) func(x, h *G.Node) *G.Node {
		w, u, b := m.matrix("w"+name, inputs, hidden), m.matrix("u"+name, hidden, hidden), m.weight("b"+name, 0, 0.1, 1, hidden)
		return func(x, h *G.Node) *G.Node {
			return must(activate(must(G.BroadcastAdd(must(G.Add(must(G.Mul(x, w)), must(G.Mul(h, u)))), b, nil, rows))))
		}
	}
	in, forget, out, fresh := gate("i", G.Sigmoid), gate("f", G.Sigmoid), gate("o", G.Sigmoid), gate("c", G.Tanh)
	sequence := m.normal("x", 0, 1, steps, batch, inputs)
	h, c := m.normal("h", 0, 0, batch, hidden), m.normal("c", 0, 0, batch, hidden)
	losses := make(G.Nodes, steps)
	for t := range steps {
		x := must(G.Slice(sequence, G.S(t)))
		c = must(G.Add(must(G.HadamardProd(forget(x, h), c)), must(G.HadamardProd(in(x, h), fresh(x, h)))))
		h = must(G.HadamardProd(out(x, h), must(G.Tanh(c))))
		losses[t] = squaredError(h, m.normal(fmt.Sprint("y", t), 0.3, 0.1, batch, hidden))
	}
	return m.finish(must(G.ReduceAdd(losses)))
}

// Norm is a block on a batch of 256 rows of 512: layer normalisation, then an activation in which one half
// of the features gates the other, then a projection to 8 outputs.
func Norm(g *G.ExprGraph) (*Model, error) {
	const batch, width, outputs = 256, 512, 8
	m := newModel(g)
	x := must(G.BroadcastAdd(m.normal("x", 1, 2, batch, width), m.weight("offset", 0, 0.1, 1, width), nil, rows))
	centred := must(G.BroadcastSub(x, must(G.Mean(x, 1)), nil, cols))
	variance := must(G.Mean(must(G.Square(centred)), 1))
	deviation := must(G.Sqrt(must(G.Add(variance, G.NewConstant(float32(1e-5))))))
	normal := must(G.BroadcastHadamardDiv(centred, deviation, nil, cols))
	scaled := must(G.BroadcastHadamardProd(normal, m.weight("gain", 1, 0.1, 1, width), nil, rows))
	shifted := must(G.BroadcastAdd(scaled, m.weight("bias", 0, 0.1, 1, width), nil, rows))
	// Gorgonia would take the columns 0:256 and 256:512 for one slice.
	halves := must(G.Reshape(shifted, tensor.Shape{batch, 2, width / 2}))
	value, gate := must(G.Slice(halves, nil, G.S(0))), must(G.Slice(halves, nil, G.S(1)))
	gated := must(G.HadamardProd(value, must(G.HadamardProd(gate, must(G.Sigmoid(gate))))))
	y := must(G.Mul(must(G.Add(value, gated)), m.matrix("w", width/2, outputs)))
	return m.finish(squaredError(y, m.normal("y", 0, 1, batch, outputs)))
}
