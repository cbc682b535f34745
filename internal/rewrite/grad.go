package rewrite

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Grad swaps the ops of a graph for ours, and adds the gradients of a cost by their rules. A refusal changes nothing.
func Grad(cost *G.Node, wrt G.Nodes) (G.Nodes, Result, error) {
	specs, err := node.Check(append(G.Nodes{cost}, wrt...)...)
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
	path, err := m.between(cost, wrt)
	if err != nil {
		return nil, Result{}, err
	}
	m.commit()
	if err := backpropagate(path, specs[0]); err != nil {
		return nil, Result{}, err
	}
	grads := make(G.Nodes, len(wrt))
	for i, n := range wrt {
		if spec := specs[1+i]; n.Deriv() == nil { // the cost does not depend on it
			G.SetDerivOf(node.Add(node.New(lower.NewZeros(lower.Named("zeros_like").Gradient(), spec, spec, true)), n), n)
		}
		grads[i] = n.Deriv()
	}
	return grads, m.Result, nil
}

func checkVariables(wrt G.Nodes, specs []array.Spec) error {
	listed := map[*G.Node]bool{}
	for i, n := range wrt {
		switch name := upstream.NameOf(n); {
		case !n.IsVar():
			return errs.New(errs.ErrArgument, "%s is not a variable", name)
		case !specs[i].Type.IsFloat():
			return errs.New(errs.ErrDtype, "%s is of %v, which has no gradient", name, specs[i].Type)
		case n.Deriv() != nil:
			return errs.New(errs.ErrArgument, "%s has a gradient already", name)
		case listed[n] && upstream.RefuseIfMerged(n) != nil:
			return errs.In(name, upstream.RefuseIfMerged(n))
		}
		listed[n] = true
	}
	return nil
}

// differentiable returns the operands that a gradient reaches.
func (it *item) differentiable() []bool {
	if op, ok := it.op.(G.SDOp); ok {
		if wrt := op.DiffWRT(len(it.operands)); len(wrt) >= len(it.operands) {
			return wrt
		}
	}
	return make([]bool, len(it.operands))
}

// between returns the items that a gradient passes on its way from the cost to the variables, in that order.
func (m *model) between(cost *G.Node, wrt G.Nodes) (path []*item, err error) {
	depends, reached := map[*item]bool{}, map[*item]bool{m.byNode[cost]: true}
	for _, n := range wrt {
		depends[m.byNode[n]] = true
	}
	for _, it := range m.items {
		depends[it] = depends[it] || slices.ContainsFunc(it.operands, func(o *item) bool { return depends[o] })
	}
	for _, it := range slices.Backward(m.items) {
		if !reached[it] || !depends[it] {
			continue
		}
		if err := it.checkDifferentiable(); err != nil {
			return nil, err
		}
		for i, passes := range it.differentiable()[:len(it.operands)] {
			reached[it.operands[i]] = reached[it.operands[i]] || passes
		}
		path = append(path, it)
	}
	return path, nil
}

func (it *item) checkDifferentiable() error {
	_, differentiates := it.op.(G.SDOp)
	if op, ours := it.op.(*node.Op); ours {
		differentiates = op.Gradient(0) != lower.Unsupported
	}
	switch {
	case it.node.Deriv() != nil:
		return errs.New(errs.ErrArgument, "%s has a gradient already", upstream.NameOf(it.node))
	case it.op != nil && !differentiates:
		return errs.New(errs.ErrArgument, "the op %s of %s has no gradient", it.label, upstream.NameOf(it.node))
	}
	return nil
}

func backpropagate(path []*item, cost array.Spec) error {
	if len(path) == 0 {
		return nil
	}
	one := map[dtype.Type]G.Value{dtype.Float32: G.NewF32(1), dtype.Float64: G.NewF64(1)}[cost.Type]
	a, _ := array.From(one)
	sums := map[*item]*G.Node{path[0]: upstream.Constant(path[0].node.Graph(), &a, one)}
	if cost := path[0]; cost.op == nil {
		sums[cost] = node.OwnCopy(sums[cost], cost.node)
	}
	onPath := map[*item]bool{}
	for _, it := range path {
		onPath[it] = true
	}
	for _, it := range path {
		if sums[it] == nil { // only ops that pass no gradient lead on from here
			continue
		}
		G.SetDerivOf(sums[it], it.node)
		wanted := it.differentiable()
		for i, o := range it.operands {
			wanted[i] = wanted[i] && onPath[o]
		}
		terms, err := node.Differentiate(it.op, it.node, sums[it], wanted)
		for i := 0; i < len(it.operands) && err == nil; i++ {
			if o := it.operands[i]; wanted[i] {
				sums[o], err = node.Accumulate(sums[o], terms[i], o.spec)
			}
		}
		if err != nil {
			return errs.In(upstream.NameOf(it.node), err)
		}
	}
	return nil
}
