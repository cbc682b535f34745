//go:build cuda

package vm

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// linker lays one machine's tape.
type linker struct {
	*linked
	tape       *private.Tape
	anchor     *G.Node
	drafts     []Draft
	draftOf    map[*G.Node]*Draft
	laid       map[*G.Node]private.Register // where the value is, wherever its memory is
	onHost     map[*G.Node]private.Register
	feedsSet   map[*G.Node]bool
	anyForeign bool
}

func newLinker(t *private.Tape, s Settings) *linker {
	t.Adopt()
	nodes, own, modes := t.Nodes(), new(tape), modesOf(t.Ops())
	l := &linker{
		tape: t, drafts: Drafts(nodes), draftOf: map[*G.Node]*Draft{}, feedsSet: map[*G.Node]bool{},
		laid: map[*G.Node]private.Register{}, onHost: map[*G.Node]private.Register{},
	}
	l.anchor = nodes[slices.IndexFunc(nodes, func(n *G.Node) bool { return n.ID() == private.FirstID })]
	for i := range l.drafts {
		d := &l.drafts[i]
		if op, ours := d.Op.(*Op); ours {
			op = op.Copy()
			op.tape, op.modes, d.Op = own, modes[op.Live], op
		}
		if d.OnDevice, l.draftOf[d.Node] = isForeign(d.Op), d; private.Kind(d.Op) == private.Set {
			l.feedsSet[d.Operands[1]] = l.feedsSet[d.Operands[1]] || StoresItself(d.Operands[0], d.Operands[1])
		}
	}
	l.linked = &linked{Plan: newPlan(l.drafts, s), own: own}
	l.look(l.drafts)
	l.lateGradients = l.opaqueGradients()
	l.noteMachine()
	return l
}

// modesOf returns the modes that a machine has set for each layer. A clone's layers keep theirs apart from those of the
// nodes that were added to it later.
func modesOf(compiled []G.Op) map[Live]*modes {
	all := map[Live]*modes{}
	for _, op := range compiled {
		if op, ours := op.(*Op); ours && op.Live != nil && (op.tape != nil || all[op.Live] == nil) {
			all[op.Live] = op.modes
		}
	}
	return all
}

// noteMachine brings to the host what the machine itself looks at.
func (l *linker) noteMachine() {
	l.watching = l.tape.Watching()
	for _, m := range l.members {
		m.onHost = m.onHost || l.watching
	}
	for _, n := range l.tape.Duals() {
		for _, m := range []*member{l.memberOf[n], l.memberOf[n.Deriv()]} {
			if m != nil && !n.IsVar() {
				m.onHost = true
			}
		}
	}
}

// lay adds each stage as soon as it can run, and then the nodes that are left, in their own order.
func (l *linker) lay() {
	m := l.linked
	l.step(func(G.External) error { return m.begin() })
	for stage, inputs := range l.given {
		from, given := make([]private.Register, len(inputs)), make([]G.Value, len(inputs))
		for i, in := range inputs {
			from[i] = l.node(in.Node)
		}
		l.step(func(G.External) error {
			defer clear(given)
			for i, r := range from {
				given[i] = m.registers[r]
			}
			return m.runStage(stage, given)
		})
	}
	for _, d := range l.drafts {
		l.node(d.Node)
	}
}

// deviceStep is an instruction of our own. It belongs to the anchor, so that the machine does nothing to a value.
type deviceStep struct {
	private.Stub
	do     func(G.External) error
	result G.F64
}

func (s *deviceStep) CUDADo(extern G.External, _ G.Device, _ G.Value, _ ...G.Value) (G.Value, error) {
	return &s.result, s.do(extern)
}

func (l *linker) step(do func(G.External) error) {
	l.tape.Device(l.anchor, &deviceStep{Stub: "gorgems", do: do})
}

// hostStep is an instruction that gives a node's value, with all that the machine does then.
type hostStep struct {
	private.Stub
	do func() (G.Value, error)
}

func (s hostStep) Do(...G.Value) (G.Value, error) { return s.do() }

// node adds a node's instructions, and those of its operands, unless they are there. It returns the value's register.
func (l *linker) node(n *G.Node) private.Register {
	r, done := l.laid[n]
	if !done {
		r = l.add(l.draftOf[n])
		l.laid[n] = r
	}
	return r
}

func (l *linker) add(d *Draft) private.Register {
	_, writesBack := d.Op.(writeBack)
	_, hidden := d.Op.(private.Hidden)
	switch kind := private.Kind(d.Op); {
	case d.Op == nil:
		return l.tape.Load(d.Node)
	case l.memberOf[d.Node] != nil:
		return l.member(l.memberOf[d.Node])
	case writesBack && !l.isStoredByPlan(d):
		l.store(inPlace, d)
	case kind == private.Set && !StoresItself(d.Operands[0], d.Operands[1]):
		l.store("G.Set", d)
	case hidden, kind == private.Set:
	case kind == private.Read:
		l.tape.Read(d.Node, l.hostValue(d.Operands[0]))
	case d.OnDevice:
		return l.foreignOp(d)
	default:
		reads := make([]private.Register, len(d.Operands))
		for i, o := range d.Operands {
			reads[i] = l.hostValue(o)
		}
		// G.Set works by making the node that feeds it overwrite its operand.
		return l.tape.Host(d.Node, d.Op, reads, l.feedsSet[d.Node])
	}
	return 0
}

// store copies the value of a node's second operand to that of its first.
func (l *linker) store(what string, d *Draft) {
	m, to, from := l.linked, l.node(d.Operands[0]), l.node(d.Operands[1])
	l.step(func(G.External) error { return assign(what, m.registers[to], m.registers[from]) })
}

// member hands the machine a member's value.
func (l *linker) member(m *member) (r private.Register) {
	state := l.linked
	switch handed := m.onHost || m.glanceOnHost || m.anywhere || len(m.weights) > 0; {
	case handed && m.op.Out.Count() > 0:
		return l.tape.Host(m.node, hostStep{"from the schedule", m.handOver}, nil, false)
	case handed: // the machine would panic on taking the address of an empty value
		r = l.tape.NewRegister()
		l.step(func(G.External) error {
			state.registers[r] = m.value
			private.Bind(m.node, m.value)
			return nil
		})
	case !l.Fuse || m.glance:
		l.tape.Device(m.node, m.op)
	}
	return r
}

// hostValue is node for a reader that needs host memory.
func (l *linker) hostValue(n *G.Node) private.Register {
	from := l.node(n)
	if !n.IsVar() && !l.draftOf[n].OnDevice {
		return from
	}
	to, done := l.onHost[n]
	if m := l.linked; !done {
		to = l.tape.NewRegister()
		l.onHost[n] = to
		l.step(func(G.External) (err error) {
			m.registers[to], err = downloaded(m.registers[from])
			return err
		})
	}
	return to
}

// downloaded returns v itself if it is on the host.
func downloaded(v G.Value) (G.Value, error) {
	r := value.ResidentOf(v)
	if r == nil {
		return v, value.Refresh(v)
	}
	a, err := r.Host()
	if err != nil {
		return nil, err
	}
	return private.Value(&a, 0), nil
}
