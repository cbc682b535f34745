package main

import (
	"github.com/mmcloughlin/avo/operand"
)

// The kernel of the largest float32 in each row. Its last load may overlap the one before.
const (
	maximaSymbol    = "maxima32"
	maximaSignature = "(dst, src *byte, rows, bytes, dstPitch, srcPitch int)"
)

func (x x86Products) maxima() {
	const unordered = operand.U8(3)
	x.begin(maximaSymbol, maximaSignature)
	dst, src, last, at := x.param("dst"), x.param("src"), x.param("bytes"), x.GP64()
	largest, nans, value := vector(0, 32), vector(1, 32), vector(2, 32)
	x.SUBQ(operand.Imm(32), last)
	x.repeat("row", x.param("rows"), func() {
		x.VMOVUPS(operand.Mem{Base: src, Index: last, Scale: 1}, largest)
		x.VCMPPS(unordered, largest, largest, nans)
		x.XORQ(at, at)
		x.Label("load")
		x.VMOVUPS(operand.Mem{Base: src, Index: at, Scale: 1}, value)
		x.VMAXPS(value, largest, largest)
		x.VCMPPS(unordered, value, value, value)
		x.VORPS(value, nans, nans)
		x.ADDQ(operand.Imm(32), at)
		x.CMPQ(at, last)
		x.JL(operand.LabelRef("load"))
		for i, join := range []instruction{x.VMAXPS, x.VORPS} {
			all, other := vector(i, 16), vector(2, 16)
			x.VEXTRACTF128(operand.Imm(1), vector(i, 32), other)
			join(other, all, all)
			for _, swap := range []operand.U8{0b01_00_11_10, 0b10_11_00_01} {
				x.VPERMILPS(swap, all, other)
				join(other, all, all)
			}
		}
		x.VORPS(vector(1, 16), vector(0, 16), vector(0, 16))
		x.VMOVSS(vector(0, 16), operand.Mem{Base: dst})
		x.ADDQ(x.param("dstPitch"), dst)
		x.ADDQ(x.param("srcPitch"), src)
	})
	x.end()
}

func (n neonProducts) maxima() {
	const dst, src, rows, bytes, dstPitch, srcPitch, at, last = 0, 1, 2, 3, 4, 5, 6, 7
	n.begin(maximaSymbol, maximaSignature, 48, "dst", "src", "rows", "bytes", "dstPitch", "srcPitch")
	n.line("SUB $16, R%d", bytes)
	n.repeat("row", rows, func() {
		n.line("MOVD R%d, R%d", src, at)
		n.line("ADD R%d, R%d, R%d", bytes, src, last)
		n.line("FMOVQ (R%d), F0", last)
		n.WriteString("load:\n")
		n.line("FMOVQ.P 16(R%d), F1", at)
		n.word("FMAX", 0x4e20f400, 0, 0, 1)
		n.line("CMP R%d, R%d", last, at)
		n.line("BLO load")
		n.word("FMAXV", 0x6e30f800, 0, 0)
		n.line("FMOVS F0, (R%d)", dst)
		n.line("ADD R%d, R%d", dstPitch, dst)
		n.line("ADD R%d, R%d", srcPitch, src)
	})
	n.line("RET")
}
