package opstest

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/ops"
)

// train makes a comparison once, or for each of the Steps.
func (c *check) train(with comparison) error {
	if err := with.got.checkBound(nil); err != nil {
		return err
	}
	return c.eachStep(with.got, with.got.initial, fusedOnHost, with.compare)
}

// eachStep calls compare on the state that each step starts from. Between them it compares the model's solver with a reference.
func (c *check) eachStep(model *instance, from state, reference referenceSolver, compare func(state) error) error {
	if c.newSolver == nil {
		return compare(from)
	}
	s, err := c.newSolvers(model, reference)
	for err == nil && from.step < c.steps {
		step := from.step + 1
		if err = compare(from); err == nil {
			from, err = s.step(from)
		}
		err = errs.In(fmt.Sprint("in step ", step), err)
	}
	return err
}

// referenceSolver says what the model's fused solver is compared with.
type referenceSolver struct {
	name string
	wrap func(G.Solver) G.Solver
}

var (
	fusedOnHost = referenceSolver{"the solver on the CPU", func(s G.Solver) G.Solver { return ops.FuseSolver(s) }}
	stockSolver = referenceSolver{"the stock solver", func(s G.Solver) G.Solver { return s }}
)

// solvers are the model's, and a reference that has weights of its own.
type solvers struct {
	*check
	model         *instance
	places        []int
	tested, other G.Solver
	otherName     string
	copies        []G.ValueGrad
}

// copied is a weight of the reference.
type copied struct {
	*G.Node
	gradient G.Value
}

func (w *copied) Grad() (G.Value, error) { return w.gradient, nil }

func (c *check) newSolvers(model *instance, reference referenceSolver) (*solvers, error) {
	s := &solvers{check: c, model: model, places: model.those(node.isWeight), otherName: reference.name}
	if len(s.places) == 0 {
		return nil, errs.New(errs.ErrArgument, "opstest.Steps needs a variable with a gradient")
	}
	g, weights := G.NewGraph(), G.Nodes{}
	for _, place := range s.places {
		n := model.nodes[place]
		own := array.Over(n.spec, make([]byte, n.spec.Bytes()))
		weights = append(weights, private.Variable(g, model.slotOf(n.Node).name, n.spec, private.Value(&own, 0)))
		s.copies = append(s.copies, &copied{Node: weights[len(weights)-1]})
	}
	s.tested, s.other = ops.FuseSolver(c.newSolver(model.handles(s.places))), c.newSolver(weights)
	if s.other == nil {
		return nil, errs.New(errs.ErrArgument, "the solver is nil")
	}
	s.other = reference.wrap(s.other)
	return s, nil
}

// step returns the state after one.
func (s *solvers) step(from state) (to state, err error) {
	ran, err := s.model.run(from, resultsOnly)
	if err == nil {
		from, err = s.model.snapshot(from.step)
	}
	if err == nil {
		err = s.tested.Step(G.NodesToValueGrads(s.model.handles(s.places)))
	}
	if err == nil {
		to, err = s.model.snapshot(from.step + 1)
	}
	if err != nil {
		return to, err
	}
	if err = s.stepOther(from, ran); err != nil {
		return to, s.excuse(errs.In(s.otherName+" fails", err), s.places...)
	}
	for i := 0; err == nil && i < len(s.places); i++ {
		err = s.excuse(s.compareUpdate(i, from, to), s.places[i])
	}
	return to, err
}

func (s *solvers) stepOther(from state, ran trace) (err error) {
	defer recovering(&err)
	for i, place := range s.places {
		w, gradient := s.copies[i].(*copied), ran[point{gradientOf, place}]
		if err := value.Assign(w.Value(), private.Value(from.values[w.Name()], 0), gradient.Spec); err != nil {
			return err
		}
		w.gradient = private.Value(gradient, 0)
	}
	return s.other.Step(s.copies)
}

// compareUpdate takes the tolerance as a fraction of the largest change, beside the weight's own rounding.
func (s *solvers) compareUpdate(i int, from, to state) error {
	w := s.copies[i].(*copied)
	got := to.values[w.Name()]
	want, err := fetch(w.Value(), got.Spec)
	if err != nil {
		return err
	}
	g, p := gapOf(got, want), precisions[got.Type]
	change := gapOf(from.values[w.Name()], want).largest
	if g.unequal == 0 || isFinite(g.largest) && g.largest <= s.toleranceOr(p.tolerance)*change+4*p.epsilon*g.scale {
		return nil
	}
	return fmt.Errorf("the fused solver differs from %s in the update of %s\n\t%s", s.otherName, s.model.describe(s.places[i]), g.show("the first", "the second"))
}

// excuse returns nil if a stock solver is known to be wrong on one of some weights.
func (s *solvers) excuse(err error, places ...int) error {
	if err == nil {
		return nil
	}
	for _, place := range places {
		if name := solverCorrection(s.other, s.model.nodes[place].spec); name != "" {
			s.corrected(name, err.Error())
			return nil
		}
	}
	return err
}
