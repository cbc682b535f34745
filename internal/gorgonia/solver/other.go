package solver

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// hostEntry is an entry of the model whose device tensors are stood for by their mirrors.
type hostEntry struct{ value, gradient G.Value }

func (e hostEntry) Value() G.Value         { return e.value }
func (e hostEntry) Grad() (G.Value, error) { return e.gradient, nil }

// passThrough lets a solver that knows nothing of devices take the step.
func (f *Fused) passThrough(model []G.ValueGrad) error {
	defer clear(f.listed)
	onHost := make([]G.ValueGrad, 0, len(model))
	for i, entry := range model {
		_, err := f.repeats(entry)
		if err == nil && !isFrozen(entry) {
			var mirrored G.ValueGrad
			mirrored, err = viaMirrors(entry)
			onHost = append(onHost, mirrored)
		}
		if err != nil {
			return errs.In(nameOf(entry, i), err)
		}
	}
	err := f.Stock.Step(onHost)
	for _, entry := range model { // as weight.finish does
		err = cmp.Or(err, value.Refresh(entry.Value()))
	}
	return err
}

func viaMirrors(entry G.ValueGrad) (G.ValueGrad, error) {
	gradient, err := entry.Grad()
	values := []G.Value{entry.Value(), gradient}
	if err := value.Refresh(values[0]); err != nil {
		return nil, err
	}
	if err != nil || value.ResidentOf(values[0]) == nil && value.ResidentOf(gradient) == nil {
		return entry, nil //nolint:nilerr // the solver says what is wrong with it
	}
	for i, v := range values {
		if r := value.ResidentOf(v); r != nil {
			a, err := r.Mirror()
			if err != nil {
				return nil, err
			}
			values[i] = a.View()
		}
	}
	return hostEntry{values[0], values[1]}, nil
}
