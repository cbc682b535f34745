//go:build cuda

package cudaops_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleInto() {
	state, err := cudaops.Upload(tensor.New(tensor.WithBacking([]float32{8, 24})))
	check(err)
	defer state.Free()

	g := G.NewGraph()
	x := G.NewVector(g, tensor.Float32, G.WithShape(2), G.WithName("x"))
	check(G.Let(x, state))
	check(cudaops.Into(G.Must(ops.Div(x, ops.Scalar(g, 2))), state))

	vm := G.NewTapeMachine(g)
	defer vm.Close()
	for range 3 { // nothing moves between the host and the device
		check(vm.RunAll())
		vm.Reset()
	}
	fmt.Println(state.Data())
	// Output: [1 3]
}
