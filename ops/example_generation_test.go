package ops_test

import (
	"context"
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// All keys are equal here, so each step gives the mean of the values so far.
func ExampleUpdateSliceInPlace() {
	const capacity = 4096
	g, must, ctx := G.NewGraph(), G.Must, context.Background()
	zeros := func(length int) *tensor.Dense {
		return tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1, length, 2))
	}
	input := func(name string, like tensor.Tensor) *G.Node { return must(ops.Variable(g, like, name)) }
	keyCache, valueCache, now := zeros(capacity), zeros(capacity), []int64{0}
	at := tensor.New(tensor.WithBacking(now))
	v, position, pastKeys, pastValues := input("v", zeros(1)), input("position", at), input("keys", keyCache), input("values", valueCache)
	q, k := v, must(ops.ZerosLike(v))

	keys := must(ops.UpdateSliceInPlace(pastKeys, -2, position, k))
	values := must(ops.UpdateSliceInPlace(pastValues, -2, position, v))
	y := must(ops.Attention(q, keys, values, ops.Lengths(must(ops.Add(position, ops.Scalar(g, 1))))))

	step, err := ops.Compile(G.Nodes{v, position, pastKeys, pastValues}, G.Nodes{y}, ops.Frozen())
	check(err)
	for ; now[0] < 3; now[0]++ {
		next := tensor.New(tensor.WithShape(1, 1, 2), tensor.WithBacking([]float32{float32(now[0]), 10}))
		outputs, err := step.Run(ctx, next, at, keyCache, valueCache)
		check(err)
		fmt.Println(outputs[0].Data())
	}
	// Output:
	// [0 10]
	// [0.5 10]
	// [1 10]
}

// A gradient penalty, for a critic whose score is the sum of w × x².
func ExampleGrad_twice() {
	g, must := G.NewGraph(), G.Must
	x, w := vector(g, "x", 1, 2), vector(g, "w", 3, 4)
	score := must(ops.Sum(must(ops.Mul(w, must(G.Square(x))))))

	slopes, err := ops.Grad(score, x)
	check(err)
	penalty := must(ops.Sum(must(G.Square(slopes[0]))))
	gradients, err := ops.Grad(penalty, w)

	check(err)
	machine := G.NewTapeMachine(g)
	defer machine.Close()
	check(machine.RunAll())
	fmt.Println(gradients[0].Value().Data())
	// Output: [24 128]
}
