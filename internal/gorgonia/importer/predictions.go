package importer

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// A model's predictions are what its loss compares with the labels, and each value that those are made from alone, back
// to the last layer: the logits, the probabilities and their logarithms.

// mostPredicted bounds the bytes of all that are kept unasked. The logits of a large vocabulary would double a step's memory.
const mostPredicted = 64 << 20

// origin is what an item's value depends on.
type origin uint8

const (
	fromData origin = 1 << iota
	fromWeights
	// fromModel is both.
	fromModel = fromData | fromWeights
)

// lossHead has the items between a model's last layers and its cost.
type lossHead struct {
	origins map[*item]origin
	// trained means that the weights are known by their gradients. Otherwise a layer is a product or a convolution.
	trained bool
}

func (m *model) markPredictions() {
	h := lossHead{make(map[*item]origin, len(m.items)), len(m.costs) > 0}
	for _, it := range m.items {
		h.origins[it] = h.originOf(it)
	}
	costs := m.costs
	if !h.trained {
		costs = slices.DeleteFunc(slices.Clone(m.items), func(it *item) bool { return !it.node.IsScalar() || !it.isOnlyRead() })
	}
	predictions, bytes := map[*item]bool{}, 0
	for _, compared := range h.compared(costs) {
		for _, it := range h.sources(compared) {
			predictions[it] = true
		}
	}
	for _, it := range m.items { // G.Log passes over a sigmoid or a softmax, and reads the logits
		if len(it.operands) == 1 && predictions[it.operands[0]] && (isSoftmax(it.node) || Logits(it.node) != nil) {
			predictions[it] = true
		}
		if predictions[it] {
			bytes += it.spec.Bytes()
		}
	}
	for it := range predictions {
		it.predicts = bytes <= mostPredicted
		it.kept = it.kept || it.predicts
	}
}

// isOnlyRead reports whether no op computes with an item.
func (it *item) isOnlyRead() bool {
	return !slices.ContainsFunc(private.Readers(it.node), func(r *G.Node) bool { return r != it.node && !private.IsStatement(r) })
}

func (h lossHead) originOf(it *item) (o origin) {
	switch {
	case it.op == nil && h.trained && it.node.Deriv() != nil:
		return fromWeights
	case it.op == nil:
		return fromData
	case it.kind == private.SizeOf:
		return 0
	case !h.trained && it.multiplies():
		return fromModel
	}
	for _, operand := range it.operands {
		o |= h.origins[operand]
	}
	return o
}

func (it *item) multiplies() bool {
	if op, ours := it.op.(*vm.Op); ours {
		return op.Multiplies()
	}
	return it.kind == private.Product || it.kind == private.Tensordot
}

func (h lossHead) reads(it *item, o origin) bool {
	return slices.ContainsFunc(it.operands, func(operand *item) bool { return h.origins[operand] == o })
}

func (h lossHead) isLayer(it *item) bool {
	return h.reads(it, fromWeights) || !h.trained && it.multiplies()
}

func (h lossHead) modelled(it *item) []*item {
	return slices.DeleteFunc(slices.Clone(it.operands), func(o *item) bool { return h.origins[o] != fromModel })
}

// compared returns the items that meet labels. For a loss that has none, it returns those that become its scalars.
func (h lossHead) compared(costs []*item) []*item {
	var labelled, reduced []*item
	seen := map[*item]bool{}
	for next := slices.Clone(costs); len(next) > 0; {
		it := next[len(next)-1]
		if next = next[:len(next)-1]; seen[it] || h.isLayer(it) && !it.node.IsScalar() {
			continue
		}
		operands := h.modelled(it)
		if seen[it], next = true, append(next, operands...); h.reads(it, fromData) {
			labelled = append(labelled, operands...)
		} else if it.node.IsScalar() {
			reduced = append(reduced, slices.DeleteFunc(operands, func(o *item) bool { return o.node.IsScalar() })...)
		}
	}
	if len(labelled) > 0 {
		return labelled
	}
	return reduced
}

// longestHead bounds the items that are searched for one prediction.
const longestHead = 32

// sources returns a prediction, and the items before it that every path from the model to it passes.
func (h lossHead) sources(prediction *item) (sources []*item) {
	open := []*item{prediction}
	for range longestHead {
		it := open[len(open)-1]
		if open = open[:len(open)-1]; len(open) == 0 && it.specErr == nil {
			sources = append(sources, it)
		}
		if open = append(open, h.modelled(it)...); h.isLayer(it) || len(open) == 0 {
			break
		}
		slices.SortFunc(open, func(a, b *item) int { return a.place - b.place })
		open = slices.Compact(open)
	}
	return sources
}
