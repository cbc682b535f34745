package solver

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// parameter is a weight outside any graph.
type parameter struct{ value, gradient *tensor.Dense }

func (p parameter) Value() G.Value         { return p.value }
func (p parameter) Grad() (G.Value, error) { return p.gradient, nil }

func newParameter() parameter {
	return parameter{tensor.New(tensor.WithBacking([]float64{1, -2, 3})), tensor.New(tensor.WithBacking(make([]float64, 3)))}
}

// descend takes a step on the sum of the squares.
func (p parameter) descend(t *testing.T, s G.Solver) {
	for i, v := range p.value.Float64s() {
		p.gradient.Float64s()[i] += 2 * v
	}
	if err := s.Step([]G.ValueGrad{p}); err != nil {
		t.Fatal(err)
	}
}

func TestEachWeightFollowsTheStockRuleWithAStateOfItsOwn(t *testing.T) {
	for name, stock := range map[string]func() G.Solver{
		"vanilla":  func() G.Solver { return G.NewVanillaSolver(G.WithLearnRate(0.1), G.WithClip(3)) },
		"momentum": func() G.Solver { return G.NewMomentum(G.WithLearnRate(0.1)) },
		"Adam":     func() G.Solver { return G.NewAdamSolver(G.WithLearnRate(0.1)) },
	} {
		fused, err := New(stock(), Options{})
		if err != nil {
			t.Fatal(err)
		}
		got, other, want, reference := newParameter(), newParameter(), newParameter(), stock()
		for range 5 {
			got.descend(t, fused)
			other.descend(t, fused)
			other.descend(t, fused)
			want.descend(t, reference)
		}
		for i, w := range want.value.Float64s() {
			if v := got.value.Float64s()[i]; math.Abs(v-w) > 1e-12 {
				t.Errorf("%s: element %d is %v, want %v", name, i, v, w)
			}
		}
	}
}
