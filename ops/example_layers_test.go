package ops_test

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// waves returns a tensor of small numbers.
func waves(shape ...int) tensor.Tensor {
	t := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
	for i := range t.Float32s() {
		t.Float32s()[i] = float32(math.Sin(float64(i*i))) / 4
	}
	return t
}

func ExampleAttention() {
	const batch, tokens, heads, width, symbols = 1, 4, 2, 16, 5
	g, must := G.NewGraph(), G.Must
	var weights G.Nodes
	weight := func(name string, shape ...int) *G.Node {
		weights = append(weights, must(ops.Variable(g, waves(shape...), name)))
		return weights[len(weights)-1]
	}
	ids := must(ops.Variable(g, tensor.New(tensor.WithShape(batch, tokens), tensor.WithBacking([]int{0, 1, 2, 3})), "ids"))
	labels := must(ops.Variable(g, tensor.New(tensor.WithBacking([]int{1, 2, 3, 4})), "labels"))

	table := weight("table", symbols, width)
	x := must(ops.Embedding(ids, table))
	h := must(ops.RMSNorm(x, weight("norm", width)))
	project := func(name string) *G.Node {
		y := must(ops.Linear(h, weight(name, width, width), nil))
		return must(ops.Permute(must(ops.Reshape(y, batch, tokens, heads, -1)), 0, 2, 1, 3))
	}
	q, k, v := must(ops.Rotary(project("q"))), must(ops.Rotary(project("k"))), project("v")
	y := must(ops.Attention(q, k, v, ops.Causal()))
	x = must(ops.Add(x, must(ops.Reshape(must(ops.Permute(y, 0, 2, 1, 3)), batch, tokens, width))))
	logits := must(ops.Reshape(must(ops.Linear(x, table, nil)), -1, symbols))
	loss := must(ops.CrossEntropy(logits, labels))

	_, err := ops.Grad(loss, weights...)
	check(err)
	_, err = ops.Fuse(g)
	check(err)
	run(g)
	fmt.Printf("%.2f\n", loss.Value().Data())
	// Output: 1.78
}

func ExampleConv() {
	g, must := G.NewGraph(), G.Must
	images, filters := must(ops.Variable(g, waves(8, 3, 32, 32), "images")), must(ops.Variable(g, waves(16, 3, 3, 3), "filters"))
	x := must(ops.Conv(images, filters, nil, ops.Stride(2), ops.Padding(1)))
	x = must(ops.MaxPool(must(ops.ReLU(x)), []int{2}))
	fmt.Println(x.Shape(), must(ops.AdaptiveAvgPool(x, 1)).Shape())
	// Output: (8, 16, 8, 8) (8, 16, 1, 1)
}

func ExampleBatchNorm() {
	g := G.NewGraph()
	x := G.Must(ops.Reshape(vector(g, "x", 1, 0, 3, 4), 2, 2))
	mean, variance := vector(g, "mean", 0, 0), vector(g, "variance", 1, 1)
	G.Must(ops.BatchNorm(x, mean, variance, nil, nil, ops.Momentum(0.5)))
	run(g)
	fmt.Println(mean.Value().Data(), variance.Value().Data())
	// Output: [1 1] [1.5 4.5]
}
