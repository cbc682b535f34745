package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The transforms of Winograd's F(2×2, 3×3) in float32, with a channel in each lane. Each gives T X Tᵀ for a square tile X.
const transformSignature = "(dst, src *byte, tiles, vectors, dstRow, dstCol, dstTile, srcRow, srcCol, srcTile int)"

// transform is a matrix T of 0 and ±1. Each row lists its terms, of which the first is positive.
type transform struct {
	name string
	side int // of X
	rows [][]term
}

type term struct {
	index    int
	negative bool
}

var transforms = []transform{
	{"Spread", 4, [][]term{{{0, false}, {2, true}}, {{1, false}, {2, false}}, {{2, false}, {1, true}}, {{1, false}, {3, true}}}},
	{"Gather", 4, [][]term{{{0, false}, {1, false}, {2, false}}, {{1, false}, {2, true}, {3, true}}}},
	{"Unfold", 2, [][]term{{{0, false}}, {{0, false}, {1, false}}, {{0, false}, {1, true}}, {{1, false}}}},
}

func (s instructionSet) transformSymbol(t transform) string { return s.name + "Winograd" + t.name }

// tileMover is what a transform asks of an architecture. Vectors 0 to 3 hold a row of T X, and the others are scratch.
type tileMover struct {
	// loadRow and storeRow move one of the tile's rows to and from the vectors from first on.
	loadRow, storeRow func(row, first int)
	combine           func(negative bool, to, a, b int)
	move              func(to, from int)
}

func (t transform) emit(m tileMover) {
	const scratch = 4
	for i, down := range t.rows {
		m.loadRow(down[0].index, 0)
		for _, term := range down[1:] {
			m.loadRow(term.index, scratch)
			for j := range t.side {
				m.combine(term.negative, j, j, scratch+j)
			}
		}
		for j, across := range t.rows {
			sum := across[0].index
			if len(across) == 1 {
				m.move(scratch+j, sum)
			}
			for _, term := range across[1:] {
				m.combine(term.negative, scratch+j, sum, term.index)
				sum = scratch + j
			}
		}
		m.storeRow(i, scratch)
	}
}

func (x x86Products) transform(set instructionSet, t transform) {
	x.begin(set.transformSymbol(t), transformSignature)
	dst, src, offset, v := x.param("dst"), x.param("src"), x.GP64(), func(i int) reg.Register { return vector(i, set.width) }
	dstRow, dstCol, srcRow, srcCol := x.param("dstRow"), x.param("dstCol"), x.param("srcRow"), x.param("srcCol")
	elements := func(tile, rowPitch, colPitch reg.Register, row, count int) x86Rows {
		first := x.GP64()
		x.LEAQ(operand.Mem{Base: tile, Index: offset, Scale: 1}, first)
		for range row {
			x.ADDQ(rowPitch, first)
		}
		return x.rows(count, first, colPitch)
	}
	mover := tileMover{
		loadRow: func(row, first int) {
			for j, from := 0, elements(src, srcRow, srcCol, row, t.side); j < t.side; j++ {
				x.VMOVUPS(from.at(j, 0), v(first+j))
			}
		},
		storeRow: func(row, first int) {
			for j, to := 0, elements(dst, dstRow, dstCol, row, len(t.rows)); j < len(t.rows); j++ {
				x.VMOVUPS(v(first+j), to.at(j, 0))
			}
		},
		combine: func(negative bool, to, a, b int) {
			map[bool]instruction{false: x.VADDPS, true: x.VSUBPS}[negative](v(b), v(a), v(to))
		},
		move: func(to, from int) { x.VMOVUPS(v(from), v(to)) },
	}
	x.repeat("tile", x.param("tiles"), func() {
		x.XORQ(offset, offset)
		x.repeat("vector", x.param("vectors"), func() {
			t.emit(mover)
			x.ADDQ(operand.Imm(uint64(set.width)), offset)
		})
		x.ADDQ(x.param("dstTile"), dst)
		x.ADDQ(x.param("srcTile"), src)
	})
	x.end()
}

func (n neonProducts) transform(set instructionSet, t transform) {
	const dst, src, tiles, vectors, dstRow, dstCol, dstTile, srcRow, srcCol, srcTile, offset, left, at = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	n.begin(set.transformSymbol(t), transformSignature, 80, "dst", "src", "tiles", "vectors", "dstRow", "dstCol", "dstTile", "srcRow", "srcCol", "srcTile")
	mover := func(format string, tile, rowPitch, colPitch, count int) func(row, first int) {
		return func(row, first int) {
			n.line("ADD R%d, R%d, R%d", offset, tile, at)
			for range row {
				n.line("ADD R%d, R%d", rowPitch, at)
			}
			for j := range count {
				n.line(format, at, colPitch, first+j)
			}
		}
	}
	n.repeat("tile", tiles, func() {
		n.line("MOVD ZR, R%d", offset)
		n.line("MOVD R%d, R%d", vectors, left)
		n.repeat("vector", left, func() {
			t.emit(tileMover{
				mover("VLD1.P (R%d)(R%d), [V%d.S4]", src, srcRow, srcCol, t.side), mover("VST1.P [V%[3]d.S4], (R%[1]d)(R%[2]d)", dst, dstRow, dstCol, len(t.rows)),
				func(negative bool, to, a, b int) {
					n.floatOf(32, map[bool]opcode{false: opAdd, true: opSub}[negative], to, a, b)
				},
				func(to, from int) { n.line("VMOV V%d.B16, V%d.B16", from, to) },
			})
			n.line("ADD $16, R%d", offset)
		})
		n.line("ADD R%d, R%d", dstTile, dst)
		n.line("ADD R%d, R%d", srcTile, src)
	})
	n.line("RET")
}
