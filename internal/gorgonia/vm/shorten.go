//go:build !cuda

package vm

import (
	"errors"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// The machine spends a microsecond on each node, even one whose value stays inside the schedule. For a recurrent model
// that is longer than a GPU needs for the whole step. So once a fused graph has run twice, a machine loses the
// instructions of such nodes. It gets them back if it starts to debug, or if the graph is rewritten.

// opening is the hidden node that begins a run. Where the members will run one by one, it makes sure that all of them do.
type opening struct{ plumbing }

func (opening) Hidden() {}

func (o opening) Do(inputs ...G.Value) (G.Value, error) {
	if inputs[0] == G.Value(&o.mark) && !o.debugging {
		return G.NewF64(0), o.begin()
	}
	if o.shortened.Load() {
		if machine, found := private.FindCaller(); found {
			return G.NewF64(0), machine.LeaveOut(nil)
		}
	}
	return G.NewF64(0), nil
}

// endRun ends a run, and shortens the machine's tape if there is something to gain.
func (d *driver) endRun() error {
	if d.debugging {
		return d.end()
	}
	visitedInVain := false
	for _, m := range d.members {
		if m.handedIn == d.run {
			visitedInVain = visitedInVain || m.value == nil
		} else if !d.anyAlone && (m.value != nil || m.node.Value() != nil) { // it may hold one from a trace or a subgraph
			private.Bind(m.node, (*inner)(m))
		}
	}
	if !visitedInVain || d.anyAlone || !d.Fuse || d.run < 2 {
		return d.end()
	}
	return errors.Join(d.shorten(), d.end())
}

func (d *driver) shorten() error {
	machine, found := private.FindCaller()
	if !found || machine.Watching() {
		return nil
	}
	d.shortened.Store(true)
	return machine.LeaveOut(d.idleNodes())
}

// idleNodes returns the members that have no value in this run, with their carriers.
func (d *driver) idleNodes() map[*G.Node]bool {
	idle := make(map[*G.Node]bool, len(d.members))
	for _, m := range d.members {
		if idle[m.node] = m.value == nil; m.op.Builtin != nil {
			idle[private.Children(m.node)[0]] = m.value == nil
		}
	}
	return idle
}
