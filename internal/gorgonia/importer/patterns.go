package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Layers that are written out by hand are found in the forward graph, and get their gradients from our rules.

var patternNames = []string{"attention", "layer_norm", "rms_norm", "cross_entropy"}

// match is a layer that has been found.
type match struct {
	name string
	// operands are all that it reads, but for numbers.
	operands []*term
	// build returns the last part that it adds, which has the root's elements.
	build func(*composer) part
}

type finder struct {
	*model
	terms
	// forward has the items that are no part of a gradient, and those of them that read each.
	forward map[*item][]*item
}

func swapPatterns(m *model) {
	candidates := m.candidates()
	if len(candidates) == 0 || !m.forwardOnly && (m.keepsGradients || m.differentiatedTwice || len(m.costs) > 1) {
		return
	}
	f := &finder{model: m, forward: m.forwardReaders()}
	f.terms = terms{map[*item]reading{}, map[*item][]*term{}, func(it *item) bool { return len(f.forward[it]) > 1 || it.isNeeded() }}
	for _, it := range slices.Backward(candidates) {
		if f.isForward(it) {
			f.find(it)
		}
	}
}

func (f *finder) isForward(it *item) bool {
	_, is := f.forward[it]
	return is
}

// candidates returns the items that follow a reduction or a softmax with no other layer between.
func (m *model) candidates() (items []*item) {
	follows := map[*item]bool{}
	for _, it := range m.items {
		op, ours := it.op.(*vm.Op)
		if !ours || private.IsUnheldGradient(it.node) {
			continue
		}
		after := slices.ContainsFunc(it.operands, func(o *item) bool { return follows[o] })
		switch op.Rule.(type) {
		case *lower.Reduction, lower.Softmax, lower.LogSumExp:
			follows[it] = true
		case *lower.Pointwise, lower.Reshape, lower.Dropout, lower.Gather:
			follows[it] = after
		}
		if after && it.spec.Type >= dtype.Float32 && it.spec.Count() > 0 {
			items = append(items, it)
		}
	}
	return items
}

func (m *model) forwardReaders() map[*item][]*item {
	readers := map[*item][]*item{}
	for _, it := range slices.Backward(m.items) {
		n := it.node
		isGradient := !m.forwardOnly && (len(n.DerivOf()) > 0 || private.IsGradient(n) || private.IsUnheldGradient(n)) && n.Deriv() == nil
		if own, isRead := readers[it]; !isGradient && (isRead || it.kept) {
			readers[it] = own
			for _, o := range it.operands {
				readers[o] = append(readers[o], it)
			}
		}
	}
	return readers
}

// isNeeded reports whether the user has asked for an item. A prediction can be computed beside a pattern.
func (it *item) isNeeded() bool {
	return it.asked || it.kept && (!it.predicts || private.IsNamed(it.node))
}

// find tries an item's last step first, so that a pattern takes in all that it can.
func (f *finder) find(it *item) {
	r := f.of(it)
	roots := f.steps[it]
	if roots == nil && r.item == it {
		roots = []*term{r.term}
	}
	for _, root := range slices.Backward(roots) {
		for _, pattern := range []func(*term) *match{f.attention, f.norm, f.crossEntropy, f.pickedLoss} {
			if found := pattern(root); found != nil && !f.skips(found.name) && f.swapMatch(it, root, found) {
				return
			}
		}
	}
}

// swapMatch reports whether it could: nothing else must need what lies between the root and the operands.
func (f *finder) swapMatch(it *item, root *term, found *match) bool {
	inner, constants := f.between(root, found.operands)
	for item, readers := range inner {
		if readers < len(f.forward[item]) || item.isNeeded() {
			return false
		}
	}
	for item := range inner {
		if item.inPattern, item.dropFor = true, "part of "+found.name; !item.kept {
			delete(f.forward, item)
		}
	}
	c := &composer{name: lower.Named(found.name)}
	if last := found.build(c); root.inside != nil {
		c.rest(root, last, it.spec.Shape)
	}
	f.swap(it, c.finish(it.spec), c.operands, "part of "+found.name)
	it.op = assuming(it.op.(*vm.Op), found.name, constants)
	if f.gradientOf(it) != nil && !f.forwardOnly && !f.rebuildLocally(it, inner) {
		f.staleGradients = true
	}
	return true
}

// between counts how often a match reads the items inside it. It also returns the constants that it has taken for numbers.
func (f *finder) between(root *term, operands []*term) (inner map[*item]int, constants []*item) {
	inner, isOperand := map[*item]int{}, map[*item]bool{}
	for _, t := range operands {
		for _, it := range t.sources() {
			isOperand[it] = true
		}
	}
	var visit func(items []*item)
	visit = func(items []*item) {
		for _, it := range items {
			switch {
			case !math.IsNaN(numberOf(it)):
				constants = append(constants, it)
			case !math.IsNaN(f.of(it).number):
				visit(it.operands)
			case !isOperand[it]:
				if inner[it]++; inner[it] == 1 {
					visit(it.operands)
				}
			}
		}
	}
	if root.inside != nil {
		visit(root.sources())
	} else {
		visit(root.item.operands)
	}
	return inner, constants
}

// rebuildLocally gives the nodes that have the gradients of a match's operands the ops of its rules, if those get no
// gradient from elsewhere. All other gradients then stay as G.Grad has built them, and the graph needs no new node.
func (f *finder) rebuildLocally(root *item, inner map[*item]int) bool {
	op, g := root.op.(*vm.Op), f.gradientOf(root)
	isOther := func(reader *item) bool { return reader != root && inner[reader] == 0 && f.gradientOf(reader) != nil }
	olds := map[*item]int{}
	for i, o := range root.operands {
		old := f.gradientOf(o)
		if old == nil || op.Backward(i) == nil {
			continue
		}
		if _, taken := olds[old]; taken || old == g || f.isForward(old) || len(old.operands) == 0 || !old.spec.Equal(o.spec) ||
			slices.ContainsFunc(f.forward[o], isOther) {
			return false
		}
		olds[old] = i
	}
	if g.dropped || !g.spec.Equal(root.spec) {
		return false
	}
	for old, i := range olds {
		_, _ = vm.Follow(op.Backward(i), append(slices.Clip(root.operands), root, g), func(only *vm.Op, operands []*item) (*item, error) {
			old.become(only, operands, builtAnew)
			return old, nil
		})
	}
	return true
}
