package vm

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/prim"
)

// member is a node that a Plan computes.
type member struct {
	plan     *Plan
	node     *G.Node
	op       *Op
	operands G.Nodes
	stage    int
	// index is its place among the members. sources has that of each operand among the members or the inputs.
	index   int
	sources []graph.Value
	need
	// value is the node's in this run, or nil if it stays inside the schedule. pending is on its way to Delivery.Into,
	// and recomputed is for a trace.
	value, pending, recomputed G.Value
	placeholder                needsOpsKeep
	// handedIn is the last run in which the machine asked for its value.
	handedIn int
}

func (m *member) origin() prim.Origin {
	return prim.Origin{Op: m.op.Name.Errors, Name: private.OwnName(m.node), ID: m.node.ID()}
}

func (m *member) computed() bool { return m.stage < m.plan.done }

// handOver gives the machine the schedule's value, or else a placeholder. It waits for the device as late as it can, so
// that the machine walks its tape meanwhile. A gradient waits if the run may fail, which must add to no total.
func (m *member) handOver() (G.Value, error) {
	m.handedIn = m.plan.run
	dropPlaceholder(m.node)
	switch {
	case m.value == nil || m.canComeLater():
		return &m.placeholder, nil
	case value.ResidentOf(m.value) != nil && (len(m.weights) == 0 || m.plan.certain()):
		return m.value, nil
	}
	return m.value, m.plan.await()
}

// canComeLater reports whether the machine does no more with the value than copy it. The first run of a cost is left
// out: there G.BindDualValues would panic if the copy failed.
func (m *member) canComeLater() bool {
	if G.CUDA || !m.plan.certain() || m.opaquelyRead || len(m.node.DerivOf()) > 0 {
		return false
	}
	return m.glanceOnHost && !m.onHost || len(m.op.Out.Shape) == 0 && m.onHost && m.node.Value() != nil
}

// ranAlone takes note of a value that was computed on the CPU, outside the schedule.
func (m *member) ranAlone(v G.Value) (err error) {
	m.handedIn, m.plan.anyAlone = m.plan.run, true
	if m.op.Into != nil { // a built-in op may yet overwrite v
		if m.pending, err = G.CloneValue(v); err != nil {
			return err
		}
	}
	return placeTotals(m.weights, nil)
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

// bind leaves the node with this run's value or with a placeholder, unless the machine has given it one.
func (m *member) bind() {
	switch held := m.node.Value(); {
	case !m.computed() || m.handedIn == m.plan.run && held != G.Value(&m.placeholder):
	case m.value != nil && m.plan.failure == nil:
		private.Bind(m.node, m.value)
	case m.op.site.awaitsLisp.Load():
		private.Bind(m.node, nil)
	case held != G.Value(&m.placeholder):
		private.Bind(m.node, &m.placeholder)
	}
}

// forget lets go of the member's values of this run.
func (m *member) forget() {
	if m.value != nil || m.pending != nil || m.recomputed != nil { // most have none, and are cheaper to read than to write
		m.value, m.pending, m.recomputed = nil, nil, nil
	}
}
