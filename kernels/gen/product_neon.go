package main

import "fmt"

// neonProducts emits the product's kernels for arm64. A function's arguments are in R0, R1 and so on, in order.
type neonProducts struct{ neon }

const neonRows = 9 // the first of the registers that point to rows

func (n neonProducts) begin(name, signature string, frame int, params ...string) {
	fmt.Fprintf(n, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, signature, frame)
	for i, p := range params {
		n.line("MOVD %s+%d(FP), R%d", p, 8*i, i)
	}
}

// repeat runs body while the counter, which must start above zero, counts down.
func (n neonProducts) repeat(label string, counter int, body func()) {
	n.WriteString(label + ":\n")
	body()
	n.line("SUBS $1, R%d", counter)
	n.line("BNE %s", label)
}

func (n neonProducts) rows(count, first, pitch int) {
	n.line("MOVD R%d, R%d", first, neonRows)
	for i := 1; i < count; i++ {
		n.line("ADD R%d, R%d, R%d", pitch, neonRows+i-1, neonRows+i)
	}
}

func (n neonProducts) zero(count int) {
	for i := range count {
		n.line("VMOVI $0, V%d.B16", i)
	}
}

func (n neonProducts) multiplyAdd(bits, sum, a, b int) {
	n.line("VFMLA V%d.%s, V%d.%[2]s, V%[4]d.%[2]s", a, byBits(bits, "S4", "D2"), b, sum)
}

func (n neonProducts) tile(set instructionSet, bits int, t tile) {
	const c, a, b, k, cPitch, aRow, aCol, bPitch, add = 0, 1, 2, 3, 4, 5, 6, 7, 8
	n.begin(set.tileSymbol(bits, t), tileSignature, 65, "c", "a", "b", "k", "cPitch", "aRow", "aCol", "bPitch")
	sums := t.rows * t.vectors
	n.zero(sums)
	n.rows(t.rows, a, aRow)
	n.repeat("loop", k, func() {
		for j := range t.vectors {
			n.line("FMOVQ %d(R%d), F%d", 16*j, b, sums+j)
		}
		n.line("ADD R%d, R%d", bPitch, b)
		for i := range t.rows {
			factor := sums + t.vectors + i%4
			n.line("VLD1R.P (R%d)(R%d), [V%d.%s]", neonRows+i, aCol, factor, byBits(bits, "S4", "D2"))
			for j := range t.vectors {
				n.multiplyAdd(bits, i*t.vectors+j, factor, sums+j)
			}
		}
	})
	n.rows(t.rows, c, cPitch)
	n.line("MOVBU add+64(FP), R%d", add)
	n.line("CBZ R%d, store", add)
	for i := range sums {
		n.line("FMOVQ %d(R%d), F%d", 16*(i%t.vectors), neonRows+i/t.vectors, neonScratch)
		n.floatOf(bits, opAdd, i, i, neonScratch)
	}
	n.WriteString("store:\n")
	for i := range sums {
		n.line("FMOVQ F%d, %d(R%d)", i, 16*(i%t.vectors), neonRows+i/t.vectors)
	}
	n.line("RET")
}

func (n neonProducts) dots(set instructionSet, bits int) {
	const sums, a, x, vectors, aPitch = 0, 1, 2, 3, 4
	n.begin(set.dotsSymbol(bits), dotsSignature, 40, "sums", "a", "x", "vectors", "aPitch")
	n.zero(dotRows)
	n.rows(dotRows, a, aPitch)
	n.repeat("loop", vectors, func() {
		n.line("FMOVQ.P 16(R%d), F%d", x, neonScratch)
		for i := range dotRows {
			if bits == 16 {
				n.line("FMOVD.P 8(R%d), F%d", neonRows+i, dotRows+i)
				n.line("VUXTL V%d.H4, V%[1]d.S4", dotRows+i)
				n.line("VSHL $16, V%d.S4, V%[1]d.S4", dotRows+i)
			} else {
				n.line("FMOVQ.P 16(R%d), F%d", neonRows+i, dotRows+i)
			}
			n.multiplyAdd(max(bits, 32), i, dotRows+i, neonScratch)
		}
	})
	for i := range dotRows {
		n.line("FMOVQ F%d, %d(R%d)", i, 16*i, sums)
	}
	n.line("RET")
}

func (n neonProducts) spread(bytes int) {
	const dst, src, rows, panels, srcPitch, srcStep, panelPitch, to, from, left = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	n.begin(spreadSymbol(bytes), spreadSignature, 56, "dst", "src", "rows", "panels", "srcPitch", "srcStep", "panelPitch")
	n.repeat("row", rows, func() {
		n.line("MOVD R%d, R%d", dst, to)
		n.line("MOVD R%d, R%d", src, from)
		n.line("MOVD R%d, R%d", panels, left)
		n.repeat("panel", left, func() {
			for offset := 0; offset < bytes; offset += 32 {
				n.line("FLDPQ %d(R%d), (F0, F1)", offset, from)
				n.line("FSTPQ (F0, F1), %d(R%d)", offset, to)
			}
			n.line("ADD R%d, R%d", srcStep, from)
			n.line("ADD R%d, R%d", panelPitch, to)
		})
		n.line("ADD R%d, R%d", srcPitch, src)
		n.line("ADD $%d, R%d", bytes, dst)
	})
	n.line("RET")
}

func (n neonProducts) transpose(bits int) {
	const dst, src, chunks, dstPitch, srcPitch = 0, 1, 2, 3, 4
	n.begin(transposeSymbol(bits), transposeSignature, 40, "dst", "src", "chunks", "dstPitch", "srcPitch")
	n.rows(chunkBytes*8/bits, src, srcPitch)
	n.repeat("loop", chunks, func() {
		n.transposeChunk(bits, 0, func(_, column int) {
			n.line("FMOVQ F%d, (R%d)", column, dst)
			n.line("ADD R%d, R%d", dstPitch, dst)
		})
	})
	n.line("RET")
}

// transposeChunk hands on each column of a chunk of the rows from first on, and moves those past it.
func (n neonProducts) transposeChunk(bits, first int, use func(index, column int)) {
	for i := range chunkBytes * 8 / bits {
		n.line("FMOVQ.P 16(R%d), F%d", neonRows+first+i, i)
	}
	pairs := []int{0}
	if bits == 32 {
		for i := range 2 {
			n.line("VZIP1 V%d.S4, V%d.S4, V%d.S4", 2*i+1, 2*i, 4+i)
			n.line("VZIP2 V%d.S4, V%d.S4, V%d.S4", 2*i+1, 2*i, 6+i)
		}
		pairs = []int{4, 6}
	}
	for i, low := range pairs {
		for j, zip := range []string{"VZIP1", "VZIP2"} {
			n.line("%s V%d.D2, V%d.D2, V8.D2", zip, low+1, low)
			use(2*i+j, 8)
		}
	}
}

// fill ends each row with a store that may overlap the one before.
func (n neonProducts) fill(bits int) {
	const dst, src, rows, bytes, dstPitch, srcPitch, at, last = 0, 1, 2, 3, 4, 5, 6, 7
	n.begin(fillSymbol(bits), fillSignature, 48, "dst", "src", "rows", "bytes", "dstPitch", "srcPitch")
	n.line("SUB $32, R%d", bytes)
	n.repeat("row", rows, func() {
		n.line("VLD1R.P (R%d)(R%d), [V0.%s]", src, srcPitch, byBits(bits, "S4", "D2"))
		n.line("MOVD R%d, R%d", dst, at)
		n.line("ADD R%d, R%d, R%d", bytes, dst, last)
		n.WriteString("store:\n")
		n.line("FSTPQ.P (F0, F0), 32(R%d)", at)
		n.line("CMP R%d, R%d", last, at)
		n.line("BLO store")
		n.line("FSTPQ (F0, F0), (R%d)", last)
		n.line("ADD R%d, R%d", dstPitch, dst)
	})
	n.line("RET")
}

// copyRows ends each row as fill does.
func (n neonProducts) copyRows() {
	const dst, src, rows, bytes, dstPitch, srcPitch, offset, at = 0, 1, 2, 3, 4, 5, 6, 7
	n.begin(copySymbol, fillSignature, 48, "dst", "src", "rows", "bytes", "dstPitch", "srcPitch")
	move := func(offset int) {
		n.line("ADD R%d, R%d, R%d", offset, src, at)
		n.line("FLDPQ (R%d), (F0, F1)", at)
		n.line("ADD R%d, R%d, R%d", offset, dst, at)
		n.line("FSTPQ (F0, F1), (R%d)", at)
	}
	n.line("SUB $32, R%d", bytes)
	n.repeat("row", rows, func() {
		n.line("MOVD ZR, R%d", offset)
		n.WriteString("store:\n")
		move(offset)
		n.line("ADD $32, R%d", offset)
		n.line("CMP R%d, R%d", bytes, offset)
		n.line("BLT store")
		move(bytes)
		n.line("ADD R%d, R%d", dstPitch, dst)
		n.line("ADD R%d, R%d", srcPitch, src)
	})
	n.line("RET")
}
