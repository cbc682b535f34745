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
	if len(it.operands) > 0 {
		n.FirstOperandOp = it.operands[0].node.Op()
	}
	return n
}

// swapBuiltins swaps the built-in ops that are not pointwise, by the families of package lower.
func swapBuiltins(m *model) {
	feeds := map[string]*item{}
	for _, it := range m.items {
		if lower.Label(it.kind) == "" || !m.eligible(it) {
			continue
		}
		swap, err := lower.Recognise(it.builtin())
		if err != nil {
			it.leftFor, it.refusal = err.Error(), err
			continue
		}
		op, operands := node.New(swap.Op), pick(it.operands, swap.Reads)
		if swap.Feed != nil {
			if feeds[swap.FeedKey] == nil {
				feeds[swap.FeedKey] = m.add(node.NewFeed(swap.Feed), swap.Feed.Spec())
			}
			operands = append(operands, feeds[swap.FeedKey])
		}
		if swap.Movable() {
			op.Builtin = it.op
		}
		m.swap(it, op, operands, "its reader no longer needs it")
	}
}

// swap is become for a built-in node, with a line in the report.
func (m *model) swap(it *item, op *node.Op, operands []*item, reason string) {
	m.Swapped = append(m.Swapped, Change{it.node, it.label, "now " + op.Name.Label})
	it.become(op, operands, reason)
}

func pick(items []*item, indices []int) []*item {
	picked := make([]*item, len(indices))
	for i, index := range indices {
		picked[i] = items[index]
	}
	return picked
}
