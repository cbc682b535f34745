package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/graph"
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
	// forward has the items that are no part of a gradient, and how many of those read each.
	forward map[*item]int
}

func swapPatterns(m *model) {
	candidates := m.candidates()
	if len(candidates) == 0 || !m.forwardOnly && (m.keepsGradients || m.differentiatedTwice || len(m.costs) > 1) {
		return
	}
	f := &finder{model: m, forward: m.forwardReaders()}
	f.terms = terms{map[*item]reading{}, map[*item][]*term{}, func(it *item) bool { return f.forward[it] > 1 || it.isNeeded() }}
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

func (m *model) forwardReaders() map[*item]int {
	readers := map[*item]int{}
	for _, it := range slices.Backward(m.items) {
		n := it.node
		isGradient := !m.forwardOnly && (len(n.DerivOf()) > 0 || private.IsGradient(n) || private.IsUnheldGradient(n)) && n.Deriv() == nil
		if count, isRead := readers[it]; !isGradient && (isRead || it.kept) {
			readers[it] = count
			for _, o := range it.operands {
				readers[o]++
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
	inner, reads, constants := f.between(root, found.operands)
	for item, readers := range inner {
		if readers < f.forward[item] || item.isNeeded() {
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
	if f.gradientOf(it) != nil && !f.forwardOnly && !f.rebuildLocally(it, reads) {
		f.staleGradients = true
	}
	return true
}

// between counts how often a match reads the items inside it, and its operands. It also returns the constants that it has
// taken for numbers.
func (f *finder) between(root *term, operands []*term) (inner, reads map[*item]int, constants []*item) {
	inner, reads = map[*item]int{}, map[*item]int{}
	for _, t := range operands {
		for _, it := range t.sources() {
			reads[it] = 0
		}
	}
	var visit func(items []*item)
	visit = func(items []*item) {
		for _, it := range items {
			switch _, isOperand := reads[it]; {
			case !math.IsNaN(numberOf(it)):
				constants = append(constants, it)
			case !math.IsNaN(f.of(it).number):
				visit(it.operands)
			case isOperand:
				reads[it]++
			default:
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
	return inner, reads, constants
}

// rebuildLocally gives a match's operands their gradients by its rules, if it alone reads them. All other gradients then
// stay as G.Grad has built them.
func (f *finder) rebuildLocally(root *item, reads map[*item]int) bool {
	g := f.gradientOf(root)
	wanted := slices.DeleteFunc(slices.Clone(root.operands), func(o *item) bool { return f.gradientOf(o) == nil })
	if g.dropped || g.spec.Count() != root.spec.Count() || slices.ContainsFunc(wanted, func(o *item) bool { return reads[o] < f.forward[o] }) {
		return false
	}
	path := graph.Path(append(slices.Clone(wanted), root), root, func(it *item) bool { return it != root })
	return graph.Backward(path, g, &rebuiltGradients{itemGradients{f.model}, f.isForward, map[*item]bool{g: true}}) == nil
}
