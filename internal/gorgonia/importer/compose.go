package importer

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// composer writes the op that a pattern is swapped for. That reads only items which were there before, and so a subgraph
// that was taken earlier still has all that it needs.
type composer struct {
	name     lower.Name
	steps    lower.Composite
	operands []*item
	live     vm.Live
}

type part struct {
	lower.Part
	array.Spec
}

func (c *composer) operand(it *item) part {
	if !slices.Contains(c.operands, it) {
		c.operands = append(c.operands, it)
	}
	return part{lower.Part{IsOperand: true, Index: slices.Index(c.operands, it)}, it.spec}
}

func (c *composer) operandsOf(items []*item) (parts []part) {
	for _, it := range items {
		parts = append(parts, c.operand(it))
	}
	return parts
}

func (c *composer) apply(r lower.Rule, out array.Spec, in ...part) part {
	s := lower.Step{Op: &lower.Op{Name: c.name, Rule: r, Out: out}}
	for _, p := range in {
		s.In, s.Reads = append(s.In, p.Spec), append(s.Reads, p.Part)
	}
	c.steps = append(c.steps, s)
	return part{lower.Part{Index: len(c.steps) - 1}, out}
}

// finish returns the op that gives the last part in a spec of as many elements.
func (c *composer) finish(out array.Spec) *vm.Op {
	whole := &lower.Op{Name: c.name, Rule: c.steps, Out: out}
	for _, it := range c.operands {
		whole.In = append(whole.In, it.spec)
	}
	op := vm.New(whole)
	op.Live = c.live
	return op
}

func (c *composer) reshaped(p part, shape ...int) part {
	if slices.Equal(p.Shape, shape) {
		return p
	}
	return c.apply(lower.Reshape{}, array.Spec{Type: p.Type, Shape: shape}, p)
}

func (c *composer) pointwise(p *expr.Program, shape []int, in []part, axes []array.Axes) part {
	return c.apply(&lower.Pointwise{Program: p, Axes: axes}, array.Spec{Type: p.Type(), Shape: shape}, in...)
}

// broadcasting runs a program on parts of one rank.
func (c *composer) broadcasting(p *expr.Program, in ...part) part {
	if p.IsCopy() {
		return in[0]
	}
	var shape []int
	var axes []array.Axes
	for _, o := range in {
		shape, _ = array.Broadcast(shape, o.Shape)
		axes = append(axes, array.Aligned(o.Shape, len(o.Shape)))
	}
	return c.pointwise(p, shape, in, axes)
}

// zero also stands for an operand that is absent.
func (c *composer) zero(t dtype.Type) part { return c.broadcasting(expr.Zero(t)) }

func (c *composer) term(t *term) part {
	if t.inside == nil {
		return c.operand(t.item)
	}
	p, used := t.inside.rule.Program.Until(t.inside.instruction)
	return c.pointwise(p, t.spec.Shape, c.operandsOf(pick(t.inside.operands, used)), pick(t.inside.rule.Axes, used))
}

// read returns what a reading reads, in some shape.
func (c *composer) read(r reading, shape ...int) part {
	p := c.term(r.term)
	if r.isWhole() {
		return c.reshaped(p, shape...)
	}
	stored := slices.DeleteFunc(slices.Clone(r.walk), func(run prim.Run) bool { return run.Stride == 0 })
	slices.SortFunc(stored, func(a, b prim.Run) int { return cmp.Compare(b.Stride, a.Stride) })
	var from, to []int
	var axes array.Axes
	for _, run := range stored {
		from = append(from, run.Size)
	}
	for _, run := range slices.Backward(r.walk) {
		to, axes = append(to, run.Size), append(axes, slices.Index(stored, run)) // or array.Repeated
	}
	return c.reshaped(c.pointwise(expr.Convert(p.Type, p.Type), to, []part{c.reshaped(p, from...)}, []array.Axes{axes}), shape...)
}

// rest adds what a program does after one of its steps, which the last part has computed.
func (c *composer) rest(step *term, last part, shape []int) {
	in := step.inside
	p, used := in.rule.Program.Given(in.instruction)
	parts, axes := []part{}, append(slices.Clip(in.rule.Axes), array.Aligned(step.spec.Shape, len(shape)))
	for _, i := range used {
		if i < len(in.operands) {
			parts = append(parts, c.operand(in.operands[i]))
		} else {
			parts = append(parts, c.reshaped(last, step.spec.Shape...))
		}
	}
	c.pointwise(p, shape, parts, pick(axes, used))
}
