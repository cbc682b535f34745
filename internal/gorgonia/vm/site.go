package vm

import (
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// An op is told nothing of the machine that calls it. But a tape keeps the ops that the nodes had when it was compiled.
// So for that moment each node is lent an op of the tape's own. The compiler's questions show how far it has come:
//
//	ReturnsPtr, OverwritesInput    it allocates the node's register: the loan starts
//	ReturnsPtr, CallsExtern        it generates the node's instruction
//	ReturnsPtr                     the instruction has the op: the loan ends

// tape is what the ops of one compiled program share.
type tape struct {
	modes *modes
	// whole means that it is of a whole graph, and allocated that all its nodes have their ops.
	whole, allocated bool
	// fed has the latest value of each node that stands aside.
	fed map[*G.Node]*atomic.Pointer[G.Value]
}

// site is the node that has an op. That of a clone's op has neither a registry nor a node.
type site struct {
	*registry
	node *G.Node
	// enclosed means that the node is between the marks, and so that a clone has another op for it.
	enclosed bool
	// asked means that ReturnsPtr was the last question.
	asked, generating bool
	// undo ends the loan.
	undo []func()
	// unadopted is that of the last ops that were lent, if the node is an added one.
	unadopted *atomic.Bool
	// readsAdded means that the node has more children than operands.
	readsAdded bool
	modeState
	// targets are the operands that G.Set stores the result in, with -1 for any other node.
	targets atomic.Pointer[[]int]
}

func (r *registry) newSite(n *G.Node) *site {
	return &site{registry: r, node: n, enclosed: r.marks != nil, modeState: modeState{sortsSeen: r.sorts}}
}

func (s *site) attached() bool { return s != nil && s.registry != nil }

func (s *site) detached() *site {
	c := &site{readsAdded: s.readsAdded}
	if s.attached() {
		s.findSets()
	}
	c.targets.Store(s.targets.Load())
	return c
}

// locked calls f if the op belongs to a graph.
func (s *site) locked(f func()) {
	if s.attached() {
		s.Lock()
		defer s.Unlock()
		f()
	}
}

func (s *site) onReturnsPtr() {
	s.locked(func() {
		if s.asked = true; s.generating {
			s.takeBack()
		}
	})
}

// onCallsExtern is told whether the compiler has asked the op that was lent. A clone of a subgraph has another.
func (s *site) onCallsExtern(lent bool) {
	s.locked(func() {
		if s.asked && s.lent[s] {
			s.generating, s.compiling.allocated = true, true
			s.compiledFor(lent)
		}
		s.asked = false
	})
}

func (s *site) onOverwritesInput(own func(*tape) G.Op) {
	s.locked(func() {
		if s.asked && s.enclosed {
			t := s.currentTape()
			s.takeBack()
			was := s.node.Op()
			s.lent[s], s.undo = true, append(s.undo, func() { private.SetOp(s.node, was) })
			private.SetOp(s.node, own(t))
		}
		s.asked = false
	})
}

// currentTape returns the one that is being compiled.
func (r *registry) currentTape() *tape {
	if last := r.compiling; last == nil || last.allocated {
		r.compiling = &tape{modes: r.nextModes(), fed: map[*G.Node]*atomic.Pointer[G.Value]{}}
		r.endLoans()
		r.watchClones()
	}
	return r.compiling
}

func (s *site) takeBack() {
	for _, undo := range s.undo {
		undo()
	}
	s.undo, s.asked, s.generating = s.undo[:0], false, false
	delete(s.lent, s)
}
