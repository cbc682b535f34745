package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
)

// The arithmetic that broadcasts most often also comes for a block of rows, each of some whole vectors.
const gridSignature = "(dst, a, b *byte, rows, vectors, dstPitch, aPitch, bPitch, aStep, bStep int)"

func (k *kernel) hasGrid() bool {
	return strings.HasPrefix(k.from, "Float") && slices.Contains([]string{"add", "sub", "mul", "div", "max", "min"}, k.op)
}

func (s instructionSet) gridSymbol(k *kernel) string { return s.symbol(k) + "Grid" }

func (x *x86) grid(name string) {
	x.Function(name)
	x.Attributes(attr.NOSPLIT)
	x.SignatureExpr("func" + gridSignature)
	p := x86Products{x.Context}
	dst, starts, slots := p.param("dst"), [2]operand.Op{p.param("a"), p.param("b")}, x.GP64()
	x.LEAQ(x.AllocLocal(3*x.width).Offset(x.width), slots)
	x.ANDQ(operand.I8(-x.width), slots)
	for i, name := range []string{"aStep", "bStep"} {
		x.src[i], x.steps[i] = x.GP64(), x.GP64()
		x.IMUL3Q(operand.Imm(uint64(x.width)), x.Load(x.Param(name), x.steps[i]), x.steps[i])
	}
	p.repeat("row", p.param("rows"), func() {
		for i, start := range starts { // as in operand
			ready := fmt.Sprint("ready", i)
			x.MOVQ(start, x.src[i])
			x.TESTQ(x.steps[i], x.steps[i])
			x.JNZ(operand.LabelRef(ready))
			x.broadcast(operand.Mem{Base: x.src[i]}, x.vec(0))
			x.LEAQ(operand.Mem{Base: slots, Disp: i * x.width}, x.src[i])
			x.VMOVUPS(x.vec(0), operand.Mem{Base: x.src[i]})
			x.Label(ready)
		}
		x.dst = x.GP64()
		x.MOVQ(dst, x.dst)
		p.repeat("vector", p.param("vectors"), func() { x.group(false) })
		x.ADDQ(p.param("dstPitch"), dst)
		x.ADDQ(p.param("aPitch"), starts[0])
		x.ADDQ(p.param("bPitch"), starts[1])
	})
	p.end()
}

// grid has the starts of the rows in R8 to R10, their pitches in R11 to R13, and the rows that are left in R14.
func (n neon) grid(name string) {
	fmt.Fprintf(n, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $32-80\n", name, gridSignature)
	for i, param := range []string{"dst+0", "a+8", "b+16", "dstPitch+40", "aPitch+48", "bPitch+56", "rows+24"} {
		n.line("MOVD %s(FP), R%d", param, 8+i)
	}
	for i, param := range []string{"aStep+64", "bStep+72"} {
		n.line("MOVD %s(FP), R%d", param, 4+i)
		n.line("LSL $4, R%d", 4+i)
	}
	p := neonProducts{n}
	p.repeat("row", 14, func() {
		for i := range 3 {
			n.line("MOVD R%d, R%d", 8+i, i)
			n.line("ADD R%d, R%d", 11+i, 8+i)
		}
		n.repeatScalar(0)
		n.repeatScalar(1)
		n.line("MOVD vectors+32(FP), R3")
		p.repeat("vector", 3, func() { n.store(n.body()) })
	})
	n.line("RET")
}
