package vm

import (
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// A subgraph that was taken before a rewrite lacks the nodes that the rewrite has added. A machine can compile such a
// node if an older one reads it, but would panic after running it. So those that a forward pass needs stand aside
// during a loan, and their readers do their work. Any other gives an error.

var errOldSubgraph = errs.New(errs.ErrArgument, "the subgraph lacks nodes that ops.Fuse or ops.Replace has added since: take it again")

// withAdded returns a node's children, and then the added nodes that those read.
func withAdded(n *G.Node, children G.Nodes) G.Nodes {
	for i := 0; i < len(children) && !private.IsAdded(n); i++ {
		if c := children[i]; private.IsAdded(c) || standsBetween(c) {
			for _, deeper := range private.Children(c) {
				if (private.IsAdded(deeper) || IsPlumbing(deeper)) && !slices.Contains(children, deeper) {
					children = append(slices.Clip(children), deeper)
				}
			}
		}
	}
	return children
}

func (s *site) standAside(n *G.Node) {
	private.SetStatement(n, true)
	s.undo = append(s.undo, func() { private.SetStatement(n, false) })
}

// onLoan is zero in the op that a node has between compilations.
type onLoan struct {
	tape *tape
	// leaves are the operands that stand aside.
	leaves []leaf
	// unadopted is not nil for an added node, and true unless the machine's graph has it.
	unadopted *atomic.Bool
}

// onTape returns the op for a tape.
func (op *Op) onTape(t *tape) G.Op {
	c := op.Copy()
	c.onLoan, c.modes = onLoan{tape: t}, t.modes
	if op.Builtin != nil {
		op.site.skipCarrier()
	}
	switch {
	case G.CUDA && op.Builtin != nil: // it may run before the anchor, which lays a new tape and adopts the added nodes
		return private.OnHost{Op: c}
	case G.CUDA:
		return c
	case private.IsAdded(op.site.node):
		c.unadopted = op.site.awaitAdoption(t)
	}
	for i, n := range private.Children(op.site.node)[:len(op.In)] {
		if !t.whole && private.IsAdded(n) && len(private.Children(n)) == 0 {
			op.site.standAside(n)
			first := t.fed[n] == nil
			if first {
				t.fed[n] = new(atomic.Pointer[G.Value])
			}
			c.leaves = append(c.leaves, leaf{i, n.Op(), t.fed[n], first})
		}
	}
	return c
}

// awaitAdoption gives one flag to programs that were compiled before any got its machine.
func (s *site) awaitAdoption(t *tape) *atomic.Bool {
	if s.latest != t.modes {
		s.unadopted = new(atomic.Bool)
		s.unadopted.Store(true)
	}
	return s.unadopted
}

// leaf is an operand whose node stands aside. The first of its readers on a tape runs its op.
type leaf struct {
	operand int
	op      G.Op
	value   *atomic.Pointer[G.Value]
	first   bool
}

// operands returns the values of the op's own, with those that the machine has no value for.
func (op *Op) operands(inputs []G.Value) ([]G.Value, error) {
	if op.unadopted != nil && op.unadopted.Load() {
		return nil, errOldSubgraph
	}
	if op.site != nil && len(inputs) > len(op.In) && op.site.readsAdded {
		inputs = inputs[:len(op.In)]
	}
	if len(op.leaves) > 0 {
		inputs = slices.Clone(inputs)
	}
	for _, l := range op.leaves {
		if l.first {
			v, err := l.op.Do()
			if err != nil {
				return nil, err
			}
			l.value.Store(&v)
		}
		inputs[l.operand] = *l.value.Load()
	}
	return inputs, nil
}
