package exec

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/prim"
)

// Store is an output that becomes the value of an Argument or a Weight.
type Store struct {
	Name   string
	Output int
	To     Source
	// Direct means that the output's node is all that reads the old value, so that it may write to the same memory.
	Direct bool
}

func (m *Model) isStored(source Source) bool {
	return slices.ContainsFunc(m.Stores, func(s Store) bool { return s.To == source })
}

// placeStores leaves on the device the outputs that go directly to tensors there.
func (s *shape) placeStores(g *graph.Graph) {
	g.Outputs = slices.Clone(g.Outputs)
	for i, store := range s.Stores {
		if store.Direct && g.Inputs[s.stored[i]].Place == prim.OnDevice {
			g.Outputs[store.Output].Place = prim.OnDevice
		}
	}
}

// allocateOutputs gives each output new memory, or that of the input which it is stored in.
func (r *run) allocateOutputs() (err error) {
	r.out = slices.Grow(r.out, len(r.outputs))[:len(r.outputs)]
	for i, store := range r.Stores {
		if err := backend.CheckApart(r.in, r.stored[i]); err != nil {
			return errs.In(store.Name, err)
		}
		if r.isDirect(i) {
			r.out[store.Output] = r.targets[i]
		}
	}
	for i, spec := range r.outputs {
		if out := &r.out[i]; out.Resident == nil && out.Host.Data == nil {
			if out.Host, err = array.New(spec); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) isDirect(store int) bool {
	return r.Stores[store].Direct && r.targets[store].CanBeOutput(r.device)
}

// store copies the outputs that could not go directly.
func (r *run) store() (err error) {
	for i, store := range r.Stores {
		if to := &r.targets[i]; !r.isDirect(i) {
			err = to.Set(&r.out[store.Output])
		} else if to.Resident == nil {
			err = backend.Refresh(&to.Host)
		}
		if err != nil {
			return errs.In(store.Name, err)
		}
	}
	return nil
}

// isOfWeight reports whether a store leaves a weight unfrozen, whose layout may change.
func isOfWeight(s Store) bool {
	_, isWeight := s.To.(*Weight)
	return isWeight
}
