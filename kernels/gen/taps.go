package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// tapVectors is simd.TapVectors.
const tapVectors = 4

const tapsSignature = "(dst, src, factors *byte, offsets *int, taps, groups int)"

func (f *goFile) taps(x x86Products, set instructionSet, bits int) {
	forward, backward, group := fmt.Sprint(set.name, "TapsFloat", bits), fmt.Sprint(set.name, "TapDotsFloat", bits), tapVectors*set.width*8/bits
	x.taps(forward, set.width, bits)
	x.tapDots(backward, set.width, bits)
	fmt.Fprintf(&f.tables, "Taps: %s, TapDots: %s,\n",
		f.declare(forward, tapsSignature, "for j := range %d * groups { dst[j] = Σ factors[t] * src[offsets[t]+j] }", group),
		f.declare(backward, tapsSignature, "for t := range taps { for j := range %d * groups { dst[t][j%%%d] += factors[j] * src[offsets[t]+j] } }", group, group/tapVectors))
}

// tapStart returns the address of the next tap's first element.
func (x x86Products) tapStart(src, offsets reg.Register, bits int) reg.Register {
	at := x.GP64()
	x.MOVQ(operand.Mem{Base: offsets}, at)
	x.LEAQ(operand.Mem{Base: src, Index: at, Scale: uint8(bits / 8)}, at)
	x.ADDQ(operand.Imm(8), offsets)
	return at
}

func (x x86Products) taps(name string, width, bits int) {
	x.begin(name, tapsSignature)
	dst, src, factor := x.param("dst"), x.param("src"), vector(tapVectors, width)
	x.repeat("group", x.param("groups"), func() {
		factors, offsets := x.param("factors"), x.param("offsets")
		x.zero(tapVectors, width)
		x.repeat("tap", x.param("taps"), func() {
			at := x.tapStart(src, offsets, bits)
			byBits[instruction](bits, x.VBROADCASTSS, x.VBROADCASTSD)(operand.Mem{Base: factors}, factor)
			for i := range tapVectors {
				byBits[instruction](bits, x.VFMADD231PS, x.VFMADD231PD)(operand.Mem{Base: at, Disp: i * width}, factor, vector(i, width))
			}
			x.ADDQ(operand.Imm(uint64(bits/8)), factors)
		})
		for i := range tapVectors {
			x.VMOVUPS(vector(i, width), operand.Mem{Base: dst, Disp: i * width})
		}
		x.ADDQ(operand.U32(tapVectors*width), dst)
		x.ADDQ(operand.U32(tapVectors*width), src)
	})
	x.end()
}

func (x x86Products) tapDots(name string, width, bits int) {
	x.begin(name, tapsSignature)
	dst, src, offsets, add := x.param("dst"), x.param("src"), x.param("offsets"), byBits[instruction](bits, x.VADDPS, x.VADDPD)
	x.repeat("tap", x.param("taps"), func() {
		at, factors := x.tapStart(src, offsets, bits), x.param("factors")
		x.zero(tapVectors, width)
		x.repeat("group", x.param("groups"), func() {
			for i := range tapVectors {
				x.VMOVUPS(operand.Mem{Base: factors, Disp: i * width}, vector(tapVectors+i, width))
				byBits[instruction](bits, x.VFMADD231PS, x.VFMADD231PD)(operand.Mem{Base: at, Disp: i * width}, vector(tapVectors+i, width), vector(i, width))
			}
			x.ADDQ(operand.U32(tapVectors*width), at)
			x.ADDQ(operand.U32(tapVectors*width), factors)
		})
		for i := 1; i < tapVectors; i++ {
			add(vector(i, width), vector(0, width), vector(0, width))
		}
		add(operand.Mem{Base: dst}, vector(0, width), vector(0, width))
		x.VMOVUPS(vector(0, width), operand.Mem{Base: dst})
		x.ADDQ(operand.Imm(uint64(width)), dst)
	})
	x.end()
}
