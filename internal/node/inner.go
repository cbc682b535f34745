package node

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
)

// inner is what the machine gets, until the run ends, for a member whose value stays inside the schedule. A trace that
// is limited to a watch list looks like an ordinary run until it copies one. So a copy computes the value on the CPU.
type inner member

var errInner = errs.New(errs.ErrReleased, "this value stays inside the schedule: use G.Read or ops.Keep to get it")

func (v *inner) Shape() tensor.Shape        { return tensor.Shape(v.op.Out.Shape).Clone() }
func (v *inner) Size() int                  { return v.op.Out.Count() }
func (v *inner) Dtype() tensor.Dtype        { return v.op.Out.Type.Dtype() }
func (v *inner) Data() any                  { return errInner }
func (v *inner) Uintptr() uintptr           { return 0 }
func (v *inner) MemSize() uintptr           { return 0 }
func (v *inner) Format(s fmt.State, _ rune) { fmt.Fprintf(s, "<%v>", errInner) }

// Clone implements G.CloneErrorer.
func (v *inner) Clone() (any, error) { return (*member)(v).recompute() }

// CopyTo implements G.CopierTo.
func (v *inner) CopyTo(dest any) error {
	value, err := (*member)(v).recompute()
	if err != nil {
		return err
	}
	return backend.Assign(dest, value, v.op.Out)
}

// recompute runs the member and those before it one by one, from the inputs of this run.
func (m *member) recompute() (_ G.Value, err error) {
	if m.recomputed != nil {
		return m.recomputed, nil
	}
	operands := make([]G.Value, len(m.sources))
	for i, source := range m.sources {
		if source < 0 {
			operands[i] = m.plan.inputs[^source].value
		} else if operands[i], err = m.plan.members[source].recompute(); err != nil {
			return nil, err
		}
	}
	var result array.Array
	if err = m.op.allocate(&result, m.op.Out, nil); err != nil {
		return nil, err
	}
	if err = m.op.withSolo(operands, func(s *solo) error { return m.op.compute(s, &result) }); err == nil {
		m.recomputed = upstream.Value(&result, 0)
	}
	return m.recomputed, err
}

// handOver is result for the machine, which must get something.
func (m *member) handOver() (G.Value, error) {
	v, err := m.result()
	if v == nil && err == nil {
		return (*inner)(m), nil
	}
	return v, err
}

// forget lets go of the member's values of this run.
func (m *member) forget() {
	if m.value != nil {
		m.shown.Store(nil)
	} else if m.node.Value() == G.Value((*inner)(m)) {
		upstream.Bind(m.node, nil)
	}
	m.value, m.pending, m.recomputed = nil, nil, nil
}
