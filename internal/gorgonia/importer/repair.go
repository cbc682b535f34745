package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Some of Gorgonia's helpers compose nodes that give a wrong value or gradient. Each is found by its nodes, and gets what
// it should have built. Any gradients are then built again: see backward.go.

// repair changes the nodes of one call of a helper.
type repair struct {
	apply func()
	// fault says what is wrong without it. It is empty if that only concerns a few operands, such as 0 and ∞.
	fault string
}

func repairHelpers(m *model) {
	for _, it := range m.items {
		r := m.repairOf(it)
		switch differentiated := it.node.Deriv() != nil && !m.forwardOnly; {
		case r == nil:
		case !differentiated || !m.keepsGradients:
			r.apply()
			m.staleGradients = m.staleGradients || differentiated
		case r.fault != "":
			m.fault(it, r.fault)
		}
	}
}

func (m *model) repairOf(it *item) *repair {
	switch {
	case it.kind == private.Concat && !m.forwardOnly && HasMergedParts(it.op, it.node):
		return &repair{func() { m.partsMerged = true }, mergedParts}
	case it.specErr != nil || it.spec.Type < dtype.Float32:
		return nil
	case m.calls(it, "ln"):
		return m.repairLogSumExp(it)
	case m.calls(it, "sqrt"), m.calls(it, "^"):
		return m.repairNorm(it)
	case m.calls(it, "neg"):
		return m.repairBinaryXent(it)
	case m.calls(it, "MinBetween"), m.calls(it, "MaxBetween"):
		return &repair{apply: func() {}} // G.Grad multiplies by a mask, which makes NaN of an infinite gradient
	}
	return nil
}

// operandsOf returns those of an item that is the built-in pointwise op that prints as symbol, or nils. It takes nil too.
func (m *model) operandsOf(it *item, symbol string) (a, b *item) {
	if it == nil || !m.calls(it, symbol) {
		return nil, nil
	}
	return it.operands[0], it.operands[len(it.operands)-1]
}

// through returns what some unary ops, outermost first, have been applied to, or nil.
func (m *model) through(it *item, symbols ...string) *item {
	for _, symbol := range symbols {
		it, _ = m.operandsOf(it, symbol)
	}
	return it
}

// repairLogSumExp finds log(sum(exp(x - max(x))) + max(x)).
func (m *model) repairLogSumExp(root *item) *repair {
	sum, largest := m.operandsOf(root.operands[0], "+")
	x, subtracted := m.operandsOf(m.through(m.under(sum, private.Sum), "exp"), "-")
	if x == nil || subtracted != largest || m.under(largest, private.Max) != x || m.skips("log_sum_exp") {
		return nil
	}
	d, err := private.Describe[private.ReductionOp](largest.op)
	if err != nil || len(d.Along) != 1 {
		return nil
	}
	op, err := lower.NewLogSumExp(lower.Named("log_sum_exp"), x.spec, d.Along[0])
	if err != nil || op.Out.Count() != root.spec.Count() {
		return nil
	}
	op.Out = root.spec
	return &repair{func() { m.swap(root, vm.New(op), []*item{x}, "part of log_sum_exp") }, badLogSumExp}
}

// repairNorm finds sqrt(sum(square(x))), whose gradient at 0 is NaN, and sum(xᵖ)^(1/p), which also lacks the absolute values.
func (m *model) repairNorm(root *item) *repair {
	sum, p := root.operands[0], 2.0
	powers := m.under(sum, private.Sum)
	x := m.through(powers, "square")
	if root.symbol == "^" {
		var exponent *item
		if x, exponent = m.operandsOf(powers, "^"); x == nil {
			return nil
		}
		if p = numberOf(exponent); !(p >= 1) || p != math.Floor(p) || !isNumber(root.operands[1], 1/p) {
			return nil
		}
	}
	if x == nil || x.spec.Count() != powers.spec.Count() || m.skips("norm") {
		return nil
	}
	r := &repair{apply: func() {
		t, exponents := root.spec.Type, slices.Concat(root.operands[1:], powers.operands[1:])
		switch absolute := pointwise("norm", lower.PowerOfNorm(t, p), powers, x); {
		case math.Mod(p, 2) == 0:
		case sum.isPrivate() && powers.isPrivate():
			m.swap(powers, absolute, []*item{x}, "part of norm")
		default:
			sum = m.add(sum.op, sum.spec, m.add(absolute, powers.spec, x))
		}
		m.swap(root, assuming(pointwise("norm", lower.RootOfNorm(t, p), root, sum), "norm", exponents), []*item{sum}, "part of norm")
	}}
	if math.Mod(p, 2) == 1 {
		r.fault = badNorm
	}
	return r
}

// isPrivate reports whether one node reads an item, besides those of gradients, which will be built again.
func (it *item) isPrivate() bool {
	readers := slices.DeleteFunc(slices.Clone(private.Readers(it.node)), private.IsGradient)
	return !it.kept && len(readers) == 1
}

// repairBinaryXent finds -(t·log(p) + (1 - t)·log(1 - p)), in each form that Gorgonia gives those logarithms.
func (m *model) repairBinaryXent(root *item) *repair {
	first, second := m.operandsOf(root.operands[0], "+")
	target, ofOne := m.operandsOf(first, "⊙")
	rest, ofZero := m.operandsOf(second, "⊙")
	if target == nil || m.complemented(rest) != target || m.skips("binary_xent") {
		return nil
	}
	p := cmp.Or(m.through(ofZero, "log1p", "neg"), m.complemented(m.through(ofZero, "ln")))
	logits := cmp.Or(m.through(ofZero, "neg", "softplus"), m.through(p, "sigmoid"))
	var program *expr.Program
	switch negated := m.through(ofOne, "neg", "softplus"); {
	case logits != nil && negated != nil && (m.through(negated, "neg") == logits || m.through(logits, "neg") == negated):
		program, p = lower.CrossEntropyOfLogits(root.spec.Type), logits
	case p != nil && (m.through(ofOne, "ln") == p || p.kind == private.Softmax && m.under(ofOne, private.Softmax) == p.operands[0]):
		program = lower.CrossEntropyOfProbabilities(root.spec.Type)
	default:
		return nil
	}
	op := pointwise("binary_xent", program, root, p, target)
	if op == nil {
		return nil
	}
	return &repair{apply: func() {
		m.swap(root, assuming(op, "binary_xent", rest.operands[:1]), []*item{p, target}, "part of binary_xent")
	}}
}

// complemented returns x for 1 - x, and otherwise nil.
func (m *model) complemented(it *item) *item {
	if one, x := m.operandsOf(it, "-"); one != nil && isNumber(one, 1) {
		return x
	}
	return nil
}

// pointwise returns the op that gives an item's value by a program, or nil if the operands do not fit.
func pointwise(name string, p *expr.Program, result *item, operands ...*item) *vm.Op {
	in, axes := make([]array.Spec, len(operands)), make([]array.Axes, len(operands))
	for i, o := range operands {
		var fits bool
		if axes[i], fits = array.Loosely(o.spec.Shape, result.spec.Shape); !fits || o.spec.Type != p.Inputs[i] {
			return nil
		}
		in[i] = o.spec
	}
	return vm.New(lower.NewPointwise(lower.Named(name), p, result.spec.Shape, in, axes))
}
