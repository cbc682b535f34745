package main

import "github.com/mmcloughlin/avo/operand"

// The kernel of weighted sums of rows of float32. Package simd says what it takes.
const (
	blendSymbol    = "blend32"
	blendSignature = "(dst, src *byte, starts, indices *int64, weights *byte, sums, chunks, pitch, ahead int)"
	blendVectors   = 4
)

func (x x86Products) blend() {
	const width = 32
	x.begin(blendSymbol, blendSignature)
	dst, src, starts, indices, weights, pitch := x.param("dst"), x.param("src"), x.param("starts"), x.param("indices"), x.param("weights"), x.param("pitch")
	offset, term, row, weight, product := x.GP64(), x.GP64(), x.GP64(), vector(blendVectors, width), vector(blendVectors+1, width)
	later := x.param("ahead")
	x.LEAQ(operand.Mem{Base: indices, Index: later, Scale: 8}, later)
	x.repeat("sum", x.param("sums"), func() {
		x.XORQ(offset, offset)
		x.repeat("chunk", x.param("chunks"), func() {
			x.zero(blendVectors, width)
			x.MOVQ(operand.Mem{Base: starts}, term)
			x.JMP(operand.LabelRef("test"))
			x.Label("term")
			x.CMPQ(later, indices)
			x.JEQ(operand.LabelRef("fetched"))
			x.MOVQ(operand.Mem{Base: later, Index: term, Scale: 8}, row)
			x.IMULQ(pitch, row)
			x.ADDQ(offset, row)
			for line := 0; line < blendVectors*width; line += 64 {
				x.PREFETCHT0(operand.Mem{Base: src, Index: row, Scale: 1, Disp: line})
			}
			x.Label("fetched")
			x.MOVQ(operand.Mem{Base: indices, Index: term, Scale: 8}, row)
			x.VBROADCASTSS(operand.Mem{Base: weights, Index: term, Scale: 4}, weight)
			x.INCQ(term)
			x.TESTQ(row, row)
			x.JS(operand.LabelRef("test"))
			x.IMULQ(pitch, row)
			x.ADDQ(offset, row)
			for i := range blendVectors {
				x.VMULPS(operand.Mem{Base: src, Index: row, Scale: 1, Disp: i * width}, weight, product)
				x.VADDPS(product, vector(i, width), vector(i, width))
			}
			x.Label("test")
			x.CMPQ(term, operand.Mem{Base: starts, Disp: 8})
			x.JL(operand.LabelRef("term"))
			for i := range blendVectors {
				x.VMOVUPS(vector(i, width), operand.Mem{Base: dst, Index: offset, Scale: 1, Disp: i * width})
			}
			x.ADDQ(operand.U32(blendVectors*width), offset)
		})
		x.ADDQ(pitch, dst)
		x.ADDQ(operand.Imm(8), starts)
	})
	x.end()
}

func (n neonProducts) blend() {
	const dst, src, starts, indices, weights, sums, chunks, pitch, left, offset, term, end, row = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	n.begin(blendSymbol, blendSignature, 72, "dst", "src", "starts", "indices", "weights", "sums", "chunks", "pitch")
	n.repeat("sum", sums, func() {
		n.line("MOVD $0, R%d", offset)
		n.line("MOVD R%d, R%d", chunks, left)
		n.repeat("chunk", left, func() {
			n.zero(blendVectors)
			n.line("LDP (R%d), (R%d, R%d)", starts, term, end)
			n.line("B test")
			n.WriteString("term:\n")
			n.line("ADD R%d<<2, R%d, R%d", term, weights, row)
			n.line("VLD1R (R%d), [V8.S4]", row)
			n.line("MOVD (R%d)(R%d<<3), R%d", indices, term, row)
			n.line("ADD $1, R%d", term)
			n.line("TBNZ $63, R%d, test", row)
			n.line("MADD R%d, R%d, R%d, R%[3]d", pitch, offset, row)
			n.line("ADD R%d, R%d", src, row)
			n.line("VLD1 (R%d), [V4.S4, V5.S4, V6.S4, V7.S4]", row)
			for i := range blendVectors {
				n.floatOf(32, opMul, 4+i, 4+i, 8)
				n.floatOf(32, opAdd, i, i, 4+i)
			}
			n.WriteString("test:\n")
			n.line("CMP R%d, R%d", end, term)
			n.line("BLT term")
			n.line("ADD R%d, R%d, R%d", offset, dst, row)
			n.line("VST1 [V0.S4, V1.S4, V2.S4, V3.S4], (R%d)", row)
			n.line("ADD $%d, R%d", 16*blendVectors, offset)
		})
		n.line("ADD R%d, R%d", pitch, dst)
		n.line("ADD $8, R%d", starts)
	})
	n.line("RET")
}
