package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels of a depthwise convolution that reads its images where they lie, for float32 in AVX-512. Package simd says what they take.
const (
	maskedTapsSignature = "(dst, src, factors *byte, offsets *int, masks *uint64, taps, groups int)"
	groupBytes          = tapVectors * 64
)

func (f *goFile) maskedTaps(x x86Products) {
	const taps, dots = "avx512MaskedTaps", "avx512MaskedTapDots"
	x.maskedTaps(taps)
	x.maskedTapDots(dots)
	fmt.Fprintf(&f.tables, "MaskedTaps: %s,\nMaskedTapDots: %s,\n",
		f.declare(taps, maskedTapsSignature, "for i := range inside { dst[i] = Σ factors[t] * (src[i+offsets[t]], or 0 outside) }"),
		f.declare(dots, maskedTapsSignature, "for i := range inside { for t := range taps { dst[t][i%%16] += factors[i] * (src[i+offsets[t]], or 0 outside) } }"))
}

// ownElements visits each vector of a group in the array that is not shifted.
type ownElements = func(emit func(i int, at operand.Mem, mask reg.Register))

// maskedGroups emits the loops over groups and their taps. planar points to that array.
type maskedGroups struct {
	x86Products
	planar     reg.Register
	begin, end func(ownElements)
	tap        func(index reg.Register, terms []reg.Register)
}

func (g maskedGroups) emit() {
	const bytesAhead = 2048
	src, offsets, masks, taps := g.param("src"), g.param("offsets"), g.param("masks"), g.param("taps")
	under := func(first reg.Register, bits operand.Mem, emit func(i int, at operand.Mem, mask reg.Register)) {
		for i := range tapVectors {
			g.KMOVW(bits.Offset(2*i), reg.K1)
			emit(i, operand.Mem{Base: first, Disp: 64 * i}, reg.K1)
		}
	}
	own := func(emit func(int, operand.Mem, reg.Register)) {
		under(g.planar, operand.Mem{Base: masks, Index: taps, Scale: 8}, emit)
	}
	g.repeat("group", g.param("groups"), func() {
		index, shifted, terms := g.GP64(), g.GP64(), make([]reg.Register, tapVectors)
		for line := 0; line < groupBytes; line += 64 {
			g.PREFETCHT0(operand.Mem{Base: src, Disp: bytesAhead + line})
			g.PREFETCHT0(operand.Mem{Base: g.planar, Disp: bytesAhead + line})
		}
		g.begin(own)
		g.XORQ(index, index)
		g.Label("tap")
		g.MOVQ(operand.Mem{Base: offsets, Index: index, Scale: 8}, shifted)
		g.LEAQ(operand.Mem{Base: src, Index: shifted, Scale: 4}, shifted)
		under(shifted, operand.Mem{Base: masks, Index: index, Scale: 8}, func(i int, at operand.Mem, mask reg.Register) {
			terms[i] = vector(tapVectors+i, 64)
			g.VMOVUPS_Z(at, mask, terms[i])
		})
		g.tap(index, terms)
		g.INCQ(index)
		g.CMPQ(index, taps)
		g.JL(operand.LabelRef("tap"))
		g.end(own)
		g.LEAQ(operand.Mem{Base: masks, Index: taps, Scale: 8, Disp: 8}, masks)
		g.ADDQ(operand.U32(groupBytes), src)
		g.ADDQ(operand.U32(groupBytes), g.planar)
	})
	g.x86Products.end()
}

func (x x86Products) maskedTaps(name string) {
	x.begin(name, maskedTapsSignature)
	factors, factor := x.param("factors"), vector(2*tapVectors, 64)
	maskedGroups{
		x86Products: x, planar: x.param("dst"),
		begin: func(ownElements) { x.zero(tapVectors, 64) },
		tap: func(index reg.Register, terms []reg.Register) {
			x.VBROADCASTSS(operand.Mem{Base: factors, Index: index, Scale: 4}, factor)
			for i, term := range terms {
				x.VFMADD231PS(term, factor, vector(i, 64))
			}
		},
		end: func(own ownElements) {
			own(func(i int, at operand.Mem, mask reg.Register) { x.VMOVUPS(vector(i, 64), mask, at) })
		},
	}.emit()
}

func (x x86Products) maskedTapDots(name string) {
	x.begin(name, maskedTapsSignature)
	sums, at := x.param("dst"), x.GP64()
	maskedGroups{
		x86Products: x, planar: x.param("factors"),
		begin: func(own ownElements) {
			x.MOVQ(sums, at)
			own(func(i int, at operand.Mem, mask reg.Register) { x.VMOVUPS_Z(at, mask, vector(i, 64)) })
		},
		tap: func(_ reg.Register, terms []reg.Register) {
			x.VMULPS(vector(0, 64), terms[0], terms[0])
			for i := 1; i < len(terms); i++ {
				x.VFMADD231PS(vector(i, 64), terms[i], terms[0])
			}
			x.VADDPS(operand.Mem{Base: at}, terms[0], terms[0])
			x.VMOVUPS(terms[0], operand.Mem{Base: at})
			x.ADDQ(operand.Imm(64), at)
		},
		end: func(ownElements) {},
	}.emit()
}
