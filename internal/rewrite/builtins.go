package rewrite

import (
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/node"
)

// builtin describes an item that is eligible.
func (it *item) builtin() *lower.Builtin {
	n := &lower.Builtin{Op: it.op, Out: it.spec}
	for _, o := range it.operands {
		n.In, n.Computed = append(n.In, o.spec), append(n.Computed, len(o.operands) > 0)
	}
	return n
}

// swapBuiltins swaps the built-in ops that are not pointwise, by the families of package lower.
func swapBuiltins(m *model) {
	for _, it := range m.items {
		label := lower.Label(it.op)
		if label == "" || !m.eligible(it) {
			continue
		}
		swap, err := lower.Recognise(it.builtin())
		if err != nil {
			it.leftFor = err.Error()
			continue
		}
		operands := make([]*item, len(swap.Reads))
		for i, read := range swap.Reads {
			operands[i] = it.operands[read]
		}
		m.Swapped = append(m.Swapped, Change{it.node, label, "now " + label})
		it.become(node.New(swap.Op), operands, "its reader no longer needs it")
	}
}
