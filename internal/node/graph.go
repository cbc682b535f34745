package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gpu"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Check returns the specs of a constructor's operands, or why they cannot be used. It changes nothing.
func Check(operands ...*G.Node) ([]array.Spec, error) {
	if err := upstream.Check(); err != nil {
		return nil, err
	}
	var g *G.ExprGraph
	specs := make([]array.Spec, len(operands))
	for i, n := range operands {
		if n == nil {
			return nil, errs.New(errs.ErrArgument, "a node is nil")
		}
		if failed, ok := n.Op().(upstream.Failed); ok {
			return nil, failed.Err
		}
		var err error
		if specs[i], err = upstream.Spec(n); err != nil {
			return nil, err
		}
		switch constant := upstream.IsConstant(n.Op()); {
		case g != nil && n.Graph() != nil && n.Graph() != g:
			return nil, errs.New(errs.ErrArgument, "the nodes belong to different graphs")
		case constant:
			_, err = array.From(n.Value())
		case n.Graph() == nil || !upstream.Contains(n.Graph(), n):
			err = errs.New(errs.ErrArgument, "node %s is not in a graph", n.Name())
		}
		if err != nil {
			return nil, err
		}
		if n.Graph() != nil {
			g = n.Graph()
		}
	}
	if g == nil {
		return nil, errs.New(errs.ErrArgument, "no operand is in a graph: make constants with ops.Scalar")
	}
	return specs, nil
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
	return upstream.Insert(g, op, op.Children(operands), upstream.Type(op.out), op.out.Shape)
}

// Children returns the children of a node with this op and the given operands. It may add nodes to the graph.
func (op *Op) Children(operands G.Nodes) G.Nodes {
	children := gpu.Stage(operands)
	if op.store != nil {
		children = append(slices.Clip(children), op.store.recycler.tokenIn(operands[0].Graph()))
	}
	return children
}

// Operands undoes Children. For a node that is not ours it returns the children.
func Operands(n *G.Node) G.Nodes {
	operands := slices.Clone(upstream.Children(n))
	if op, ok := n.Op().(*Op); ok {
		operands = operands[:len(op.in)]
		for i, c := range operands {
			operands[i] = gpu.Unstage(c)
		}
	}
	return operands
}

// IsPlumbing reports whether Children made the node.
func IsPlumbing(n *G.Node) bool {
	_, isToken := n.Op().(token)
	return isToken || gpu.IsPlumbing(n)
}

// AxesFor returns how a built-in pointwise op reads an operand: as a scalar, or as the same shape but for sizes of 1.
func AxesFor(operand, result []int) (array.Axes, bool) {
	if array.Count(operand) == 1 {
		return array.Aligned(nil, len(result)), true
	}
	return array.Matched(operand, result)
}

// Fit returns n, or a node with n's elements and the wanted spec.
func Fit(name Name, n *G.Node, want array.Spec) (*G.Node, error) {
	have, err := upstream.Spec(n)
	if err != nil || have.Equal(want) {
		return n, err
	}
	axes, ok := AxesFor(have.Shape, want.Shape)
	if !ok || !want.Type.Holds(have.Type) {
		return nil, errs.New(errs.ErrShape, "got %v where %v is needed", have, want)
	}
	return Add(NewPointwise(name, expr.Convert(have.Type, want.Type), want.Shape, []array.Spec{have}, []array.Axes{axes}), n), nil
}
