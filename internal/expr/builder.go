package expr

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/memo"
)

// Builder builds programs. Equal instructions are made once. The zero value is ready to use.
type Builder struct {
	code []Instr
}

// Value is the result of an instruction under construction. The zero Value stands for none.
type Value struct {
	dtype.Operand
	b     *Builder
	index int
}

func (b *Builder) emit(in Instr, strength dtype.Strength, args ...Value) Value {
	for i, a := range args {
		in.Args[i] = a.index
	}
	index := slices.Index(b.code, in) // programs are short
	if index < 0 {
		index, b.code = len(b.code), append(b.code, in)
	}
	return Value{dtype.Operand{Type: in.Type, Strength: strength}, b, index}
}

// Input returns the operand of the given index.
func (b *Builder) Input(index int, o dtype.Operand) Value {
	return b.emit(Instr{Kind: Input, Type: o.Type, Bits: uint64(index)}, o.Strength)
}

// Const returns the constant with the given bits.
func (b *Builder) Const(o dtype.Operand, bits uint64) Value {
	return b.emit(Instr{Kind: Const, Type: o.Type, Bits: bits}, o.Strength)
}

// Cast converts v. It must not be asked for a lower category, except from bool.
func (b *Builder) Cast(v Value, to dtype.Type) Value {
	def := b.code[v.index]
	switch {
	case v.Type == to:
		return v
	case v.Type.IsHalf() && to != dtype.Float32, to.IsHalf() && v.Type != dtype.Float32:
		return b.Cast(b.Cast(v, dtype.Float32), to)
	case def.Kind == Const && v.Type == dtype.Float64 && to == dtype.Float32:
		bits := math.Float32bits(float32(math.Float64frombits(def.Bits)))
		return b.Const(dtype.Operand{Type: to, Strength: v.Strength}, uint64(bits))
	case def.Kind == Call && v.Type == dtype.Bool && to.IsFloat() && b.code[def.Args[0]].Type == to:
		def.Type = to // the comparison gives 0 and 1 itself
		return b.emit(def, v.Strength)
	}
	return b.emit(Instr{Kind: Cast, Type: to}, v.Strength, v)
}

// Common returns the type that operands promote to.
func Common(args ...Value) dtype.Operand {
	// The operands of each strength are joined first, so that their order does not matter.
	var common dtype.Operand
	for strength := dtype.Literal; strength <= dtype.Tensor; strength++ {
		peers, found := dtype.Operand{Strength: strength}, false
		for _, a := range args {
			if a.Strength == strength {
				peers, found = dtype.Promote(peers, a.Operand), true
			}
		}
		if found {
			common = dtype.Promote(common, peers)
		}
	}
	return common
}

// convert brings an operand to the common type. An integer that may not fit is checked.
func (b *Builder) convert(v Value, to dtype.Type) Value {
	if to.IsInt() && dtype.Join(v.Type, to) != to {
		return b.emit(Instr{Kind: Narrow, Type: to}, v.Strength, v)
	}
	return b.Cast(v, to)
}

// Apply promotes the arguments, which must be as many as op takes, and applies op to them.
func (b *Builder) Apply(op *Op, args ...Value) (Value, error) {
	common := Common(args...)
	t := common.Type
	switch domain := op.domain(); {
	case t.IsFloat() && domain >= Bits, t == dtype.Bool && domain == Integers:
		return Value{}, errs.New(errs.ErrDtype, "%s is not defined on %v", op.Name, t)
	case !t.IsFloat() && domain == Floats:
		t = dtype.Float32
	case op.Compares() && !t.IsFloat():
		for _, a := range args { // integers compare by value, even a weak one that is wider
			t = dtype.Join(t, a.Type)
		}
	case t == dtype.Bool && domain == Numbers:
		return Value{}, errs.New(errs.ErrDtype, "%s is not defined on bool operands alone", op.Name)
	}
	work := make([]Value, len(args))
	for i, a := range args {
		// A weak scalar beside a 16-bit float keeps its float32 precision, except in a comparison.
		if !t.IsHalf() || a.Strength == common.Strength || op.Compares() {
			a = b.convert(a, t)
		}
		if work[i] = a; t != dtype.Bool || op.Compares() {
			work[i] = b.Cast(a, t.Work())
		}
	}
	result := b.call(op, work...)
	result.Strength = common.Strength
	if op.Compares() {
		return result, nil
	}
	return b.Cast(result, t), nil
}

func (b *Builder) call(op *Op, args ...Value) Value {
	in := Instr{Kind: Call, Type: args[0].Type, Op: op}
	if op.Compares() {
		in.Type = dtype.Bool
	}
	return b.emit(in, args[0].Strength, args...)
}

// Select returns x where cond is not zero, and y elsewhere.
func (b *Builder) Select(cond, x, y Value) Value {
	if cond.Type != dtype.Bool {
		cond = b.Cast(cond, cond.Type.Work())
		cond = cond.Do("ne", b.Const(cond.Operand, 0))
	}
	common := Common(x, y)
	return b.emit(Instr{Kind: Select, Type: common.Type}, max(common.Strength, cond.Strength),
		cond, b.convert(x, common.Type), b.convert(y, common.Type))
}

// Inline copies p, with args of its own input types as its operands, and returns its results.
func (b *Builder) Inline(p *Program, args []Value) []Value {
	values, results := b.inline(p, args), make([]Value, len(p.Results))
	for i, r := range p.Results {
		results[i] = values[r]
	}
	return results
}

func (b *Builder) inline(p *Program, args []Value) []Value {
	values := make([]Value, len(p.Code))
	for i, in := range p.Code {
		if in.Kind == Input {
			values[i] = args[in.Bits]
			continue
		}
		for j, a := range in.Uses() {
			in.Args[j] = values[a].index
		}
		values[i] = b.emit(in, dtype.Tensor)
	}
	return values
}

// Finish returns the program that computes the results. The program's operands are those that it reads, and used gives
// the index that each had in Input.
func (b *Builder) Finish(results ...Value) (p *Program, used []int) { return b.finish(results, nil) }

func (b *Builder) finish(results, kept []Value) (p *Program, used []int) {
	live := make([]bool, len(b.code))
	for _, r := range slices.Concat(results, kept) {
		live[r.index] = true
	}
	for i := len(live) - 1; i >= 0; i-- {
		for _, a := range b.code[i].Uses() {
			live[a] = live[a] || live[i]
		}
	}
	p = &Program{Code: make([]Instr, 0, len(live))}
	moved := make([]int, len(live))
	for i, in := range b.code {
		if !live[i] {
			continue
		}
		if in.Kind == Input {
			used = append(used, int(in.Bits))
			in.Bits = uint64(len(p.Inputs))
			p.Inputs = append(p.Inputs, in.Type)
		}
		for j, a := range in.Uses() {
			in.Args[j] = moved[a]
		}
		moved[i] = len(p.Code)
		p.Code = append(p.Code, in)
	}
	for _, r := range results {
		p.Results = append(p.Results, moved[r.index])
	}
	p.text = p.format()
	return programs.Get(p.text, func() *Program { return p }), used
}

// programs lets the schedules of a model's many shapes share theirs.
var programs = memo.New[string, *Program](mostPrograms)

const mostPrograms = 4096
