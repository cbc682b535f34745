package rewrite

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/node"
	"github.com/gorgems/gorgems/internal/upstream"
)

// swapSums swaps Sum, which every Mean and every gradient of a broadcast holds.
func swapSums(m *model) {
	for _, it := range m.items {
		if upstream.Kind(it.op) != upstream.Sum || !m.eligible(it) {
			continue
		}
		in := it.operands[0].spec
		summed := make([]bool, len(in.Shape))
		for _, axis := range upstream.Axes(it.op) {
			summed[axis] = true
		}
		if _, fits := array.Matched(it.spec.Shape, node.Remaining(in.Shape, summed)); !fits || !node.CanSum(in) {
			it.leftFor = "only sums of float32 and float64 tensors that are not empty are swapped"
			continue
		}
		m.Swapped = append(m.Swapped, Change{it.node, "sum", "now sum"})
		it.become(node.NewSum(node.Name{Label: "sum", Errors: "sum"}, in, summed, it.spec.Shape), it.operands, "")
	}
}

// swapSlices swaps the slices that split a computed tensor into parts, such as gates, and their gradients. Models
// move other slices between runs with G.UnsafeLet, which needs the built-in op.
func swapSlices(m *model) {
	for _, it := range m.items {
		kind := upstream.Kind(it.op)
		if kind != upstream.Slice && kind != upstream.SliceGradient || !m.eligible(it) {
			continue
		}
		pad := kind == upstream.SliceGradient
		whole, from, part := it.operands[0], it.operands[len(it.operands)-1], it.spec
		if pad {
			part = from.spec
		}
		w, ok := upstream.AsWindow(it.op, whole.spec.Shape)
		if !ok || len(whole.operands) == 0 || !part.Type.IsFloat() || part.Count() != w.Rows*w.Width {
			it.leftFor = "only a range of a computed float tensor is swapped, since G.UnsafeLet may move the others"
			continue
		}
		name := node.Name{Label: "slice", Errors: "slice"}
		op := node.NewWindow(name, w, pad, from.spec, it.spec.Shape)
		if axes, all := array.Matched(from.spec.Shape, it.spec.Shape); all {
			op = node.NewPointwise(name, expr.Convert(part.Type, part.Type), it.spec.Shape, []array.Spec{from.spec}, []array.Axes{axes})
		}
		m.Swapped = append(m.Swapped, Change{it.node, "slice", "now slice"})
		it.become(op, []*item{from}, "")
	}
}
