package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// A graph may not be what its author wrote. A sign of that which no sound graph shows is a fault, and is refused unless
// it can be repaired. Any other sign is a warning.

// What each sign means, and its cure.
const (
	mergedSlices  = "slices whose bounds are equal modulo 256 have become one node, such as the gates of an LSTM 128 or 256 wide: use ops.Slice"
	mergedParts   = "the parts of a concatenation whose bounds are equal modulo 256 have got the same gradient: use ops.Grad"
	shortSlice    = "a stepped slice is declared one element shorter than it is: use ops.Slice"
	mergedSoftmax = "two calls of G.SoftMax or G.LogSoftMax on one node have become one node, whichever came first: " +
		"use ops.SoftMax and ops.LogSoftMax"
	mergedDropout = "two calls of G.Dropout on one node have become one node, with one mask: use ops.Dropout"
	mergedRandom  = "two random nodes of one dtype and shape have become one, whatever their distributions: use ops.UniformRandomNode and its kin"
	mergedSparse  = "two calls of G.Sparsemax on one node have become one node, whatever their axes: use ops.Sparsemax"
	mergedPatches = "two convolutions of one node may have got the same dilation: use ops.Conv2d or ops.Im2Col"
	mergedNorms   = "two norms of one node have become one, with the first one's settings and statistics: give the second ops.UnsafeView of the node"
	mergedLayers  = "two layers of package ops/nn, or their gradients, have become one node: use ops.Conv2d and ops.Dropout"
	badLogSumExp  = "G.LogSumExp adds the maximum before it takes the logarithm, and its gradient cannot be rebuilt here: use ops.LogSumExp"
	badNorm       = "G.Norm leaves out the absolute values, and its gradient cannot be rebuilt here: use ops.Norm"
	wrongDtype    = "the op has to stay built in for this dtype, where it is wrong: use float32 or float64"
	lostTerms     = "a second G.Grad has stopped at this node, since it had a gradient already, so the result lacks terms: " +
		"take the gradient of the sum of the costs, use a graph for each, or write the first gradient out"
	oldGradient  = "a second G.Grad has left this variable's Grad as it was: read the node that G.Grad returned"
	sharedWeight = "two costs lead to this variable, and a second G.Grad of it returns the first gradient or lacks terms: use ops.Grad"
)

func (m *model) warn(it *item, sign string) {
	m.Warnings = append(m.Warnings, Change{it.node, it.first, sign})
}

// fault is only a warning if the user has accepted the graph as it was built.
func (m *model) fault(it *item, sign string) {
	if m.AsBuilt {
		m.warn(it, sign)
	} else {
		m.faults = append(m.faults, Change{it.node, it.first, sign})
	}
}

func (m *model) signOf(it *item, sign string, certain bool) {
	if certain {
		m.fault(it, sign)
	} else {
		m.warn(it, sign)
	}
}

// refusal names the first node that has each kind of fault.
func (m *model) refusal() error {
	var kinds, lines []string
	for _, f := range m.faults {
		if !slices.Contains(kinds, f.Reason) {
			kinds, lines = append(kinds, f.Reason), append(lines, fmt.Sprintf("%s %s: %s", f.Op, private.NameOf(f.Node), f.Reason))
		}
	}
	if lines == nil {
		return nil
	}
	return private.Misbuilt(strings.Join(lines, "; "))
}

// findFaults looks at the graph as it was loaded.
func (m *model) findFaults() {
	repeated := private.RepeatedLeaves(m.graph)
	for _, it := range m.items {
		switch {
		case repeated[it.node] && it.kind == private.Random:
			m.fault(it, mergedRandom)
		case repeated[it.node] && it.op == nil && it.readers > 0: // one that is asked for by its name again is sound
			m.signOf(it, private.MergedVariables, !private.IsNamed(it.node))
		case it.misdeclared && !it.operands[0].misdeclared && it.kind == private.Slice:
			m.fault(it, shortSlice)
		case len(it.operands) > 0:
			if sign, certain := it.signIfBuiltTwice(); sign != "" && private.TimesBuilt(it.node) > 1 {
				m.signOf(it, sign, certain)
			}
		}
	}
	m.findMergedSlices()
	m.findLostTerms()
	if len(m.costs) > 1 && len(m.faults) == 0 {
		m.findSharedWeights()
	}
}

// signIfBuiltTwice is certain where even two equal calls should have given two nodes.
func (it *item) signIfBuiltTwice() (sign string, certain bool) {
	switch it.kind {
	case private.Softmax:
		return mergedSoftmax, false
	case private.Dropout:
		d, err := private.Describe[private.DropoutOp](it.op)
		return mergedDropout, err == nil && d.Probability > 0
	case private.BatchNorm, private.GroupNorm:
		return mergedNorms, false
	case private.Sparsemax:
		if len(it.spec.Shape) > 1 {
			return mergedSparse, false
		}
	case private.Im2Col:
		if it.specErr == nil && it.operands[0].specErr == nil && it.hidesDilation() {
			return mergedPatches, false
		}
	case "":
		if (it.label == "conv" || it.label == "dropout") && layerLabel(it.op) != "" {
			return mergedLayers, false
		}
	}
	return "", false
}

// hidesDilation reports whether a built-in Im2Col would have the same shape with another dilation.
func (it *item) hidesDilation() bool {
	s, err := recogniseSweep(it.op, it.operands[0].spec)
	return err == nil && s.HidesDilation()
}
