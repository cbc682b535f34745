// Package rewrite is Replace and Fuse. It reads a graph into a model, runs small passes on the model, and only then
// writes it back, so a failure leaves the graph as it was.
package rewrite

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gpu"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// item is a node as the passes see it.
type item struct {
	node     *G.Node
	op       G.Op
	operands []*item
	readers  int
	spec     array.Spec
	specErr  error

	kept    bool // must stay in the graph
	changes bool // during a run, by G.Set, so its readers must keep their place in the order
	feeds   bool // a G.Set
	dropped bool
	// Why it is dropped, once it has no readers, and why it is left as it is.
	dropFor, leftFor string
}

// Change is a line of the report.
type Change struct {
	Node       *G.Node
	Op, Reason string
}

// model is a graph without our plumbing, with every operand before its readers.
type model struct {
	Options
	graph *G.ExprGraph
	items []*item
	Result
}

// Result lists what the passes did.
type Result struct{ Swapped, Fused, Dropped, Left []Change }

func load(g *G.ExprGraph, opts Options) (*model, error) {
	if err := upstream.Check(); err != nil {
		return nil, err
	}
	if g == nil {
		return nil, errs.New(errs.ErrArgument, "the graph is nil")
	}
	nodes, err := upstream.Sorted(g)
	if err != nil {
		return nil, err
	}
	m := &model{Options: opts, graph: g}
	byNode := make(map[*G.Node]*item, len(nodes))
	for _, n := range nodes {
		if node.IsPlumbing(n) {
			continue
		}
		it := &item{node: n, op: n.Op()}
		it.spec, it.specErr = upstream.Spec(n)
		for _, operand := range node.Operands(n) {
			o := byNode[operand]
			it.operands = append(it.operands, o)
			o.readers++
			o.feeds = o.feeds || upstream.Kind(it.op) == upstream.Set
		}
		byNode[n], m.items = it, append(m.items, it)
	}
	for _, it := range m.items {
		if it.feeds && len(it.operands) > 0 && it.op.OverwritesInput() >= 0 {
			it.operands[it.op.OverwritesInput()].changes = true
		}
	}
	costs := upstream.Costs(nodes)
	for _, it := range m.items {
		n := it.node
		root := it.readers == 0 && (!opts.Fuse || !upstream.IsSpareGradient(n))
		named := !opts.Fuse && upstream.IsNamed(n) && len(it.operands) > 0
		it.kept = root || named || n.IsVar() || costs[n] || upstream.IsParameterGradient(n) || it.readsChanging()
		if op, ok := it.op.(*node.Op); ok {
			t := op.Traits()
			it.kept = it.kept || t.Kept || t.Pinned || t.Into != nil
		}
	}
	for _, n := range opts.Keep {
		if n == nil || byNode[n] == nil {
			return nil, errs.New(errs.ErrArgument, "a node to keep is nil, was dropped earlier, or is of another graph")
		}
		if byNode[n].kept = true; byNode[n.Deriv()] != nil {
			byNode[n.Deriv()].kept = true
		}
	}
	return m, nil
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
		if o.readers--; o.readers == 0 {
			o.dropFor = reason
		}
	}
	if old, ok := it.op.(*node.Op); ok && op != nil {
		op = op.(*node.Op).Succeeding(old)
	}
	it.op, it.operands = op, operands
}

// dropIfUnused must be asked about readers before their operands.
func (m *model) dropIfUnused(it *item) bool {
	if !it.dropped && it.readers == 0 && !it.kept {
		it.dropped = true
		m.Dropped = append(m.Dropped, Change{it.node, label(it.node.Op()), it.dropFor})
		it.become(nil, nil, it.dropFor)
	}
	return it.dropped
}

func (m *model) sweep() {
	for _, it := range slices.Backward(m.items) {
		m.dropIfUnused(it)
	}
	m.items = slices.DeleteFunc(m.items, func(it *item) bool { return it.dropped })
}

// label names an op in the report, without the sizes that would split its line.
func label(op G.Op) string {
	if symbol, ok := upstream.Pointwise(op); ok {
		if row := builtinRow(symbol); row != nil {
			return row.Name
		}
		return "pointwise"
	}
	if name, ok := map[string]string{
		upstream.Sum: "sum", upstream.SizeOf: "size", upstream.Repeat: "broadcast", upstream.Reshape: "reshape",
		upstream.Transpose: "transpose", upstream.Product: "matmul", upstream.Slice: "slice", upstream.SliceGradient: "slice",
		upstream.ScalarConstant: "constant", upstream.TensorConstant: "constant",
	}[upstream.Kind(op)]; ok {
		return name
	}
	return fmt.Sprint(op)
}

// commit writes the model back. It cannot fail.
func (m *model) commit() {
	reuse := m.Reuse || slices.ContainsFunc(m.graph.AllNodes(), func(n *G.Node) bool {
		op, ok := n.Op().(*node.Op)
		return ok && op.Recycles()
	})
	asked := make(map[*G.Node]bool, len(m.Keep))
	for _, n := range m.Keep {
		asked[n] = true
	}
	recycler := new(node.Recycler)
	rebuild := upstream.StartRebuild(m.graph)
	for _, it := range m.items {
		children := make(G.Nodes, len(it.operands))
		for i, o := range it.operands {
			children[i] = o.node
		}
		if op, ok := it.op.(*node.Op); ok {
			if asked[it.node] {
				op = op.Kept()
			}
			if reuse && !G.CUDA { // the device keeps its memory anyway
				op = op.Recycling(recycler)
			}
			it.op, children = op, op.Children(children)
		}
		rebuild.Put(it.node, it.op, children)
	}
	gpu.Anchor(m.graph) // also a graph with no op of ours needs it: on the old tape even G.Read can panic
	rebuild.Finish()
}
