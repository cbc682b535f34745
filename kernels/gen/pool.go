package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels of max pooling in float32, with one window in each lane. At a stride of 2 the second load starts at the
// first one's last element, so that nothing beyond the last window is read.
const poolSignature = "(largest, taps, src *byte, offsets *int, count, groups int) (clean bool)"

var poolStrides = []int{1, 2}

func poolSymbol(stride int) string { return fmt.Sprint("poolStride", stride) }

func (x x86Products) pool(stride int) {
	const evenThenOdd, middleSwapped = operand.U8(0b11_01_10_00), operand.U8(0b11_01_10_00)
	const unordered, greater = operand.U8(3), operand.U8(30)
	x.begin(poolSymbol(stride), poolSignature)
	largest, taps, src, offsets, count := x.param("largest"), x.param("taps"), x.param("src"), x.param("offsets"), x.param("count")
	y := func(i int) reg.Register { return vector(i, 32) }
	nans, chosen, tap, best, value, spare, minusOne := y(0), y(1), y(2), y(3), y(4), y(5), y(6)
	load := func(at operand.Mem, to reg.Register) {
		if x.VMOVUPS(at, to); stride == 2 {
			x.VSHUFPS(evenThenOdd, at.Offset(28), to, to)
		}
	}
	store := func(v, to reg.Register) {
		if stride == 2 {
			x.VPERMPD(middleSwapped, v, v)
		}
		x.VMOVUPS(v, operand.Mem{Base: to})
		x.ADDQ(operand.Imm(32), to)
	}
	x.VXORPS(nans, nans, nans)
	x.VPCMPEQD(minusOne, minusOne, minusOne)
	x.repeat("group", x.param("groups"), func() {
		next, offset := x.GP64(), x.GP64()
		x.XORQ(next, next)
		x.VXORPS(chosen, chosen, chosen)
		x.VXORPS(tap, tap, tap)
		load(operand.Mem{Base: src}, best)
		x.Label("tap")
		x.MOVQ(operand.Mem{Base: offsets, Index: next, Scale: 8}, offset)
		load(operand.Mem{Base: src, Index: offset, Scale: 4}, value)
		x.VCMPPS(unordered, value, value, spare)
		x.VORPS(spare, nans, nans)
		x.VCMPPS(greater, best, value, spare)
		x.VBLENDVPS(spare, tap, chosen, chosen)
		x.VMAXPS(best, value, spare) // both orders, so that +0 is above -0
		x.VMAXPS(value, best, best)
		x.VANDPS(spare, best, best)
		x.VPSUBD(minusOne, tap, tap)
		x.INCQ(next)
		x.CMPQ(next, count)
		x.JL(operand.LabelRef("tap"))
		store(best, largest)
		store(chosen, taps)
		x.ADDQ(operand.Imm(uint64(32*stride)), src)
	})
	clean := x.GP8()
	x.VTESTPS(nans, nans)
	x.SETEQ(clean)
	x.Store(clean, x.Return("clean"))
	x.end()
}

func (n neonProducts) pool(stride int) {
	const largest, taps, src, offsets, count, groups, next, at = 0, 1, 2, 3, 4, 5, 6, 7
	const chosen, tap, best, value, spare, one, ordered = 0, 1, 2, 3, 4, 5, 6
	n.begin(poolSymbol(stride), poolSignature, 49, "largest", "taps", "src", "offsets", "count", "groups")
	load := func(from, to int) {
		if n.line("FMOVQ (R%d), F%d", from, to); stride == 2 {
			n.line("FMOVQ 12(R%d), F%d", from, spare)
			n.line("VEXT $4, V%d.B16, V%[1]d.B16, V%[1]d.B16", spare)
			n.line("VUZP1 V%d.S4, V%d.S4, V%[2]d.S4", spare, to)
		}
	}
	n.line("VMOVI $255, V%d.B16", ordered)
	n.line("VUSHR $31, V%d.S4, V%d.S4", ordered, one)
	n.repeat("group", groups, func() {
		n.zero(2)
		n.line("MOVD ZR, R%d", next)
		load(src, best)
		n.WriteString("tap:\n")
		n.line("MOVD (R%d)(R%d<<3), R%d", offsets, next, at)
		n.line("ADD R%d<<2, R%d, R%[1]d", at, src)
		load(at, value)
		n.floatOf(32, opLess, spare, value, best) // FCMGT
		n.line("VBIT V%d.B16, V%d.B16, V%d.B16", spare, tap, chosen)
		n.word("FMAX", 0x4e20f400, best, best, value)
		n.line("VADD V%d.S4, V%d.S4, V%[2]d.S4", one, tap)
		n.line("ADD $1, R%d", next)
		n.line("CMP R%d, R%d", count, next)
		n.line("BLT tap")
		n.floatOf(32, opEqual, spare, best, best)
		n.line("VAND V%d.B16, V%d.B16, V%[2]d.B16", spare, ordered)
		n.line("FMOVQ.P F%d, 16(R%d)", best, largest)
		n.line("FMOVQ.P F%d, 16(R%d)", chosen, taps)
		n.line("ADD $%d, R%d", 16*stride, src)
	})
	n.line("VMOV V%d.D[0], R%d", ordered, next)
	n.line("VMOV V%d.D[1], R%d", ordered, at)
	n.line("AND R%d, R%d", next, at)
	n.line("CMN $1, R%d", at)
	n.line("CSET EQ, R%d", at)
	n.line("MOVB R%d, clean+48(FP)", at)
	n.line("RET")
}
