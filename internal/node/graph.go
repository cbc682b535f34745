package node

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
	"github.com/gorgems/gorgems/kernels"
)

// Check returns the specs of a constructor's operands, or why they cannot be used. It changes nothing.
func Check(operands ...*G.Node) ([]array.Spec, error) {
	if err := cmp.Or(upstream.Check(), kernels.Check()); err != nil {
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

func checkOperand(n *G.Node) (array.Spec, error) {
	if n == nil {
		return array.Spec{}, errs.New(errs.ErrArgument, "a node is nil")
	}
	if failed, ok := n.Op().(upstream.Failed); ok {
		return array.Spec{}, failed.Err
	}
	spec, err := upstream.Spec(n)
	switch {
	case err != nil || upstream.IsRetired(n):
	case upstream.IsConstant(n.Op()):
		_, err = array.From(n.Value())
	case n.Graph() == nil || !upstream.Contains(n.Graph(), n):
		err = errs.New(errs.ErrArgument, "node %s is not in a graph", n.Name())
	}
	return spec, err
}

// Add returns the node that applies op to operands that passed Check.
func Add(op *Op, operands ...*G.Node) *G.Node {
	g := operands[slices.IndexFunc(operands, func(n *G.Node) bool { return n.Graph() != nil })].Graph()
	operands = slices.Clone(operands)
	for i, n := range operands {
		// G.NewConstant's node joins a graph at its first use. Gorgonia would merge it with any constant that
		// prints alike, whatever the dtype.
		if upstream.IsConstant(n.Op()) && (n.Graph() == nil || !upstream.Contains(g, n)) {
			a, _ := array.From(n.Value())
			operands[i] = upstream.Constant(g, &a, n.Value())
		}
	}
	op = op.Copy()
	op.site = new(site)
	op.site.node = upstream.Insert(g, op, op.children(operands), upstream.Type(op.Out), op.Out.Shape)
	return op.site.node
}

// Operands returns a node's children without the plumbing.
func Operands(n *G.Node) G.Nodes {
	operands := slices.Clone(upstream.Children(n))
	if op, ok := n.Op().(*Op); ok {
		operands = operands[:len(op.In)]
	}
	for i, c := range operands {
		operands[i] = operandOf(c)
	}
	return operands
}
