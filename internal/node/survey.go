package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/upstream"
)

// need is who reads a member's value outside the schedule.
type need struct {
	// onHost is the user, or an op that reads host memory.
	onHost bool
	// anywhere is an op that takes device tensors too.
	anywhere bool
	// glance is the user, who may look at any node of a graph that is not fused.
	glance bool
	// mayOverwrite is an opaque op, which the machine may let work in place.
	mayOverwrite bool
	// weights are the variables whose gradient it is.
	weights G.Nodes
}

// survey is what a Plan knows of the nodes around its members. Users add nodes after Fuse, G.Read above all.
type survey struct {
	all       G.Nodes
	variables []variable
	// hostReaders has, for a variable that a built-in op reads directly, one such reader.
	hostReaders map[*G.Node]*G.Node
}

// variable is one of the graph's, with where its memory was in the last run.
type variable struct {
	*G.Node
	memory uintptr
}

// look finds out who reads what.
func (p *Plan) look(drafts []Draft) {
	p.unload()
	p.survey = survey{hostReaders: map[*G.Node]*G.Node{}}
	readers := map[*G.Node][]*Draft{}
	for _, m := range p.members {
		m.need = need{}
	}
	for i := range drafts {
		d := &drafts[i]
		if p.all = append(p.all, d.Node); d.Op == nil {
			p.variables = append(p.variables, variable{Node: d.Node})
		}
		_, hidden := d.Op.(upstream.Hidden)
		for _, o := range d.Operands {
			if !hidden {
				readers[o] = append(readers[o], d)
			}
			if p.memberOf[d.Node] == nil {
				p.noteOpaqueRead(o, d, hidden)
			}
		}
	}
	costs := upstream.Costs(p.all)
	for _, m := range p.members {
		p.noteUser(m, readers[m.node], costs[m.node])
	}
}

func (p *Plan) noteOpaqueRead(operand *G.Node, reader *Draft, hidden bool) {
	_, ours := reader.Op.(*Op)
	switch m := p.memberOf[operand]; {
	case m != nil && (hidden || reader.OnDevice):
		m.anywhere = true
	case m != nil:
		m.onHost, m.mayOverwrite = true, m.mayOverwrite || !upstream.IsStatement(reader.Node)
	case operand.IsVar() && !hidden && !ours && slices.Contains(upstream.Children(reader.Node), operand):
		p.hostReaders[operand] = reader.Node
	}
}

func (p *Plan) noteUser(m *member, readers []*Draft, isCost bool) {
	n := m.node
	m.weights = slices.DeleteFunc(slices.Clone(n.DerivOf()), func(of *G.Node) bool { return !of.IsVar() })
	isRoot := len(readers) == 0 && len(m.weights) == 0 && !upstream.IsSpareGradient(n)
	result := isRoot || isCost || m.op.Kept || m.op.Pinned || !p.Fuse && upstream.IsNamed(n)
	m.onHost = m.onHost || result && m.op.Into == nil || !p.Fuse && p.Device == nil
	if m.glance = !p.Fuse; len(readers) == 1 {
		reader, ours := readers[0].Op.(*Op)
		m.glance = m.glance && (!ours || reader.overwrites != n)
	}
}
