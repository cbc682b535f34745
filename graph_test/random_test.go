package graph

import (
	"flag"
	"os"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil { // a default: the command line is parsed later
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// move adds nodes to a graph of matrices of one shape, given two of its nodes. Every move is smooth and keeps values
// moderate, and none meets a case in which stock Gorgonia is wrong.
type move func(a, b *G.Node) *G.Node

func constant(like *G.Node, v float64) *G.Node {
	if like.Dtype() == tensor.Float32 {
		return G.NewConstant(float32(v))
	}
	return G.NewConstant(v)
}

func positive(n *G.Node) *G.Node { return must(G.Add(must(G.Square(n)), constant(n, 1.5))) }

var moves = []move{
	func(a, b *G.Node) *G.Node { return must(G.Add(a, b)) },
	func(a, b *G.Node) *G.Node { return must(G.Sub(a, must(G.Sin(b)))) },
	func(a, b *G.Node) *G.Node { return must(G.HadamardProd(must(G.Tanh(a)), b)) },
	func(a, b *G.Node) *G.Node { return must(G.HadamardDiv(a, positive(b))) },
	func(a, _ *G.Node) *G.Node { return must(G.Sigmoid(a)) },
	func(a, _ *G.Node) *G.Node { return must(G.Log(positive(a))) },
	func(a, _ *G.Node) *G.Node { return must(G.Exp(must(G.Cos(a)))) },
	func(a, _ *G.Node) *G.Node { return must(G.HadamardProd(constant(a, -0.75), a)) },
	func(a, _ *G.Node) *G.Node { return must(G.Transpose(must(G.Sin(must(G.Transpose(a)))))) },
	func(a, b *G.Node) *G.Node {
		square := must(G.Mul(must(G.Sigmoid(a)), must(G.Transpose(must(G.Tanh(b))))))
		return must(G.Mul(must(G.Tanh(square)), must(G.Sigmoid(b))))
	},
	func(a, b *G.Node) *G.Node {
		h, _ := magnitude(a, must(G.Exp(must(G.Tanh(b)))))
		return h
	},
	func(a, _ *G.Node) *G.Node { // on a variable, which no rounding takes across the threshold
		return must(G.HadamardProd(must(G.Lt(a.Graph().Inputs()[0], constant(a, 0.3125), true)), a))
	},
	func(a, b *G.Node) *G.Node {
		return must(G.BroadcastAdd(a, must(G.Mean(b, 0)), nil, []byte{0}))
	},
	func(a, b *G.Node) *G.Node {
		return must(G.BroadcastHadamardDiv(a, must(G.Sum(positive(b), 1)), nil, []byte{1}))
	},
	func(a, b *G.Node) *G.Node { return must(G.Sub(a, must(G.Mean(must(G.Sigmoid(b)))))) },
}

// randomGraph compares a random graph's values and gradients: stock, replaced and fused.
func randomGraph(t *rapid.T) {
	shape := rapid.SliceOfN(rapid.SampledFrom([]int{2, 3, 5, 17}), 2, 2).Draw(t, "shape")
	dt := rapid.SampledFrom([]tensor.Dtype{tensor.Float64, tensor.Float32}).Draw(t, "dtype")
	seed := rapid.Uint64().Draw(t, "values")
	withGradients := rapid.Bool().Draw(t, "gradients")
	choices := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 1000), 3, 3), 1, 14).Draw(t, "moves")
	ok(t, opstest.Check(func(g *G.ExprGraph) (G.Nodes, error) {
		x, y := variable(g, get(ops.Convert(uniform(seed, -2, 2, shape...), dt))), variable(g, get(ops.Convert(uniform(seed+1, -2, 2, shape...), dt)))
		nodes := G.Nodes{x, y}
		for _, c := range choices {
			recent := func(i int) *G.Node { return nodes[len(nodes)-1-i%min(len(nodes), 4)] }
			nodes = append(nodes, moves[c[0]%len(moves)](recent(c[1]), recent(c[2])))
		}
		last := must(G.Add(must(G.HadamardProd(nodes[len(nodes)-1], x)), y))
		if !withGradients {
			return G.Nodes{last}, nil
		}
		cost := must(G.Mean(must(G.Square(last))))
		_, err := G.Grad(cost, x, y)
		return G.Nodes{cost}, err
	}, opstest.Strict()))
}

func TestRandomGraphs(t *testing.T) { rapid.Check(t, randomGraph) }

func FuzzGraphPasses(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(uniform(seed, 0, 1, 256).Raw)
	}
	f.Fuzz(rapid.MakeFuzz(randomGraph))
}
