package rewrite

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Gorgonia merges nodes by a hash that leaves out some parameters, so the second node never enters the graph. But it
// adds the edges anew, which shows that a node was built more than once.

// The warnings.
const (
	mergedSlices  = "slices whose bounds are equal modulo 256 have become one node, such as the gates of an LSTM 128 or 256 wide: use ops.Slice"
	mergedParts   = "the parts of a concatenation whose bounds are equal modulo 256 have got the same gradient: use ops.Grad"
	shortSlice    = "a stepped slice is declared one element shorter than it is: use ops.Slice"
	mergedSoftmax = "two calls of G.SoftMax or G.LogSoftMax on one node have become one node, whichever came first: " +
		"use ops.SoftMax and ops.LogSoftMax"
	turnedSoftmax = "G.Log or G.BinaryXent has turned a softmax into a log-softmax, for all its readers: use ops.SoftMax"
	mergedDropout = "two calls of G.Dropout on one node have become one node, with one mask: use ops.Dropout"
	mergedRandom  = "two random nodes of one dtype and shape have become one, whatever their distributions: use ops.UniformRandomNode and its kin"
	mergedSparse  = "two calls of G.Sparsemax on one node have become one node, whatever their axes: use ops.Sparsemax"
	mergedPatches = "two convolutions of one node may have got the same dilation: use ops.Conv2d or ops.Im2Col"
	mergedLayers  = "two layers of package ops/nn, or their gradients, have become one node: use ops.Conv2d and ops.Dropout"
	badLogSumExp  = "G.LogSumExp adds the maximum before it takes the logarithm: use ops.LogSumExp"
)

// NameOf names a node in a message. An unnamed node's own name would spell its whole op.
func NameOf(n *G.Node) string {
	if upstream.IsNamed(n) {
		return n.Name()
	}
	return fmt.Sprintf("#%d of shape %v", n.ID(), n.Shape())
}

func (m *model) listWarnings() {
	readers := map[*item][]*item{} // only those that some warning looks for
	for _, it := range m.items {
		if it.kind == upstream.Slice || it.symbol == "-" || it.symbol == "neg" || it.symbol == "log1p" {
			for _, o := range it.operands {
				readers[o] = append(readers[o], it)
			}
		}
	}
	for _, it := range m.items {
		if warning := m.warning(it, readers); warning != "" {
			m.Warnings = append(m.Warnings, Change{it.node, it.label, warning})
		}
	}
}

func (m *model) warning(it *item, readers map[*item][]*item) string {
	if it.specErr != nil || slices.ContainsFunc(it.operands, func(o *item) bool { return o.specErr != nil }) {
		return ""
	}
	when := func(sign bool, warning string) string {
		if sign {
			return warning
		}
		return ""
	}
	twice := func() bool { return upstream.TimesBuilt(it.node) > 1 }
	switch it.kind {
	case upstream.Slice:
		if it.misdeclared && !it.operands[0].misdeclared {
			return shortSlice
		}
		if hasUnreadTwin(it, readers[it.operands[0]]) && twice() {
			return cmp.Or(when(len(it.operands[0].node.DerivOf()) > 0, mergedParts), mergedSlices)
		}
	case upstream.Softmax:
		return cmp.Or(when(m.isTakenForChances(it, readers), turnedSoftmax), when(twice(), mergedSoftmax))
	case upstream.Dropout:
		return when(twice(), mergedDropout)
	case upstream.Random:
		return when(twice(), mergedRandom)
	case upstream.Sparsemax:
		return when(len(it.spec.Shape) > 1 && twice(), mergedSparse)
	case upstream.Im2Col:
		return when(lower.HidesDilation(it.builtin()) && twice(), mergedPatches)
	}
	if it.kind == "" && (it.label == "conv" || it.label == "dropout") && layerLabel(it.op) != "" {
		return when(twice(), mergedLayers)
	}
	return when(m.isLogSumExp(it), badLogSumExp)
}

// hasUnreadTwin reports whether a slice would still fit 256 places to either side, where no other slice reads.
func hasUnreadTwin(slice *item, siblings []*item) bool {
	const period = 256
	axis, start, end := rangeOf(slice)
	for _, twin := range []int{start - period, start + period} {
		if twin >= 0 && twin+end-start <= slice.operands[0].spec.Shape[axis] && !slices.ContainsFunc(siblings, func(other *item) bool {
			otherAxis, first, _ := rangeOf(other)
			return otherAxis == axis && first == twin
		}) {
			return true
		}
	}
	return false
}

// rangeOf gives an axis of -1 for an item that is not a built-in slice.
func rangeOf(it *item) (axis, start, end int) {
	if it.kind != upstream.Slice {
		return -1, 0, 0
	}
	d, err := upstream.Describe[upstream.SliceOp](it.op)
	if err != nil || *d.Range == nil || d.Along >= len(it.operands[0].spec.Shape) {
		return 0, 0, math.MaxInt / 2
	}
	return d.Along, (*d.Range).Start(), (*d.Range).End()
}

// isTakenForChances finds 1 - y for a log-softmax y, as G.BinaryXent writes it: with a 1 that is a little larger, or
// as log1p(-y).
func (m *model) isTakenForChances(softmax *item, readers map[*item][]*item) bool {
	d, err := upstream.Describe[upstream.SoftmaxOp](softmax.op)
	return err == nil && d.IsLog && slices.ContainsFunc(readers[softmax], func(r *item) bool {
		return m.calls(r, "-") && r.operands[1] == softmax && math.Abs(numberOf(r.operands[0])-1) < 1e-3 ||
			m.calls(r, "neg") && slices.ContainsFunc(readers[r], func(next *item) bool { return m.calls(next, "log1p") })
	})
}

// isLogSumExp finds log(sum(exp(x - max)) + max).
func (m *model) isLogSumExp(it *item) bool {
	if !m.calls(it, "ln") || !m.calls(it.operands[0], "+") {
		return false
	}
	powers, largest := m.under(it.operands[0].operands[0], upstream.Sum), it.operands[0].operands[1]
	return powers != nil && largest.kind == upstream.Max && m.calls(powers, "exp") &&
		m.calls(powers.operands[0], "-") && powers.operands[0].operands[1] == largest
}
