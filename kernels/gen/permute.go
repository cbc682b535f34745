package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	permuteSymbol    = "permute32"
	permuteSignature = "(dst, src, windows *byte, count, rows, dstPitch, srcPitch int)"
)

// The offsets of the fields of a simd.Window, and its size.
const windowTo, windowFrom, windowLanes, windowBytes = 0, 8, 16, 48

func (x x86Products) permute() {
	x.begin(permuteSymbol, permuteSignature)
	dst, src, dstPitch, srcPitch, v := x.param("dst"), x.param("src"), x.param("dstPitch"), x.param("srcPitch"), vector(0, 32)
	x.repeat("row", x.param("rows"), func() {
		window, to, from := x.param("windows"), x.GP64(), x.GP64()
		x.repeat("window", x.param("count"), func() {
			x.MOVQ(operand.Mem{Base: window, Disp: windowTo}, to)
			x.MOVQ(operand.Mem{Base: window, Disp: windowFrom}, from)
			x.VMOVDQU(operand.Mem{Base: window, Disp: windowLanes}, v)
			x.VPERMPS(operand.Mem{Base: src, Index: from, Scale: 4}, v, v)
			x.VMOVUPS(v, operand.Mem{Base: dst, Index: to, Scale: 4})
			x.ADDQ(operand.Imm(windowBytes), window)
		})
		x.ADDQ(dstPitch, dst)
		x.ADDQ(srcPitch, src)
	})
	x.end()
}

// The kernel that copies under masks, for AVX-512.
const (
	maskedCopySymbol    = "avx512CopyByMasks"
	maskedCopySignature = "(dst, src, maskedCopy *byte, rows, whole, dstPitch, srcPitch, lastDstMask, lastSrcMask int)"
)

func (x x86Products) maskedCopy() {
	const dstMask, srcMask, dstBytes, srcBytes = 64, 72, 80, 88 // the fields after the lanes
	x.begin(maskedCopySymbol, maskedCopySignature)
	dst, src, how, lanes, v := x.param("dst"), x.param("src"), x.param("maskedCopy"), vector(1, 64), vector(0, 64)
	field := func(offset int) operand.Mem { return operand.Mem{Base: how, Disp: offset} }
	masks := []reg.Register{reg.K1, reg.K2, reg.K3, reg.K4}
	for i, from := range []operand.Op{field(dstMask), field(srcMask), x.Load(x.Param("lastDstMask"), x.GP64()), x.Load(x.Param("lastSrcMask"), x.GP64())} {
		x.KMOVQ(from, masks[i])
	}
	x.VMOVUPS(field(0), lanes)
	x.repeat("row", x.param("rows"), func() {
		to, from, left := x.GP64(), x.GP64(), x.param("whole")
		move := func(written, read reg.Register) {
			x.VMOVUPS_Z(operand.Mem{Base: from}, read, v)
			x.VPERMPS(v, lanes, v)
			x.VMOVUPS(v, written, operand.Mem{Base: to})
		}
		x.MOVQ(dst, to)
		x.MOVQ(src, from)
		x.TESTQ(left, left)
		x.JZ(operand.LabelRef("last"))
		x.repeat("whole", left, func() {
			move(masks[0], masks[1])
			x.ADDQ(field(dstBytes), to)
			x.ADDQ(field(srcBytes), from)
		})
		x.Label("last")
		move(masks[2], masks[3])
		x.ADDQ(x.param("dstPitch"), dst)
		x.ADDQ(x.param("srcPitch"), src)
	})
	x.end()
}
