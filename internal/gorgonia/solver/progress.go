package solver

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/lower"
)

// Progress is all that a solver needs to go on where another has stopped.
type Progress struct {
	Rate    float64
	Skipped int
	// Weights has those that have taken a step, if the rule keeps anything.
	Weights map[*G.Node]WeightProgress
}

// WeightProgress is the state of one weight.
type WeightProgress struct {
	Moments []backend.Value
	Steps   int
}

// Kind returns which rule the solver follows, once it has checked that it can give and take a Progress.
func (f *Fused) Kind() (lower.SolverKind, error) {
	if f.live == nil {
		return 0, f.foreign("checkpoints")
	}
	return f.live.Settings().Kind, nil
}

// Progress shares the states' memory until the next step.
func (f *Fused) Progress(weights G.Nodes) (Progress, error) {
	defer f.release()
	if err := f.readWithStates(G.NodesToValueGrads(weights)); err != nil {
		return Progress{}, err
	}
	settings := f.live.Settings()
	p := Progress{settings.Rate, f.states.skipped, map[*G.Node]WeightProgress{}}
	for i := range f.weights {
		if w, moments := &f.weights[i], settings.Kind.States(); moments > 0 && w.state.steps > 0 {
			w.fitMoments()
			p.Weights[w.node] = WeightProgress{slices.Clone(w.state.moments[:moments]), w.state.steps}
		}
	}
	return p, nil
}

// Resume takes the memory of p over. The weights that p lacks start afresh.
func (f *Fused) Resume(weights G.Nodes, p Progress) error {
	defer f.release()
	if err := f.readWithStates(G.NodesToValueGrads(weights)); err != nil {
		return err
	}
	for i := range f.weights {
		s, from := f.weights[i].state, p.Weights[f.weights[i].node]
		s.moments, s.steps, s.borrowed = [2]backend.Value{}, from.Steps, false
		copy(s.moments[:], from.Moments)
	}
	f.states.showTo(f.live, f.weights, f.live.Settings().Kind.States())
	f.states.skipped, f.states.last = p.Skipped, nil
	G.WithLearnRate(p.Rate)(f.Stock)
	return nil
}
