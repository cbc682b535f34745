package importer

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// A value that has several readers gets a sum of their gradients. mergeSums finds two kinds of long sum:
//
//   - The slices of a tensor, such as gates, each give zeros with one part set. Their sum is a concatenation.
//   - The steps of a recurrent model each give a product, or a sum over the batch, for the weights that they share. Their
//     sum is one such op on the batches of all steps.
func mergeSums(m *model) {
	merged := stacks{}
	for _, it := range slices.Backward(m.items) {
		if m.dropIfUnused(it) {
			continue
		}
		if m.sumAtOnce(it); !isSum(it) || it.inSum {
			continue
		}
		terms := m.termsOf(it)
		if slices.ContainsFunc(terms, func(term *item) bool { return !m.private(term) || term.spec.Count() != it.spec.Count() }) {
			continue
		}
		if op, operands := concatenation(it.spec, terms); op != nil {
			it.become(vm.New(op), operands, "part of a concatenation")
		} else if op, operands := merged.stack(m, it.spec, terms); op != nil {
			it.become(vm.New(op), operands, "part of one sum over all steps")
		}
	}
}

// sumAtOnce merges the gradients of a broadcast along several axes, which G.Grad sums one by one.
func (m *model) sumAtOnce(it *item) {
	for outer, ours := it.op.(*vm.Op); ours && len(it.operands) == 1 && m.private(it.operands[0]); outer = it.op.(*vm.Op) {
		inner := it.operands[0]
		op, ok := outer.After(inner.op.(*vm.Op).Op.Op)
		if !ok {
			return
		}
		it.become(vm.New(op), inner.operands, "part of one sum")
		m.dropIfUnused(inner)
	}
}

// private reports whether an item is an op of ours that only one reader can ever see.
func (m *model) private(it *item) bool {
	_, ours := it.op.(*vm.Op)
	return ours && it.readers == 1 && !it.kept && private.IsUnheldGradient(it.node) &&
		!slices.ContainsFunc(m.sourcesOf(it), func(source *item) bool { return !source.dropped })
}

func isSum(it *item) bool {
	p := vm.AsPointwise(it.op)
	return p != nil && len(it.operands) == 2 && p.Program.IsSum() &&
		it.spec.Type >= dtype.Float32 && p.Axes[0].InOrder() && p.Axes[1].InOrder()
}

// termsOf returns the terms of a chain of sums, in order.
func (m *model) termsOf(sum *item) (terms []*item) {
	for {
		terms, sum = append(terms, sum.operands[1]), sum.operands[0]
		if !isSum(sum) || !m.private(sum) {
			break
		}
		sum.inSum = true
	}
	terms = append(terms, sum)
	slices.Reverse(terms)
	return terms
}

// padded returns the axis and the range that an item of ours puts its operand in among zeros, if it does and they stay.
func padded(it *item) (axis, start, end int, ok bool) {
	op := it.op.(*vm.Op)
	r, pads := op.Rule.(lower.Pad)
	return r.Axis, r.Start, r.Start + r.Count, pads && op.Live == nil && r.Step == 1
}

func concatenation(out array.Spec, terms []*item) (*lower.Op, []*item) {
	terms = slices.SortedFunc(slices.Values(terms), func(a, b *item) int {
		_, x, _, _ := padded(a)
		_, y, _, _ := padded(b)
		return cmp.Compare(x, y)
	})
	along, _, _, _ := padded(terms[0])
	var starts, ends []int
	var operands []*item
	var in []array.Spec
	for i, term := range terms {
		axis, start, end, ok := padded(term)
		if !ok || axis != along || !term.spec.Equal(out) || i > 0 && start < ends[i-1] {
			return nil, nil
		}
		starts, ends = append(starts, start), append(ends, end)
		operands, in = append(operands, term.operands[0]), append(in, term.operands[0].spec)
	}
	return lower.NewConcat(lower.Named("slice").Gradient(), in, out, along, starts, ends), operands
}

// stacks has the concatenations along the batch that were made, by their first part.
type stacks map[*item][]*item

func (s stacks) stack(m *model, out array.Spec, terms []*item) (*lower.Op, []*item) {
	// Fewer terms do not pay for the copies, and a term with a larger batch runs at full speed by itself.
	const fewestTerms, largestBatch = 4, 256
	first := terms[0].op.(*vm.Op)
	op, batch := first.Stacked(len(terms), out)
	if op == nil || len(terms) < fewestTerms || batch > largestBatch ||
		slices.ContainsFunc(terms, func(term *item) bool { return !term.op.(*vm.Op).Alike(first) }) {
		return nil, nil
	}
	operands := make([]*item, len(op.In))
	for i := range operands {
		parts := make([]*item, len(terms))
		for j, term := range terms {
			parts[j] = term.operands[i]
		}
		operands[i] = s.concatenated(m, op.Name, op.In[i], parts)
	}
	return op, operands
}

func (s stacks) concatenated(m *model, name lower.Name, out array.Spec, parts []*item) *item {
	for _, made := range s[parts[0]] {
		if slices.Equal(made.operands, parts) {
			return made
		}
	}
	in, starts, ends := make([]array.Spec, len(parts)), make([]int, len(parts)), make([]int, len(parts))
	for i, part := range parts {
		in[i], starts[i], ends[i] = part.spec, i*part.spec.Shape[0], (i+1)*part.spec.Shape[0]
	}
	made := m.add(vm.New(lower.NewConcat(name, in, out, 0, starts, ends)), out, parts...)
	s[parts[0]] = append(s[parts[0]], made)
	return made
}
