package checkpoint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

// A run that stops after two steps, and goes on in a new graph.
func Example() {
	folder := get(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "run.safetensors")
	for _, steps := range []int{2, 4} {
		g, step := G.NewGraph(), 0
		w, bias := get(ops.Variable(g, dense([]float32{3, 4}), "w")), get(ops.Variable(g, dense([]float32{1, 1}), "bias"))
		weights, biases := G.Nodes{w, bias}, G.Nodes{bias}
		get(ops.Grad(get(ops.Sum(get(G.Square(get(ops.Add(w, bias)))))), weights...))
		get(ops.Fuse(g))
		machine, model := G.NewTapeMachine(g), G.NodesToValueGrads(weights)

		solver := ops.FuseSolver(G.NewAdamW(), ops.ClipNorm(1), ops.WeightDecay(0.1), ops.Group(biases, ops.WeightDecay(0)))

		if _, err := os.Stat(path); err == nil {
			metadata, err := checkpoint.Load(path, weights, checkpoint.Solver(solver))
			check(err)
			step, err = strconv.Atoi(metadata["step"])
			check(err)
		}
		for ; step < steps; step++ {
			machine.Reset()
			check(machine.RunAll())
			check(solver.Set(G.WithLearnRate(1 / float64(1+step))))
			check(solver.Step(model))
			fmt.Printf("step %d has a norm of %.2f\n", step, get(solver.Norm()))
		}
		check(checkpoint.Save(path, weights, checkpoint.Solver(solver), checkpoint.Metadata(map[string]string{"step": strconv.Itoa(step)})))
		check(machine.Close())
	}
	// Output:
	// step 0 has a norm of 18.11
	// step 1 has a norm of 8.79
	// step 2 has a norm of 4.51
	// step 3 has a norm of 2.08
}

func ExampleLoad_published() {
	folder := "testdata/sharded"
	weights := G.Nodes{G.NewMatrix(G.NewGraph(), tensor.Float32, G.WithShape(12, 4), G.WithName("wte.weight"))}

	_, err := checkpoint.Load(folder, weights, checkpoint.Rename(func(name string) string { return strings.TrimPrefix(name, "transformer.") }))

	fmt.Println(weights[0].Value().Shape(), err)
	// Output: (12, 4) <nil>
}
