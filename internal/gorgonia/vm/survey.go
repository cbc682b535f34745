package vm

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/prim"
)

// need is who reads a member's value outside the schedule.
type need struct {
	// onHost is the user, or an op that reads host memory.
	onHost bool
	// anywhere is an op that takes device tensors too.
	anywhere bool
	// glance is the user, who may look at a prediction, at a node that has a name or has lost its readers, and at any of
	// a graph that is not fused. glanceOnHost means that it is worth a transfer.
	glance, glanceOnHost bool
	// mayOverwrite is an opaque op, which the machine may let work in place.
	mayOverwrite bool
	// opaquelyRead means that some reader does more than G.Read does.
	opaquelyRead bool
	// weights are the variables whose gradient it is.
	weights G.Nodes
	// updates is the variable that the schedule itself stores the value in.
	updates *input
}

// survey is what a Plan knows of the nodes around its members. Users add nodes after Fuse, G.Read above all.
type survey struct {
	all       G.Nodes
	variables []variable
	// hostReaders has, for a variable that a built-in op reads directly, one such reader.
	hostReaders map[*G.Node]*G.Node
	// unaveraged says why a world cannot train the graph, or is nil.
	unaveraged error
}

// variable is one of the graph's, with where its memory was in the last run.
type variable struct {
	*G.Node
	memory uintptr
}

// look finds out who reads what.
func (p *Plan) look(drafts []Draft) {
	p.unload()
	p.survey = survey{all: make(G.Nodes, 0, len(drafts))}
	readers := make([][]*Draft, len(p.members))
	for _, m := range p.members {
		m.need = need{}
	}
	p.noteUpdates(drafts)
	for i := range drafts {
		d := &drafts[i]
		if p.all = append(p.all, d.Node); d.Op == nil {
			if p.variables = append(p.variables, variable{Node: d.Node}); private.IsFrozen(d.Node) {
				private.ForgetDeriv(d.Node) // which it may have got since
			}
		} else if m := p.memberOf[d.Node]; m != nil && d.Orphan && !private.IsNamed(d.Node) {
			m.glance = true // such as the softmax under a logarithm
		}
		_, hidden := d.Op.(private.Hidden)
		for _, o := range d.Operands {
			m := p.memberOf[o]
			if m != nil && !hidden {
				readers[m.index] = append(readers[m.index], d)
			}
			if m != nil && p.memberOf[d.Node] == nil && !p.isStoredByPlan(d) {
				m.noteOpaqueRead(d, hidden)
			}
		}
	}
	costs := private.Costs(p.all)
	for _, m := range p.members {
		p.noteUser(m, readers[m.index], costs[m.node])
	}
	p.hostReaders = hostReaders(drafts)
	p.placeGlances()
	p.lookForWorld(drafts)
}

// mostDownloaded bounds the bytes that a run brings from the device in case the user looks at them.
const mostDownloaded = 64 << 10

// placeGlances takes the smallest first. The others stay on the device until they are read.
func (p *Plan) placeGlances() {
	if p.nearest() == prim.OnHost {
		return
	}
	glances := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !m.glance || m.onHost || !p.Fuse && !m.op.Predicts })
	slices.SortStableFunc(glances, func(a, b *member) int { return cmp.Compare(a.op.Out.Bytes(), b.op.Out.Bytes()) })
	bytes := 0
	for _, m := range glances {
		bytes += m.op.Out.Bytes()
		m.glanceOnHost = bytes <= mostDownloaded
	}
}

func (m *member) noteOpaqueRead(reader *Draft, hidden bool) {
	if m.opaquelyRead = m.opaquelyRead || private.Kind(reader.Op) != private.Read; hidden || reader.OnDevice {
		m.anywhere = true
	} else {
		m.onHost, m.mayOverwrite = true, m.mayOverwrite || !private.IsStatement(reader.Node)
	}
}

func hostReaders(drafts []Draft) map[*G.Node]*G.Node {
	readers := map[*G.Node]*G.Node{}
	for _, d := range drafts {
		_, hidden := d.Op.(private.Hidden)
		if _, ours := d.Op.(*Op); ours || hidden || private.IsRetired(d.Node) {
			continue
		}
		for _, o := range d.Operands {
			if o.IsVar() && slices.Contains(private.Children(d.Node), o) {
				readers[o] = d.Node
			}
		}
	}
	return readers
}

func (p *Plan) noteUser(m *member, readers []*Draft, isCost bool) {
	n := m.node
	m.weights = slices.DeleteFunc(slices.Clone(n.DerivOf()), func(of *G.Node) bool { return !of.IsVar() })
	isRoot := len(readers) == 0 && !m.glance && len(m.weights) == 0 && !private.IsSpareGradient(n)
	if (isRoot || isCost || m.op.Kept || m.op.Pinned) && m.op.Into == nil {
		m.onHost = true
	}
	if !p.Fuse { // so every value is readable
		m.onHost = m.onHost || p.Device == nil || private.IsNamed(n) && m.op.Into == nil
		m.glance = !isTakenOver(n, readers)
	} else if (m.op.Predicts || private.IsNamed(n)) && m.op.Into == nil && len(m.weights) == 0 {
		m.glance = true
	}
}

// isTakenOver reports whether a node's only reader is an in-place op on it.
func isTakenOver(n *G.Node, readers []*Draft) bool {
	if len(readers) != 1 {
		return false
	}
	reader, ours := readers[0].Op.(*Op)
	return ours && reader.overwrites == n
}
