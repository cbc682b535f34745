package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
)

// AddInPlace is Add for an op whose result has x's type and shape, and may take its memory.
//
// Any node may still need a variable's old value, including nodes that are added later. So the result goes to the
// variable through a hidden node that runs last.
func AddInPlace(op *Op, x *G.Node, others ...*G.Node) *G.Node {
	op.overwrites = x
	n := Add(op, append(G.Nodes{x}, others...)...)
	g := n.Graph()
	found := false
	for _, w := range g.AllNodes() {
		// x is the variable itself, or the latest in-place result for it.
		if _, ok := w.Op().(writeBack); ok && slices.Contains(private.Children(w)[:2], x) {
			private.SetHiddenChild(w, 1, n)
			found = true
		}
	}
	if x.IsVar() && !found {
		before := private.InsertStub(g, oldValue{marker{"old value"}}, private.EarlyID-x.ID(), x)
		private.InsertStub(g, writeBack{marker{"write back"}}, private.LateID-x.ID(), x, n, before)
	}
	return n
}

// IsLatest reports whether x is a variable without an in-place result, or the last of a variable's updates of slices.
func IsLatest(x *G.Node) bool {
	for _, w := range x.Graph().AllNodes() {
		if _, ok := OpOf(w).(writeBack); ok && slices.Contains(private.Children(w)[:2], x) {
			return UpdatesSlice(OpOf(x))
		}
	}
	return x.IsVar()
}

// UpdatesSlice reports whether an op overwrites a part of a variable. That must cost no more than the part.
func UpdatesSlice(op G.Op) bool {
	ours, ok := op.(*Op)
	if ok && ours.overwrites != nil {
		_, ok = ours.Rule.(lower.Overwrite)
		return ok
	}
	return false
}

// noteUpdates finds the members that can write to a variable's own memory, since nothing else reads its old value. They
// need no write back.
func (p *Plan) noteUpdates(drafts []Draft) {
	readers := map[*G.Node]int{}
	for _, d := range drafts {
		for _, o := range d.Operands {
			if _, hidden := d.Op.(private.Hidden); !hidden && o.IsVar() {
				readers[o]++
			}
		}
	}
	for _, d := range drafts {
		if _, writesBack := d.Op.(writeBack); writesBack {
			x, m := d.Operands[0], p.memberOf[d.Operands[1]]
			if m != nil && UpdatesSlice(m.op) && m.operands[0] == x && readers[x] == 1 {
				m.updates = p.inputOf[x]
			}
		}
	}
}

// isStoredByPlan reports whether a node is such a needless write back.
func (p *Plan) isStoredByPlan(d *Draft) bool {
	_, writesBack := d.Op.(writeBack)
	return writesBack && p.memberOf[d.Operands[1]] != nil && p.memberOf[d.Operands[1]].updates != nil
}

// aimUpdates gives the outputs of a stage that update variables the memory of those, where they can have it.
func (p *Plan) aimUpdates(stage int) error {
	for i := range p.loaded.outputs {
		o := &p.loaded.outputs[i]
		if o.stage != stage || o.changes == nil || o.changes != o.updates {
			continue
		}
		if err := backend.CheckApart(p.in, o.changes.index); err != nil {
			return errs.In(o.changes.Node.Name(), err)
		}
		variable := p.in[o.changes.index]
		p.loaded.out[i] = backend.Value{}
		if o.direct = variable.CanBeOutput(p.Device) && value.IsOnDevice(o.changes.value) == (p.Device != nil); o.direct {
			p.loaded.out[i] = variable
		}
	}
	return nil
}

// marker is the base of the two hidden ops. It makes the tape machine call UsePreallocDo, and so leaves Do to the
// LispMachine.
type marker struct{ private.Stub }

func (marker) Hidden()           {}
func (marker) ReturnsPtr() bool  { return true }
func (marker) CallsExtern() bool { return true }

// writeBack stores its second child in its first. The LispMachine computes gradients after that, from the
// variable's value. So its first backward step puts the old value back, and oldValue's, the last, stores again.
type writeBack struct{ marker }

func (writeBack) Do(inputs ...G.Value) (G.Value, error) {
	if p, inside := inputs[1].(*needsOpsKeep); inside && p.member != nil && p.member.updates != nil {
		return G.NewF64(0), nil
	}
	return G.NewF64(0), assign(inPlace, inputs[0], inputs[1])
}

func (w writeBack) UsePreallocDo(_ G.Value, inputs ...G.Value) (G.Value, error) {
	return w.Do(inputs...)
}

func (writeBack) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	return assign(inPlace, inputs[0].Value(), inputs[2].Value())
}

// oldValue copies a variable at the start of a LispMachine's run.
type oldValue struct{ marker }

func (oldValue) Do(inputs ...G.Value) (G.Value, error) {
	spec, err := value.SpecOf(inputs[0])
	if err != nil {
		return nil, err
	}
	return New(lower.NewReshape(lower.Named(inPlace), spec, spec.Shape)).Do(inputs[0])
}

func (oldValue) UsePreallocDo(prealloc G.Value, _ ...G.Value) (G.Value, error) { return prealloc, nil }

func (oldValue) DoDiff(_ G.ExecutionContext, inputs G.Nodes, _ *G.Node) error {
	x := inputs[0]
	w := x.Graph().Node(private.LateID - x.ID()).(*G.Node)
	return assign(inPlace, x.Value(), private.Children(w)[1].Value())
}

const inPlace = "in-place op"

func assign(what string, to, from G.Value) error {
	spec, err := value.SpecOf(to)
	if err == nil {
		err = value.Assign(to, from, spec)
	}
	return errs.In(what, err)
}
