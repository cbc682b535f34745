package expr

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/memo"
)

// Taking returns the program that converts operands of some types to p's own, and goes on as p does.
func (p *Program) Taking(types []dtype.Type) *Program {
	var b Builder
	args := make([]Value, len(types))
	for i, t := range types {
		args[i] = b.Input(i, dtype.Operand{Type: t})
	}
	for i := range args {
		args[i] = b.Cast(args[i], p.Inputs[i])
	}
	taking, _ := b.Finish(b.Inline(p, args)...)
	return taking
}

// Expanded returns p with each op that is Written as its formula. That is what a kernel runs.
func (p *Program) Expanded() *Program {
	if !slices.ContainsFunc(p.Code, func(in Instr) bool { return in.Kind == Call && in.Op.Written != nil }) {
		return p
	}
	return expansions.Get(p.text, func() *Program { return p.expand().Expanded() })
}

var expansions = memo.New[string, *Program](mostPrograms)

// expand keeps the operands and their order, even any that a formula does not read.
func (p *Program) expand() *Program {
	var b Builder
	inputs, values := make([]Value, len(p.Inputs)), make([]Value, len(p.Code))
	for i, t := range p.Inputs {
		inputs[i] = b.Input(i, dtype.Operand{Type: t})
	}
	for i, in := range p.Code {
		if args := pick(values, in.Uses()); in.Kind == Call && in.Op.Written != nil {
			values[i] = b.Cast(in.Op.Written.As(args), in.Type)
		} else {
			values[i] = b.emit(in, dtype.Tensor, args...)
		}
	}
	expanded, _ := b.finish(pick(values, p.Results), inputs)
	return expanded
}

// Approximated returns p with each op in its fast form, if it has one.
func (p *Program) Approximated() *Program {
	fast := *p
	fast.Code = slices.Clone(p.Code)
	for i := range fast.Code {
		in := &fast.Code[i]
		in.Fast = in.Kind == Call && in.Op.CUDAFast != "" && in.Type == dtype.Float32
	}
	fast.text = fast.format()
	return &fast
}

// Conversion is Convert between any two types. A number is true unless it is zero, and a float must fit an integer once it
// has been rounded toward zero.
func Conversion(from, to dtype.Type) *Program {
	if to.Holds(from) {
		return Convert(from, to)
	}
	var b Builder
	p, _ := b.Finish(b.Input(0, dtype.Operand{Type: from}).To(to))
	return p
}

// HasOwnGradient reports whether WithGradient has made the program.
func (p *Program) HasOwnGradient() bool { return p.deriv != nil }

// Until returns the program whose result is the value of one of p's instructions, and the operands of p that it reads.
func (p *Program) Until(instruction int) (_ *Program, used []int) {
	var b Builder
	args := make([]Value, len(p.Inputs))
	for i, t := range p.Inputs {
		args[i] = b.Input(i, dtype.Operand{Type: t})
	}
	return b.Finish(b.inline(p, args)[instruction])
}

// Given returns p with one more operand in the place of an instruction, and the operands that it still reads.
func (p *Program) Given(instruction int) (_ *Program, used []int) {
	changed, t := *p, p.Code[instruction].Type
	changed.Code, changed.Inputs = slices.Clone(p.Code), append(slices.Clip(p.Inputs), t)
	changed.Code[instruction] = Instr{Kind: Input, Type: t, Bits: uint64(len(p.Inputs))}
	return changed.Until(p.Results[0])
}
