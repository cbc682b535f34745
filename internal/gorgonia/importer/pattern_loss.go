package importer

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// rowsOf returns those along the last axis.
func rowsOf(s array.Spec) rows {
	length := 1
	if len(s.Shape) > 0 {
		length = max(s.Shape[len(s.Shape)-1], 1)
	}
	return rows{s.Count() / length, length, s.Type}
}

// crossEntropy finds a sum of labels × log softmax, over the classes and perhaps more.
func (f *finder) crossEntropy(root *term) *match {
	sum, reduces := ruleOf[*lower.Reduction](root.item)
	if !reduces || sum.Kind != prim.Sum {
		return nil
	}
	summed := root.item.operands[0]
	in, last := rowsOf(summed.spec), len(sum.Along)-1
	if in.length < 2 || in.length > lower.MostClasses || in.count == 0 || !sum.Along[last] {
		return nil
	}
	logits, labels := nothing, nothing
	m := shallowest(f.of(summed), func(m monomial) bool {
		for i := 0; i < 2 && len(m.powers) == 2 && m.powers[0].exponent == 1 && m.powers[1].exponent == 1 && !logits.found(); i++ {
			logits, labels = f.logSoftmax(m.powers[i].reading, in), m.powers[1-i].reading
		}
		return logits.found()
	})
	if !logits.found() || !labels.found() {
		return nil
	}
	return &match{"cross_entropy", present(logits, labels), func(c *composer) part {
		shape := summed.spec.Shape
		rule := lower.CrossEntropy{Extents: prim.ExtentsAlong(shape, last), Total: lower.EachLoss}
		losses := c.apply(rule, array.Spec{Type: in.of, Shape: shape[:last]}, c.read(logits, shape...), c.read(labels, shape...), c.zero(in.of))
		if slices.Contains(sum.Along[:last], true) {
			losses = c.apply(&lower.Reduction{Kind: prim.Sum, Along: sum.Along[:last]}, root.spec, losses)
		}
		p, _ := expr.Formula(in.of, 1, func(x []expr.Value) []expr.Value { return []expr.Value{x[0].Mul(x[0].Num(-m.number))} })
		return c.broadcasting(p, losses)
	}}
}

// pickedLoss finds elements that are picked by their indices from all of a log softmax, or from a softmax before the logarithm.
func (f *finder) pickedLoss(root *term) *match {
	picked, logitsOf := whole(root), f.logSoftmax
	if root.step == "log" {
		picked, logitsOf = picked.arg(0), f.softmax
	}
	gather, picks := ruleOf[lower.Gather](picked.item)
	if !picks || gather.Outer != 1 || gather.Inner != 1 || !picked.isWhole() {
		return nil
	}
	all, indices := f.of(picked.item.operands[0]), picked.item.operands[1]
	in := rowsOf(all.spec)
	logits := logitsOf(all, in)
	if !logits.found() || in.count == 0 || !all.isWhole() {
		return nil
	}
	return &match{"cross_entropy", present(logits, opaque(indices)), func(c *composer) part {
		return c.apply(lower.PickedLogSoftmax{}, root.spec, c.read(logits, in.count, in.length), c.operand(indices))
	}}
}
