package rewrite

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// rebuildGradients takes the place of G.Grad's nodes after a repair. Each node that was some item's gradient passes on the
// new one, so the user's handles stay right. It needs one cost, and ops of ours all the way to the variables.
func rebuildGradients(m *model) {
	if !m.staleGradients {
		return
	}
	path, forward := m.backwardPath()
	if path == nil {
		return
	}
	sums, reused := map[*item]*item{path[0]: m.gradientOf(path[0])}, map[*item]bool{}
	for _, it := range path {
		g, old := sums[it], m.gradientOf(it)
		switch {
		case g == nil:
			continue
		case old == nil || old == g || old.dropped:
		case !reused[old] && !forward[old] && len(old.operands) > 0 && old.specErr == nil && old.spec.Count() == it.spec.Count():
			old.become(node.New(lower.NewReshape(lower.Named("copy").Gradient(), g.spec, old.spec.Shape)), []*item{g}, "part of a wrong gradient")
			g, reused[old] = old, true
		case it.op == nil && m.partsMerged: // the user holds one node for two gradients
			return
		default:
			m.setGradient(it, g)
		}
		m.passGradient(it, m.shapedAs(it, g), sums)
	}
	for _, it := range m.items {
		if it.readers == 0 && !it.asked && upstream.IsSpareGradient(it.node) && it.loaded != nil {
			it.kept, it.dropFor = false, "part of a wrong gradient"
		}
	}
	m.staleGradients = false
}

// backwardPath returns the items from the cost to the variables that have a gradient, or nil if it cannot be rebuilt.
// forward has all items that the cost depends on.
func (m *model) backwardPath() (path []*item, forward map[*item]bool) {
	if len(m.costs) != 1 || m.differentiatedTwice || numberOf(m.gradientOf(m.costs[0])) != 1 {
		return nil, nil
	}
	depends := map[*item]bool{}
	for _, it := range m.items {
		depends[it] = it.op == nil && it.node.Deriv() != nil || slices.ContainsFunc(it.operands, func(o *item) bool { return depends[o] })
	}
	forward = map[*item]bool{m.costs[0]: true}
	reached := map[*item]bool{m.costs[0]: true}
	for _, it := range slices.Backward(m.items) {
		for _, o := range it.operands {
			forward[o] = forward[o] || forward[it]
		}
		if !reached[it] || !depends[it] {
			continue
		}
		if op, ours := it.op.(*node.Op); it.op != nil && (!ours || op.Gradient(0) == lower.Unsupported) {
			return nil, nil
		}
		for i, passes := range it.differentiable()[:len(it.operands)] {
			reached[it.operands[i]] = reached[it.operands[i]] || passes
		}
		path, it.onPath = append(path, it), true
	}
	return path, forward
}

// passGradient adds an item's terms to the gradients of its operands.
func (m *model) passGradient(it, g *item, sums map[*item]*item) {
	for i, passes := range it.differentiable()[:len(it.operands)] {
		o := it.operands[i]
		if !passes || !o.onPath {
			continue
		}
		term := m.shapedAs(o, m.term(it, i, g))
		if sums[o] != nil {
			term = m.add(node.NewSum(o.spec), o.spec, sums[o], term)
		}
		sums[o] = term
	}
}

// term adds the items of one operand's gradient, given that of an item of ours.
func (m *model) term(it *item, operand int, g *item) *item {
	chain := it.op.(*node.Op).Gradient(operand)
	args := pick(append(slices.Clip(it.operands), it, g), chain.Reads)
	for _, step := range chain.Ops {
		args = []*item{m.add(node.New(step), step.Out, args...)}
	}
	return args[0]
}

// shapedAs returns a gradient in the shape of its item, from which it may differ in sizes of 1.
func (m *model) shapedAs(it, g *item) *item {
	if g.spec.Equal(it.spec) {
		return g
	}
	return m.add(node.New(lower.NewReshape(lower.Named("reshape").Gradient(), g.spec, it.spec.Shape)), array.Spec{Type: g.spec.Type, Shape: it.spec.Shape}, g)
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
			m.setGradient(it, m.add(node.New(lower.NewOwnCopy(g.spec, it.spec)), g.spec, g, it))
		}
		taken[g] = true
	}
}
