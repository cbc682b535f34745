package private

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
)

// Both machines visit nodes depth first in the order of their IDs. So a node can be made to run first or last.
const (
	// FirstID runs before every other node. -1 would mean "in no graph".
	FirstID = math.MinInt64
	// EarlyID, less a node's ID, runs before every ordinary node.
	EarlyID = -2
	// LateID, less a node's ID, runs after every ordinary node.
	LateID = math.MaxInt64
)

// Hidden is implemented by ops whose nodes do not count as roots, nor as readers of their operands.
type Hidden interface{ Hidden() }

// Retired is implemented by the ops of nodes that have left their graph, and can still run.
type Retired interface{ Retired() }

// IsRetired reports whether n has such an op.
func IsRetired(n *G.Node) bool {
	_, is := n.Op().(Retired)
	return is
}

// HideRoot keeps a node that nothing reads from counting as a root.
func HideRoot(n *G.Node) { graphOf(n.Graph()).to[n] = G.Nodes{n} }

// HideIfUnread is HideRoot for a node that a constructor has passed over for its operand.
func HideIfUnread(n *G.Node) {
	if len(Readers(n)) == 0 {
		HideRoot(n)
		graphOf(n.Graph()).roots = nil
	}
}

// IsHiddenRoot reports whether HideRoot has been called for a node that still has no reader.
func IsHiddenRoot(n *G.Node) bool {
	readers := Readers(n)
	return len(readers) == 1 && readers[0] == n
}

// Insert returns the node of g that applies op to children, and adds it if there is none. Unlike G.ApplyOp it never
// takes one node for another because their hashes or names agree.
func Insert(g *G.ExprGraph, op G.Op, children G.Nodes, t hm.Type, shape []int) *G.Node {
	gr := graphOf(g)
	return gr.insert(&node{t: t, shape: slices.Clone(shape), op: op, children: children, g: g, id: int64(gr.counter)})
}

// InsertStub is Insert for an op that embeds Stub. An ID other than 0 is the new node's.
func InsertStub(g *G.ExprGraph, op G.Op, id int64, children ...*G.Node) *G.Node {
	gr := graphOf(g)
	return gr.insert(&node{t: G.Float64, op: op, children: children, g: g, id: cmp.Or(id, int64(gr.counter))})
}

// Detached returns a new node that is for Rebuild.Put to add to g. It counts among the gradients, so nobody holds it.
func Detached(g *G.ExprGraph, s array.Spec) *G.Node {
	return (&node{t: Type(s), shape: append(tensor.Shape{}, s.Shape...), g: g, id: -1, dataOn: G.CPU, group: gradients, ofInterest: true}).real()
}

// Constant returns a constant of g that holds a. Gorgonia merges constants by name, so the name spells out a scalar's
// dtype, and a tensor's address.
func Constant(g *G.ExprGraph, a *array.Array, v G.Value) *G.Node {
	name := fmt.Sprintf("%v at %p", a.Spec, v)
	if len(a.Shape) == 0 {
		name = fmt.Sprintf("%v(%v)", a.Type, v.Data())
	}
	return constant(g, name, a, v)
}

// Variable adds one of a name that no other has.
func Variable(g *G.ExprGraph, name string, s array.Spec, v G.Value) *G.Node {
	gr := graphOf(g)
	n := gr.insert(&node{t: Type(s), shape: slices.Clone(s.Shape), name: name, g: g, id: int64(gr.counter)})
	if a, err := array.From(v); err == nil && len(s.Shape) == 0 {
		v = Value(&a, 0)
	}
	Bind(n, v)
	return n
}

// Table is Constant for a packed array that nobody else holds. Equal ones are one node.
func Table(g *G.ExprGraph, a *array.Array) *G.Node {
	return constant(g, fmt.Sprintf("%v of %.12x", a.Spec, sha256.Sum256(a.Data)), a, a.Dense(0))
}

func constant(g *G.ExprGraph, name string, a *array.Array, v G.Value) *G.Node {
	gr := graphOf(g)
	return gr.insert(&node{
		t: Type(a.Spec), shape: slices.Clone(a.Shape), op: ConstantOp(v), name: name, g: g, id: int64(gr.counter),
	})
}

// ConstantOp returns the op of a constant that holds v.
func ConstantOp(v G.Value) G.Op { return G.NewConstant(v, G.WithName("constant")).Op() }

func (gr *graph) insert(f *node) *G.Node {
	if f.shape == nil {
		f.shape = tensor.Shape{}
	}
	f.dataOn = G.CPU
	n := f.real()
	if len(f.children) == 0 && f.name != "" { // printing a constant to hash it can be slow, and tells little apart
		h := fnv.New32a()
		h.Write([]byte(f.name))
		f.hash, f.hashed = h.Sum32(), true
	}
	for f.hash = n.Hashcode(); ; f.hash++ {
		other, taken := gr.byHash[f.hash]
		if !taken {
			break
		}
		if other != nil && nodeOf(other).same(f) {
			return other
		}
	}
	if f.id == int64(gr.counter) {
		gr.counter++
	}
	gr.index(n)
	return n
}

func (f *node) same(o *node) bool {
	if f.op == nil || !slices.Equal(f.children, o.children) || !slices.Equal(f.shape, o.shape) {
		return false
	}
	if IsConstant(o.op) {
		return f.name == o.name && IsConstant(f.op)
	}
	a, b := fnv.New128a(), fnv.New128a()
	f.op.WriteHash(a)
	o.op.WriteHash(b)
	return bytes.Equal(a.Sum(nil), b.Sum(nil))
}

// index enters a node, whose hash is free, in every table of the graph.
func (gr *graph) index(n *G.Node) {
	f := nodeOf(n)
	gr.byID[f.id], gr.byHash[f.hash], gr.roots = len(gr.all), n, nil
	gr.all = append(gr.all, n)
	if len(f.children) == 0 {
		gr.leaves = append(gr.leaves, n)
	}
	if _, hidden := f.op.(Hidden); hidden || f.name == tombstoneName || f.name == asBuiltName || IsMark(n) {
		HideRoot(n)
		return
	}
	gr.to[n] = nil
	for _, c := range f.children {
		gr.to[c] = append(gr.to[c], n)
	}
}

// Contains reports whether n is one of g's nodes.
func Contains(g *G.ExprGraph, n *G.Node) bool {
	gr := graphOf(g)
	return gr.byHash[n.Hashcode()] == n || slices.Contains(gr.all, n)
}

// Find returns the hidden node of g that has the given ID, or nil.
func Find(g *G.ExprGraph, id int64) *G.Node {
	if g == nil {
		return nil
	}
	// Rebuild puts the hidden nodes last, so the search passes only those that were added since.
	for _, n := range slices.Backward(graphOf(g).all) {
		if n.ID() == id {
			return n
		}
	}
	return nil
}

// SetOp gives a node another op that computes the same.
func SetOp(n *G.Node, op G.Op) { nodeOf(n).op = op }

// SetStatement makes the compiler pass over a node, as it does any statement that it does not know, or undoes that.
func SetStatement(n *G.Node, is bool) { nodeOf(n).isStmt = is }

// SetChildren leaves the graph's tables as they are.
func SetChildren(n *G.Node, children G.Nodes) { nodeOf(n).children = children }

// SetHiddenChild changes an operand of a Hidden node.
func SetHiddenChild(n *G.Node, i int, child *G.Node) { nodeOf(n).children[i] = child }

// Sorted returns g's nodes, and the retired ones that they read or that are wanted, with every operand before its readers.
// It refuses a subgraph, whose tables are shared.
func Sorted(g *G.ExprGraph, wanted ...*G.Node) (G.Nodes, error) {
	all := g.AllNodes()
	visited := make(map[*G.Node]bool, len(all))
	for _, n := range all {
		if visited[n] = false; n.Graph() != g {
			return nil, errs.New(errs.ErrArgument, "the graph is a subgraph: pass the whole graph, then take the subgraph")
		}
	}
	sorted := make(G.Nodes, 0, len(all))
	var visit func(n *G.Node) bool
	visit = func(n *G.Node) bool {
		done, known := visited[n]
		if done || !known && !IsRetired(n) && !IsConstant(n.Op()) {
			return done
		}
		visited[n] = true
		for _, c := range Children(n) {
			if !visit(c) {
				return false
			}
		}
		sorted = append(sorted, n)
		return true
	}
	for _, n := range all {
		if !visit(n) {
			return nil, errs.New(errs.ErrArgument, "node %s reads a node that was removed from the graph", n.Name())
		}
	}
	for _, n := range wanted {
		if n != nil && n.Graph() == g {
			visit(n)
		}
	}
	return sorted, nil
}

// Rebuild empties a graph and fills it again from its own nodes, so that users' handles stay valid. That keeps every
// table right, which RemoveNode does not.
type Rebuild struct {
	g      *G.ExprGraph
	before G.Nodes
	leaves G.Nodes
}

// StartRebuild empties g. Nothing else may use g before Finish, except to insert nodes.
func StartRebuild(g *G.ExprGraph) *Rebuild {
	gr := graphOf(g)
	r := &Rebuild{g, gr.all, gr.leaves}
	gr.all, gr.leaves, gr.roots = make(G.Nodes, 0, len(r.before)), nil, nil
	gr.byHash, gr.evac = make(map[uint32]*G.Node, len(r.before)), map[uint32]G.Nodes{}
	gr.to = make(map[*G.Node]G.Nodes, len(r.before))
	return r
}

// Put returns a node to the graph with the given op and children, which must be in the graph already. A unique
// node is one that no constructor will ask for again, so any hash does for it, which saves much time.
func (r *Rebuild) Put(n *G.Node, op G.Op, children G.Nodes, unique bool) {
	gr, f := graphOf(r.g), nodeOf(n)
	// With a stale hash, the same expression built later would be taken for this node. And the compiler merges nodes
	// by their 32-bit hash alone, so no two may share one.
	if f.hashed = f.hashed && len(f.children)+len(children) == 0; unique {
		f.hash, f.hashed = bits.RotateLeft32(f.hash*0x9e3779b1, 15)+uint32(len(gr.all)), true
	}
	if spec, err := Spec(n); err == nil && Kind(f.op) == "diagFlatOp" && Kind(op) == "" {
		f.t = Type(spec)
	}
	f.isStmt = f.isStmt && Kind(op) != "" // G.At makes a statement, which no machine would run
	if f.op, f.children = op, children; f.id == -1 {
		f.id = int64(gr.counter)
		gr.counter++
	}
	for f.hash = n.Hashcode(); gr.byHash[f.hash] != nil; {
		f.hash++
	}
	gr.index(n)
}

const tombstoneName = "gorgems: dropped nodes"

func isTombstone(n *G.Node) bool { return nodeOf(n).name == tombstoneName }

func (gr *graph) addMark(g *G.ExprGraph, name string) *G.Node {
	return gr.insert(&node{t: G.Float64, op: ConstantOp(G.NewF64(0)), name: name, g: g, id: int64(gr.counter)})
}

// Finish drops the nodes that were not put back.
func (r *Rebuild) Finish() {
	gr := graphOf(r.g)
	gone := func(n *G.Node) bool { _, in := gr.to[n]; return !in }
	var dropped G.Nodes
	for _, n := range r.before {
		f := nodeOf(n)
		if f.derivOf = slices.DeleteFunc(f.derivOf, gone); f.deriv != nil && gone(f.deriv) {
			f.deriv = nil
		}
		if gone(n) {
			dropped = append(dropped, n)
			gr.byID[f.id] = 0
		}
	}
	for _, n := range dropped {
		f := nodeOf(n)
		if f.derivOf, f.deriv = nil, nil; len(f.children) > 0 {
			f.boundTo = nil
		}
	}
	gr.constants = slices.DeleteFunc(slices.Clone(gr.constants), gone)
	r.keepMergedVariables()
	r.renumber(len(dropped) > 0)
}

// keepMergedVariables leaves the sign of a variable that was built twice, for a solver to find.
func (r *Rebuild) keepMergedVariables() {
	gr, seen := graphOf(r.g), map[*G.Node]bool{}
	for _, n := range r.leaves {
		if seen[n] && n.IsVar() {
			gr.leaves = append(gr.leaves, n)
		}
		seen[n] = true
	}
}

// renumber sorts the nodes, and makes their IDs lead to them. A machine made before the change still looks up the nodes
// of its old tape by ID, and would crash on a missing one. Those IDs lead to one hidden constant instead.
func (r *Rebuild) renumber(anyDropped bool) {
	gr := graphOf(r.g)
	tombstone := slices.IndexFunc(gr.all, isTombstone)
	if tombstone < 0 && anyDropped {
		gr.addMark(r.g, tombstoneName)
	}
	order := func(n *G.Node) uint64 { return uint64(n.ID()) } // ordinary nodes first, as they were added
	slices.SortFunc(gr.all, func(a, b *G.Node) int { return cmp.Compare(order(a), order(b)) })
	gr.placeMarks()
	if tombstone = slices.IndexFunc(gr.all, isTombstone); tombstone < 0 {
		clear(gr.byID)
	}
	for id := range gr.byID {
		gr.byID[id] = tombstone
	}
	for i, n := range gr.all {
		gr.byID[n.ID()] = i
	}
}
