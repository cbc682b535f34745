package opstest_test

import (
	"fmt"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

func weight(g *G.ExprGraph, name string, shape ...int) *G.Node {
	return G.NewTensor(g, G.Float32, len(shape), G.WithShape(shape...), G.WithName(name), G.WithInit(G.Gaussian(0, 1)))
}

func model(g *G.ExprGraph) (G.Nodes, error) {
	x := G.NewMatrix(g, G.Float32, G.WithShape(8, 4), G.WithName("x"), G.WithInit(G.Gaussian(0, 1)))
	w := G.NewMatrix(g, G.Float32, G.WithShape(4, 2), G.WithName("w"), G.WithInit(G.GlorotN(1)))
	cost := G.Must(G.Mean(G.Must(G.Sigmoid(G.Must(G.Mul(x, w))))))
	_, err := G.Grad(cost, w)
	return G.Nodes{cost}, err
}

func TestMyModel(t *testing.T) {
	opstest.Equivalent(t, model)
	opstest.Gradients(t, model)
	opstest.OnGPU(t, model)
}

func TestMyTraining(t *testing.T) {
	opstest.Equivalent(t, model, opstest.Steps(5, func(G.Nodes) G.Solver { return G.NewAdamSolver() }))
}

func withLayers(g *G.ExprGraph) (G.Nodes, error) {
	x, w := weight(g, "x", 8, 4), weight(g, "w", 2, 4)
	cost := G.Must(ops.Mean(G.Must(G.Sigmoid(G.Must(ops.Linear(x, w, nil))))))
	_, err := ops.Grad(cost, w)
	return G.Nodes{cost}, err
}

func TestMyRewrite(t *testing.T) {
	opstest.Alike(t, withLayers, model, opstest.Transposed("w"))
}

// classifier is the model of testdata/classifier.py.
func classifier(gelu ...ops.GELUOption) opstest.Model {
	return func(g *G.ExprGraph) (G.Nodes, error) {
		labels := G.NewVector(g, tensor.Int64, G.WithShape(8), G.WithName("labels"))
		w := G.Nodes{
			weight(g, "first.weight", 6, 4), weight(g, "first.bias", 6), weight(g, "norm.weight", 6), weight(g, "norm.bias", 6),
			weight(g, "last.weight", 3, 6), weight(g, "last.bias", 3),
		}
		hidden := G.Must(ops.GELU(G.Must(ops.LayerNorm(G.Must(ops.Linear(weight(g, "x", 8, 4), w[0], w[1])), w[2], w[3])), gelu...))
		G.WithName("hidden")(hidden)
		loss := G.Must(ops.CrossEntropy(G.Must(ops.Linear(hidden, w[4], w[5])), labels))
		_, err := ops.Grad(loss, w...)
		return G.Nodes{loss}, err
	}
}

func TestMyPort(t *testing.T) {
	opstest.Saved(t, classifier(), "testdata/classifier.safetensors")
}

func ExampleCheck() {
	err := opstest.Check(func(g *G.ExprGraph) (G.Nodes, error) {
		x := G.NodeFromAny(g, tensor.New(tensor.WithBacking([]float32{1, 4})), G.WithName("x"))
		cost := G.Must(G.Sum(G.Must(G.Log2(x))))
		_, err := G.Grad(cost, x)
		return G.Nodes{cost}, err
	}, opstest.Strict())
	fmt.Println(err)
	// Output:
	// opstest: a known correction of stock, the gradient of Log2 (docs/builtins.md): node #1, log2 of float32 (2), giving float32 (2)
	// 	at element (0) stock has 0.6931472, the correction has 1.442695; the largest magnitude is 1.44
}
