package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/mmcloughlin/avo/operand"
)

// The kernels of the sum and of the product of each row. Package simd says in which order they go.
const (
	totalSignature = "(dst, src *byte, rows, length, dstPitch, srcPitch int)"
	sumLanes       = 16 // as simd.SumLanes
)

// total is a sum or a product.
type total struct {
	field, sign string
	op          opcode
	start       float64
}

var totals = []total{{"Sums", "Σ", opAdd, 0}, {"RowProducts", "Π", opMul, 1}}

func (t total) symbol(bits int) string {
	return fmt.Sprint(strings.ToLower(t.field[:1]), t.field[1:], bits)
}

// startBits fills a word with the total of nothing.
func (t total) startBits(bits int) uint64 {
	return byBits(bits, uint64(math.Float32bits(float32(t.start)))*(1<<32+1), math.Float64bits(t.start))
}

func (x x86Products) arithmeticOf(t total, bits int) instruction {
	return (&x86{Context: x.Context, k: &kernel{bits: bits}}).arithmetic(t.op)
}

func (x x86Products) total(t total, bits int) {
	const width, bytesAhead = 32, 4096
	x.begin(t.symbol(bits), totalSignature)
	dst, src, length, dstPitch, srcPitch := x.param("dst"), x.param("src"), x.param("length"), x.param("dstPitch"), x.param("srcPitch")
	size, at, left, join := bits/8, x.GP64(), x.GP64(), x.arithmeticOf(t, bits)
	vectors, joinOne := sumLanes*size/width, map[opcode]instruction{opAdd: byBits(bits, x.VADDSS, x.VADDSD), opMul: byBits(bits, x.VMULSS, x.VMULSD)}[t.op]
	tail, start := vector(vectors, 16), vector(vectors+1, width)
	x.MOVQ(operand.U64(t.startBits(bits)), at)
	x.VMOVQ(at, vector(vectors+1, 16))
	x.VPBROADCASTQ(vector(vectors+1, 16), start)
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
			join(operand.Mem{Base: at, Disp: i * width}, vector(i%vectors, width), vector(i%vectors, width))
		}
	}
	x.repeat("row", x.param("rows"), func() {
		for i := range vectors + 1 {
			x.VMOVAPS(start, vector(i, width))
		}
		x.MOVQ(src, at)
		x.MOVQ(length, left)
		while("groups", 4*sumLanes, func() { groups(4) })
		while("group", sumLanes, func() { groups(1) })
		while("element", 1, func() { joinOne(operand.Mem{Base: at}, tail, tail) })
		x.joinHalves(t, bits, vectors)
		joinOne(tail, vector(0, 16), tail)
		byBits[instruction](bits, x.VMOVSS, x.VMOVSD)(tail, operand.Mem{Base: dst})
		x.ADDQ(dstPitch, dst)
		x.ADDQ(srcPitch, src)
	})
	x.end()
}

// joinHalves joins the second half of the first vectors to the first, until one total is left.
func (x x86Products) joinHalves(t total, bits, vectors int) {
	join, sum, half := x.arithmeticOf(t, bits), vector(0, 16), vector(1, 16)
	for ; vectors > 1; vectors /= 2 {
		for i := range vectors / 2 {
			join(vector(i+vectors/2, 32), vector(i, 32), vector(i, 32))
		}
	}
	x.VEXTRACTF128(operand.Imm(1), vector(0, 32), half)
	join(half, sum, sum)
	x.VMOVHLPS(sum, sum, half)
	if join(half, sum, sum); bits == 32 {
		x.VMOVSHDUP(sum, half)
		join(half, sum, sum)
	}
}

func (n neonProducts) total(t total, bits int) {
	const dst, src, rows, length, dstPitch, srcPitch, at, left, start = 0, 1, 2, 3, 4, 5, 6, 7, 8
	n.begin(t.symbol(bits), totalSignature, 48, "dst", "src", "rows", "length", "dstPitch", "srcPitch")
	size, scalar := bits/8, byBits(bits, "S", "D")
	vectors := sumLanes * size / 16
	tail, term, name := vectors, vectors+1, neonEncodings[t.op].name
	n.line("MOVD $%#x, R%d", t.startBits(bits), start)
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
		for i := range vectors + 1 {
			n.line("VDUP R%d, V%d.D2", start, i)
		}
		n.line("MOVD R%d, R%d", src, at)
		n.line("MOVD R%d, R%d", length, left)
		while("group", sumLanes, func() {
			for i := range vectors {
				n.line("FMOVQ.P 16(R%d), F%d", at, term+i)
				n.floatOf(bits, t.op, i, i, term+i)
			}
		})
		while("element", 1, func() {
			n.line("FMOV%s.P %d(R%d), F%d", scalar, size, at, term)
			n.line("%s%s F%d, F%d", name, scalar, term, tail)
		})
		n.joinHalves(t, bits, vectors)
		n.line("%s%s F%d, F0", name, scalar, tail)
		n.line("FMOV%s F0, (R%d)", scalar, dst)
		n.line("ADD R%d, R%d", dstPitch, dst)
		n.line("ADD R%d, R%d", srcPitch, src)
	})
	n.line("RET")
}

func (n neonProducts) joinHalves(t total, bits, vectors int) {
	for ; vectors > 1; vectors /= 2 {
		for i := range vectors / 2 {
			n.floatOf(bits, t.op, i, i, i+vectors/2)
		}
	}
	for bytes := 8; bytes >= bits/8; bytes /= 2 {
		n.line("VEXT $%d, V0.B16, V0.B16, V1.B16", bytes)
		n.floatOf(bits, t.op, 0, 0, 1)
	}
}
