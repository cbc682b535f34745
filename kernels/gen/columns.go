package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernel of a row times a matrix whose columns are contiguous. It transposes those in registers, so that each sum runs
// in the order of a tile's. It has two groups of columns, since one sum must wait for each of its terms.
const (
	columnsSignature = "(c, a, b *byte, chunks, bPitch int, add bool)"
	columnGroups     = 2
)

func columnsSymbol(bits int) string { return fmt.Sprint("columns", bits) }

func (x x86Products) columns(bits int) {
	const factor, sums = 9, 10 // after the registers of transposeChunk
	x.begin(columnsSymbol(bits), columnsSignature)
	each, y := 32*8/bits, func(i int) reg.Register { return vector(i, 32) }
	a, b := x.param("a"), x.rows(columnGroups*each, x.param("b"), x.param("bPitch"))
	x.zero(sums+columnGroups, 32)
	x.repeat("loop", x.param("chunks"), func() {
		for group := range columnGroups {
			x.transposeChunk(bits, b, group*each, func(term int, row reg.Register) {
				byBits[instruction](bits, x.VBROADCASTSS, x.VBROADCASTSD)(operand.Mem{Base: a, Disp: term * bits / 8}, y(factor))
				byBits[instruction](bits, x.VFMADD231PS, x.VFMADD231PD)(row, y(factor), y(sums+group))
			})
		}
		x.advance(b, operand.Imm(chunkBytes))
		x.ADDQ(operand.Imm(chunkBytes), a)
	})
	c := x.param("c")
	x.storeSums(bits, func(emit func(at operand.Mem, sum reg.Register)) {
		for group := range columnGroups {
			emit(operand.Mem{Base: c, Disp: 32 * group}, y(sums+group))
		}
	})
	x.end()
}

func (n neonProducts) columns(bits int) {
	const c, a, b, chunks, bPitch, add = 0, 1, 2, 3, 4, 5
	const factors, sums = 9, 14 // after the registers of transposeChunk
	n.begin(columnsSymbol(bits), columnsSignature, 41, "c", "a", "b", "chunks", "bPitch")
	each := chunkBytes * 8 / bits
	n.zero(sums + columnGroups)
	n.rows(columnGroups*each, b, bPitch)
	n.repeat("loop", chunks, func() {
		for term := range each {
			n.line("VLD1R.P %d(R%d), [V%d.%s]", bits/8, a, factors+term, byBits(bits, "S4", "D2"))
		}
		for group := range columnGroups {
			n.transposeChunk(bits, group*each, func(term, row int) { n.multiplyAdd(bits, sums+group, factors+term, row) })
		}
	})
	n.line("MOVBU add+40(FP), R%d", add)
	n.line("CBZ R%d, store", add)
	for group := range columnGroups {
		n.line("FMOVQ %d(R%d), F0", 16*group, c)
		n.floatOf(bits, opAdd, sums+group, sums+group, 0)
	}
	n.WriteString("store:\n")
	for group := range columnGroups {
		n.line("FMOVQ F%d, %d(R%d)", sums+group, 16*group, c)
	}
	n.line("RET")
}
