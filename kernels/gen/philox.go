package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernel of the random generator, for amd64. A word is the low half of a lane of 64 bits, and the high half may hold anything.
const (
	philoxSymbol    = "philox"
	philoxSignature = "(dst *uint64, keys *[20]uint32, low, high uint64, groups int)"
	philoxVectors   = 3 // of each word, so that their multiplications overlap
)

func (x x86Products) philox() {
	const width, rounds = 32, 10
	x.begin(philoxSymbol, philoxSignature)
	dst, keys, low, high, spare := x.param("dst"), x.param("keys"), x.param("low"), x.param("high"), x.GP64()
	factors, key := [2]reg.Register{vector(12, width), vector(13, width)}, vector(14, width)
	repeat := func(from reg.Register, to int) {
		x.VMOVQ(from, vector(to, 16))
		x.VPBROADCASTQ(vector(to, 16), vector(to, width))
	}
	for i, factor := range []uint64{0xd2511f53, 0xcd9e8d57} {
		x.MOVQ(operand.U64(factor), spare)
		repeat(spare, 12+i)
	}
	x.repeat("group", x.param("groups"), func() {
		var words [philoxVectors][4]reg.Register
		for v := range words {
			for i := range words[v] {
				words[v][i] = vector(4*v+i, width)
			}
			x.philoxCounters(low, 4*v)
			repeat(high, 4*v+2)
			x.VPSRLQ(operand.Imm(32), words[v][0], words[v][1])
			x.VPSRLQ(operand.Imm(32), words[v][2], words[v][3])
		}
		for round := range rounds {
			x.philoxRound(&words, factors, key, operand.Mem{Base: keys, Disp: 8 * round})
		}
		for v := range words {
			for i, word := range words[v] {
				x.VMOVDQU(word, operand.Mem{Base: dst, Disp: (i*philoxVectors + v) * width})
			}
		}
		x.ADDQ(operand.U32(4*philoxVectors*width), dst)
	})
	x.end()
}

// philoxCounters puts the next four in a vector.
func (x x86Products) philoxCounters(next reg.Register, to int) {
	for half := range 2 {
		x.VMOVQ(next, vector(to+half, 16))
		x.INCQ(next)
		x.VPINSRQ(operand.Imm(1), next, vector(to+half, 16), vector(to+half, 16))
		x.INCQ(next)
	}
	x.VINSERTI128(operand.Imm(1), vector(to+1, 16), vector(to, 32), vector(to, 32))
}

// philoxRound leaves each new word in the register of an old one, and renames them.
func (x x86Products) philoxRound(words *[philoxVectors][4]reg.Register, factors [2]reg.Register, key reg.Register, keys operand.Mem) {
	high := vector(15, 32)
	for half := range 2 { // the third word's product goes with the second word and the first key, and the first's with the others
		x.VPBROADCASTD(keys.Offset(4*half), key)
		for _, w := range words {
			product, mixed := w[2-2*half], w[1+2*half]
			x.VPMULUDQ(factors[1-half], product, product)
			x.VPXOR(key, mixed, mixed)
			x.VPSRLQ(operand.Imm(32), product, high)
			x.VPXOR(high, mixed, mixed)
		}
	}
	for v, w := range words {
		words[v] = [4]reg.Register{w[1], w[2], w[3], w[0]}
	}
}
