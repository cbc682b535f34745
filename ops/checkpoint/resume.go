package checkpoint

import (
	"cmp"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
	"github.com/gorgems/gorgems/internal/lower"
)

// readProgress reads the solver's state and the random counters, and returns the function that puts them in place.
func (l *loader) readProgress(s *solver.Fused, kind lower.SolverKind) (resume func() error) {
	p, err := l.readSettings(solverNames[kind])
	if err != nil {
		l.faults = append(l.faults, err)
		return nil
	}
	for _, n := range l.trained {
		if _, has := p.Weights[n]; !has && !private.IsFrozen(n) {
			p.Weights[n] = l.readWeight(n, kind.States())
		}
	}
	positions := l.readPositions()
	return func() error {
		for i, draws := range l.draws {
			draws.Resume([2]uint64(positions[2*i:]))
		}
		return s.Resume(l.trained, p)
	}
}

func (l *loader) readSettings(kind string) (p solver.Progress, err error) {
	switch theirs, has := l.metadata[solverKey]; {
	case !has:
		return p, errs.New(errs.ErrArgument, "it has no solver's state: load it without checkpoint.Solver")
	case theirs != kind:
		return p, errs.New(errs.ErrArgument, "it has the state of a solver of the kind %q, not %q", theirs, kind)
	}
	rate, badRate := strconv.ParseFloat(l.metadata[rateKey], 64)
	skipped, badCount := strconv.Atoi(l.metadata[skippedKey])
	if err := cmp.Or(badRate, badCount); err != nil {
		return p, errs.New(errs.ErrArgument, "its metadata is damaged: %v", err)
	}
	return solver.Progress{Rate: rate, Skipped: skipped, Weights: map[*G.Node]solver.WeightProgress{}}, nil
}

// readWeight gives no state for a weight that had taken no step.
func (l *loader) readWeight(n *G.Node, moments int) (w solver.WeightProgress) {
	for _, name := range l.inFile[n.Name()] {
		if l.tensors[stepsName(name)] == nil || w.Moments != nil {
			continue
		}
		if steps, found := l.need(stepsName(name), array.Spec{Type: dtype.Int64}); found {
			if w.Steps = int(steps.Bits()); w.Steps < 1 {
				l.fault(stepsName(name), errs.New(errs.ErrRange, "it is %d", w.Steps))
			}
		}
		for i := range moments {
			moment, _ := l.need(momentName(name, i), l.byName[n.Name()].spec.Clone())
			w.Moments = append(w.Moments, backend.Value{Host: moment})
		}
	}
	return w
}

func (l *loader) readPositions() []uint64 {
	if s := l.tensors[randomName]; s != nil && len(s.Shape) == 2 && s.Shape[0] != uint64(len(l.draws)) {
		l.faults = append(l.faults, errs.New(errs.ErrArgument,
			"it has %d random ops, and the model %d: build the graphs as they were, and load after ops.Fuse", s.Shape[0], len(l.draws)))
		return nil
	}
	positions, _ := l.need(randomName, array.Spec{Type: dtype.Int64, Shape: []int{len(l.draws), 2}})
	return array.Elements[uint64](&positions)
}

// need reads one of our own tensors, or notes a fault.
func (l *loader) need(name string, spec array.Spec) (a array.Array, found bool) {
	s, err := l.tensors[name], errs.New(errs.ErrArgument, "it is missing")
	if s != nil {
		err = s.fits(spec)
	}
	if err == nil {
		a, err = s.read(spec)
	}
	l.fault(name, err)
	return a, err == nil
}
