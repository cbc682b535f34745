package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernel of a selection by bools. A scalar is repeated in a vector on the stack, which the loop reads with a step of 0.
const chooseSignature = "(dst, cond, a, b *byte, groups, aStep, bStep int)"

func chooseSymbol(size int) string { return fmt.Sprint("choose", 8*size) }

func (x x86Products) choose(size int) {
	const width = 32
	x.begin(chooseSymbol(size), chooseSignature)
	zero, mask, chosen := vector(0, width), vector(1, width), vector(2, width)
	dst, cond := x.param("dst"), x.param("cond")
	var src, steps [2]reg.Register
	for i, name := range []string{"a", "b"} {
		src[i], steps[i] = x.param(name), x.param(name+"Step")
		x.SHLQ(operand.Imm(5), steps[i])
		x.JNZ(operand.LabelRef(name + "Ready"))
		map[int]instruction{1: x.VPBROADCASTB, 2: x.VPBROADCASTW, 4: x.VPBROADCASTD, 8: x.VPBROADCASTQ}[size](operand.Mem{Base: src[i]}, chosen)
		x.LEAQ(x.AllocLocal(width), src[i])
		x.VMOVDQU(chosen, operand.Mem{Base: src[i]})
		x.Label(name + "Ready")
	}
	x.zero(1, width)
	x.repeat("group", x.param("groups"), func() {
		map[int]instruction{1: x.VMOVUPS, 2: x.VPMOVZXBW, 4: x.VPMOVZXBD, 8: x.VPMOVZXBQ}[size](operand.Mem{Base: cond}, mask)
		map[int]instruction{1: x.VPCMPEQB, 2: x.VPCMPEQW, 4: x.VPCMPEQD, 8: x.VPCMPEQQ}[size](zero, mask, mask)
		x.VMOVDQU(operand.Mem{Base: src[0]}, chosen)
		x.VPBLENDVB(mask, operand.Mem{Base: src[1]}, chosen, chosen)
		x.VMOVDQU(chosen, operand.Mem{Base: dst})
		x.ADDQ(operand.Imm(uint64(width/size)), cond)
		x.ADDQ(steps[0], src[0])
		x.ADDQ(steps[1], src[1])
		x.ADDQ(operand.Imm(width), dst)
	})
	x.end()
}

// choose keeps a scalar in its register.
func (n neonProducts) choose(size int) {
	const dst, cond, a, groups, aStep = 0, 1, 2, 4, 5
	n.begin(chooseSymbol(size), chooseSignature, 56, "dst", "cond", "a", "b", "groups", "aStep", "bStep")
	arrangement := map[int]string{1: "B16", 2: "H8", 4: "S4", 8: "D2"}
	for i := range 2 {
		n.line("VLD1R (R%d), [V%d.%s]", a+i, 1+i, arrangement[size])
	}
	n.repeat("group", groups, func() {
		n.line("VLD1R.P %d(R%d), [V0.%s]", min(16/size, 8), cond, arrangement[min(16/size, 8)])
		if size == 1 {
			n.line("VLD1.P 8(R%d), V0.D[1]", cond)
		}
		for from := 1; from < size; from *= 2 {
			n.word("UXTL", 0x2f00a400|uint32(from)<<19, 0, 0)
		}
		n.line("VCMTST V0.%s, V0.%[1]s, V0.%[1]s", arrangement[size])
		for i := range 2 {
			n.line("CBZ R%d, 2(PC)", aStep+i)
			n.line("FMOVQ.P 16(R%d), F%d", a+i, 1+i)
		}
		n.line("VBSL V2.B16, V1.B16, V0.B16")
		n.line("FMOVQ.P F0, 16(R%d)", dst)
	})
	n.line("RET")
}
