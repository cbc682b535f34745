package ops_test

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// show runs the graph of some nodes, and prints their elements.
func show(nodes ...*G.Node) {
	run(nodes[0].Graph())
	for _, n := range nodes {
		fmt.Println(n.Value().Data())
	}
}

// table adds the matrix of 1 to 6, in two rows.
func table(g *G.ExprGraph) *G.Node {
	return G.Must(ops.Variable(g, matrix(2, 3, 1, 2, 3, 4, 5, 6), "table"))
}

func indices(g *G.ExprGraph, values ...int) *G.Node {
	return G.Must(ops.Variable(g, tensor.New(tensor.WithBacking(values)), "indices"))
}

// Operands broadcast, so a vector goes with each row.
func ExampleAdd() {
	g := G.NewGraph()
	sum := G.Must(ops.Add(table(g), vector(g, "bias", 10, 20, 30)))
	show(sum, G.Must(ops.Clamp(sum, nil, ops.Scalar(g, 25))))
	// Output:
	// [11 22 33 14 25 36]
	// [11 22 25 14 25 25]
}

func ExampleSelect() {
	g := G.NewGraph()
	x := vector(g, "x", -1, 2, 5)
	inside := G.Must(ops.And(G.Must(ops.Gt(x, ops.Scalar(g, 0), false)), G.Must(ops.Lt(x, ops.Scalar(g, 3), false))))
	show(inside, G.Must(ops.Select(inside, x, ops.Scalar(g, 0))))
	// Output:
	// [false true false]
	// [0 2 0]
}

func ExampleErf() {
	g := G.NewGraph()
	y := G.Must(ops.Erf(vector(g, "x", -1, 0, 2)))
	run(g)
	fmt.Printf("%.4f\n", y.Value().Data())
	// Output: [-0.8427 0.0000 0.9953]
}

func ExampleGELU() {
	g := G.NewGraph()
	x := vector(g, "x", -1, 2)
	exact, asInGPT2 := G.Must(ops.GELU(x)), G.Must(ops.GELU(x, ops.ByTanh()))
	run(g)
	fmt.Printf("%.4f %.4f\n", exact.Value().Data(), asInGPT2.Value().Data())
	// Output: [-0.1587 1.9545] [-0.1588 1.9546]
}

func ExampleSum() {
	x := table(G.NewGraph())
	rows := G.Must(ops.Sum(x, ops.Along(-1), ops.KeepAxes()))
	fmt.Println(rows.Shape())
	show(rows, G.Must(ops.Mean(x)), G.Must(ops.ArgMax(x, ops.Along(0))))
	// Output:
	// (2, 1)
	// [6 15]
	// 3.5
	// [1 1 1]
}

func ExampleCumSum() {
	show(G.Must(ops.CumSum(table(G.NewGraph()), -1)))
	// Output: [1 3 6 4 9 15]
}

func ExampleTopK() {
	largest, places, err := ops.TopK(vector(G.NewGraph(), "scores", 2, 9, 4, 7), 2, 0)
	check(err)
	show(largest, places)
	// Output:
	// [9 7]
	// [1 3]
}

func ExampleEmbedding() {
	g := G.NewGraph()
	show(G.Must(ops.Embedding(indices(g, 1, 1, 0), table(g))))
	// Output: [4 5 6 4 5 6 1 2 3]
}

func ExamplePermute() {
	turned := G.Must(ops.Permute(table(G.NewGraph()), 1, 0))
	show(turned, G.Must(ops.Pad(turned, []int{0, 1})))
	// Output:
	// [1 4 2 5 3 6]
	// [1 4 0 2 5 0 3 6 0]
}

func ExampleArange() {
	g := G.NewGraph()
	show(G.Must(ops.Arange(g, tensor.Int, 0, 10, 3)), G.Must(ops.Linspace(g, tensor.Float32, 0, 1, 5)))
	// Output:
	// [0 3 6 9]
	// [0 0.25 0.5 0.75 1]
}

// A class of weight 0 is never drawn.
func ExampleMultinomial() {
	show(G.Must(ops.Multinomial(vector(G.NewGraph(), "weights", 0, 0, 1), 3, ops.WithReplacement())))
	// Output: [2 2 2]
}

// A weight has a row for each output, as in PyTorch.
func ExampleLinear() {
	g := G.NewGraph()
	x, weight := vector(g, "x", 1, 0, -1), table(g)
	show(G.Must(ops.Linear(x, weight, vector(g, "bias", 10, 20))), G.Must(ops.Einsum("oi,i->o", weight, x)))
	// Output:
	// [8 18]
	// [-2 -2]
}

func ExampleResize() {
	image := G.Must(ops.Reshape(vector(G.NewGraph(), "pixels", 0, 4), 1, 1, 1, 2))
	show(G.Must(ops.Resize(image, []int{1, 4}, ops.Linearly())))
	// Output: [0 1 3 4]
}

func ExampleLayerNorm() {
	y := G.Must(ops.LayerNorm(table(G.NewGraph()), nil, nil))
	run(y.Graph())
	fmt.Printf("%.2f\n", y.Value().Data())
	// Output: [-1.22 0.00 1.22 -1.22 0.00 1.22]
}

func ExampleLSTM() {
	const steps, batch, features, width = 5, 2, 3, 4
	g := G.NewGraph()
	variable := func(name string, shape ...int) *G.Node { return G.Must(ops.Variable(g, waves(shape...), name)) }
	layer := ops.RecurrentWeights{Input: variable("weight_ih", 4*width, features), Hidden: variable("weight_hh", 4*width, width)}
	y, hidden, _, err := ops.LSTM(variable("x", steps, batch, features), nil, nil, []ops.RecurrentWeights{layer})
	check(err)
	fmt.Println(y.Shape(), hidden.Shape())
	// Output: (5, 2, 4) (1, 2, 4)
}

func ExampleCrossEntropy() {
	g := G.NewGraph()
	loss := G.Must(ops.CrossEntropy(table(g), indices(g, 2, 0)))
	run(g)
	fmt.Printf("%.4f\n", loss.Value().Data())
	// Output: 1.4076
}

// The gradient is [6 8], which clipping brings to a norm of 1.
func ExampleFuseSolver() {
	g := G.NewGraph()
	w := vector(g, "w", 3, 4)
	_, err := ops.Grad(G.Must(ops.Sum(G.Must(G.Square(w)))), w)
	check(err)
	solver := ops.FuseSolver(G.NewVanillaSolver(G.WithLearnRate(1)), ops.ClipNorm(1))
	run(g)
	check(solver.Step(G.NodesToValueGrads(G.Nodes{w})))
	fmt.Printf("%.2f\n", w.Value().Data())
	// Output: [2.40 3.20]
}
