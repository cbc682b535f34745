package main

import "github.com/mmcloughlin/avo/operand"

// The kernel of the sum of each row. Package simd says in which order it adds.
const (
	sumsSignature = "(dst, src *byte, rows, length, dstPitch, srcPitch int)"
	sumLanes      = 16 // as simd.SumLanes
)

func (x x86Products) sums(bits int) {
	const width, bytesAhead = 32, 4096
	x.begin(sumsSymbol(bits), sumsSignature)
	dst, src, length, dstPitch, srcPitch := x.param("dst"), x.param("src"), x.param("length"), x.param("dstPitch"), x.param("srcPitch")
	size, at, left, add := bits/8, x.GP64(), x.GP64(), byBits[instruction](bits, x.VADDPS, x.VADDPD)
	vectors, addOne := sumLanes*size/width, byBits[instruction](bits, x.VADDSS, x.VADDSD)
	tail := vector(vectors, 16)
	while := func(label string, count int, body func()) {
		x.CMPQ(left, operand.Imm(uint64(count)))
		x.JL(operand.LabelRef(label + "Done"))
		x.Label(label)
		body()
		x.ADDQ(operand.U32(count*size), at)
		x.SUBQ(operand.Imm(uint64(count)), left)
		x.CMPQ(left, operand.Imm(uint64(count)))
		x.JGE(operand.LabelRef(label))
		x.Label(label + "Done")
	}
	groups := func(count int) {
		for i := range count * vectors {
			if i*width%64 == 0 {
				x.PREFETCHT0(operand.Mem{Base: at, Disp: bytesAhead + i*width})
			}
			add(operand.Mem{Base: at, Disp: i * width}, vector(i%vectors, width), vector(i%vectors, width))
		}
	}
	x.repeat("row", x.param("rows"), func() {
		x.zero(vectors+1, width)
		x.MOVQ(src, at)
		x.MOVQ(length, left)
		while("groups", 4*sumLanes, func() { groups(4) })
		while("group", sumLanes, func() { groups(1) })
		while("element", 1, func() { addOne(operand.Mem{Base: at}, tail, tail) })
		x.addHalves(bits, vectors)
		addOne(tail, vector(0, 16), tail)
		byBits[instruction](bits, x.VMOVSS, x.VMOVSD)(tail, operand.Mem{Base: dst})
		x.ADDQ(dstPitch, dst)
		x.ADDQ(srcPitch, src)
	})
	x.end()
}

// addHalves adds the second half of the first vectors to the first, until one sum is left.
func (x x86Products) addHalves(bits, vectors int) {
	add, sum, half := byBits[instruction](bits, x.VADDPS, x.VADDPD), vector(0, 16), vector(1, 16)
	for ; vectors > 1; vectors /= 2 {
		for i := range vectors / 2 {
			add(vector(i+vectors/2, 32), vector(i, 32), vector(i, 32))
		}
	}
	x.VEXTRACTF128(operand.Imm(1), vector(0, 32), half)
	add(half, sum, sum)
	x.VMOVHLPS(sum, sum, half)
	if add(half, sum, sum); bits == 32 {
		x.VMOVSHDUP(sum, half)
		add(half, sum, sum)
	}
}

func (n neonProducts) sums(bits int) {
	const dst, src, rows, length, dstPitch, srcPitch, at, left = 0, 1, 2, 3, 4, 5, 6, 7
	n.begin(sumsSymbol(bits), sumsSignature, 48, "dst", "src", "rows", "length", "dstPitch", "srcPitch")
	size, scalar := bits/8, byBits(bits, "S", "D")
	vectors := sumLanes * size / 16
	tail, term := vectors, vectors+1
	while := func(label string, count int, body func()) {
		n.line("B %sTest", label)
		n.WriteString(label + ":\n")
		body()
		n.line("SUB $%d, R%d", count, left)
		n.WriteString(label + "Test:\n")
		n.line("CMP $%d, R%d", count, left)
		n.line("BGE %s", label)
	}
	n.repeat("row", rows, func() {
		n.zero(vectors + 1)
		n.line("MOVD R%d, R%d", src, at)
		n.line("MOVD R%d, R%d", length, left)
		while("group", sumLanes, func() {
			for i := range vectors {
				n.line("FMOVQ.P 16(R%d), F%d", at, term+i)
				n.floatOf(bits, opAdd, i, i, term+i)
			}
		})
		while("element", 1, func() {
			n.line("FMOV%s.P %d(R%d), F%d", scalar, size, at, term)
			n.line("FADD%s F%d, F%d", scalar, term, tail)
		})
		n.addHalves(bits, vectors)
		n.line("FADD%s F%d, F0", scalar, tail)
		n.line("FMOV%s F0, (R%d)", scalar, dst)
		n.line("ADD R%d, R%d", dstPitch, dst)
		n.line("ADD R%d, R%d", srcPitch, src)
	})
	n.line("RET")
}

func (n neonProducts) addHalves(bits, vectors int) {
	for ; vectors > 1; vectors /= 2 {
		for i := range vectors / 2 {
			n.floatOf(bits, opAdd, i, i, i+vectors/2)
		}
	}
	for bytes := 8; bytes >= bits/8; bytes /= 2 {
		n.line("VEXT $%d, V0.B16, V0.B16, V1.B16", bytes)
		n.floatOf(bits, opAdd, 0, 0, 1)
	}
}
