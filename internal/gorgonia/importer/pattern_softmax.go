package importer

import (
	"slices"

	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Each function here takes a value over some rows, and returns the logits that it is made from, or nothing.

func (f *finder) softmax(r reading, in rows) reading {
	if r.step == "exp" {
		return f.logSoftmax(r.arg(0), in)
	}
	if m := monomialOf(r); len(m.powers) == 2 && m.number == 1 {
		slices.SortFunc(m.powers, func(a, b power) int { return int(b.exponent - a.exponent) })
		if powers, total := m.powers[0], m.powers[1]; powers.exponent == 1 && total.exponent == -1 {
			return f.alike(powers.under("exp"), f.reduced(prim.Sum, total.reading, in).under("exp"), in)
		}
	}
	return f.throughRule(r, in, false)
}

func (f *finder) logSoftmax(r reading, in rows) reading {
	if r.step == "log" {
		return f.softmax(r.arg(0), in)
	}
	if x, less := difference(r); less.number == 1 {
		return f.alike(x, f.logSumExp(less.only(1), in), in)
	}
	return f.throughRule(r, in, true)
}

func (f *finder) throughRule(r reading, in rows, log bool) reading {
	rule, is := ruleOf[lower.Softmax](r.item)
	if !is || rule.Log != log || !r.isWhole() || !in.areAlong(r.spec.Shape, rule.Axis) {
		return nothing
	}
	x, _ := f.unshifted(f.of(r.item.operands[0]), in)
	return x
}

func (r rows) areAlong(shape []int, axis int) bool {
	return prim.ExtentsAlong(shape, axis) == prim.Extents{Outer: r.count, Length: r.length, Inner: 1}
}

func (f *finder) logSumExp(r reading, in rows) reading {
	if rule, is := ruleOf[lower.LogSumExp](r.item); is && in.isColumn(r) && in.areAlong(r.item.operands[0].spec.Shape, rule.Axis) {
		return f.of(r.item.operands[0])
	}
	for i := 0; i < 2 && r.step == "add"; i++ {
		x, shifted := f.unshifted(f.logSumExp(r.arg(i), in), in)
		if shifted && f.reduced(prim.Max, r.arg(1-i), in).is(x) {
			return x
		}
	}
	return f.reduced(prim.Sum, r.under("log"), in).under("exp")
}

// unshifted passes over the subtraction of each row's maximum.
func (f *finder) unshifted(r reading, in rows) (_ reading, shifted bool) {
	if x, less := difference(r); less.number == 1 && f.reduced(prim.Max, less.only(1), in).is(x) {
		return x, true
	}
	return r, false
}

// alike takes two spellings of the same logits, both shifted or neither.
func (f *finder) alike(a, b reading, in rows) reading {
	a, aShifted := f.unshifted(a, in)
	if b, bShifted := f.unshifted(b, in); !a.is(b) || aShifted != bShifted {
		return nothing
	}
	return a
}
