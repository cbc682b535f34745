package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86Products emits the product's kernels for amd64.
type x86Products struct{ *build.Context }

type instruction = func(...operand.Op)

func (x x86Products) begin(name, signature string) {
	x.Function(name)
	x.Attributes(attr.NOSPLIT)
	x.SignatureExpr("func" + signature)
}

func (x x86Products) end() {
	x.VZEROUPPER()
	x.RET()
}

func (x x86Products) param(name string) reg.Register { return x.Load(x.Param(name), x.GP64()) }

// repeat runs body while the counter, which must start above zero, counts down.
func (x x86Products) repeat(label string, counter reg.Register, body func()) {
	x.Label(label)
	body()
	x.DECQ(counter)
	x.JNZ(operand.LabelRef(label))
}

// x86Rows addresses rows that are a pitch apart, with one pointer for every three.
type x86Rows struct {
	bases []reg.Register
	pitch reg.Register
}

func (x x86Products) rows(count int, first, pitch reg.Register) x86Rows {
	r := x86Rows{[]reg.Register{first}, pitch}
	for len(r.bases)*3 < count {
		next := x.GP64()
		x.LEAQ(operand.Mem{Base: r.bases[len(r.bases)-1], Index: pitch, Scale: 2}, next)
		x.ADDQ(pitch, next)
		r.bases = append(r.bases, next)
	}
	return r
}

func (r x86Rows) at(row, offset int) operand.Mem {
	if row%3 == 0 {
		return operand.Mem{Base: r.bases[row/3], Disp: offset}
	}
	return operand.Mem{Base: r.bases[row/3], Index: r.pitch, Scale: uint8(row % 3), Disp: offset}
}

func (x x86Products) advance(r x86Rows, by operand.Op) {
	for _, base := range r.bases {
		x.ADDQ(by, base)
	}
}

func (x x86Products) zero(count, width int) {
	for i := range count {
		x.VXORPS(vector(i, width), vector(i, width), vector(i, width))
	}
}

func (x x86Products) tile(set instructionSet, bits int, t tile) {
	const unroll = 4
	x.begin(set.tileSymbol(bits, t), tileSignature)
	c := x.rows(t.rows, x.param("c"), x.param("cPitch"))
	for i := range t.rows {
		for offset := 0; offset < t.vectors*set.width; offset += 64 {
			x.PREFETCHT0(c.at(i, offset))
		}
	}
	x.zero(t.rows*t.vectors, set.width)
	step, k, rounds := x.tileStep(set, bits, t), x.param("k"), x.GP64()
	x.MOVQ(k, rounds)
	x.SHRQ(operand.Imm(2), rounds)
	x.JZ(operand.LabelRef("rest"))
	x.repeat("unrolled", rounds, func() {
		for range unroll {
			step()
		}
	})
	x.Label("rest")
	x.ANDQ(operand.Imm(unroll-1), k)
	x.JZ(operand.LabelRef("done"))
	x.repeat("single", k, step)
	x.Label("done")
	x.storeTile(set, bits, t)
	x.end()
}

// tileStep loads the operands' addresses, and returns the function that emits the work for one k.
func (x x86Products) tileStep(set instructionSet, bits int, t tile) func() {
	a, aCol := x.rows(t.rows, x.param("a"), x.param("aRow")), x.param("aCol")
	b, bPitch := x.param("b"), x.param("bPitch")
	sums, fetchAhead := t.rows*t.vectors, x.fetcher(set, t, b, bPitch)
	return func() {
		fetchAhead()
		row := make([]operand.Op, t.vectors)
		for j := range row {
			if row[j] = (operand.Mem{Base: b, Disp: j * set.width}); t.rows > 1 {
				x.VMOVUPS(row[j], vector(sums+2+j, set.width))
				row[j] = vector(sums+2+j, set.width)
			}
		}
		for i := range t.rows {
			factor := vector(sums+i%2, set.width)
			byBits[instruction](bits, x.VBROADCASTSS, x.VBROADCASTSD)(a.at(i, 0), factor)
			for j := range row {
				byBits[instruction](bits, x.VFMADD231PS, x.VFMADD231PD)(row[j], factor, vector(i*t.vectors+j, set.width))
			}
		}
		x.advance(a, aCol)
		x.ADDQ(bPitch, b)
	}
}

// fetcher returns the function that emits the prefetch of a later row of b, which may come from far. The tile for
// vectors reads long rows, which the processor follows by itself.
func (x x86Products) fetcher(set instructionSet, t tile, b, bPitch reg.Register) func() {
	const rowsAhead = 16
	if t.vectors > set.tile.vectors {
		return func() {}
	}
	ahead := x.GP64()
	x.IMUL3Q(operand.Imm(rowsAhead), bPitch, ahead)
	return func() {
		for offset := 0; offset < t.vectors*set.width; offset += 64 {
			x.PREFETCHT0(operand.Mem{Base: b, Index: ahead, Scale: 1, Disp: offset})
		}
	}
}

func (x x86Products) storeTile(set instructionSet, bits int, t tile) {
	c := x.rows(t.rows, x.param("c"), x.param("cPitch"))
	x.storeSums(bits, func(emit func(at operand.Mem, sum reg.Register)) {
		for i := range t.rows * t.vectors {
			emit(c.at(i/t.vectors, i%t.vectors*set.width), vector(i, set.width))
		}
	})
}

// storeSums first adds what is there, if the parameter add says so.
func (x x86Products) storeSums(bits int, each func(emit func(at operand.Mem, sum reg.Register))) {
	add := x.Load(x.Param("add"), x.GP8())
	x.TESTB(add, add)
	x.JZ(operand.LabelRef("store"))
	each(func(at operand.Mem, sum reg.Register) { byBits[instruction](bits, x.VADDPS, x.VADDPD)(at, sum, sum) })
	x.Label("store")
	each(func(at operand.Mem, sum reg.Register) { x.VMOVUPS(sum, at) })
}

func (x x86Products) dots(set instructionSet, bits int) {
	const bytesAhead = 1024
	x.begin(set.dotsSymbol(bits), dotsSignature)
	a, from, factor := x.rows(dotRows, x.param("a"), x.param("aPitch")), x.param("x"), vector(dotRows, set.width)
	x.zero(dotRows, set.width)
	x.repeat("loop", x.param("vectors"), func() {
		x.VMOVUPS(operand.Mem{Base: from}, factor)
		for i := range dotRows {
			var terms operand.Op = a.at(i, 0)
			x.PREFETCHT0(a.at(i, bytesAhead))
			if bits == 16 {
				terms = vector(dotRows+1+i, set.width)
				x.VPMOVZXWD(a.at(i, 0), terms)
				x.VPSLLD(operand.Imm(16), terms, terms)
			}
			byBits[instruction](max(bits, 32), x.VFMADD231PS, x.VFMADD231PD)(terms, factor, vector(i, set.width))
		}
		x.advance(a, operand.Imm(uint64(set.width*bits/max(bits, 32))))
		x.ADDQ(operand.Imm(uint64(set.width)), from)
	})
	sums := x.param("sums")
	for i := range dotRows {
		x.VMOVUPS(vector(i, set.width), operand.Mem{Base: sums, Disp: i * set.width})
	}
	x.end()
}

func (x x86Products) spread(bytes int) {
	const rowsAhead = 8 // the rows are too short for the processor to fetch ahead by itself
	x.begin(spreadSymbol(bytes), spreadSignature)
	dst, src := x.param("dst"), x.param("src")
	srcPitch, srcStep, panelPitch := x.param("srcPitch"), x.param("srcStep"), x.param("panelPitch")
	x.repeat("row", x.param("rows"), func() {
		to, from := x.GP64(), x.GP64()
		x.MOVQ(dst, to)
		x.MOVQ(src, from)
		x.repeat("panel", x.param("panels"), func() {
			for offset := 0; offset < bytes; offset += 32 {
				if offset%64 == 0 {
					x.PREFETCHT0(operand.Mem{Base: from, Index: srcPitch, Scale: rowsAhead, Disp: offset})
				}
				x.VMOVUPS(operand.Mem{Base: from, Disp: offset}, vector(0, 32))
				x.VMOVUPS(vector(0, 32), operand.Mem{Base: to, Disp: offset})
			}
			x.ADDQ(srcStep, from)
			x.ADDQ(panelPitch, to)
		})
		x.ADDQ(srcPitch, src)
		x.ADDQ(operand.U32(bytes), dst)
	})
	x.end()
}

func (x x86Products) transpose(bits int) {
	x.begin(transposeSymbol(bits), transposeSignature)
	src, dst, dstPitch := x.rows(32*8/bits, x.param("src"), x.param("srcPitch")), x.param("dst"), x.param("dstPitch")
	x.repeat("loop", x.param("chunks"), func() {
		x.transposeChunk(bits, src, 0, func(_ int, column reg.Register) {
			x.VMOVUPS(column, operand.Mem{Base: dst})
			x.ADDQ(dstPitch, dst)
		})
		x.advance(src, operand.Imm(chunkBytes))
	})
	x.end()
}

// transposeChunk hands on each column of a chunk of the rows from first on. It loads two rows into the halves of each
// register, so that no shuffle has to cross them.
func (x x86Products) transposeChunk(bits int, src x86Rows, first int, use func(index int, column reg.Register)) {
	half, y := chunkBytes*8/bits, func(i int) reg.Register { return vector(i, 32) }
	for i := range half {
		x.VMOVUPS(src.at(first+i, 0), vector(i, 16))
		x.VINSERTF128(operand.Imm(1), src.at(first+half+i, 0), y(i), y(i))
	}
	pairs := []int{0}
	if bits == 32 {
		for i := range 2 {
			x.VUNPCKLPS(y(2*i+1), y(2*i), y(4+i))
			x.VUNPCKHPS(y(2*i+1), y(2*i), y(6+i))
		}
		pairs = []int{4, 6}
	}
	for i, low := range pairs {
		for j, unpack := range []instruction{x.VUNPCKLPD, x.VUNPCKHPD} {
			unpack(y(low+1), y(low), y(8))
			use(2*i+j, y(8))
		}
	}
}

func (x x86Products) fill(bits int) {
	x.begin(fillSymbol(bits), fillSignature)
	x.storeRows(byBits[instruction](bits, x.VBROADCASTSS, x.VBROADCASTSD), func(...operand.Op) {})
}

func (x x86Products) copyRows() {
	x.begin(copySymbol, fillSignature)
	x.storeRows(func(...operand.Op) {}, x.VMOVUPS)
}

// storeRows ends each row with a store that may overlap the one before.
func (x x86Products) storeRows(loadForRow, loadForStore instruction) {
	dst, src, last, v := x.param("dst"), x.param("src"), x.param("bytes"), vector(0, 32)
	dstPitch, srcPitch, at := x.param("dstPitch"), x.param("srcPitch"), x.GP64()
	move := func(offset reg.Register, more int) {
		loadForStore(operand.Mem{Base: src, Index: offset, Scale: 1, Disp: more}, v)
		x.VMOVUPS(v, operand.Mem{Base: dst, Index: offset, Scale: 1, Disp: more})
	}
	pairs := x.GP64()
	x.SUBQ(operand.Imm(32), last)
	x.LEAQ(operand.Mem{Base: last, Disp: -32}, pairs)
	x.repeat("row", x.param("rows"), func() {
		loadForRow(operand.Mem{Base: src}, v)
		x.XORQ(at, at)
		x.JMP(operand.LabelRef("test"))
		x.Label("pair")
		move(at, 0)
		move(at, 32)
		x.ADDQ(operand.Imm(64), at)
		x.Label("test")
		x.CMPQ(at, pairs)
		x.JL(operand.LabelRef("pair"))
		x.CMPQ(at, last)
		x.CMOVQGT(last, at)
		move(at, 0)
		move(last, 0)
		x.ADDQ(dstPitch, dst)
		x.ADDQ(srcPitch, src)
	})
	x.end()
}
