package checkpoint

import (
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
	"github.com/gorgems/gorgems/internal/lower"
)

func save(path string, weights G.Nodes, opts []Option) error {
	s, err := parse(settings{}, opts)
	if err != nil {
		return err
	}
	m, err := modelOf(weights, s.except)
	if err != nil {
		return err
	}
	d := newDraft(s.metadata)
	for _, p := range m.parts {
		if err := d.addPart(p); err != nil {
			return named(p.names[0], err)
		}
	}
	if s.solver != nil {
		if err := d.addProgress(m, s.solver, s.kind); err != nil {
			return err
		}
	}
	return d.write(path)
}

// addPart notes the other names of a tied weight in the metadata, as Python's safetensors does.
func (d *draft) addPart(p *part) error {
	if p.value == nil {
		return errs.New(errs.ErrArgument, "it has no value")
	}
	for _, other := range p.names[1:] {
		if text, taken := d.metadata[other]; taken && text != p.names[0] {
			return errs.New(errs.ErrArgument, "it is tied to %q, so the metadata cannot have that key", other)
		}
		d.metadata[other] = p.names[0]
	}
	return d.addValue(p.names[0], p.value, p.spec)
}

func (d *draft) addProgress(m *model, s *solver.Fused, kind lower.SolverKind) error {
	p, err := s.Progress(m.trained)
	if err != nil {
		return err
	}
	d.metadata[solverKey], d.metadata[rateKey], d.metadata[skippedKey] = solverNames[kind], strconv.FormatFloat(p.Rate, 'g', -1, 64), strconv.Itoa(p.Skipped)
	for n, w := range p.Weights {
		d.add(stepsName(n.Name()), integers([]int64{int64(w.Steps)}))
		for i, moment := range w.Moments {
			d.add(momentName(n.Name(), i), moment)
		}
	}
	var positions []uint64
	for _, draws := range m.draws {
		positions = append(positions, new(draws.Position())[:]...)
	}
	d.add(randomName, integers(positions, len(m.draws), 2))
	return nil
}

func integers[T int64 | uint64](values []T, shape ...int) backend.Value {
	return backend.Value{Host: array.Over(array.Spec{Type: dtype.Int64, Shape: shape}, bytesOf(values))}
}
