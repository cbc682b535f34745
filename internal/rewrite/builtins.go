package rewrite

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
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
	feeds, products := map[string]*item{}, madeProducts{}
	for _, it := range m.items {
		if lower.Label(it.kind) == "" || !m.eligible(it) {
			continue
		}
		swap, err := products.recognise(it)
		if err != nil {
			it.leftFor, it.refusal = err.Error(), err
			continue
		}
		op, operands := swap.op, pick(it.operands, swap.Reads)
		if swap.Feed != nil {
			if feeds[swap.FeedKey] == nil {
				feeds[swap.FeedKey] = m.add(node.NewFeed(swap.Feed), swap.Feed.Spec())
			}
			operands = append(operands, feeds[swap.FeedKey])
		}
		m.swap(it, op, operands, "its reader no longer needs it")
	}
}

// recognised is what takes a built-in op's place.
type recognised struct {
	lower.Swap
	op *node.Op
}

func (it *item) recognise() (r recognised, err error) {
	if r.Swap, err = lower.Recognise(it.builtin()); err != nil {
		return r, err
	}
	if r.op = node.New(r.Op); r.Movable() {
		r.op.Builtin = it.op
	}
	return r, nil
}

// madeProducts is madeOps for products, whose built-in ops have no state and can be compared.
type madeProducts map[madeProduct]recognised

type madeProduct struct {
	builtin G.Op
	specs   string
}

func (made madeProducts) recognise(it *item) (r recognised, err error) {
	if it.kind != upstream.Product {
		return it.recognise()
	}
	key := madeProduct{it.op, specsOf(it, it.operands)}
	if r = made[key]; r.op == nil {
		r, err = it.recognise()
		made[key] = r
	}
	return r, err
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
