package ops_test

import (
	"context"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

func vector(g *G.ExprGraph, name string, values ...float32) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithBacking(values)), G.WithName(name))
}

func run(g *G.ExprGraph) {
	vm := G.NewTapeMachine(g)
	defer vm.Close()
	check(vm.RunAll())
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleFloorDiv() {
	g := G.NewGraph()
	x := vector(g, "x", -7, 1, 7)
	quotient := G.Must(ops.FloorDiv(x, ops.Scalar(g, 2)))
	remainder := G.Must(ops.Remainder(x, ops.Scalar(g, 2)))
	run(g)
	fmt.Println(quotient.Value().Data(), remainder.Value().Data())
	// Output: [-4 0 3] [1 1 1]
}

func ExampleFuse() {
	g := G.NewGraph()
	x, w := vector(g, "x", 3, 0), vector(g, "w", 4, 2)
	length := G.Must(G.Sqrt(G.Must(G.Add(G.Must(G.Square(x)), G.Must(G.Square(w))))))
	cost := G.Must(G.Mean(length))
	_, err := G.Grad(cost, w)
	check(err)
	_, err = ops.Fuse(g) // the one new line
	check(err)
	run(g)
	fmt.Println(cost.Value(), w.Deriv().Value().Data()) // 3.5 [0.4 0.5]
	// Output: 3.5 [0.4 0.5]
}

func ExampleShortTape() {
	g := G.NewGraph()
	y := G.Must(G.Neg(G.Must(G.Square(vector(g, "x", 3, 5)))))
	_, err := ops.Fuse(g)
	check(err)
	vm := G.NewTapeMachine(g, ops.ShortTape())
	defer vm.Close()
	check(vm.RunAll())
	fmt.Println(y.Value().Data())
	// Output: [-9 -25]
}

func matrix(rows, cols int, values ...float32) *tensor.Dense {
	return tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(values))
}

func ExampleCompile() {
	g, ctx, batch := G.NewGraph(), context.Background(), matrix(2, 2, 1, 2, 3, 4)
	x := G.NewMatrix(g, G.Float32, G.WithShape(2, 2), G.WithName("x"))
	w := G.NodeFromAny(g, matrix(2, 1, 10, 1), G.WithName("w"))
	prediction := G.Must(G.Mul(x, w))
	_, err := G.Grad(G.Must(G.Sum(prediction)), w)
	check(err)

	predict, err := ops.Compile(G.Nodes{x}, G.Nodes{prediction})
	check(err)
	outputs, err := predict.Run(ctx, batch)
	check(err)
	fmt.Println(outputs[0].Data())
	// Output: [12 34]
}

func ExampleJIT() {
	weights := matrix(2, 1, 10, 1)
	predict := ops.JIT(func(g *G.ExprGraph, inputs ...*G.Node) (G.Nodes, error) {
		y, err := G.Mul(inputs[0], G.NodeFromAny(g, weights, G.WithName("w")))
		return G.Nodes{y}, err
	}, ops.Frozen())

	for _, batch := range []tensor.Tensor{matrix(2, 2, 1, 2, 3, 4), matrix(3, 2, 1, 2, 3, 4, 5, 6)} {
		outputs, err := predict.Run(context.Background(), batch)
		check(err)
		fmt.Println(outputs[0].Data())
	}
	// Output:
	// [12 34]
	// [12 34 56]
}

func ExampleReplace() {
	g := G.NewGraph()
	x, y := vector(g, "x", 3, 5), vector(g, "y", 4, 12)
	length := G.Must(G.Sqrt(G.Must(G.Add(G.Must(G.Square(x)), G.Must(G.Square(y))))))
	G.Must(G.Exp(G.Must(G.HadamardDiv(x, length))))
	report, err := ops.Replace(g, ops.Skip("exp"))
	check(err)
	fmt.Println(report)
	// Output:
	// 2 nodes swapped, 0 regions fused, 3 nodes dropped, 1 left
	// swapped  1  div: now div
	// swapped  1  sqrt: now hypot
	// dropped  2  square: part of hypot
	// dropped  1  add: part of hypot
	// left     1  exp: skipped on request
}

func ExampleProfile() {
	g := G.NewGraph()
	G.Must(G.Tanh(G.Must(G.Exp(vector(g, "x", 3, 5)))))
	_, err := ops.Fuse(g)
	check(err)
	vm := G.NewTapeMachine(g)
	defer vm.Close()

	timings, err := ops.Profile(vm.RunAll)
	check(err)
	log.Print(timings)
	fmt.Println(timings.Steps[0].Work)
	// Output: map{exp tanh} [2]
}

func ExampleDefine() {
	x, slope := ops.Arg(0), ops.Arg(1)
	leaky, err := ops.Define("leaky", ops.Where(ops.Call("lt", x, ops.Const(0)), x.Mul(slope), x))
	check(err)

	g := G.NewGraph()
	input := vector(g, "x", -4, 2)
	y := G.Must(leaky.Apply(input, ops.Scalar(g, 0.25)))
	grads, err := G.Grad(G.Must(G.Sum(y)), input)
	check(err)
	run(g)
	fmt.Println(y.Value().Data(), grads[0].Value().Data())
	// Output: [-1 2] [0.25 1]
}

func ExampleRegister() {
	x := ops.Arg(0)
	softplus, err := ops.Define("safe_softplus", ops.Call("softplus", x))
	check(err)
	check(ops.Register(ops.Call("log", ops.Call("exp", x).Add(ops.Const(1))), softplus))

	g := G.NewGraph()
	y := G.Must(G.Log(G.Must(G.Add(G.NewConstant(float32(1)), G.Must(G.Exp(vector(g, "x", 100, 200)))))))
	_, err = ops.Replace(g)
	check(err)
	run(g)
	fmt.Println(y.Op(), y.Value().Data()) // stock gives +Inf
	// Output: safe_softplus [100 200]
}
