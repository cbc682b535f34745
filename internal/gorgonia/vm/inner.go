package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// inner is what the machine gets, until the run ends, for a member whose value stays inside the schedule. A trace that
// is limited to a watch list looks like an ordinary run until it copies one. So a copy computes the value on the CPU.
//
// It also stands for a scalar that is still on its way from the device, which a copy waits for.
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
func (v *inner) Clone() (any, error) { return (*member)(v).fetch() }

// CopyTo implements G.CopierTo.
func (v *inner) CopyTo(dest any) error {
	fetched, err := (*member)(v).fetch()
	if err != nil {
		return err
	}
	return value.Assign(dest, fetched, v.op.Out)
}

// fetch returns a value of the caller's own.
func (m *member) fetch() (G.Value, error) {
	if m.value == nil {
		return m.recompute()
	}
	if err := m.plan.await(); err != nil {
		return nil, err
	}
	return G.CloneValue(m.value)
}

// recompute runs the member and those before it one by one, from the inputs of this run.
func (m *member) recompute() (_ G.Value, err error) {
	if m.recomputed != nil {
		return m.recomputed, nil
	}
	operands := make([]G.Value, len(m.sources))
	for i, source := range m.sources {
		if source.IsInput {
			operands[i] = m.plan.inputs[source.Index].value
		} else if operands[i], err = m.plan.members[source.Index].recompute(); err != nil {
			return nil, err
		}
	}
	var result array.Array
	if err = m.op.allocate(&result, m.op.Out, nil); err != nil {
		return nil, err
	}
	if err = m.op.withSession(operands, func(s *soloSession) error { return m.op.compute(s, &result) }); err == nil {
		m.recomputed = private.Value(&result, 0)
	}
	return m.recomputed, err
}

// handOver is result for the machine, which must get something. It waits for the device as late as it can, so that the
// machine walks its tape meanwhile.
func (m *member) handOver() (G.Value, error) {
	m.handedIn = m.plan.run
	if m.value != nil && m.canComeLater() {
		return (*inner)(m), nil
	}
	v, err := m.result()
	if v == nil && err == nil {
		return (*inner)(m), nil
	}
	return v, err
}

// canComeLater reports whether the value is a scalar, such as a cost, that the machine does no more with than copy.
// The first run is left out: there G.BindDualValues would panic if the copy failed.
func (m *member) canComeLater() bool {
	return m.plan.certain() && len(m.op.Out.Shape) == 0 && m.onHost && !m.opaquelyRead && len(m.node.DerivOf()) == 0 && m.node.Value() != nil
}

// forget lets go of the member's values of this run.
func (m *member) forget() {
	if m.value != nil {
		m.shown.Store(nil)
	}
	if m.plan.failure != nil {
		m.value = nil
	}
	if m.node.Value() == G.Value((*inner)(m)) {
		private.Bind(m.node, m.value)
	}
	if m.value != nil || m.pending != nil || m.recomputed != nil { // most have none, and are cheaper to read than to write
		m.value, m.pending, m.recomputed = nil, nil, nil
	}
}
