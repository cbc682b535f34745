//go:build !cuda

package vm

import (
	"errors"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// ShortTape takes from a machine, after a run, the instructions of nodes whose values stay inside the schedule. It gets
// them back if it starts to debug, or if the graph is rewritten.
func ShortTape(vm G.VM) {
	var gate *detector
	private.AfterEachRun(vm, func(m private.Machine) error {
		if gate == nil {
			gate, _ = m.FirstOp().(*detector)
		}
		if gate == nil || gate.tape == nil || !gate.driver.anyInVain || gate.driver.replaced {
			return nil
		}
		return m.Shorten(gate.driver.idleNodes(), shortGate{gate, m})
	})
}

// shortGate is the gate of a short tape.
type shortGate struct {
	*detector
	machine private.Machine
}

func (g shortGate) Do(inputs ...G.Value) (G.Value, error) {
	v, err := g.detector.Do(inputs...)
	if g.driver.replaced || g.driver.debugging {
		err = errors.Join(err, g.machine.Lengthen())
	}
	return v, err
}

// findIdle is called before a run lets go of its values.
func (d *driver) findIdle() {
	if d.anyInVain = false; d.debugging || d.anyAlone || !d.Fuse {
		return
	}
	d.idle = d.idle[:0]
	for _, m := range d.members {
		d.idle = append(d.idle, m.value == nil)
		d.anyInVain = d.anyInVain || m.value == nil && m.handedIn == d.run
	}
}

func (d *driver) idleNodes() map[*G.Node]bool {
	idle := make(map[*G.Node]bool, len(d.members))
	for _, m := range d.members {
		idle[m.node] = d.idle[m.index]
	}
	return idle
}
