package node

import (
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

// alone keeps an op's schedule of one node between runs. Clones of a graph may run at once, so a run takes it away.
type alone = atomic.Pointer[solo]

// solo is a schedule of one node on the CPU, for operands of given layouts.
type solo struct {
	program backend.Program
	strides []array.Strides
	in      []backend.Value
	variant lower.Variant
	out     [2]backend.Value // the result and any note
}

// runAlone computes the result on the CPU.
func (op *Op) runAlone(prealloc G.Value, inputs []G.Value) (G.Value, error) {
	if len(inputs) != len(op.In) {
		return nil, errs.New(errs.ErrArgument, "got %d operands, not %d", len(inputs), len(op.In))
	}
	s := op.alone.Swap(nil)
	if s == nil {
		s = &solo{in: make([]backend.Value, len(op.In))}
	}
	defer func() {
		clear(s.in)
		clear(s.out[:])
		op.alone.Store(s)
	}()
	if err := s.bind(op, inputs); err != nil {
		return nil, err
	}
	result := &s.out[0].Host
	if first := &s.in[0].Host; op.overwrites != nil && prealloc == inputs[0] && first.Packed() && !AsPointwise(op).Program.Fallible() {
		*result = array.Over(op.Out, first.Data)
	} else if err := op.allocate(result, op.Out, nil); err != nil {
		return nil, err
	}
	spec, notes := op.Notes()
	if notes {
		if err := op.allocate(&s.out[1].Host, spec, nil); err != nil {
			return nil, err
		}
	}
	defer s.program.Close() // a graph of many nodes must not keep every node's intermediate values
	if err := s.program.Run(0, s.in, s.out[:]); err != nil {
		return nil, err
	}
	if notes {
		op.Keep(&s.out[1].Host)
	}
	// The header is always new: UnbindAll wipes the old one.
	return upstream.Value(result, op.order(inputs[0])), nil
}

// bind takes the operands where they lie, with a new schedule if their layouts are new.
func (s *solo) bind(op *Op, inputs []G.Value) (err error) {
	for i, spec := range op.In {
		if s.in[i].Host, err = backend.HostArray(inputs[i], spec); err != nil {
			return err
		}
	}
	if s.variant == op.Variant() && slices.EqualFunc(s.in, s.strides, func(v backend.Value, strides array.Strides) bool { return v.Host.HasStrides(strides) }) {
		return nil
	}
	var host *backend.Device
	b, views := host.NewBuilder(), make([]prim.View, len(s.in))
	b.Begin(prim.Origin{Name: op.Name.Label}, 0)
	s.strides, s.variant = s.strides[:0], op.Variant()
	for i := range s.in {
		views[i], s.strides = b.StridedInput(&s.in[i].Host), append(s.strides, s.in[i].Host.Strides)
	}
	b.Output(op.Lower(b, views), prim.OnHost)
	if _, notes := op.Notes(); notes {
		b.Output(op.LowerNote(b, views), prim.OnHost)
	}
	if b.Err != nil {
		s.strides = nil
		return b.Err
	}
	s.program, err = host.Load(b.Graph)
	return err
}

// allocate gives a result new memory on the host. It is pinned for the device, or the build's own, if the op asks.
func (op *Op) allocate(result *array.Array, spec array.Spec, d *backend.Device) (err error) {
	if op.Pinned && d == nil {
		d, err = BuildDevice()
	} else if !op.Pinned {
		d = nil
	}
	var data []byte
	if err == nil {
		data, err = d.AllocPinned(spec.Bytes())
	}
	if err != nil {
		return errs.In(spec.String(), err)
	}
	*result = array.Over(spec, data)
	return nil
}

// order returns the data order of the result, given the first operand.
func (op *Op) order(first G.Value) tensor.DataOrder {
	if t, ok := first.(interface{ DataOrder() tensor.DataOrder }); ok && op.KeepsOrder() {
		return t.DataOrder() & tensor.ColMajor
	}
	return 0
}
