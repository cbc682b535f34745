package exec

import (
	"slices"
	"sync/atomic"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/prim"
)

// shape is a model, with its executables for the places and layouts that its inputs have come in.
type shape struct {
	*Model
	steps int
	// outputs has the specs of the graph's.
	outputs  []array.Spec
	variants atomic.Pointer[[]*variant]
	// constants and changing have the indices of the inputs that are there from the start.
	constants, changing []int
	// stored has the index of the input that each Store goes to.
	stored []int
	// work is how long the last run would have taken on one thread, at most.
	work atomic.Int64
}

type variant struct {
	*Executable
	stages  int
	layouts []graph.Layout // of the inputs that change
}

// mostVariants bounds those of a shape. It needs another when its weights move, or its arguments come from the device.
const mostVariants = 4

// prepare compiles a model for its weights as they are, and for arguments on the host.
func (f *Function) prepare(m *Model) (s *shape, err error) {
	if f.Frozen {
		if err := f.freezer.freeze(m); err != nil {
			return nil, err
		}
	}
	s = &shape{Model: m}
	for _, o := range m.Outputs {
		s.outputs = append(s.outputs, m.Nodes[o.Node].Out)
	}
	for i, source := range m.Sources {
		switch source := source.(type) {
		case *constant:
			if s.constants, err = append(s.constants, i), source.place(f.Device); err != nil {
				return nil, err
			}
		case *HostOp:
		default:
			s.changing = append(s.changing, i)
		}
	}
	for _, store := range m.Stores {
		s.stored = append(s.stored, slices.Index(m.Sources, store.To))
	}
	layouts, err := s.expected(f.Device)
	if err != nil {
		return nil, err
	}
	v, err := s.compile(f.Device, layouts)
	if err != nil {
		return nil, err
	}
	if f.build == nil && !slices.ContainsFunc(m.Stores, isOfWeight) {
		s.dropHeld(v)
	}
	if f.Frozen && f.Device == nil && !slices.ContainsFunc(m.Stores, isOfWeight) { // so it has no second variant
		s.Graph = nil
		s.constants = slices.DeleteFunc(s.constants, v.Holds)
	}
	return s, nil
}

func (s *shape) expected(d *backend.Device) ([]graph.Layout, error) {
	layouts := make([]graph.Layout, len(s.changing))
	for i, input := range s.changing {
		if w, isWeight := s.Sources[input].(*Weight); isWeight {
			v, err := w.Read()
			if err != nil {
				return nil, errs.In(w.Name, err)
			}
			layouts[i] = layoutOf(d, w, &v)
		}
	}
	return layouts, nil
}

// layoutOf returns how a schedule takes a value. A strided argument is packed, since the next may have other strides.
func layoutOf(d *backend.Device, source Source, v *backend.Value) graph.Layout {
	w, isWeight := source.(*Weight)
	switch {
	case v.Resident != nil && d != nil:
		return graph.Layout{Place: prim.OnDevice}
	case !isWeight || v.Resident != nil:
	case d != nil && w.Immediate:
		return graph.Layout{Place: prim.Immediate}
	case d == nil && v.Host.Count() > 0 && !v.Host.Packed():
		return graph.Layout{Place: prim.AsItLies, Strides: v.Host.Strides}
	}
	return graph.Layout{Place: prim.OnHost}
}

func (s *shape) find(layouts []graph.Layout) *variant {
	if known := s.variants.Load(); known != nil {
		for _, v := range *known {
			if slices.Equal(v.layouts, layouts) {
				return v
			}
		}
	}
	return nil
}

// compile must not run twice at once.
func (s *shape) compile(d *backend.Device, layouts []graph.Layout) (*variant, error) {
	if v := s.find(layouts); v != nil {
		return v, nil
	}
	g, constants := *s.Graph, map[int]*backend.Constant{}
	g.Inputs = slices.Clone(g.Inputs)
	for i, input := range s.changing {
		g.Inputs[input].Layout = layouts[i]
	}
	for i, source := range s.Sources {
		if c, isConstant := source.(*constant); isConstant && d == nil {
			constants[i], g.Inputs[i].Constant = &c.Constant, true
		} else if isConstant {
			g.Inputs[i].Layout = layoutOf(d, &Weight{Immediate: true}, &c.given)
		}
	}
	s.placeStores(&g)
	e, err := CompileOnce(&g, d, constants)
	if err != nil {
		return nil, err
	}
	variants := []*variant{{e, e.Stages(), layouts}}
	if old := s.variants.Load(); old != nil {
		variants = append(variants, (*old)[:min(len(*old), mostVariants-1)]...)
	} else {
		s.steps = len(e.Steps)
	}
	s.variants.Store(&variants)
	return variants[0], nil
}

// dropHeld frees the host's copy of each constant that has been packed or uploaded, in a model that shares it with no
// other.
func (s *shape) dropHeld(v *variant) {
	needed := map[*constant]bool{}
	for i, source := range s.Sources {
		if c, isConstant := source.(*constant); isConstant {
			needed[c] = needed[c] || c.given.Resident == nil && !v.Holds(i)
		}
	}
	for c, isNeeded := range needed {
		if !isNeeded {
			c.Data, c.given.Host.Data = nil, nil
		}
	}
}
