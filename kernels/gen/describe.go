package main

import (
	"math"
	"slices"
)

// opcode is a step that every target can do lane by lane, with the same result to the bit.
type opcode int

const (
	opLoad opcode = iota
	opConst
	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opResidual // a - b*c with one rounding; use it only where the result is exact, or only its sign counts
	opMulAdd   // a + b*c with one rounding, in float64 alone
	opRound
	opFloor
	opTrunc
	opCeil
	opAbs
	opNeg
	opAnd // on the bits
	opOr
	opXor
	opIntAdd
	opShiftLeft
	opShiftRight
	opIntSub
	opShiftLeftBy // by b, which is below the width
	opShiftRightBy
	opIntToFloat // of 32 bits
	opLess       // these eight give a mask
	opLessEq
	opEqual
	opNotEqual
	opIntLess
	opIntLessEq
	opIntEqual
	opIntNotEqual
	opZeroOrAbove  // these are for scalar forms only: whether a is zero or above b, where a is not negative
	opOrdinarySqrt // of zero, or of a number far from both ends of the range
	opBoth         // of two masks
	opPick         // b where the mask a is set, else c
	opLarger       // these two are for x86 only: b if it is larger than a, or smaller, and otherwise a
	opSmaller
	opRequire // hands over to the exact fallback unless the mask a is set in every lane
)

func (op opcode) givesMask() bool { return op >= opLess && op <= opIntNotEqual }

// value is the index of the step that computes it.
type value int

type step struct {
	op   opcode
	args []value
	imm  uint64 // a constant's bits, a shift count or an operand's index
}

// format is how elements lie in memory.
type format int

const (
	native    format = iota
	ieee16           // float16
	low16            // the low 16 bits of each lane
	boolean          // a byte of 0 or 1, from a mask
	single           // float32, for lanes of float64
	unsigned8        // these are integers that are narrower than a lane
	signed8
	signed16
	signed32
)

func (f format) bytes(bits int) int {
	return [...]int{native: bits / 8, ieee16: 2, low16: 2, boolean: 1, single: 4, unsigned8: 1, signed8: 1, signed16: 2, signed32: 4}[f]
}

// kernel describes one function of one width as straight-line code. Its last step is the result.
type kernel struct {
	op       string // the row of the op table
	ident    string
	bits     int
	from, to string // the dtypes
	in, out  format
	arity    int
	twins    []*language // that it is also generated in
	steps    []step
}

func (k *kernel) emit(op opcode, imm uint64, args ...value) value {
	k.steps = append(k.steps, step{op, args, imm})
	return value(len(k.steps) - 1)
}

func (k *kernel) do(op opcode, args ...value) value { return k.emit(op, 0, args...) }
func (k *kernel) raw(bits uint64) value             { return k.emit(opConst, bits) }
func (k *kernel) num(f float64) value               { return k.raw(k.bitsOf(f)) }
func (k *kernel) add(a, b value) value              { return k.do(opAdd, a, b) }
func (k *kernel) sub(a, b value) value              { return k.do(opSub, a, b) }
func (k *kernel) mul(a, b value) value              { return k.do(opMul, a, b) }
func (k *kernel) div(a, b value) value              { return k.do(opDiv, a, b) }
func (k *kernel) less(a, b value) value             { return k.do(opLess, a, b) }
func (k *kernel) pick(m, a, b value) value          { return k.do(opPick, m, a, b) }
func (k *kernel) sign(a value) value                { return k.do(opAnd, a, k.raw(k.signBit())) }
func (k *kernel) signBit() uint64                   { return 1 << (k.bits - 1) }
func (k *kernel) mantissa() uint64                  { return byWidth[uint64](k, 23, 52) }
func (k *kernel) bias() float64                     { return byWidth[float64](k, 127, 1023) }

func (k *kernel) bitsOf(f float64) uint64 {
	return byWidth(k, uint64(math.Float32bits(float32(f))), math.Float64bits(f))
}

func byWidth[T any](k *kernel, single, double T) T { return byBits(k.bits, single, double) }

func byBits[T any](bits int, single, double T) T {
	if bits == 32 {
		return single
	}
	return double
}

// stops reports whether the kernel may hand over to its fallback.
func (k *kernel) stops() bool {
	return slices.ContainsFunc(k.steps, func(s step) bool { return s.op == opRequire })
}

// withExtremes returns the kernel with one step for each pick of the larger or the smaller of the two that it compares.
func (k *kernel) withExtremes() *kernel {
	fused, moved := *k, make([]value, len(k.steps))
	steps, uses := slices.Clone(k.steps), make([]int, len(k.steps))
	for i, s := range steps {
		if s.op == opPick && steps[s.args[0]].op == opLess {
			switch compared := [2]value(steps[s.args[0]].args); [2]value(s.args[1:]) {
			case [2]value{compared[1], compared[0]}:
				steps[i] = step{op: opLarger, args: compared[:]}
			case compared:
				steps[i] = step{op: opSmaller, args: []value{compared[1], compared[0]}}
			}
		}
		for _, a := range steps[i].args {
			uses[a]++
		}
	}
	fused.steps = nil
	for i, s := range steps {
		if s.op == opLess && uses[i] == 0 && i < len(steps)-1 {
			continue
		}
		args := make([]value, len(s.args))
		for j, a := range s.args {
			args[j] = moved[a]
		}
		moved[i] = fused.emit(s.op, s.imm, args...)
	}
	return &fused
}

// times returns the steps for some vectors in turn, which share their constants. The last steps are the results.
func (k *kernel) times(vectors int) *kernel {
	all, copies := *k, make([][]value, len(k.steps))
	all.steps = nil
	for i, s := range k.steps {
		copies[i] = make([]value, vectors)
		for turn := range copies[i] {
			if turn > 0 && s.op == opConst {
				copies[i][turn] = copies[i][0]
				continue
			}
			args := make([]value, len(s.args))
			for j, a := range s.args {
				args[j] = copies[a][turn]
			}
			copies[i][turn] = all.emit(s.op, s.imm, args...)
		}
	}
	return &all
}

// needs returns the most vectors and masks that are live at once.
func (k *kernel) needs() (vectors, masks int) {
	const plenty = 256
	r := newRegisters(k, span(0, plenty), span(0, plenty))
	r.walk(func(step, int, []int) {
		vectors, masks = max(vectors, plenty-len(r.free[0])), max(masks, plenty-len(r.free[1]))
	})
	return vectors, masks
}

// registers hands out a target's registers to the steps of a kernel, and takes each back after its last use.
type registers struct {
	k    *kernel
	of   []int
	last []int
	free [2][]int // vectors, then masks where those have registers of their own
}

func newRegisters(k *kernel, vectors, masks []int) *registers {
	r := &registers{k: k, of: make([]int, len(k.steps)), last: make([]int, len(k.steps))}
	r.free = [2][]int{vectors, masks}
	for i, s := range k.steps {
		for _, a := range s.args {
			r.last[a] = i
		}
	}
	return r
}

func (r *registers) pool(v value) *[]int {
	if r.k.steps[v].op.givesMask() && r.free[1] != nil {
		return &r.free[1]
	}
	return &r.free[0]
}

// walk calls emit for each step with its destination register, which differs from its arguments' registers.
// It returns the result's register.
func (r *registers) walk(emit func(s step, dst int, args []int)) int {
	for i, s := range r.k.steps {
		args := make([]int, len(s.args))
		for j, a := range s.args {
			args[j] = r.of[a]
		}
		if s.op != opRequire {
			pool := r.pool(value(i))
			r.of[i], *pool = (*pool)[0], (*pool)[1:]
		}
		emit(s, r.of[i], args)
		for _, a := range s.args {
			if r.last[a] == i {
				r.last[a] = -1
				*r.pool(a) = append(*r.pool(a), r.of[a])
			}
		}
	}
	return r.of[len(r.of)-1]
}

func span(from, to int) (s []int) {
	for i := from; i < to; i++ {
		s = append(s, i)
	}
	return s
}
