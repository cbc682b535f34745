package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A chain kernel takes groups of float32 through a list of links, and keeps each group in registers from one link to
// the next. Package simd says what a link is.
const (
	chainSignature = "(links *byte, rowGroups, colGroups int)"
	chainRows      = 4 // as simd.ChainRows
	chainVectors   = 2
	linkBytes      = 24
	firstChainCode = 4 // after the end, the store and two loads
)

// chained returns the kernels that are links, each with its first code.
func chained(kernels []*kernel) (links []*kernel, codes []int) {
	next := firstChainCode
	for _, k := range kernels {
		if k.bits == 32 && slices.Contains([]string{"add", "sub", "mul", "div", "max", "square", "cube"}, k.op) {
			links, codes = append(links, k), append(codes, next)
			next += []int{1, 4}[k.arity-1]
		}
	}
	return links, codes
}

func chainStubs(sets []instructionSet, kernels []*kernel) string {
	var b strings.Builder
	b.WriteString("var chainCodes = map[string]int{\n")
	links, codes := chained(kernels)
	for i, k := range links {
		fmt.Fprintf(&b, "%q: %d,\n", k.op, codes[i])
	}
	b.WriteString("}\n\n")
	for _, set := range sets {
		fmt.Fprintf(&b, "// for each group { for _, link := range links { group = link(group) } }\n//\n//go:noescape\nfunc %sChain%s\n\n", set.name, chainSignature)
	}
	return b.String()
}

// x86Chain emits one. Vectors 0 to 7 hold the group.
type x86Chain struct {
	*x86
	link, row, offset reg.Register
}

func (x *x86) chain(name string, kernels []*kernel) {
	p := x86Products{x.Context}
	p.begin(name, chainSignature)
	c, first := x86Chain{x, x.GP64(), x.GP64(), x.GP64()}, p.param("links")
	x.XORQ(c.row, c.row)
	p.repeat("rows", p.param("rowGroups"), func() {
		x.XORQ(c.offset, c.offset)
		p.repeat("cols", p.param("colGroups"), func() {
			x.LEAQ(operand.Mem{Base: first, Disp: -linkBytes}, c.link)
			c.interpret(kernels)
			x.ADDQ(operand.Imm(uint64(chainVectors*x.width)), c.offset)
		})
		x.ADDQ(operand.Imm(chainRows), c.row)
	})
	p.end()
}

func (c x86Chain) interpret(kernels []*kernel) {
	code, at, pitch := c.GP64(), c.GP64(), c.GP64()
	c.Label("next")
	c.ADDQ(operand.Imm(linkBytes), c.link)
	c.MOVQ(operand.Mem{Base: c.link}, code)
	c.MOVQ(operand.Mem{Base: c.link, Disp: 8}, pitch)
	c.MOVQ(pitch, at)
	c.IMULQ(c.row, at)
	c.ADDQ(operand.Mem{Base: c.link, Disp: 16}, at)
	each := func(repeated bool, f func(memory operand.Mem, held reg.Register)) func() {
		return func() { c.forGroup(at, pitch, repeated, f) }
	}
	handlers := []func(){
		func() { c.JMP(operand.LabelRef("end")) },
		each(false, func(to operand.Mem, held reg.Register) { c.VMOVUPS(held, to) }),
		each(false, func(from operand.Mem, held reg.Register) { c.VMOVUPS(from, held) }),
		each(true, func(from operand.Mem, held reg.Register) { c.VBROADCASTSS(from, held) }),
	}
	links, _ := chained(kernels)
	for _, k := range links {
		for form := range []int{1, 4}[k.arity-1] {
			handlers = append(handlers, each(form&1 == 1, func(other operand.Mem, held reg.Register) { c.apply(k, form, other, held) }))
		}
	}
	c.dispatch(code, handlers, 0)
	c.Label("end")
}

// dispatch finds a code's handler by halving.
func (c x86Chain) dispatch(code reg.Register, handlers []func(), first int) {
	if len(handlers) == 1 {
		handlers[0]()
		return
	}
	half := len(handlers) / 2
	upper := fmt.Sprint("from", first+half)
	c.CMPQ(code, operand.Imm(uint64(first+half)))
	c.JGE(operand.LabelRef(upper))
	c.dispatch(code, handlers[:half], first)
	c.Label(upper)
	c.dispatch(code, handlers[half:], first+half)
}

func (c x86Chain) forGroup(at, pitch reg.Register, repeated bool, f func(operand.Mem, reg.Register)) {
	step := 0
	if !repeated {
		step = c.width
		c.ADDQ(c.offset, at)
	}
	rows := x86Products{c.Context}.rows(chainRows, at, pitch)
	for i := range chainRows * chainVectors {
		f(rows.at(i/chainVectors, i%chainVectors*step), c.vec(i))
	}
	c.JMP(operand.LabelRef("next"))
}

// apply emits a kernel's steps for one vector. Bit 0 of the form repeats the other operand, and bit 1 makes it the first.
func (c x86Chain) apply(k *kernel, form int, other operand.Mem, held reg.Register) {
	c.k = k
	result := newRegisters(k, span(chainRows*chainVectors, x86Scratch), c.masks()).walk(func(s step, dst int, args []int) {
		switch {
		case s.op != opLoad:
			c.step(s, dst, args)
		case int(s.imm) == form>>1:
			c.VMOVAPS(held, c.vec(dst))
		case form&1 == 1:
			c.VBROADCASTSS(other, c.vec(dst))
		default:
			c.VMOVUPS(other, c.vec(dst))
		}
	})
	c.VMOVAPS(c.vec(result), held)
}
