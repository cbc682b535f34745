package vm

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/kernels"
)

// Check returns the specs of a constructor's operands, or why they cannot be used. It changes nothing.
func Check(operands ...*G.Node) ([]array.Spec, error) {
	if err := cmp.Or(private.Check(), kernels.Check()); err != nil {
		return nil, err
	}
	var g *G.ExprGraph
	specs := make([]array.Spec, len(operands))
	for i, n := range operands {
		var err error
		if specs[i], err = checkOperand(n); err != nil {
			return nil, err
		}
		if g = cmp.Or(g, n.Graph()); n.Graph() != nil && n.Graph() != g {
			return nil, errs.New(errs.ErrArgument, "the nodes belong to different graphs")
		}
	}
	if g == nil {
		return nil, errs.New(errs.ErrArgument, "no operand is in a graph: make constants with ops.Scalar")
	}
	return specs, nil
}

// CheckGraph is Check for a constructor that has no operands.
func CheckGraph(g *G.ExprGraph) error {
	if g == nil {
		return errs.New(errs.ErrArgument, "the graph is nil")
	}
	return cmp.Or(private.Check(), kernels.Check())
}

func checkOperand(n *G.Node) (array.Spec, error) {
	if n == nil {
		return array.Spec{}, errs.New(errs.ErrArgument, "a node is nil")
	}
	if failed, ok := n.Op().(private.Failed); ok {
		return array.Spec{}, failed.Err
	}
	spec, err := private.Spec(n)
	switch {
	case err != nil || private.IsRetired(n):
	case private.IsConstant(n.Op()):
		_, err = array.From(n.Value())
	case n.Graph() == nil || !private.Contains(n.Graph(), n):
		err = errs.New(errs.ErrArgument, "node %s is not in a graph", n.Name())
	}
	return spec, err
}

// GraphOf returns that of operands that passed Check.
func GraphOf(operands ...*G.Node) *G.ExprGraph {
	return operands[slices.IndexFunc(operands, func(n *G.Node) bool { return n.Graph() != nil })].Graph()
}

// Add returns the node that applies op to operands that passed Check.
func Add(op *Op, operands ...*G.Node) *G.Node { return AddTo(GraphOf(operands...), op, operands...) }

// AddTo is Add for operands that may all be constants outside any graph.
func AddTo(g *G.ExprGraph, op *Op, operands ...*G.Node) *G.Node {
	operands = slices.Clone(operands)
	for i, n := range operands {
		// G.NewConstant's node joins a graph at its first use. Gorgonia would merge it with any constant that
		// prints alike, whatever the dtype.
		if private.IsConstant(n.Op()) && (n.Graph() == nil || !private.Contains(g, n)) {
			a, _ := array.From(n.Value())
			operands[i] = private.Constant(g, &a, n.Value())
		}
	}
	r := registryOf(g)
	if op.HasMode() {
		r.enclose()
	}
	n := r.add(op, operands...)
	if r.marks != nil {
		r.marks.Extend()
	}
	return n
}

func (r *registry) add(op *Op, operands ...*G.Node) *G.Node {
	op = op.Copy()
	op.attach(r, nil)
	op.site.node = private.Insert(r.graph, op, op.children(operands), private.Type(op.Out), op.Out.Shape)
	return op.site.node
}

// Operands returns a node's children without the plumbing.
func Operands(n *G.Node) G.Nodes {
	operands := slices.Clone(private.Children(n))
	if op, ok := n.Op().(*Op); ok {
		operands = operands[:len(op.In)]
	}
	for i, c := range operands {
		operands[i] = operandOf(c)
	}
	return operands
}
