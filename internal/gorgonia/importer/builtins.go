package importer

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// builtin describes an item that is eligible.
func (it *item) builtin() *builtin {
	n := &builtin{Op: it.op, Out: it.spec}
	for _, o := range it.operands {
		n.In, n.Computed = append(n.In, o.spec), append(n.Computed, len(o.operands) > 0)
	}
	if len(it.operands) > 0 {
		n.FirstOperandOp = it.operands[0].node.Op()
	}
	return n
}

// swapBuiltins swaps the built-in ops that are not pointwise, by their families.
func swapBuiltins(m *model) {
	feeds, products := map[string]*item{}, madeProducts{}
	for _, it := range m.items {
		if families[it.kind].label == "" || !m.eligible(it) {
			continue
		}
		swap, err := products.recognise(it)
		if err != nil {
			it.leftFor, it.refusal = err.Error(), err
			continue
		}
		op, operands := swap.op, pick(it.operands, swap.reads)
		if swap.source != nil {
			if feeds[swap.sourceKey] == nil {
				feeds[swap.sourceKey] = m.add(vm.NewFeed(swap.source), swap.source.Spec())
			}
			operands = append(operands, feeds[swap.sourceKey])
		}
		m.swap(it, op, operands, "its reader no longer needs it")
	}
}

// madeProducts is madeOps for products, whose built-in ops have no state and can be compared.
type madeProducts map[madeProduct]recognised

type madeProduct struct {
	builtin G.Op
	specs   string
}

func (made madeProducts) recognise(it *item) (r recognised, err error) {
	if it.kind != private.Product {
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
func (m *model) swap(it *item, op *vm.Op, operands []*item, reason string) {
	m.Swapped = append(m.Swapped, Change{it.node, it.label, "now " + op.Name.Label})
	it.become(op, operands, reason)
}

func pick[T any](items []T, indices []int) []T {
	picked := make([]T, len(indices))
	for i, index := range indices {
		picked[i] = items[index]
	}
	return picked
}
