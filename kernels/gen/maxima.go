package main

import (
	"strings"

	"github.com/mmcloughlin/avo/operand"
)

// The kernels of the largest and of the least float32 in each row. Their last load may overlap the one before.
const maximaSignature = "(dst, src *byte, rows, bytes, dstPitch, srcPitch int)"

// extreme is "Max" or "Min".
type extreme string

func (e extreme) symbol() string { return strings.ToLower(string(e)) + "ima32" }

func (x x86Products) maxima(e extreme) {
	const unordered = operand.U8(3)
	x.begin(e.symbol(), maximaSignature)
	dst, src, last, at := x.param("dst"), x.param("src"), x.param("bytes"), x.GP64()
	largest, nans, value := vector(0, 32), vector(1, 32), vector(2, 32)
	other, better, pairs := vector(3, 32), map[extreme]instruction{"Max": x.VMAXPS, "Min": x.VMINPS}[e], x.GP64()
	x.SUBQ(operand.Imm(32), last)
	x.LEAQ(operand.Mem{Base: last, Disp: -32}, pairs)
	x.repeat("row", x.param("rows"), func() {
		x.VMOVUPS(operand.Mem{Base: src, Index: last, Scale: 1}, largest)
		x.VCMPPS(unordered, largest, largest, nans)
		x.XORQ(at, at)
		x.JMP(operand.LabelRef("more"))
		x.Label("pair")
		x.PREFETCHT0(operand.Mem{Base: src, Index: at, Scale: 1, Disp: prefetchDistance})
		x.VMOVUPS(operand.Mem{Base: src, Index: at, Scale: 1}, value)
		x.VMOVUPS(operand.Mem{Base: src, Index: at, Scale: 1, Disp: 32}, other)
		x.VCMPPS(unordered, value, other, vector(4, 32))
		x.VORPS(vector(4, 32), nans, nans)
		better(other, value, value)
		better(value, largest, largest)
		x.ADDQ(operand.Imm(64), at)
		x.Label("more")
		x.CMPQ(at, pairs)
		x.JL(operand.LabelRef("pair"))
		x.CMPQ(at, last)
		x.CMOVQGT(last, at)
		x.VMOVUPS(operand.Mem{Base: src, Index: at, Scale: 1}, value)
		better(value, largest, largest)
		x.VCMPPS(unordered, value, value, value)
		x.VORPS(value, nans, nans)
		for i, join := range []instruction{better, x.VORPS} {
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

func (n neonProducts) maxima(e extreme) {
	const dst, src, rows, bytes, dstPitch, srcPitch, at, last = 0, 1, 2, 3, 4, 5, 6, 7
	n.begin(e.symbol(), maximaSignature, 48, "dst", "src", "rows", "bytes", "dstPitch", "srcPitch")
	least := map[extreme]uint32{"Min": 1 << 23}[e]
	n.line("SUB $16, R%d", bytes)
	n.repeat("row", rows, func() {
		n.line("MOVD R%d, R%d", src, at)
		n.line("ADD R%d, R%d, R%d", bytes, src, last)
		n.line("FMOVQ (R%d), F0", last)
		n.WriteString("load:\n")
		n.line("FMOVQ.P 16(R%d), F1", at)
		n.word("F"+strings.ToUpper(string(e)), 0x4e20f400|least, 0, 0, 1)
		n.line("CMP R%d, R%d", last, at)
		n.line("BLO load")
		n.word("F"+strings.ToUpper(string(e))+"V", 0x6e30f800|least, 0, 0)
		n.line("FMOVS F0, (R%d)", dst)
		n.line("ADD R%d, R%d", dstPitch, dst)
		n.line("ADD R%d, R%d", srcPitch, src)
	})
	n.line("RET")
}
