package importer

import (
	"iter"
	"slices"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// A second G.Grad, of a gradient or of another cost, goes no further than the nodes that have a gradient from the first.
// Of a variable that has one it returns only the first term. Where it has stopped shows in the order of the nodes: an
// operand's gradient comes before that of its reader, and so cannot include the reader's term.
//
// That matters only if the operand leads to a variable that the second call asked about. Nothing records those, but they
// include each variable that has got its gradient since, and some variable below each node that the call has passed.

func (m *model) findLostTerms() {
	unread := m.unreadTerms()
	if !slices.ContainsFunc(m.items, func(it *item) bool { return len(m.cutOperands(it, unread)) > 0 }) {
		return
	}
	m.differentiatedTwice = true
	newest, terms, asked := map[*item]int{}, map[*item]int{}, map[*item]bool{}
	for _, it := range m.items {
		g := m.gradientOf(it)
		if g == nil {
			continue
		}
		if it.op == nil {
			newest[it] = g.place
		}
		reached, cut, passed := m.differentiated(it), m.cutOperands(it, unread), max(g.place, unread[it])
		for _, o := range reached {
			newest[it] = max(newest[it], newest[o])
		}
		// Unless a variable below it has a new gradient, the call has passed this node for the sake of one that it cut off.
		onlyForCut := newest[it] < passed && len(cut) == len(reached)
		for _, o := range cut {
			if o.op == nil {
				terms[o]++
				asked[o] = asked[o] || onlyForCut && !slices.ContainsFunc(cut, func(other *item) bool { return other != o })
			} else if newest[o] >= passed || onlyForCut && !slices.ContainsFunc(cut, func(other *item) bool { return other.op == nil && !m.feeds(other, o) }) {
				m.fault(o, lostTerms)
			}
		}
	}
	for _, it := range m.items {
		if asked[it] && terms[it] > 1 {
			m.fault(it, lostTerms)
		} else if asked[it] {
			m.warn(it, oldGradient)
		}
	}
}

// findSharedWeights warns of a weight that two costs of G.Grad's lead to. The second call may not have asked about it, but
// if it has, it has returned the first one's gradient.
func (m *model) findSharedWeights() {
	reached := map[*item]bool{}
	for _, cost := range m.costs {
		if one := m.gradientOf(cost); one == nil || !private.IsSharedOne(one.loaded.Op) {
			continue
		}
		for it := range m.differentiatedFrom(cost) {
			if it.op == nil && reached[it] {
				m.warn(it, sharedWeight)
			}
			reached[it] = true
		}
	}
}

// differentiatedFrom yields an item and all that it passes its gradient on to, the nearest first.
func (m *model) differentiatedFrom(start *item) iter.Seq[*item] {
	return func(yield func(*item) bool) {
		found, seen := []*item{start}, map[*item]bool{start: true}
		for i := 0; i < len(found) && yield(found[i]); i++ {
			for _, o := range m.differentiated(found[i]) {
				if !seen[o] {
					found, seen[o] = append(found, o), true
				}
			}
		}
	}
}

func (m *model) gradientOf(it *item) *item {
	if d := it.node.Deriv(); d != nil {
		return m.byNode[d]
	}
	return nil
}

// differentiated returns the operands that have a gradient, and that the item passes its own on to.
func (m *model) differentiated(it *item) (operands []*item) {
	for i, passes := range it.Passes() {
		if o := it.operands[i]; passes && m.gradientOf(o) != nil {
			operands = append(operands, o)
		}
	}
	return operands
}

// cutOperands returns those whose gradient is older than the item's, or than its unread term.
func (m *model) cutOperands(it *item, unread map[*item]int) []*item {
	g := m.gradientOf(it)
	isOlder := func(o *item) bool { return m.gradientOf(o) != nil && m.gradientOf(o).place < max(g.place, unread[it]) }
	if g == nil || !slices.ContainsFunc(it.operands, isOlder) {
		return nil
	}
	return slices.DeleteFunc(m.differentiated(it), func(o *item) bool { return !isOlder(o) || !takesGradient(it, o) })
}

// unreadTerms is for items whose gradient tells nothing of when a call passed them, since two costs share it, as they do the
// first 1. It returns the place of the term that an item with one operand has got for that, if nothing reads the term.
func (m *model) unreadTerms() map[*item]int {
	places := map[*item]int{}
	if len(m.costs) < 2 {
		return places
	}
	for _, term := range m.items {
		if term.readers > 0 || !private.IsUnheldGradient(term.node) || m.sourcesOf(term) != nil || term.specErr != nil {
			continue
		}
		reads := m.readsOfTerm(term, map[*item]bool{})
		for g := range reads {
			for _, it := range m.sourcesOf(g) {
				if len(it.operands) == 1 && it.operands[0].spec.Count() == term.spec.Count() &&
					(reads[it] || reads[it.operands[0]] || term.label == "∂"+it.label) {
					places[it] = max(places[it], term.place)
				}
			}
		}
	}
	return places
}

// readsOfTerm adds what a term is computed from, as far as the model's own nodes and their gradients.
func (m *model) readsOfTerm(term *item, reads map[*item]bool) map[*item]bool {
	for _, o := range term.operands {
		if !reads[o] {
			if reads[o] = true; o.node.Deriv() == nil && m.sourcesOf(o) == nil {
				m.readsOfTerm(o, reads)
			}
		}
	}
	return reads
}

// takesGradient is false for an operand whose gradient is zero, whatever the item's.
func takesGradient(it, operand *item) bool {
	op, ours := it.op.(*vm.Op)
	if !ours {
		return private.Kind(it.op) != ""
	}
	chain := op.Gradient(slices.Index(it.operands, operand))
	return chain != nil && slices.Contains(chain.Reads, len(op.In)+1)
}

// feeds reports whether a gradient gets from an item to a variable.
func (m *model) feeds(variable, it *item) bool {
	for o := range m.differentiatedFrom(it) {
		if o == variable {
			return true
		}
	}
	return false
}
