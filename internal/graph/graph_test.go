package graph

import (
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
)

// number is a vertex that multiplies its operands. The last is a constant if it stops.
type number struct {
	value, gradient float64
	operands        []*number
	stops           bool
}

func (n *number) Operands() []*number { return n.operands }
func (n *number) Passes() []bool      { return []bool{true, !n.stops}[:len(n.operands)] }

func product(a, b *number) *number {
	return &number{value: a.value * b.value, operands: []*number{a, b}}
}

type numbers struct{}

func (numbers) Complete(n *number, sum float64) (float64, error) {
	n.gradient = sum
	return sum, nil
}

func (numbers) Terms(n *number, gradient float64, _ []bool) ([]float64, error) {
	return []float64{gradient * n.operands[1].value, gradient * n.operands[0].value}, nil
}

func (numbers) First(_ *number, term float64) (float64, error)    { return term, nil }
func (numbers) Add(_ *number, sum, term float64) (float64, error) { return sum + term, nil }

func TestBackwardAddsUpEveryPathThatPasses(t *testing.T) {
	x, y := &number{value: 3}, &number{value: 5}
	square, unwanted := product(x, x), product(y, y)
	cube, unused := product(square, x), product(square, y)
	scaled := product(cube, unwanted)
	cost := product(scaled, square)
	cost.stops = true
	path := Path([]*number{x, y, square, unwanted, cube, unused, scaled, cost}, cost, func(n *number) bool { return n == x })
	if !slices.Equal(path, []*number{cost, scaled, cube, square, x}) {
		t.Fatalf("the path has %d nodes", len(path))
	}
	if err := Backward(path, 1.0, numbers{}); err != nil || x.gradient != 3*9*25*9 || y.gradient != 0 {
		t.Errorf("the gradients are %v and %v: %v", x.gradient, y.gradient, err)
	}
}

// sums returns (a + b) + c, and the broadcast of a + b. Only c is a matrix.
func sums() *Graph {
	g, row, matrix := new(Graph), array.Spec{Type: dtype.Float32, Shape: []int{3}}, array.Spec{Type: dtype.Float32, Shape: []int{4, 3}}
	p, _ := expr.Formula(dtype.Float32, 2, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Add(x[1])} })
	add := func(out array.Spec, x, y Value) Value {
		in, rank := []array.Spec{g.Spec(x), g.Spec(y)}, len(out.Shape)
		op := lower.NewPointwise(lower.Named("add"), p, out.Shape, in, []array.Axes{array.Aligned(in[0].Shape, rank), array.Aligned(in[1].Shape, rank)})
		return g.Add(Node{Op: NewOp(op), Operands: []Value{x, y}})
	}
	both := add(row, g.AddInput(Input{Spec: row}), g.AddInput(Input{Spec: row}))
	g.Outputs = []Output{{Node: add(matrix, both, g.AddInput(Input{Spec: matrix})).Index}, {Node: add(matrix, both, both).Index}}
	return g
}

func TestConstantsAreFoldedUnlessTheyGrow(t *testing.T) {
	g := sums()
	constants := g.Constants([]bool{true, true, false})
	if !slices.Equal(constants, []bool{true, false, false}) {
		t.Fatalf("got %v", constants)
	}
	part, sources := g.Part(g.Outputs[:1], constants)
	if len(part.Nodes) != 1 || !slices.Equal(sources, []Value{{false, 0}, {true, 2}}) {
		t.Errorf("the rest has %d nodes, and reads %v", len(part.Nodes), sources)
	}
}

func TestAKeyTellsGraphsApart(t *testing.T) {
	if one, other := sums(), sums(); one.Key() != other.Key() {
		t.Error("two graphs that are built alike have other keys")
	}
	for name, change := range map[string]func(*Graph){
		"operand":   func(g *Graph) { slices.Reverse(g.Nodes[0].Operands) },
		"op":        func(g *Graph) { g.Nodes[1].Op = g.Nodes[2].Op },
		"stage":     func(g *Graph) { g.Nodes[2].Stage++ },
		"layout":    func(g *Graph) { g.Inputs[2].Strides[0]++ },
		"output":    func(g *Graph) { g.Outputs[0].Copied = true },
		"precision": func(g *Graph) { g.Precision++ },
	} {
		g := sums()
		if change(g); g.Key() == sums().Key() {
			t.Errorf("another %s has the same key", name)
		}
	}
}
