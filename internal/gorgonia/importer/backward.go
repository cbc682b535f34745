package importer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

const builtAnew = "part of a gradient that is built anew"

// rebuildGradients takes the place of G.Grad's nodes after a repair or a pattern. Each node that was some item's gradient passes on the
// new one, so the user's handles stay right. It needs one cost, and ops of ours all the way to the variables.
func rebuildGradients(m *model) {
	if !m.staleGradients || len(m.costs) != 1 || m.differentiatedTwice || numberOf(m.gradientOf(m.costs[0])) != 1 {
		return
	}
	cost := m.costs[0]
	path := graph.Path(m.items, cost, func(it *item) bool { return it.op == nil && it.node.Deriv() != nil })
	if len(path) == 0 || slices.ContainsFunc(path, (*item).hasForeignGradient) {
		return
	}
	if graph.Backward(path, m.gradientOf(cost), &rebuiltGradients{itemGradients{m}, m.ancestors(cost), map[*item]bool{}}) != nil {
		return
	}
	for _, it := range m.items {
		if it.readers == 0 && !it.asked && private.IsSpareGradient(it.node) && it.loaded != nil {
			it.kept, it.dropFor = false, builtAnew
		}
	}
	m.staleGradients = false
}

// hasForeignGradient reports whether an item has an op whose gradient none of our rules gives.
func (it *item) hasForeignGradient() bool {
	op, ours := it.op.(*vm.Op)
	return it.op != nil && (!ours || slices.ContainsFunc(prim.InOrder(len(it.operands)), op.LacksGradient))
}

// ancestors returns an item, and all that it depends on.
func (m *model) ancestors(of *item) map[*item]bool {
	found := map[*item]bool{of: true}
	for _, it := range slices.Backward(m.items) {
		for _, o := range it.operands {
			found[o] = found[o] || found[it]
		}
	}
	return found
}

// itemGradients adds gradients to a model, for ops of ours. It is a graph.Gradients but for Complete.
type itemGradients struct{ *model }

func (m itemGradients) Terms(it, gradient *item, wanted []bool) (terms []*item, err error) {
	terms, sources := make([]*item, len(wanted)), append(slices.Clip(it.operands), it, gradient)
	for i := 0; i < len(wanted) && err == nil; i++ {
		if wanted[i] {
			terms[i], err = vm.Follow(it.op.(*vm.Op).Backward(i), sources, func(op *vm.Op, operands []*item) (*item, error) {
				return m.add(op, op.Out, operands...), nil
			})
		}
	}
	return terms, err
}

func (m itemGradients) First(of, term *item) (*item, error) { return m.shapedAs(of, term), nil }

func (m itemGradients) Add(of, sum, term *item) (*item, error) {
	return m.add(vm.NewSum(of.spec), of.spec, sum, m.shapedAs(of, term)), nil
}

// rebuiltGradients puts them in the place of the old ones.
type rebuiltGradients struct {
	itemGradients
	forward, reused map[*item]bool
}

var errSharedGradient = errors.New("the user holds one node for two gradients")

func (m *rebuiltGradients) Complete(it, g *item) (*item, error) {
	switch old := m.gradientOf(it); {
	case old == nil || old == g || old.dropped:
	case !m.reused[old] && !m.forward[old] && len(old.operands) > 0 && old.specErr == nil && old.spec.Count() == it.spec.Count():
		old.become(vm.New(lower.NewReshape(lower.Named("copy").Gradient(), g.spec, old.spec.Shape)), []*item{g}, builtAnew)
		g, m.reused[old] = old, true
	case it.op == nil && m.partsMerged:
		return nil, errSharedGradient
	default:
		m.setGradient(it, g)
	}
	return m.shapedAs(it, g), nil
}

// shapedAs returns a gradient in the shape of its item, from which it may differ in sizes of 1.
func (m *model) shapedAs(it, g *item) *item {
	if g.spec.Equal(it.spec) {
		return g
	}
	return m.add(vm.New(lower.NewReshape(lower.Named("reshape").Gradient(), g.spec, it.spec.Shape)), array.Spec{Type: g.spec.Type, Shape: it.spec.Shape}, g)
}

func (m *model) setGradient(of, is *item) {
	is.kept, of.newGradient = true, is
	m.items = append(m.items, is)
}

// separateGradients gives each variable a gradient of its own. A stock solver sets that to zero, and users clip it, which
// must change neither another weight's gradient nor a constant.
func separateGradients(m *model) {
	taken := map[*item]bool{}
	for _, it := range m.items {
		g := cmp.Or(it.newGradient, m.gradientOf(it))
		if it.op != nil || g == nil || it.specErr != nil || g.specErr != nil {
			continue
		}
		if taken[g] || len(g.operands) == 0 {
			m.setGradient(it, m.add(vm.New(lower.NewOwnCopy(g.spec, it.spec)), g.spec, g, it))
		}
		taken[g] = true
	}
}
