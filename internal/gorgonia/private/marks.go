package private

import (
	"slices"

	G "gorgonia.org/gorgonia"
)

// Marks are two hidden nodes that no machine runs. ExprGraph.Clone copies the first before, and the last after, the
// nodes between them.
type Marks struct{ first, last *G.Node }

const (
	firstMarkName = "gorgems: first mark"
	lastMarkName  = "gorgems: last mark"
)

// IsMark reports whether n is one of a graph's Marks.
func IsMark(n *G.Node) bool { return nodeOf(n).name == firstMarkName || nodeOf(n).name == lastMarkName }

// AddMarks returns a graph's marks. In a graph that is being rebuilt they will enclose all ops.
func AddMarks(g *G.ExprGraph) *Marks {
	gr := graphOf(g)
	m := &Marks{gr.addMark(g, firstMarkName), gr.addMark(g, lastMarkName)}
	nodeOf(m.first).isStmt, nodeOf(m.last).isStmt = true, true
	return m
}

// Extend makes them enclose the nodes that have been added since.
func (m *Marks) Extend() {
	gr := graphOf(m.last.Graph())
	for i := len(gr.all) - 1; ; i-- {
		if gr.all[i] == m.last {
			gr.all = append(slices.Delete(gr.all, i, i+1), m.last)
			for ; i < len(gr.all); i++ {
				gr.byID[gr.all[i].ID()] = i
			}
			m.WasSorted()
			return
		}
	}
}

// placeMarks is for a rebuilt graph.
func (gr *graph) placeMarks() {
	find := func(name string) int {
		return slices.IndexFunc(gr.all, func(n *G.Node) bool { return nodeOf(n).name == name })
	}
	if find(firstMarkName) < 0 {
		return
	}
	first, last := gr.all[find(firstMarkName)], gr.all[find(lastMarkName)]
	gr.all = append(slices.DeleteFunc(gr.all, IsMark), last)
	gr.all = slices.Insert(gr.all, slices.IndexFunc(gr.all, func(n *G.Node) bool { return !n.IsVar() }), first)
}

// Between returns the nodes that they enclose.
func (m *Marks) Between() G.Nodes {
	all := m.first.Graph().AllNodes()
	return all[slices.Index(all, m.first)+1 : slices.Index(all, m.last)]
}

// OnClone makes ExprGraph.Clone call one function at each mark, until the graph is unbound.
func (m *Marks) OnClone(before, after func()) {
	if nodeOf(m.first).boundTo == nil || !isHook(nodeOf(m.last).boundTo) {
		nodeOf(m.first).boundTo, nodeOf(m.last).boundTo = cloneHook{G.NewF64(0), before}, cloneHook{G.NewF64(0), after}
	}
}

type cloneHook struct {
	G.Value
	call func()
}

func isHook(v G.Value) bool {
	_, is := v.(cloneHook)
	return is
}

func (h cloneHook) Clone() any {
	h.call()
	return G.NewF64(0)
}

// WasSorted reports whether the whole graph has been sorted since the last call, as it is for a new machine that has no
// program yet. Nothing else looks the last mark up by its ID.
func (m *Marks) WasSorted() bool {
	byID := graphOf(m.last.Graph()).byID
	_, was := byID[m.last.ID()]
	if was {
		delete(byID, m.last.ID())
	}
	return was
}
