package main

import "github.com/mmcloughlin/avo/operand"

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
