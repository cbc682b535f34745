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
	firstChainCode = 6 // after the end, the fetch, two stores and two loads
)

// The offsets of a link's fields, and its size.
const (
	linkCode = 8 * iota
	linkPitch
	linkMoves
	linkAt
	linkAhead
	linkBytes
)

var chainedOps = []string{
	"add", "mul", "max", "sub", "div", "lt", "zero_if", "neg", "square", "cube", "exp", "tanh", "sigmoid", "min",
	"lte", "gt", "gte", "eq", "ne", "abs", "prelu",
}

// chained returns the kernels that are links, each with its first code.
func chained(kernels []*kernel) (links []*kernel, codes []int) {
	next := firstChainCode
	for _, op := range chainedOps {
		k := kernels[slices.IndexFunc(kernels, func(k *kernel) bool { return k.bits == 32 && k.op == op })]
		links, codes = append(links, k), append(codes, next)
		next += k.forms()
	}
	return links, codes
}

// forms is how many codes a link has. Bit 0 of a form repeats the other operand, and bit 1 makes it the first.
func (k *kernel) forms() int { return []int{1, 4}[k.arity-1] }

// chainWidths lists how many vectors wide a set's groups are. The widest fills half of the registers.
func (s instructionSet) chainWidths() (vectors []int) {
	for v := s.width / 16; v >= 2; v /= 2 {
		vectors = append(vectors, v)
	}
	return vectors
}

func (s instructionSet) chainCols(vectors int) int { return vectors * s.width / 4 }

func (s instructionSet) chainSymbol(vectors int) string {
	return fmt.Sprint(s.name, "Chain", s.chainCols(vectors))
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
		fmt.Fprintf(&b, "var %sChains = Chains{chainCodes, []Chain{", set.name)
		for _, vectors := range set.chainWidths() {
			fmt.Fprintf(&b, "{%s, %d}, ", set.chainSymbol(vectors), set.chainCols(vectors))
		}
		b.WriteString("}}\n\n")
		for _, vectors := range set.chainWidths() {
			fmt.Fprintf(&b, "// for each group { for _, link := range links { group = link(group) } }\n//\n//go:noescape\nfunc %s%s\n\n",
				set.chainSymbol(vectors), chainSignature)
		}
	}
	return b.String()
}

// x86Chain emits one. The first vectors hold the group, row by row.
type x86Chain struct {
	*x86
	vectors           int // in a row
	link, row, offset reg.Register
}

func (c x86Chain) held() int { return chainRows * c.vectors }

func (x *x86) chain(name string, vectors int, kernels []*kernel) {
	p := x86Products{x.Context}
	p.begin(name, chainSignature)
	c, first := x86Chain{x, vectors, x.GP64(), x.GP64(), x.GP64()}, p.param("links")
	x.XORQ(c.row, c.row)
	p.repeat("rows", p.param("rowGroups"), func() {
		x.XORQ(c.offset, c.offset)
		p.repeat("cols", p.param("colGroups"), func() {
			x.LEAQ(operand.Mem{Base: first, Disp: -linkBytes}, c.link)
			c.interpret(kernels)
			x.ADDQ(operand.U32(vectors*x.width), c.offset)
		})
		x.ADDQ(operand.Imm(chainRows), c.row)
	})
	p.end()
}

func (c x86Chain) field(offset int) operand.Mem { return operand.Mem{Base: c.link, Disp: offset} }

func (c x86Chain) interpret(kernels []*kernel) {
	code := c.GP64()
	c.Label("next")
	c.ADDQ(operand.Imm(linkBytes), c.link)
	c.MOVQ(c.field(linkCode), code)
	handlers := []func(){func() { c.JMP(operand.LabelRef("end")) }}
	handle := func(emit func()) {
		handlers = append(handlers, func() {
			emit()
			c.JMP(operand.LabelRef("next"))
		})
	}
	handle(c.fetch)
	handle(func() { c.forGroup(false, func(to operand.Mem, held int) { c.VMOVUPS(c.vec(held), to) }) })
	handle(func() { c.forGroup(false, func(to operand.Mem, held int) { c.VMOVNTPS(c.vec(held), to) }) })
	handle(func() { c.forGroup(false, func(from operand.Mem, held int) { c.VMOVUPS(from, c.vec(held)) }) })
	handle(func() { c.forGroup(true, func(from operand.Mem, held int) { c.VBROADCASTSS(from, c.vec(held)) }) })
	links, _ := chained(kernels)
	for _, k := range links {
		for form := range k.forms() {
			handle(func() { c.compute(k, form) })
		}
	}
	c.dispatch(code, handlers, 0)
	c.Label("end")
}

func (c x86Chain) fetch() {
	const cacheLine = 64
	c.ADDQ(c.field(linkAhead), c.row)
	c.forGroup(false, func(at operand.Mem, held int) {
		if held*c.width%cacheLine == 0 {
			c.PREFETCHT0(at)
		}
	})
	c.SUBQ(c.field(linkAhead), c.row)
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

// forGroup pairs each vector of the group with its place in the link's rows.
func (c x86Chain) forGroup(repeated bool, f func(at operand.Mem, held int)) {
	at, pitch, step := c.GP64(), c.GP64(), 0
	c.MOVQ(c.field(linkPitch), pitch)
	c.MOVQ(pitch, at)
	if c.IMULQ(c.row, at); !repeated {
		step = c.width
		c.ADDQ(c.offset, at)
		c.ANDQ(c.field(linkMoves), at)
	}
	c.ADDQ(c.field(linkAt), at)
	rows := x86Products{c.Context}.rows(chainRows, at, pitch)
	for i := range c.held() {
		f(rows.at(i/c.vectors, i%c.vectors*step), i)
	}
}

func (c x86Chain) compute(k *kernel, form int) {
	switch c.k = k; {
	case c.interleaves():
		c.throughMemory()
	case k.arity == 1:
		for held := range c.held() {
			c.apply([]int{held}, held)
		}
	default:
		c.combine(form&1 == 1, form&2 == 2)
	}
}

// combine applies a binary kernel.
func (c x86Chain) combine(repeats, flips bool) {
	other, instruction := c.held(), c.arithmetic(c.k.steps[c.k.arity].op)
	c.forGroup(repeats, func(at operand.Mem, held int) {
		switch {
		case !repeats && !flips && instruction != nil && len(c.k.steps) == c.k.arity+1:
			instruction(at, c.vec(held), c.vec(held))
			return
		case !repeats:
			c.VMOVUPS(at, c.vec(other))
		case held%c.vectors == 0:
			c.VBROADCASTSS(at, c.vec(other))
		}
		c.apply(map[bool][]int{false: {held, other}, true: {other, held}}[flips], held)
	})
}

// apply emits the kernel's steps for operands that are in registers. The result may take the place of one.
func (c x86Chain) apply(operands []int, result int) {
	r, done := newRegisters(c.k, span(c.held()+1, c.held()+6), c.masks()), 0
	r.walk(func(s step, dst int, args []int) {
		for i, a := range s.args {
			if from := c.k.steps[a]; from.op == opLoad {
				args[i] = operands[from.imm]
			}
		}
		done++
		switch {
		case s.op == opLoad:
		case done < len(c.k.steps):
			c.step(s, dst, args)
		case writesFirst(s.op):
			c.step(s, dst, args)
			c.VMOVAPS(c.vec(dst), c.vec(result))
		default:
			c.step(s, result, args)
		}
	})
}

// throughMemory is for a long kernel, which needs all registers. The group waits in the link's rows meanwhile.
func (c x86Chain) throughMemory() {
	start, left, turns := c.GP64(), c.GP64(), c.width/16
	c.src[0], c.steps[0], c.dst = c.GP64(), c.GP64(), c.GP64()
	c.MOVQ(c.field(linkAt), start)
	for held := range c.held() {
		c.VMOVUPS(c.vec(held), operand.Mem{Base: start, Disp: held * c.width})
	}
	c.MOVQ(start, c.src[0])
	c.MOVQ(start, c.dst)
	c.MOVQ(operand.U32(c.width), c.steps[0])
	c.MOVQ(operand.U32(c.held()/turns), left)
	x86Products{c.Context}.repeat(c.k.op, left, func() { c.interleave(turns, false) })
	for held := range c.held() {
		c.VMOVUPS(operand.Mem{Base: start, Disp: held * c.width}, c.vec(held))
	}
}
