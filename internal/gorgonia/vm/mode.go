package vm

import (
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
)

// modes has those of one machine's dropouts and batch norms. Programs that were compiled before any got its machine
// share them, since nothing tells which is whose.
type modes struct {
	// evaluating has a key for each such Layer: its Training.
	evaluating sync.Map
	// taken means that a machine has set them.
	taken atomic.Bool
}

// trains is true unless the machine evaluates, or the user has switched the built-in op off.
func (m *modes) trains(l *Layer) bool {
	if m != nil {
		if _, evaluates := m.evaluating.Load(l.Training); evaluates {
			return false
		}
	}
	return *l.Training
}

// set returns the function that undoes it.
func (m *modes) set(l *Layer, training bool) (undo func()) {
	var evaluated bool
	if training {
		_, evaluated = m.evaluating.LoadAndDelete(l.Training)
	} else {
		_, evaluated = m.evaluating.Swap(l.Training, true)
	}
	if evaluated != training {
		return nil
	}
	return func() { m.set(l, !training) }
}

func (r *registry) nextModes() *modes {
	if r.compiling != nil && !r.compiling.modes.taken.Load() {
		return r.compiling.modes
	}
	return new(modes)
}

// caller is who is calling SetTraining.
type caller int

const (
	// userOrProgram is the user, or a machine that was given another's program. It may also be a LispMachine on a
	// subgraph, which shows when that runs.
	userOrProgram caller = iota
	newTape
	lispMachine
	// cloneOfSubgraph is a machine on such a graph, which has the ops of this one's nodes.
	cloneOfSubgraph
)

// modeState is a site's part in telling the callers apart.
type modeState struct {
	next       caller
	hasOwnMode bool
	// sortsSeen is the registry's count at the last call.
	sortsSeen int
	// latest are the modes of the last tape that has the node.
	latest *modes
	// awaitsLisp means that a LispMachine may have been made, and has not run. It computes with the value that it finds in a
	// node, which must be no placeholder.
	awaitsLisp atomic.Bool
	// undoMode takes that machine's mode back from the last tape.
	undoMode func()
}

func (s *site) compiledFor(tape bool) {
	if s.next = cloneOfSubgraph; tape {
		s.next, s.latest = newTape, s.compiling.modes
	}
}

func (s *site) caller() caller {
	c := s.next
	if s.compiling != nil {
		s.compiling.modes.taken.Store(true)
	}
	if c != cloneOfSubgraph && s.marks.WasSorted() {
		s.sorts++
	}
	if c == userOrProgram && s.sortsSeen != s.sorts {
		c = lispMachine
	}
	s.next, s.sortsSeen, s.undoMode = userOrProgram, s.sorts, nil
	return c
}

// SetTraining is called for each node when a machine is made. It sets that machine's mode, and keeps a batch norm's
// statistics, which the built-in op would reset.
func (op *Op) SetTraining(training bool) error {
	l, isLayer := op.Live.(*Layer)
	if isLayer && training {
		l.start()
	}
	switch s := op.site; {
	case s.attached() && s.enclosed:
		s.locked(func() {
			if c := s.joinMachine(); isLayer {
				s.setMode(c, l, training)
			}
		})
	case isLayer && op.modes != nil:
		op.modes.set(l, training)
	}
	return nil
}

// joinMachine readies the node for the caller of SetTraining, and returns who that is.
func (s *site) joinMachine() caller {
	if s.endLoans(); s.unadopted != nil {
		s.unadopted.Store(false)
	}
	c := s.caller()
	if c != cloneOfSubgraph {
		dropPlaceholder(s.node)
	}
	if (c == lispMachine || c == userOrProgram) && !G.CUDA {
		s.awaitsLisp.Store(true)
	}
	return c
}

// setMode takes a LispMachine that comes after G.Compile for that program's machine. So the node's own op follows the
// tapes until it gets a mode of its own.
func (s *site) setMode(c caller, l *Layer, training bool) {
	if s.hasOwnMode = s.hasOwnMode || c != newTape; c != newTape || !s.hasOwnMode {
		s.untaped.set(l, training)
	}
	if c == newTape {
		s.latest.set(l, training)
	} else if c == userOrProgram && s.latest != nil {
		s.undoMode = s.latest.set(l, training)
	}
}

// ranUntaped is called when a machine runs the op that the node has.
func (s *site) ranUntaped() {
	if s.attached() && s.awaitsLisp.Swap(false) {
		s.locked(func() {
			if s.undoMode != nil {
				s.undoMode()
			}
			s.undoMode = nil
		})
	}
}
