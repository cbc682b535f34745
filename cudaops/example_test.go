package cudaops_test

import (
	"context"
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/eager"
)

// These examples need a GPU, so go test only compiles them.

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleOpen() {
	g := G.NewGraph()
	w := G.NewVector(g, G.Float32, G.WithShape(2), G.WithName("w"), G.WithInit(G.Ones()))
	weights := G.Nodes{w}
	_, err := G.Grad(G.Must(G.Sum(G.Must(G.Square(w)))), weights...)
	check(err)

	gpu, err := cudaops.Open(0)
	check(err)
	defer gpu.Close()
	check(gpu.Move(weights...))
	_, err = ops.Fuse(g, ops.On(gpu))
	check(err)
	solver := ops.FuseSolver(G.NewAdamSolver())

	vm := G.NewTapeMachine(g, G.BindDualValues(weights...))
	defer vm.Close()
	for range 100 {
		check(vm.RunAll())
		check(solver.Step(G.NodesToValueGrads(weights)))
		vm.Reset()
	}
	fmt.Println(w.Value())
}

func ExampleJoin() {
	g, ctx := G.NewGraph(), context.Background()
	w := G.NewVector(g, G.Float32, G.WithShape(2), G.WithName("w"), G.WithInit(G.Gaussian(0, 1)))
	weights := G.Nodes{w}
	_, err := ops.Grad(G.Must(G.Sum(G.Must(G.Square(w)))), weights...)
	check(err)

	world, err := cudaops.Join(ctx)
	check(err)
	defer world.Close()
	check(world.Move(weights...))
	_, err = ops.Fuse(g, ops.Across(world))

	check(err)
	vm, solver := G.NewTapeMachine(g), ops.FuseSolver(G.NewAdamSolver())
	defer vm.Close()
	check(vm.RunAll())
	check(solver.Step(G.NodesToValueGrads(weights)))
	fmt.Println("rank", world.Rank(), "of", world.Size(), "has", w.Value())
}

func ExampleInto() {
	gpu, err := cudaops.Open(0)
	check(err)
	defer gpu.Close()
	state, err := gpu.Upload(tensor.New(tensor.WithBacking([]float32{8, 24})))
	check(err)

	g := G.NewGraph()
	x := G.NewVector(g, tensor.Float32, G.WithShape(2), G.WithName("x"))
	check(G.Let(x, state))
	half := G.Must(ops.Div(x, ops.Scalar(g, 2)))
	_, err = ops.Fuse(g, ops.On(gpu))
	check(err)
	check(cudaops.Into(half, state))

	vm := G.NewTapeMachine(g)
	defer vm.Close()
	for range 3 { // nothing moves between the host and the device
		check(vm.RunAll())
		vm.Reset()
	}
	fmt.Println(state.Data()) // [1 3]
}

func ExampleDevice_Upload() {
	gpu, err := cudaops.Open(0)
	check(err)
	defer gpu.Close()

	x, err := gpu.Upload(tensor.New(tensor.WithBacking([]float32{3, 0})))
	check(err)
	length, err := eager.Hypot(x, 4)
	check(err)
	fmt.Println(length.Data()) // [5 4]
}
