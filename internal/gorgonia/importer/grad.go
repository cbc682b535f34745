package importer

import (
	"cmp"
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
	if err := checkWanted(wrt, specs[1:]); err != nil {
		return nil, Result{}, err
	}
	wanted := map[*G.Node]bool{}
	for _, n := range wrt {
		wanted[n] = true
	}
	m, err := swapped(vm.GraphOf(append(G.Nodes{cost}, wrt...)...), Options{cost: cost, wanted: wanted})
	if err != nil {
		return nil, Result{}, err
	}
	path := graph.Path(m.items, m.byNode[cost], func(it *item) bool { return wanted[it.node] })
	if err := checkDifferentiable(path); err != nil {
		return nil, Result{}, err
	}
	build := &nodeGradients{sums: map[*G.Node]*G.Node{}, cost: cost}
	if build.layered = m.isLayered(path); build.layered {
		m.settleGradients()
	}
	m.commit()
	if build.layered {
		m.forgetInnerGradients()
	}
	if err := build.backpropagate(path, specs[0]); err != nil {
		return nil, Result{}, err
	}
	grads := make(G.Nodes, len(wrt))
	for i, n := range wrt {
		grads[i] = build.deliver(n, specs[1+i])
	}
	return grads, m.Result, nil
}

func checkWanted(wrt G.Nodes, specs []array.Spec) error {
	listed := map[*G.Node]bool{}
	for i, n := range wrt {
		switch name := private.NameOf(n); {
		case private.IsConstant(n.Op()):
			return errs.New(errs.ErrArgument, "%s is a constant", name)
		case private.IsRetired(n):
			return errs.New(errs.ErrReleased, "%s has left the graph: ops.Keep would have kept it", name)
		case !specs[i].Type.IsFloat():
			return errs.New(errs.ErrDtype, "%s is of %v, which has no gradient", name, specs[i].Type)
		case listed[n] && private.RefuseIfMerged(n) != nil:
			return errs.In(name, private.RefuseIfMerged(n))
		}
		listed[n] = true
	}
	return nil
}

// A node has one Deriv, and later passes take those for one walk from a cost. So where gradients are layered, as when one is
// differentiated again, only costs and variables keep theirs. The other nodes of the gradients then count as the model's own.

// isLayered reports whether a path has a node with a gradient, or part of one, or whether a computed node's is wanted.
func (m *model) isLayered(path []*item) bool {
	for n := range m.wanted {
		if !n.IsVar() || n.Deriv() != nil {
			return true
		}
	}
	return slices.ContainsFunc(path, func(it *item) bool { return it.node.Deriv() != nil || private.IsGradient(it.node) })
}

// settleGradients keeps the costs so far, and the gradients that variables are about to lose, since the user holds them.
func (m *model) settleGradients() {
	for _, it := range m.costs {
		it.asked = true
	}
	for n := range m.wanted {
		if g := cmp.Or(m.byNode[n].newGradient, m.gradientOf(m.byNode[n])); g != nil && n.IsVar() {
			g.asked = true
		}
	}
}

func (m *model) forgetInnerGradients() {
	for _, it := range m.items {
		if !it.node.IsVar() && !slices.Contains(m.costs, it) {
			private.ForgetDeriv(it.node)
		}
	}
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

func checkDifferentiable(path []*item) error {
	onPath := make(map[*item]bool, len(path))
	for _, it := range path {
		onPath[it] = true
	}
	for _, it := range path {
		_, differentiates := it.op.(G.SDOp)
		op, ours := it.op.(*vm.Op)
		for i, o := range it.operands {
			if onPath[o] && (!differentiates || ours && op.LacksGradient(i)) {
				return errs.New(errs.ErrArgument, "the op %s of %s has no gradient", it.label, private.NameOf(it.node))
			}
		}
	}
	return nil
}

// nodeGradients adds gradients to the graph itself, since another package's op needs real nodes for its own.
type nodeGradients struct {
	cost    *G.Node
	layered bool
	sums    map[*G.Node]*G.Node
}

func (g *nodeGradients) backpropagate(path []*item, cost array.Spec) error {
	if len(path) == 0 {
		return nil
	}
	one := map[dtype.Type]G.Value{dtype.Float32: G.NewF32(1), dtype.Float64: G.NewF64(1)}[cost.Type]
	a, _ := array.From(one)
	seed := private.Constant(path[0].node.Graph(), &a, one)
	if cost := path[0]; cost.op == nil {
		seed = vm.OwnCopy(seed, cost.node)
	}
	return graph.Backward(path, seed, g)
}

func (g *nodeGradients) Complete(it *item, sum *G.Node) (*G.Node, error) {
	if g.sums[it.node] = sum; !g.layered || it.node == g.cost {
		private.SetDeriv(it.node, sum)
	}
	return sum, nil
}

// deliver returns a gradient that is wanted, as a node whose value the user can read.
func (g *nodeGradients) deliver(n *G.Node, spec array.Spec) *G.Node {
	sum := g.sums[n]
	if sum == nil { // the cost does not depend on it
		sum = vm.Add(vm.New(lower.NewZeros(lower.Named("zeros_like").Gradient(), spec, spec, true)), n)
	}
	if !n.IsVar() {
		return vm.Add(vm.New(lower.NewReshape(lower.Named("kept").Gradient(), spec, spec.Shape)).Delivering(vm.Delivery{Kept: true}), sum)
	}
	if n.Deriv() != sum {
		private.SetDeriv(n, sum)
	}
	return sum
}

func (*nodeGradients) Terms(it *item, gradient *G.Node, wanted []bool) ([]*G.Node, error) {
	terms, err := vm.Differentiate(it.op, it.node, gradient, wanted)
	if err != nil {
		return nil, errs.In(private.NameOf(it.node), err)
	}
	return terms, nil
}

func (g *nodeGradients) First(of *item, term *G.Node) (*G.Node, error) { return g.Add(of, nil, term) }

func (*nodeGradients) Add(of *item, sum, term *G.Node) (*G.Node, error) {
	sum, err := vm.Accumulate(sum, term, of.spec)
	if err != nil {
		return nil, errs.In("the gradient of "+private.NameOf(of.node), err)
	}
	return sum, nil
}
