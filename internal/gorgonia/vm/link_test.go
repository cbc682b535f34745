//go:build cuda

package vm

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

func TestTheMachineCallsCUDADo(t *testing.T) {
	if _, err := BuildDevice(); err != nil {
		t.Skipf("skipped: it needs a GPU: %.80s", err)
	}
	g := G.NewGraph()
	a, b := vector(g, "a", 3, 12), vector(g, "b", 4, 5)
	hypot := Add(binary(t, "hypot", a), a, b)
	div := Add(binary(t, "div", a), hypot, b)
	lt := Add(binary(t, "lt", a), div, b)
	Add(binary(t, "mul", a), lt, hypot)
	machine := G.NewTapeMachine(g)
	defer machine.Close()
	for run := 1; run <= 3; run++ {
		ok(t, machine.RunAll())
		machine.Reset()
		tape, err := private.NewTape(machine)
		ok(t, err)
		// On this tape the machine can reach an Op by CUDADo alone.
		var called []string
		for _, op := range tape.Ops() {
			if op, ours := op.(*Op); ours && op.member.handedIn == run {
				called = append(called, op.String())
			}
		}
		if !slices.Equal(called, []string{"hypot", "div", "lt"}) {
			t.Fatalf("in run %d the machine has called %v", run, called)
		}
		for n, want := range map[*G.Node][]float64{hypot: {5, 13}, div: {1.25, 2.6}, lt: {1, 1}} {
			if value.ResidentOf(n.Value()) == nil {
				t.Errorf("the value of %v is not on the GPU", n)
			}
			holds(t, n, want...)
		}
	}
}
