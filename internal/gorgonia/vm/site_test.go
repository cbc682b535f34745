//go:build !cuda

package vm

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// fused returns the nodes of a + b and of its square.
func fused(t *testing.T) (sum, square *G.Node) {
	g := G.NewGraph()
	a := vector(g, "a", 1, 2)
	sum = Add(binary(t, "add", a), a, vector(g, "b", 10, 20))
	square = Add(binary(t, "mul", a), sum, sum)
	nodes, err := private.Sorted(g)
	ok(t, err)
	Install(g, Drafts(nodes), Settings{Fuse: true})
	return sum, square
}

func TestEachTapeHasItsOwnOpsAndTheNodesKeepTheirs(t *testing.T) {
	sum, square := fused(t)
	own, tapes := sum.Op().(*Op), map[*tape]bool{}
	for range 3 {
		machine := G.NewTapeMachine(sum.Graph())
		tapes[own.site.compiling] = true
		_ = sum.Graph().ToDot() // which asks some of the compiler's questions
		if ok(t, machine.RunAll()); sum.Op() != G.Op(own) || len(own.site.lent) > 0 {
			t.Fatal("a loan has not ended")
		}
		if holds(t, square, 121, 484); !isPlaceholder(sum.Value()) {
			t.Fatal("the schedule has not run")
		}
	}
	if len(tapes) != 3 {
		t.Errorf("three machines have %d tapes", len(tapes))
	}
}

func TestALoanThatWasLeftOpenDoesNoHarm(t *testing.T) {
	sum, square := fused(t)
	sum.Op().ReturnsPtr()
	sum.Op().OverwritesInput()
	ok(t, G.NewTapeMachine(sum.Graph()).RunAll())
	if holds(t, square, 121, 484); sum.Op().(*Op).tape != nil || !isPlaceholder(sum.Value()) {
		t.Errorf("the node has the op of a tape, or the value %v", sum.Value())
	}
}

func TestAClonesOpsKnowNothingOfTheGraph(t *testing.T) {
	sum, _ := fused(t)
	ok(t, G.NewTapeMachine(sum.Graph()).RunAll())
	clone := sum.Graph().Clone().(*G.ExprGraph)
	for _, n := range clone.AllNodes() {
		if op, ours := n.Op().(sited); ours && op.siteOf().attached() || isPlaceholder(n.Value()) {
			t.Errorf("%v leads back to the graph", n)
		}
	}
	if !sum.Op().(*Op).site.attached() || !isPlaceholder(sum.Value()) {
		t.Error("the graph has not got its own op and value back")
	}
}

func TestAnOpIsBuiltForOneShape(t *testing.T) {
	a := vector(G.NewGraph(), "a", 1, 2)
	if _, err := binary(t, "add", a).Do(a.Value(), vector(a.Graph(), "longer", 1, 2, 3).Value()); err == nil {
		t.Error("it took an operand of another shape")
	}
}
