package vm

import (
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// registry is what the ops of one graph share.
type registry struct {
	// Mutex guards the registry, its sites, and the ops of their nodes.
	sync.Mutex
	graph *G.ExprGraph
	// marks is nil while all machines can have the same ops.
	marks *private.Marks
	// compiling is the latest tape, and lent has the sites whose nodes hold its ops.
	compiling *tape
	lent      map[*site]bool
	// untaped has the modes of a LispMachine, which runs the ops that the nodes have.
	untaped *modes
	// sorts counts the times that the whole graph has been found sorted.
	sorts   int
	readers readers
	// undoClone gives the nodes back what they had before a clone was made.
	undoClone []func()
}

// sited is an op that knows its node.
type sited interface {
	G.Op
	siteOf() *site
	// detached returns the op for a clone of the graph.
	detached(*modes) G.Op
}

func newRegistry(g *G.ExprGraph) *registry {
	return &registry{graph: g, lent: map[*site]bool{}, untaped: new(modes)}
}

// registryOf returns a new one for a graph that has none.
func registryOf(g *G.ExprGraph) *registry {
	for _, n := range slices.Backward(g.AllNodes()) {
		if op, ok := n.Op().(sited); ok && op.siteOf().attached() && op.siteOf().graph == g {
			return op.siteOf().registry
		}
	}
	return newRegistry(g)
}

// enclose gives each tape its own ops for the nodes that are added from now on.
func (r *registry) enclose() {
	if r.marks == nil {
		r.marks = private.AddMarks(r.graph)
	}
	r.watchClones()
}

// watchClones has to be called again after UnbindAll.
func (r *registry) watchClones() {
	if r.marks != nil {
		r.marks.OnClone(r.beforeClone, r.afterClone)
	}
}

// beforeClone gives the nodes what the clone is to have: ops that know nothing of this graph, and no placeholders.
func (r *registry) beforeClone() {
	r.Lock()
	r.endLoans()
	own := new(modes)
	for _, n := range r.marks.Between() {
		if op, ok := n.Op().(sited); ok {
			private.SetOp(n, op.detached(own))
			r.undoClone = append(r.undoClone, func() { private.SetOp(n, op) })
		}
		if isPlaceholder(n.Value()) {
			r.undoClone = append(r.undoClone, private.Unbind(n))
		}
	}
}

func (r *registry) afterClone() {
	defer r.Unlock()
	for _, undo := range r.undoClone {
		undo()
	}
	r.undoClone = nil
}

// endLoans ends those that a compilation has left open.
func (r *registry) endLoans() {
	for s := range r.lent {
		s.takeBack()
	}
}

// readers has what the graph's own table has. That cannot be used, because compiling any graph that shares our ops
// with this one asks for it, and compiling this one writes to it.
type readers struct {
	scanned int
	count   map[*G.Node]int
	// sets has, for a node, the nodes that G.Set stores it in.
	sets map[*G.Node]G.Nodes
}

func (r *registry) scan() *readers {
	all := r.graph.AllNodes()
	if len(all) == r.readers.scanned {
		return &r.readers
	}
	r.readers = readers{len(all), make(map[*G.Node]int, len(all)), map[*G.Node]G.Nodes{}}
	for _, n := range all {
		children := private.Children(n)
		if _, hidden := n.Op().(private.Hidden); hidden {
			continue
		}
		for _, c := range children {
			r.readers.count[c]++
		}
		if private.IsStatement(n) && private.Kind(n.Op()) == private.Set {
			r.readers.sets[children[1]] = append(r.readers.sets[children[1]], children[0])
		}
	}
	return &r.readers
}
