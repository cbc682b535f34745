package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

const width, batch, steps = 32, 128, 600

// model has the weights of two layers, each with its bias. Every graph that it builds shares them.
type model struct {
	weights [4]*tensor.Dense
	random  *rand.Rand
}

func newModel() *model {
	m := &model{random: rand.New(rand.NewPCG(1, 2))}
	m.weights = [...]*tensor.Dense{m.noise(2, width), m.noise(1, width), m.noise(width, 1), m.noise(1, 1)}
	return m
}

func (m *model) noise(rows, cols int) *tensor.Dense {
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(m.random.NormFloat64())
	}
	return tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(values))
}

// forward returns the probabilities for a matrix of points, and the weights' variables.
func (m *model) forward(points *G.Node) (inside *G.Node, w G.Nodes) {
	for i, t := range m.weights {
		w = append(w, G.NodeFromAny(points.Graph(), t, G.WithName(fmt.Sprint("w", i))))
	}
	linear := func(x, weights, bias *G.Node) *G.Node {
		return G.Must(G.BroadcastAdd(G.Must(G.Mul(x, weights)), bias, nil, []byte{0}))
	}
	return G.Must(G.Sigmoid(linear(G.Must(G.Tanh(linear(points, w[0], w[1]))), w[2], w[3]))), w
}

// build is for ops.JIT.
func (m *model) build(_ *G.ExprGraph, inputs ...*G.Node) (G.Nodes, error) {
	inside, _ := m.forward(inputs[0])
	return G.Nodes{inside}, nil
}

func (m *model) train() error {
	g := G.NewGraph()
	points := G.NewMatrix(g, G.Float32, G.WithShape(batch, 2), G.WithName("points"))
	labels := G.NewMatrix(g, G.Float32, G.WithShape(batch, 1), G.WithName("labels"))
	inside, weights := m.forward(points)
	if _, err := G.Grad(G.Must(G.Mean(G.Must(G.BinaryXent(inside, labels)))), weights...); err != nil {
		return err
	}
	_, err := ops.Fuse(g)
	solver := ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(0.03)))
	vm := G.NewTapeMachine(g, G.BindDualValues(weights...), ops.ShortTape())
	defer vm.Close()
	for step := 0; step < steps && err == nil; step++ {
		x, y := m.sample()
		vm.Reset()
		err = errors.Join(G.Let(points, x), G.Let(labels, y), vm.RunAll(), solver.Step(G.NodesToValueGrads(weights)))
	}
	return err
}

func (m *model) sample() (points, labels *tensor.Dense) {
	points, labels = m.noise(batch, 2), tensor.New(tensor.Of(G.Float32), tensor.WithShape(batch, 1))
	for i := range batch {
		if x, y := points.GetF32(2*i), points.GetF32(2*i+1); x*x+y*y < 1 {
			labels.SetF32(i, 1)
		}
	}
	return points, labels
}
