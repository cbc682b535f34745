// Package importer is Replace and Fuse. It reads a graph into a model, runs small passes on the model, and only then
// writes it back, so a failure leaves the graph as it was.
package importer

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/kernels"
)

// item is a node as the passes see it.
type item struct {
	node *G.Node
	// loaded is the node as it was, unless a pass has made it.
	loaded *vm.Draft
	described
	operands []*item
	readers  int
	spec     array.Spec
	specErr  error
	valueErr error // why that of a variable or a constant cannot be read

	kept     bool // must stay in the graph
	held     bool // keeps built-in ops from overwriting it
	asked    bool // by Keep, so the user reads it
	predicts bool // so the user may read it
	changes  bool // during a run, by G.Set, so its readers must keep their place in the order
	feeds    bool // a G.Set, which works by its op
	// misdeclared means that the value may have another shape than the node.
	misdeclared bool
	shapeless   bool // the node, though the item has a spec
	dropped     bool
	inSum       bool // a later one
	inPattern   bool // that has been swapped
	place       int  // in the graph as it was loaded
	listing     int  // the last of the model's that has come to it
	// Why it is dropped, once it has no readers, and why it is left as it is.
	dropFor, leftFor string
	refusal          error // of its family
	// row is that of a built-in pointwise op that may be part of a match.
	row *expr.Op
	// first is the label that it had before any pass.
	first string
	// newGradient is to be its node's Deriv, unless it is nil.
	newGradient *item
}

// described is an op, with what the passes ask about it again and again.
type described struct {
	op G.Op
	// kind is private.Kind, and symbol is how a built-in pointwise op prints.
	kind, symbol, label string
	pointwise           bool
}

func describe(op G.Op) described {
	d := described{op: op, kind: private.Kind(op)}
	d.symbol, d.pointwise = private.Pointwise(op)
	d.label = d.name()
	return d
}

// Label returns an op's name in a report.
func Label(op G.Op) string { return describe(op).label }

// descriptions spares the printing of the few built-in ops that most nodes have. Those are plain values.
type descriptions map[G.Op]described

func (known descriptions) of(op G.Op) described {
	if kind := private.Kind(op); kind != private.Unary && kind != private.Binary && kind != private.Product {
		return describe(op)
	}
	d, ok := known[op]
	if !ok {
		d = describe(op)
		known[op] = d
	}
	return d
}

// Change is a line of the report.
type Change struct {
	Node       *G.Node
	Op, Reason string
}

// model is a graph without our plumbing, with every operand before its readers.
type model struct {
	Options
	graph    *G.ExprGraph
	items    []*item
	listings int // how often the items have been put in order
	byNode   map[*G.Node]*item
	// paired are the families that stay built in, since an op and its gradient share state, and one of them must stay.
	paired map[string]bool
	// retiring are the graph's nodes that have been dropped.
	retiring []*vm.Draft
	costs    []*item
	faults   []Change

	// differentiatedTwice and partsMerged are what G.Grad has left. staleGradients means that a repair has changed what it
	// differentiated, and keepsGradients forbids such a repair.
	differentiatedTwice, partsMerged, staleGradients, keepsGradients bool
	Result
}

// Result lists what the passes did.
type Result struct {
	Swapped, Fused, Dropped, Left, Warnings []Change
	vm.Traffic
}

func load(g *G.ExprGraph, opts Options) (*model, error) {
	if err := cmp.Or(private.Check(), kernels.Check()); err != nil {
		return nil, err
	}
	if g == nil {
		return nil, errs.New(errs.ErrArgument, "the graph is nil")
	}
	nodes, drafts, err := opts.scope(g)
	if err != nil {
		return nil, err
	}
	m := &model{Options: opts, graph: g}
	byNode, changing := make(map[*G.Node]*item, len(nodes)), vm.Changing(drafts)
	m.byNode, m.AsBuilt = byNode, opts.AsBuilt || private.IsAsBuilt(g)
	items, known := make([]item, len(drafts)), descriptions{}
	m.items, m.Swapped = make([]*item, 0, len(drafts)), make([]Change, 0, len(drafts))
	for i, d := range drafts {
		it := &items[i]
		*it = item{operands: make([]*item, 0, len(d.Operands)), node: d.Node, loaded: &drafts[i], described: known.of(d.Op), changes: changing[d.Node], place: i}
		if private.IsSharedOne(it.op) {
			it.op = private.OwnOne(it.op)
		}
		it.first = it.label
		it.spec, it.specErr = private.Spec(d.Node)
		if len(d.Operands) == 0 && !slices.Contains(opts.inputs, d.Node) {
			it.valueErr = checkValue(d.Node)
		}
		for _, operand := range d.Operands {
			o := byNode[operand]
			it.operands = append(it.operands, o)
			o.readers++
		}
		if it.kind == private.Set && vm.StoresItself(d.Operands[0], d.Operands[1]) {
			it.operands[1].feeds = true
		}
		byNode[d.Node], m.items = it, append(m.items, it)
	}
	return m, m.markKept(nodes)
}

// markKept marks the items that must stay in the graph.
func (m *model) markKept(nodes G.Nodes) error {
	costs := private.Costs(nodes)
	if m.forwardOnly {
		clear(costs)
	}
	for _, it := range m.items {
		it.kept = costs[it.node] || it.node == m.cost || m.wanted[it.node] || m.isRoot(it) || it.isHeldByUser() || it.readsChanging()
		if costs[it.node] {
			m.costs = append(m.costs, it)
		}
	}
	if !m.exporting {
		m.markPredictions()
	}
	for _, n := range m.Keep {
		if n == nil || m.byNode[n] == nil {
			return errs.New(errs.ErrArgument, "a node to keep is nil, or is of another graph")
		}
		m.byNode[n].kept, m.byNode[n].asked = true, true
		if gradient := m.byNode[n.Deriv()]; gradient != nil {
			gradient.kept, gradient.asked = true, gradient.asked || !n.IsVar()
		}
	}
	return nil
}

// isRoot leaves out a gradient that nobody asked for: after Fuse any such, and otherwise a convolution's costly one.
func (m *model) isRoot(it *item) bool {
	spare := private.IsSpareGradient(it.node) && (m.Fuse || it.kind == private.Col2Im)
	return it.readers == 0 && !spare
}

func (it *item) isHeldByUser() bool {
	if op, ours := it.op.(*vm.Op); ours && op.Delivery != (vm.Delivery{}) {
		return true
	}
	named := private.IsNamed(it.node) && len(it.operands) > 0
	return named || it.node.IsVar() || private.IsParameterGradient(it.node)
}

func (it *item) readsChanging() bool {
	return slices.ContainsFunc(it.operands, func(o *item) bool { return o.changes })
}

// become gives an item another op and operands. The reason is reported for any operand that is dropped as a result.
func (it *item) become(op G.Op, operands []*item, reason string) {
	for _, o := range operands {
		o.readers++
	}
	for _, o := range it.operands {
		if o.readers--; o.readers == 0 && !o.inPattern {
			o.dropFor = reason
		}
	}
	if old, ok := it.op.(*vm.Op); ok && op != nil {
		next := op.(*vm.Op).Delivering(old.Delivery)
		op, next.Assumed = next, old.Assumed
	}
	it.described, it.operands = describe(op), operands
}

// dropIfUnused must be asked about readers before their operands.
func (m *model) dropIfUnused(it *item) bool {
	if !it.dropped && it.readers == 0 && !it.kept {
		if it.dropped = true; it.loaded != nil {
			m.retiring = append(m.retiring, it.loaded)
		}
		m.Dropped = append(m.Dropped, Change{it.node, it.first, it.dropFor})
		it.become(nil, nil, it.dropFor)
	}
	return it.dropped
}

// add returns a new item, which joins the list when something reads it.
func (m *model) add(op G.Op, spec array.Spec, operands ...*item) *item {
	it := &item{node: private.Detached(m.graph, spec), spec: spec}
	it.become(op, operands, "")
	it.first = it.label
	return it
}

// relist puts every item before its first reader, new ones too.
func (m *model) relist() {
	list := make([]*item, 0, len(m.items))
	m.listings++
	var visit func(it *item)
	visit = func(it *item) {
		if it.listing == m.listings {
			return
		}
		it.listing = m.listings
		for _, o := range it.operands {
			visit(o)
		}
		list = append(list, it)
	}
	for _, it := range m.items {
		visit(it)
	}
	m.items = list
}

func (m *model) sweep() {
	m.relist()
	for _, it := range slices.Backward(m.items) {
		m.dropIfUnused(it)
	}
	m.items = slices.DeleteFunc(m.items, func(it *item) bool { return it.dropped })
}

// name gives the op's in the report, without the sizes that would split its line.
func (d *described) name() string {
	_, feeds := d.op.(vm.Feed)
	switch row := builtinRow(d.symbol); {
	case d.op == nil:
		return "variable"
	case feeds:
		return "state"
	case row != nil:
		return row.Name
	case d.pointwise:
		return "pointwise"
	case d.kind == private.SizeOf:
		return "size"
	case d.kind == private.ScalarConstant || d.kind == private.TensorConstant:
		return "constant"
	case families[d.kind].label != "":
		return families[d.kind].label
	case layerLabel(d.op) != "":
		return layerLabel(d.op)
	}
	return d.op.String()
}
