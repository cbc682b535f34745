package expr

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gorgems/gorgems/internal/dtype"
)

// Kind says what an instruction does.
type Kind uint8

// The kinds of instruction.
const (
	Input   Kind = iota // reads the operand whose index is Bits
	Const               // is the value whose bits are Bits
	Cast                // converts; integers wrap, and the 16-bit floats convert only to and from float32
	Narrow              // converts to an integer, toward zero, and fails if that does not fit
	Select              // is Args[1] where the bool Args[0] is true, else Args[2]
	Require             // is Args[1], and fails where the bool Args[0] is false
	Call                // applies Op to arguments of one type; a comparison gives bools, or 0 and 1 of a float type
)

// Instr computes one value from earlier ones, which Args name by their index.
type Instr struct {
	Kind Kind
	Type dtype.Type
	Op   *Op
	Args [4]int
	Bits uint64
	// Fast lets a GPU use the Op's CUDAFast.
	Fast bool
}

// Uses returns the part of Args that counts.
func (in *Instr) Uses() []int {
	switch in.Kind {
	case Cast, Narrow:
		return in.Args[:1]
	case Require:
		return in.Args[:2]
	case Select:
		return in.Args[:3]
	case Call:
		return in.Args[:in.Op.Arity()]
	default:
		return nil
	}
}

// Fallible reports whether some operand values make the instruction fail.
func (in *Instr) Fallible() bool {
	return in.Kind == Narrow || in.Kind == Require || in.Kind == Call && in.Op.Go.Divide != nil && in.Type.IsInt()
}

// Program computes one element of each result from one element of each operand. It is immutable.
type Program struct {
	// deriv, if set, gives the operands' gradients: see WithGradient.
	deriv Deriv `structure:"-"`

	Inputs []dtype.Type
	// Code has no dead instruction, so the last one is a result.
	Code []Instr `structure:"-"` // text has it
	// Results are indices into Code. A node's program has one.
	Results []int
	text    string
}

// Type returns the first result's type.
func (p *Program) Type() dtype.Type { return p.ResultType(0) }

// ResultType returns one result's type.
func (p *Program) ResultType(i int) dtype.Type { return p.Code[p.Results[i]].Type }

// Fallible reports whether some operand values make the program fail.
func (p *Program) Fallible() bool {
	return slices.ContainsFunc(p.Code, func(in Instr) bool { return in.Fallible() })
}

// IsCopy reports whether the result is just an operand.
func (p *Program) IsCopy() bool {
	return len(p.Code) == 1 && len(p.Results) == 1 && p.Code[0].Kind == Input
}

// IsConversion reports whether the program only gives its operand another type.
func (p *Program) IsConversion() bool {
	return len(p.Inputs) == 1 && len(p.Results) == 1 && p.text == Conversion(p.Inputs[0], p.Type()).text
}

// IsSum reports whether the program only adds its two operands.
func (p *Program) IsSum() bool {
	return len(p.Code) == 3 && len(p.Inputs) == 2 && len(p.Results) == 1 && p.Code[2].Kind == Call && p.Code[2].Op.Name == "add"
}

// String lists the instructions. Programs with the same text are the same, so it serves as a key.
func (p *Program) String() string { return p.text }

func (p *Program) format() string {
	text := make([]byte, 0, 32*len(p.Code))
	put := func(numbers []int) {
		for _, n := range numbers {
			text = strconv.AppendInt(append(text, ' '), int64(n), 10)
		}
	}
	for i := range p.Code {
		in := &p.Code[i]
		name := [...]string{Input: "input", Const: "const", Cast: "cast", Narrow: "narrow", Select: "select", Require: "require", Call: ""}[in.Kind]
		if in.Kind == Call {
			name = in.Op.Name
		}
		if in.Fast {
			name += "~"
		}
		if text = append(append(append(text, in.Type.String()...), ' '), name...); in.Kind == Input || in.Kind == Const {
			text = strconv.AppendUint(append(text, " 0x"...), in.Bits, 16)
		}
		put(in.Uses())
		text = append(text, '\n')
	}
	text = append(text, "results"...)
	put(p.Results)
	return string(text)
}

// Summary lists the distinct ops that the program calls, in order.
func (p *Program) Summary() string {
	var names []string
	for _, in := range p.Code {
		if in.Kind == Call && !slices.Contains(names, in.Op.Name) {
			names = append(names, in.Op.Name)
		}
	}
	switch {
	case names != nil:
		return strings.Join(names, " ")
	case len(p.Inputs) == 0:
		return "fill"
	}
	return "copy"
}

// Convert returns the program that converts from one type to another, or copies if they are the same.
func Convert(from, to dtype.Type) *Program {
	p := conversions[from][to].Load()
	if p == nil {
		var b Builder
		p, _ = b.Finish(b.Cast(b.Input(0, dtype.Operand{Type: from}), to))
		conversions[from][to].Store(p)
	}
	return p
}

var conversions [dtype.Count][dtype.Count]atomic.Pointer[Program]

// Narrowing is Convert to an integer type, by a program that fails on a value that does not fit.
func Narrowing(from, to dtype.Type) *Program {
	var b Builder
	p, _ := b.Finish(b.emit(Instr{Kind: Narrow, Type: to}, dtype.Tensor, b.Input(0, dtype.Operand{Type: from})))
	return p
}

// Zero returns the program without operands whose result is zero.
func Zero(t dtype.Type) *Program {
	var b Builder
	p, _ := b.Finish(b.Const(dtype.Operand{Type: t}, 0))
	return p
}
