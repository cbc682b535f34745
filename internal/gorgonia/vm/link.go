//go:build cuda

package vm

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cuda"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// The CUDA tape machine's own handling of the device cannot be used: its call queue races, its transfers misread strided
// and empty tensors, its results are device pointers dressed as host tensors, and it drops gradients. So on a machine's
// first run the anchor lays a new tape, which drives a Plan of that machine's own.

// linked is the state of one tape machine. It must not point to the machine, which has a finalizer.
type linked struct {
	*Plan
	own             *tape
	registers       []G.Value
	lateGradients   G.Nodes
	foreign         []*backend.Resident
	watching        bool
	running, closed bool
}

var errClosed = errs.New(errs.ErrReleased, "the machine was used after Close: make a new one")

// link gives the calling machine a new tape, and starts its first run.
func link(extern G.External, s Settings) error {
	tape, err := private.NewTape(extern)
	if err != nil {
		return err
	}
	if err := ensureEngine(extern); err != nil {
		return err
	}
	engines := extern.(G.CUDAMachine).Engines()
	if s.Device, err = s.device(); err != nil {
		return err
	}
	l := newLinker(tape, s)
	l.lay()
	m := l.linked
	if m.registers, err = tape.Install(m.finish); err != nil {
		return err
	}
	if err := private.OnClose(&engines[0], m.close); err != nil {
		return err
	}
	if !l.anyForeign { // only such an op may use Gorgonia's arena
		arena, err := private.TakeArena(&engines[0])
		if err == nil {
			err = s.Device.Do(func(d backend.Driver) error { return cuda.FreeForeign(d, arena) })
		}
		if err != nil {
			return err
		}
	}
	return m.begin()
}

// ensureEngine is for a program from G.CompileFunction, whose machine gets none. It takes that of a machine made for it.
func ensureEngine(extern G.External) error {
	switch engines := extern.(G.CUDAMachine).Engines(); {
	case engines == nil: // and not just empty
		return errClosed
	case len(engines) > 0:
		return nil
	}
	g := G.NewGraph()
	G.NewScalar(g, G.Float64) // a program needs an input
	addAnchor(g, Settings{})
	return private.MoveEngines(extern, G.NewTapeMachine(g))
}

func (m *linked) begin() error {
	if m.closed {
		return errClosed
	}
	m.start(m.own)
	if m.running = true; m.watching {
		for _, member := range m.members {
			makeWayForCopy(member.node)
		}
	}
	if err := placeTotals(m.lateGradients, nil); err != nil {
		return err
	}
	return m.prepareSchedule()
}

// finish ends a run. A run whose results all stay on the device returns while its kernels are still queued.
func (m *linked) finish() error {
	if !m.running { // RunAll without Reset runs nothing
		return nil
	}
	m.running = false
	return m.end()
}

func (m *linked) close() {
	m.closed = true
	m.unload()
	for _, r := range m.foreign {
		r.Free()
	}
}
