package main

import (
	"fmt"
	"math/bits"
	"strings"
)

// neon emits one kernel for arm64. R0 is the destination, R1 and R2 the sources, R3 the elements left, R4 and R5 the
// sources' steps in bytes and R6 the constants. Kernels get V0 to V23; the rest gather bools and hold scratch values.
type neon struct {
	*strings.Builder
	k      *kernel
	consts *constants
}

const (
	neonMasks   = 24 // V24 to V29
	neonScratch = 31
)

// Go's assembler lacks most vector floating-point instructions. These are their encodings for four singles with
// every register 0; bit 22 makes them two doubles.
var neonEncodings = map[opcode]struct {
	name string
	word uint32
}{
	opAdd: {"FADD", 0x4e20d400}, opSub: {"FSUB", 0x4ea0d400}, opMul: {"FMUL", 0x6e20dc00}, opDiv: {"FDIV", 0x6e20fc00},
	opSqrt: {"FSQRT", 0x6ea1f800}, opResidual: {"FMLS", 0x4ea0cc00}, opAbs: {"FABS", 0x4ea0f800},
	opNeg: {"FNEG", 0x6ea0f800}, opFloor: {"FRINTM", 0x4e219800}, opCeil: {"FRINTP", 0x4ea18800},
	opTrunc: {"FRINTZ", 0x4ea19800}, opEqual: {"FCMEQ", 0x4e20e400}, opLess: {"FCMGT", 0x6ea0e400},
	opLessEq: {"FCMGE", 0x6e20e400}, opMulAdd: {"FMLA", 0x4e20cc00}, opRound: {"FRINTN", 0x4e218800},
	opIntLess: {"CMGT", 0x4ea03400}, opIntLessEq: {"CMGE", 0x4ea03c00}, opIntEqual: {"CMEQ", 0x6ea08c00}, opIntSub: {"SUB", 0x6ea08400},
	opShiftLeftBy: {"USHL", 0x6ea04400}, opShiftRightBy: {"NEG", 0x6ea0b800}, opIntToFloat: {"SCVTF", 0x4e21d800},
}

const arm64Header = header + "//go:build !purego\n\n#include \"textflag.h\"\n"

func arm64Assembly(kernels []*kernel) []byte {
	var b strings.Builder
	b.WriteString(arm64Header)
	consts := &constants{}
	for _, k := range kernels {
		n := neon{&b, k, consts}
		if n.function(arm64Sets[0].symbol(k)); k.hasGrid() {
			n.grid(arm64Sets[0].gridSymbol(k))
		}
	}
	b.WriteString("\n")
	for i, w := range consts.words {
		fmt.Fprintf(&b, "DATA constants<>+%d(SB)/8, $%#x\nDATA constants<>+%d(SB)/8, $%#[2]x\n", 16*i, w, 16*i+8)
	}
	fmt.Fprintf(&b, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 16*len(consts.words))
	return []byte(b.String())
}

func (n neon) line(format string, args ...any) { fmt.Fprintf(n, "\t"+format+"\n", args...) }

func (n neon) word(name string, word uint32, regs ...int) {
	names := make([]string, len(regs))
	for i, r := range regs {
		word |= uint32(r) << []int{0, 5, 16}[i]
		names[i] = fmt.Sprint("V", r)
	}
	n.line("WORD $%#08x // %s %s", word, name, strings.Join(names, ", "))
}

func (n neon) float(op opcode, regs ...int) { n.floatOf(n.k.bits, op, regs...) }

func (n neon) floatOf(bits int, op opcode, regs ...int) {
	e := neonEncodings[op]
	n.word(e.name, e.word|byBits[uint32](bits, 0, 1<<22), regs...)
}

func (n neon) lanes() int          { return 128 / n.k.bits }
func (n neon) loadBytes() int      { return n.k.in.bytes(n.k.bits) * n.lanes() }
func (n neon) arrangement() string { return byWidth(n.k, "S4", "D2") }

func (n neon) function(name string) {
	fmt.Fprintf(n, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $32-64\n", name, signature)
	n.line("MOVD dst+0(FP), R0")
	n.line("MOVD n+24(FP), R3")
	n.line("MOVD $constants<>(SB), R6")
	for i := range n.k.arity {
		n.operand(i)
	}
	per := n.lanes()
	if n.k.out == boolean {
		per = 8
		n.line("VMOVI $1, V30.B16")
	}
	n.WriteString("loop:\n")
	n.line("CMP $%d, R3", per)
	n.line("BLT done")
	if n.k.out == boolean {
		n.bools()
	} else {
		n.store(n.body())
	}
	n.line("SUB $%d, R3", per)
	n.line("B loop")
	n.WriteString("done:\n")
	n.line("MOVD R3, left+56(FP)")
	n.line("RET")
}

// operand sets up a source. A scalar is repeated in a vector on the stack, which the loop reads with a step of 0.
func (n neon) operand(i int) {
	name, src, step := string(rune('a'+i)), 1+i, 4+i
	n.line("MOVD %s+%d(FP), R%d", name, 8+8*i, src)
	if n.k.arity == 1 {
		n.line("MOVD $%d, R%d", n.loadBytes(), step)
		return
	}
	n.line("MOVD %sStep+%d(FP), R%d", name, 32+8*i, step)
	n.line("LSL $%d, R%d", bits.TrailingZeros(uint(n.loadBytes())), step)
	n.repeatScalar(i)
}

func (n neon) repeatScalar(i int) {
	name, src, step := string(rune('a'+i)), 1+i, 4+i
	n.line("CBNZ R%d, %sReady", step, name)
	n.line("VLD1R (R%d), [V0.%s]", src, map[int]string{1: "B16", 2: "H8", 4: "S4", 8: "D2"}[n.k.in.bytes(n.k.bits)])
	n.line("MOVD $%sVector-%d(SP), R%d", name, 16+16*i, src)
	n.line("FMOVQ F0, (R%d)", src)
	n.WriteString(name + "Ready:\n")
}

func (n neon) body() int { return newRegisters(n.k, span(0, neonMasks), nil).walk(n.step) }

// bools compares 8 elements, and halves the lanes of their masks until they are bytes.
func (n neon) bools() {
	count := 8 / n.lanes()
	for i := range count {
		n.line("VMOV V%d.B16, V%d.B16", n.body(), neonMasks+i)
	}
	for ; count > 0; count /= 2 {
		for i := range max(count/2, 1) {
			n.line("VUZP1 V%d.B16, V%d.B16, V%d.B16", neonMasks+2*i+1, neonMasks+2*i, neonMasks+i)
		}
	}
	n.line("VAND V30.B16, V%d.B16, V%[1]d.B16", neonMasks)
	n.line("FMOVD.P F%d, 8(R0)", neonMasks)
}

func (n neon) store(v int) {
	switch n.k.out {
	case ieee16:
		n.word("FCVTN", 0x0e216800, v, v)
	case single:
		n.word("FCVTN", 0x0e616800, v, v)
	case low16:
		n.word("XTN", 0x0e612800, v, v)
	default:
		n.line("FMOVQ.P F%d, 16(R0)", v)
		return
	}
	n.line("FMOVD.P F%d, 8(R0)", v)
}

func (n neon) load(i, d int) {
	if n.loadBytes() == 2 {
		n.line("VLD1R (R%d), [V%d.H8]", 1+i, d)
	} else {
		n.line("%s (R%d), F%d", map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}[n.loadBytes()], 1+i, d)
	}
	switch n.k.in {
	case ieee16:
		n.word("FCVTL", 0x0e217800, d, d)
	case single:
		n.word("FCVTL", 0x0e617800, d, d)
	default:
		name, word := "SXTL", uint32(0x0f00a400)
		if n.k.in == low16 || n.k.in == unsigned8 {
			name, word = "UXTL", 0x2f00a400
		}
		for size := n.k.in.bytes(n.k.bits); 8*size < n.k.bits; size *= 2 {
			n.word(name, word|uint32(size)<<19, d, d)
		}
	}
	n.line("ADD R%d, R%d", 4+i, 1+i)
}

func (n neon) step(s step, d int, a []int) {
	switch s.op {
	case opLoad:
		n.load(int(s.imm), d)
	case opConst:
		n.line("FMOVQ %d(R6), F%d", 16*n.consts.index(byWidth(n.k, s.imm<<32|s.imm, s.imm)), d)
	case opShiftRightBy:
		n.float(s.op, d, a[1])
		n.float(opShiftLeftBy, d, a[0], d)
	case opResidual, opMulAdd:
		n.line("VMOV V%d.B16, V%d.B16", a[0], d)
		n.float(s.op, d, a[1], a[2])
	case opAnd, opOr, opXor:
		name := map[opcode]string{opAnd: "VAND", opOr: "VORR", opXor: "VEOR"}[s.op]
		n.line("%s V%d.B16, V%d.B16, V%d.B16", name, a[1], a[0], d)
	case opIntAdd:
		n.line("VADD V%d.%s, V%d.%[2]s, V%[4]d.%[2]s", a[1], n.arrangement(), a[0], d)
	case opShiftLeft, opShiftRight:
		name := map[opcode]string{opShiftLeft: "VSHL", opShiftRight: "VUSHR"}[s.op]
		n.line("%s $%d, V%d.%s, V%d.%[4]s", name, s.imm, a[0], n.arrangement(), d)
	case opLess, opLessEq, opIntLess, opIntLessEq:
		n.float(s.op, d, a[1], a[0])
	case opNotEqual, opIntNotEqual:
		n.float(map[opcode]opcode{opNotEqual: opEqual, opIntNotEqual: opIntEqual}[s.op], d, a[0], a[1])
		n.word("NOT", 0x6e205800, d, d)
	case opPick:
		n.line("VMOV V%d.B16, V%d.B16", a[0], d)
		n.line("VBSL V%d.B16, V%d.B16, V%d.B16", a[2], a[1], d)
	case opRequire:
		n.word("UMINV", 0x6eb1a800, neonScratch, a[0])
		n.line("FMOVS F%d, R7", neonScratch)
		n.line("CBZW R7, done")
	default:
		n.float(s.op, append([]int{d}, a...)...)
	}
}
