package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// Registers with a fixed job. Kernels get the vector registers below them.
const (
	x86Scratch = 14
	x86Spread  = 15 // which byte of a bit mask each bool comes from
)

const (
	shortKernel      = 4    // steps, up to which the loop's own instructions matter, so it is unrolled
	longKernel       = 32   // steps, from which the processor cannot look ahead to the next vector by itself
	prefetchDistance = 1024 // bytes ahead of a streaming loop's reads
)

// x86 emits one kernel for AVX2 (32-byte vectors) or AVX-512 (64).
type x86 struct {
	*build.Context
	k      *kernel
	width  int
	consts *constants
	table  operand.Mem
	src    [2]reg.GPVirtual
	steps  [2]reg.GPVirtual // in bytes
	dst    reg.GPVirtual
}

// Offsets in the table of constants, whose first entries turn 32 mask bits into 32 bools.
const (
	spreadOffset = 0
	bitOffset    = 32
	oneOffset    = 40
)

func amd64Assembly(kernels []*kernel) ([]byte, error) {
	kernels = slices.Clone(kernels)
	for i, k := range kernels {
		kernels[i] = k.withExtremes()
	}
	c := newX86File()
	consts := &constants{words: []uint64{0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303,
		0x8040201008040201, 0x0101010101010101}}
	table := c.StaticGlobal("constants")
	c.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, set := range amd64Sets {
		for _, k := range kernels {
			x := &x86{Context: c, k: k, width: set.width, consts: consts, table: table}
			if x.function(set.symbol(k)); k.hasGrid() {
				x.grid(set.gridSymbol(k))
			}
		}
		for _, vectors := range set.chainWidths() {
			(&x86{Context: c, width: set.width, consts: consts, table: table}).chain(set.chainSymbol(vectors), vectors, kernels)
		}
	}
	for i, w := range consts.words {
		c.AddDatum(8*i, operand.U64(w))
	}
	return printX86(c)
}

func newX86File() *build.Context {
	c := build.NewContext()
	c.ConstraintExpr("!purego")
	return c
}

func printX86(c *build.Context) ([]byte, error) {
	file, err := c.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: generator}).Print(file)
}

func vector(index, width int) reg.Register {
	return reg.Vector.Lookup(reg.Index(index), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[width])
}

func (x *x86) vec(index int) reg.Register { return vector(index, x.width) }
func (x *x86) avx512() bool               { return x.width == 64 }
func (x *x86) lanes() int                 { return x.width * 8 / x.k.bits }

func (x *x86) mask(index int) reg.Register {
	if x.avx512() {
		return reg.Opmask.Lookup(reg.Index(index), reg.S64)
	}
	return x.vec(index)
}

func (x *x86) broadcast(from operand.Mem, to reg.Register) {
	byWidth(x.k, x.VBROADCASTSS, x.VBROADCASTSD)(from, to)
}

// repeatElement fills a vector with an operand's element, as that lies in memory.
func (x *x86) repeatElement(from operand.Mem, to reg.Register) {
	map[int]instruction{1: x.VPBROADCASTB, 2: x.VPBROADCASTW, 4: x.VBROADCASTSS, 8: x.VBROADCASTSD}[x.k.in.bytes(x.k.bits)](from, to)
}

// loadBytes returns what a vector of an operand takes in memory.
func (x *x86) loadBytes() int { return x.k.in.bytes(x.k.bits) * x.lanes() }

func (x *x86) function(name string) {
	x.Function(name)
	x.Attributes(attr.NOSPLIT)
	x.SignatureExpr("func" + signature)
	x.dst = x.GP64()
	x.Load(x.Param("dst"), x.dst)
	for i := range x.k.arity {
		x.operand(i)
	}
	if x.k.out == boolean {
		x.VMOVDQU(x.table.Offset(spreadOffset), vector(x86Spread, 32))
	}
	left, stream := x.GP64(), x.GP8()
	x.Load(x.Param("n"), left)
	x.Load(x.Param("stream"), stream)
	x.TESTB(stream, stream)
	x.JNZ(operand.LabelRef("streaming"))
	if len(x.k.steps) <= shortKernel && x.k.out != boolean {
		x.loop("unrolled", "cached", left, 4, false)
	} else if x.interleaves() {
		x.repeat("interleaved", "cached", left, x.turns(), func() { x.interleave(x.turns(), false) })
	}
	x.loop("cached", "done", left, 1, false)
	x.JMP(operand.LabelRef("done"))
	x.Label("streaming")
	x.NOP() // two labels cannot share an instruction
	if x.interleaves() {
		x.repeat("streamed", "rest", left, x.turns(), func() { x.interleave(x.turns(), true) })
	} else if x.k.arity == 2 && !x.k.stops() {
		x.halves("rest", left)
	}
	x.loop("rest", "done", left, 1, true)

	x.Label("done")
	x.VZEROUPPER()
	x.Store(left, x.ReturnIndex(0))
	x.RET()
}

// per returns the elements in a group.
func (x *x86) per() int {
	if x.k.out == boolean {
		return 32
	}
	return x.lanes()
}

// group computes and stores one group, and moves the pointers past it.
func (x *x86) group(streaming bool) {
	x.prefetch(1, streaming)
	if x.k.out == boolean {
		x.store(x.bools(), streaming)
	} else {
		x.store(x.narrow(x.body()), streaming)
	}
}

func (x *x86) prefetch(groups int, streaming bool) {
	for i := range x.k.arity {
		for line := 0; streaming && line < groups*x.per()*x.k.in.bytes(x.k.bits); line += 64 {
			x.PREFETCHT0(operand.Mem{Base: x.src[i], Disp: prefetchDistance + line})
		}
	}
}

func (x *x86) store(v reg.Register, streaming bool) {
	if streaming {
		x.VMOVNTPS(v, operand.Mem{Base: x.dst})
	} else {
		x.VMOVUPS(v, operand.Mem{Base: x.dst})
	}
	x.ADDQ(operand.Imm(uint64(v.Size())), x.dst)
}

// interleaves reports whether the kernel is one long chain that gains from interleave.
func (x *x86) interleaves() bool {
	return len(x.k.steps) >= longKernel && (x.k.out == single || x.k.out == native && !x.k.stops()) && x.turns() > 1
}

// allVectors returns those that interleave may use.
func (x *x86) allVectors() []int {
	if x.avx512() {
		return span(0, 32)
	}
	return span(0, x86Scratch)
}

// turns is how many groups the registers have room for.
func (x *x86) turns() int {
	for turns := x.width / 16; ; turns-- {
		vectors, masks := x.k.times(turns).needs()
		if !x.avx512() {
			vectors, masks = vectors+masks, 0
		}
		if turns == 1 || vectors <= len(x.allVectors()) && masks <= len(x.masks()) {
			return turns
		}
	}
}

// interleave computes and stores some groups, step by step in turn.
func (x *x86) interleave(turns int, streaming bool) {
	x.prefetch(turns, streaming)
	r := newRegisters(x.k.times(turns), x.allVectors(), x.masks())
	r.walk(x.step)
	for _, result := range r.of[len(r.of)-turns:] {
		x.store(x.narrow(result), streaming)
	}
}

// loop is repeat for groups one after the other.
func (x *x86) loop(name, exit string, left reg.Register, unroll int, streaming bool) {
	x.repeat(name, exit, left, unroll, func() {
		for range unroll {
			x.group(streaming)
		}
	})
}

// repeat does so many groups at a time while enough elements are left, and then goes on at exit.
func (x *x86) repeat(name, exit string, left reg.Register, groups int, body func()) {
	count := operand.U32(x.per() * groups)
	x.Label(name)
	x.CMPQ(left, count)
	x.JL(operand.LabelRef(exit))
	x.Label(name + "Loop")
	body()
	x.SUBQ(count, left)
	x.CMPQ(left, count)
	x.JGE(operand.LabelRef(name + "Loop"))
}

// halves streams through both halves of the run at once, which keeps more reads from memory in flight. It is for
// binary kernels that never stop early, and goes on at exit with fewer than 128 elements left.
func (x *x86) halves(exit string, left reg.Register) {
	const turn = 64 // elements of one half: at least a cache line of the result
	turns, second := x.GP64(), *x
	x.MOVQ(left, turns)
	x.SHRQ(operand.Imm(7), turns)
	x.JZ(operand.LabelRef(exit))
	x.ANDQ(operand.Imm(2*turn-1), left)
	for i := range second.src {
		second.src[i] = x.GP64()
		x.IMUL3Q(operand.U32(turn/x.lanes()), turns, second.src[i])
		x.IMULQ(x.steps[i], second.src[i])
		x.ADDQ(x.src[i], second.src[i])
	}
	second.dst = x.GP64()
	x.IMUL3Q(operand.U32(turn*x.k.out.bytes(x.k.bits)), turns, second.dst)
	x.ADDQ(x.dst, second.dst)
	x.Label("halves")
	for i, half := range []*x86{x, &second} {
		groups, label := x.GP32(), fmt.Sprint("half", i)
		x.MOVL(operand.U32(turn/x.per()), groups)
		x.Label(label)
		half.group(true)
		x.DECL(groups)
		x.JNZ(operand.LabelRef(label))
	}
	x.DECQ(turns)
	x.JNZ(operand.LabelRef("halves"))
	x.MOVQ(second.dst, x.dst)
	for i := range second.src {
		x.MOVQ(second.src[i], x.src[i])
	}
}

// operand sets up a source. A scalar is repeated in a vector on the stack, which the loop reads with a step of 0.
func (x *x86) operand(i int) {
	name := string(rune('a' + i))
	x.src[i], x.steps[i] = x.GP64(), x.GP64()
	x.Load(x.Param(name), x.src[i])
	if x.k.arity == 1 {
		x.MOVQ(operand.U32(x.loadBytes()), x.steps[i])
		return
	}
	x.Load(x.Param(name+"Step"), x.steps[i])
	x.IMUL3Q(operand.Imm(uint64(x.loadBytes())), x.steps[i], x.steps[i])
	x.TESTQ(x.steps[i], x.steps[i])
	x.JNZ(operand.LabelRef(name + "Ready"))
	x.repeatElement(operand.Mem{Base: x.src[i]}, x.vec(0))
	x.LEAQ(x.AllocLocal(2*x.width).Offset(x.width), x.src[i])
	x.ANDQ(operand.I8(-x.width), x.src[i])
	x.VMOVUPS(x.vec(0), operand.Mem{Base: x.src[i]})
	x.Label(name + "Ready")
}

func (x *x86) body() int { return newRegisters(x.k, span(0, x86Scratch), x.masks()).walk(x.step) }

// masks returns the mask registers that a kernel may use. In AVX2 a mask is a vector.
func (x *x86) masks() []int {
	if x.avx512() {
		return span(1, 8)
	}
	return nil
}

// maskBits moves a mask to a general register, a bit for each lane.
func (x *x86) maskBits(m int) reg.GPVirtual {
	r := x.GP32()
	if x.avx512() {
		x.KMOVW(x.mask(m), r)
	} else {
		byWidth(x.k, x.VMOVMSKPS, x.VMOVMSKPD)(x.vec(m), r)
	}
	return r
}

// bools compares 32 elements and spreads their mask bits over 32 bytes.
func (x *x86) bools() reg.Register {
	all := x.maskBits(x.body())
	for done := x.lanes(); done < 32; done += x.lanes() {
		next := x.maskBits(x.body())
		x.SHLL(operand.Imm(uint64(done)), next)
		x.ORL(next, all)
	}
	v, scratch := vector(0, 32), vector(x86Scratch, 32)
	x.VMOVD(all, vector(0, 16))
	x.VPBROADCASTD(vector(0, 16), v)
	x.VPSHUFB(vector(x86Spread, 32), v, v)
	x.VPBROADCASTQ(x.table.Offset(bitOffset), scratch)
	x.VPAND(scratch, v, v)
	x.VPBROADCASTQ(x.table.Offset(oneOffset), scratch)
	x.VPMINUB(scratch, v, v)
	return v
}

func (x *x86) narrow(result int) reg.Register {
	v, half := x.vec(result), vector(result, x.width/2)
	switch {
	case x.k.out == native:
		return v
	case x.k.out == ieee16:
		x.VCVTPS2PH(operand.Imm(0), v, half)
	case x.k.out == single && x.avx512():
		x.VCVTPD2PS(v, half)
	case x.k.out == single:
		x.VCVTPD2PSY(v, half)
	case x.avx512():
		x.VPMOVDW(v, half)
	default:
		x.VPACKUSDW(v, v, v)
		x.VPERMQ(operand.Imm(0b1000), v, v)
	}
	return half
}

func (x *x86) load(i uint64, to reg.Register) {
	from := operand.Mem{Base: x.src[i]}
	map[format]instruction{
		native: x.VMOVUPS, ieee16: x.VCVTPH2PS, low16: x.VPMOVZXWD, single: x.VCVTPS2PD,
		unsigned8: byWidth(x.k, x.VPMOVZXBD, x.VPMOVZXBQ), signed8: x.VPMOVSXBD, signed16: x.VPMOVSXWD, signed32: x.VPMOVSXDQ,
	}[x.k.in](from, to)
	x.ADDQ(x.steps[i], x.src[i])
}

// writesFirst reports whether an opcode writes its result's register before it has read all its operands.
func writesFirst(op opcode) bool { return op == opAbs || op == opNeg || op == opResidual }

// arithmetic returns nil unless the opcode is one instruction of two operands.
func (x *x86) arithmetic(op opcode) instruction {
	k := x.k
	return map[opcode]instruction{
		opAdd: byWidth(k, x.VADDPS, x.VADDPD), opSub: byWidth(k, x.VSUBPS, x.VSUBPD),
		opMul: byWidth(k, x.VMULPS, x.VMULPD), opDiv: byWidth(k, x.VDIVPS, x.VDIVPD),
		opAnd: x.VANDPS, opOr: x.VORPS, opXor: x.VXORPS, opIntAdd: byWidth(k, x.VPADDD, x.VPADDQ),
		opIntSub: byWidth(k, x.VPSUBD, x.VPSUBQ), opShiftLeftBy: byWidth(k, x.VPSLLVD, x.VPSLLVQ), opShiftRightBy: byWidth(k, x.VPSRLVD, x.VPSRLVQ),
	}[op]
}

func (x *x86) step(s step, dst int, args []int) {
	k, d := x.k, x.vec(dst)
	arg := func(i int) reg.Register { return x.vec(args[i]) }
	constant := func(bits uint64, to reg.Register) { x.broadcast(x.table.Offset(8*x.consts.index(bits)), to) }
	if emit := x.arithmetic(s.op); emit != nil {
		emit(arg(1), arg(0), d)
		return
	}
	switch s.op {
	case opLoad:
		x.load(s.imm, d)
	case opConst:
		constant(s.imm, d)
	case opLarger:
		byWidth(k, x.VMAXPS, x.VMAXPD)(arg(0), arg(1), d)
	case opSmaller:
		byWidth(k, x.VMINPS, x.VMINPD)(arg(0), arg(1), d)
	case opSqrt:
		byWidth(k, x.VSQRTPS, x.VSQRTPD)(arg(0), d)
	case opResidual:
		x.VMOVAPS(arg(0), d)
		byWidth(k, x.VFNMADD231PS, x.VFNMADD231PD)(arg(1), arg(2), d)
	case opMulAdd:
		x.VMOVAPS(arg(0), d)
		x.VFMADD231PD(arg(1), arg(2), d)
	case opIntToFloat:
		x.VCVTDQ2PS(arg(0), d)
	case opIntLess, opIntLessEq, opIntEqual, opIntNotEqual:
		x.compareIntegers(s.op, arg(0), arg(1), x.mask(dst))
	case opRound, opFloor, opCeil, opTrunc:
		mode := operand.Imm(map[opcode]uint64{opRound: 8, opFloor: 9, opCeil: 10, opTrunc: 11}[s.op])
		if x.avx512() {
			byWidth(k, x.VRNDSCALEPS, x.VRNDSCALEPD)(mode, arg(0), d)
		} else {
			byWidth(k, x.VROUNDPS, x.VROUNDPD)(mode, arg(0), d)
		}
	case opAbs:
		constant(k.signBit()-1, d)
		x.VANDPS(arg(0), d, d)
	case opNeg:
		constant(k.signBit(), d)
		x.VXORPS(arg(0), d, d)
	case opShiftLeft:
		byWidth(k, x.VPSLLD, x.VPSLLQ)(operand.Imm(s.imm), arg(0), d)
	case opShiftRight:
		byWidth(k, x.VPSRLD, x.VPSRLQ)(operand.Imm(s.imm), arg(0), d)
	case opLess, opLessEq, opEqual, opNotEqual:
		predicate := map[opcode]uint64{opLess: 0x11, opLessEq: 0x12, opEqual: 0, opNotEqual: 4}[s.op]
		byWidth(k, x.VCMPPS, x.VCMPPD)(operand.Imm(predicate), arg(1), arg(0), x.mask(dst))
	case opPick:
		if x.avx512() {
			byWidth(k, x.VBLENDMPS, x.VBLENDMPD)(arg(1), arg(2), x.mask(args[0]), d)
		} else {
			byWidth(k, x.VBLENDVPS, x.VBLENDVPD)(arg(0), arg(1), arg(2), d)
		}
	case opRequire:
		x.CMPL(x.maskBits(args[0]), operand.U32(1<<x.lanes()-1))
		x.JNE(operand.LabelRef("done"))
	default:
		panic(fmt.Sprint("no amd64 form of opcode ", s.op))
	}
}

// compareIntegers has only two comparisons in AVX2, and negates those for the others.
func (x *x86) compareIntegers(op opcode, a, b, mask reg.Register) {
	equal, greater := byWidth(x.k, x.VPCMPEQD, x.VPCMPEQQ), byWidth(x.k, x.VPCMPGTD, x.VPCMPGTQ)
	switch {
	case x.avx512():
		byWidth(x.k, x.VPCMPD, x.VPCMPQ)(operand.Imm(map[opcode]uint64{opIntEqual: 0, opIntLess: 1, opIntLessEq: 2, opIntNotEqual: 4}[op]), b, a, mask)
		return
	case op == opIntLess:
		greater(a, b, mask)
	case op == opIntLessEq:
		greater(b, a, mask)
	default:
		equal(b, a, mask)
	}
	if ones := x.vec(x86Scratch); op == opIntLessEq || op == opIntNotEqual {
		equal(ones, ones, ones)
		x.VPXOR(ones, mask, mask)
	}
}
