//go:build !cuda

package graph

import (
	"fmt"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/ops"
)

// With ops.ShortTape, a machine of a fused graph loses the instructions of its inner nodes. Nothing else may show it.

func TestAWarmTapeDoesNotGrowWithTheModel(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		var lengths []int
		for _, steps := range []int{5, 20} {
			w := get(workloads.New(workloads.LSTM{Batch: 5, Steps: steps, Features: 7, Width: 10, Classes: 3}))
			get(ops.Fuse(w.Graph, d.on()))
			vm := G.NewTapeMachine(w.Graph, G.BindDualValues(w.Weights...), ops.ShortTape())
			defer vm.Close()
			compiled := vm.Prog()
			whole := linesOf(compiled)
			for range 3 {
				runAgain(t, vm)
			}
			if lengths = append(lengths, linesOf(vm.Prog())); linesOf(compiled) != whole {
				t.Error("the compiled program has changed, which other machines may share")
			}
		}
		if lengths[0] != lengths[1] {
			t.Errorf("the tapes print as %v lines", lengths)
		}
	})
}

func TestAWarmMachineCanStartToDebug(t *testing.T) {
	want := stockValues(t)
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		held, _ := layers(g)
		get(ops.Fuse(g, d.on()))
		vm := warmMachine(t, g)
		G.TraceExec()(vm)
		runAgain(t, vm)
		near(t, held[2].Value(), want[2], 1e-14)

		g = G.NewGraph()
		must(G.Tanh(must(G.Exp(variable(g, dense([]float32{1, 200}))))))
		get(ops.Fuse(g, d.on()))
		vm = warmMachine(t, g)
		G.WithInfWatch()(vm)
		vm.Reset()
		if err := vm.RunAll(); err == nil || !strings.Contains(err.Error(), "Inf found") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAWarmMachineLeavesNoOldValueBehind(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, f64(1, 2))
		square := must(G.Square(x))
		sum := must(G.Sum(must(G.Neg(square))))
		get(ops.Fuse(g, d.on()))
		vm := warmMachine(t, g)
		run(t, g.SubgraphRoots(square))
		equal(t, square.Value(), 1, 4)
		ok(t, G.Let(x, f64(3, 4)))
		runAgain(t, vm)
		equal(t, sum.Value(), -25)
		notKept(t, square)

		G.Read(square, new(G.Value))
		runAgain(t, vm)
		equal(t, square.Value(), 9, 16)
	})
}

func TestAWarmMachineOutlastsChangesToItsGraph(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		g := G.NewGraph()
		x := variable(g, dense([]float64{1, 2, 3, 4, 5, 6}, 3, 2))
		inner, kept := must(G.Slice(must(G.Square(x)), G.S(0))), must(G.Slice(must(G.Cube(x)), G.S(1)))
		negated := must(G.Neg(must(G.Add(inner, kept))))
		sum := must(G.Sum(negated))
		get(ops.Fuse(g, d.on(), ops.Keep(kept)))
		var read G.Value
		G.Read(negated, &read)
		vm := warmMachine(t, g)
		for _, change := range []func(){
			func() { ok(t, G.UnsafeLet(inner, G.S(2))) },
			func() { get(G.Grad(sum, x)) },
			func() { get(ops.Fuse(g, d.on())) },
		} {
			change()
			for range 3 {
				runAgain(t, vm)
				equal(t, read, -52, -100)
				equal(t, kept.Value(), 27, 64)
				equal(t, sum.Value(), -152)
			}
		}
	})
}

// linesOf counts the lines of a printed program that come before its list of all nodes.
func linesOf(program fmt.Stringer) int {
	tape, _, _ := strings.Cut(program.String(), "Node:instructions map")
	return strings.Count(tape, "\n")
}
