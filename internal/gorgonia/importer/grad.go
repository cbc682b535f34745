package importer

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
)

// Grad swaps the ops of a graph for ours, and adds the gradients of a cost by their rules. A refusal changes nothing.
func Grad(cost *G.Node, wrt G.Nodes) (G.Nodes, Result, error) {
	specs, err := vm.Check(append(G.Nodes{cost}, wrt...)...)
	if err != nil {
		return nil, Result{}, err
	}
	if len(specs[0].Shape) > 0 || specs[0].Type < dtype.Float32 {
		return nil, Result{}, errs.New(errs.ErrShape, "the cost must be a scalar of float32 or float64, not %v", specs[0])
	}
	if err := checkVariables(wrt, specs[1:]); err != nil {
		return nil, Result{}, err
	}
	m, err := swapped(cost.Graph(), Options{cost: cost})
	if err != nil {
		return nil, Result{}, err
	}
	wanted := map[*G.Node]bool{}
	for _, n := range wrt {
		wanted[n] = true
	}
	path := graph.Path(m.items, m.byNode[cost], func(it *item) bool { return wanted[it.node] })
	for _, it := range path {
		if err := it.checkDifferentiable(); err != nil {
			return nil, Result{}, err
		}
	}
	m.commit()
	if err := backpropagate(path, specs[0]); err != nil {
		return nil, Result{}, err
	}
	grads := make(G.Nodes, len(wrt))
	for i, n := range wrt {
		if spec := specs[1+i]; n.Deriv() == nil { // the cost does not depend on it
			G.SetDerivOf(vm.Add(vm.New(lower.NewZeros(lower.Named("zeros_like").Gradient(), spec, spec, true)), n), n)
		}
		grads[i] = n.Deriv()
	}
	return grads, m.Result, nil
}

func checkVariables(wrt G.Nodes, specs []array.Spec) error {
	listed := map[*G.Node]bool{}
	for i, n := range wrt {
		switch name := private.NameOf(n); {
		case !n.IsVar():
			return errs.New(errs.ErrArgument, "%s is not a variable", name)
		case !specs[i].Type.IsFloat():
			return errs.New(errs.ErrDtype, "%s is of %v, which has no gradient", name, specs[i].Type)
		case n.Deriv() != nil:
			return errs.New(errs.ErrArgument, "%s has a gradient already", name)
		case listed[n] && private.RefuseIfMerged(n) != nil:
			return errs.In(name, private.RefuseIfMerged(n))
		}
		listed[n] = true
	}
	return nil
}

// Operands and Passes make an item a graph.Vertex.
func (it *item) Operands() []*item { return it.operands }

// Passes takes an op that has no gradient to need one, which checkDifferentiable then refuses.
func (it *item) Passes() []bool {
	op, ok := it.op.(G.SDOp)
	if !ok {
		return slices.Repeat([]bool{true}, len(it.operands))
	}
	if wrt := op.DiffWRT(len(it.operands)); len(wrt) >= len(it.operands) {
		return slices.Clone(wrt[:len(it.operands)])
	}
	return make([]bool, len(it.operands))
}

func (it *item) checkDifferentiable() error {
	_, differentiates := it.op.(G.SDOp)
	if op, ours := it.op.(*vm.Op); ours {
		differentiates = op.Gradient(0) != lower.Unsupported
	}
	switch {
	case it.node.Deriv() != nil:
		return errs.New(errs.ErrArgument, "%s has a gradient already", private.NameOf(it.node))
	case it.op != nil && !differentiates:
		return errs.New(errs.ErrArgument, "the op %s of %s has no gradient", it.label, private.NameOf(it.node))
	}
	return nil
}

func backpropagate(path []*item, cost array.Spec) error {
	if len(path) == 0 {
		return nil
	}
	one := map[dtype.Type]G.Value{dtype.Float32: G.NewF32(1), dtype.Float64: G.NewF64(1)}[cost.Type]
	a, _ := array.From(one)
	seed := private.Constant(path[0].node.Graph(), &a, one)
	if cost := path[0]; cost.op == nil {
		seed = vm.OwnCopy(seed, cost.node)
	}
	return graph.Backward(path, seed, nodeGradients{})
}

// nodeGradients adds gradients to the graph itself, since another package's op needs real nodes for its own.
type nodeGradients struct{}

func (nodeGradients) Complete(it *item, sum *G.Node) (*G.Node, error) {
	G.SetDerivOf(sum, it.node)
	return sum, nil
}

func (nodeGradients) Terms(it *item, gradient *G.Node, wanted []bool) ([]*G.Node, error) {
	terms, err := vm.Differentiate(it.op, it.node, gradient, wanted)
	if err != nil {
		return nil, errs.In(private.NameOf(it.node), err)
	}
	return terms, nil
}

func (g nodeGradients) First(of *item, term *G.Node) (*G.Node, error) { return g.Add(of, nil, term) }

func (nodeGradients) Add(of *item, sum, term *G.Node) (*G.Node, error) {
	sum, err := vm.Accumulate(sum, term, of.spec)
	if err != nil {
		return nil, errs.In("the gradient of "+private.NameOf(of.node), err)
	}
	return sum, nil
}
