package main

import (
	"fmt"
	"math"
)

type body func(k *kernel, a, b value) value

func unary(op opcode) body  { return func(k *kernel, a, _ value) value { return k.do(op, a) } }
func binary(op opcode) body { return func(k *kernel, a, b value) value { return k.do(op, a, b) } }
func flipped(op opcode) body {
	return func(k *kernel, a, b value) value { return k.do(op, b, a) }
}

// functions lists the kernels of both float types. The op is the name of its row in the op table, or empty for scalar forms alone.
var functions = []struct {
	op, ident string
	arity     int
	twin      bool
	body      body
}{
	{"add", "Add", 2, false, binary(opAdd)},
	{"sub", "Sub", 2, false, binary(opSub)},
	{"mul", "Mul", 2, false, binary(opMul)},
	{"div", "Div", 2, false, binary(opDiv)},
	{"trunc_div", "TruncDiv", 2, false, func(k *kernel, a, b value) value { return k.do(opTrunc, k.div(a, b)) }},
	{"floor_div", "FloorDiv", 2, true, floorDiv},
	{"remainder", "Remainder", 2, true, remainder},
	{"hypot", "ExactHypot", 2, true, hypot},
	{"", "Hypot", 2, true, plainHypot},
	{"pow", "Pow", 2, false, smallPower},
	{"min", "Min", 2, false, func(k *kernel, a, b value) value { return secondIf(k, k.less(b, a), a, b) }},
	{"max", "Max", 2, false, func(k *kernel, a, b value) value { return secondIf(k, k.less(a, b), a, b) }},
	{"zero_if", "ZeroIf", 2, false, func(k *kernel, a, b value) value { return k.pick(k.do(opEqual, a, k.num(0)), b, k.num(0)) }},
	{"prelu", "Prelu", 2, false, func(k *kernel, a, b value) value { return k.pick(k.less(k.num(0), a), a, k.mul(a, b)) }},
	{"lt", "Lt", 2, false, binary(opLess)},
	{"lte", "Lte", 2, false, binary(opLessEq)},
	{"gt", "Gt", 2, false, flipped(opLess)},
	{"gte", "Gte", 2, false, flipped(opLessEq)},
	{"eq", "Eq", 2, false, binary(opEqual)},
	{"ne", "Ne", 2, false, binary(opNotEqual)},
	{"neg", "Neg", 1, false, unary(opNeg)},
	{"abs", "Abs", 1, false, unary(opAbs)},
	{"floor", "Floor", 1, false, unary(opFloor)},
	{"round", "Round", 1, false, unary(opRound)},
	{"trunc", "Trunc", 1, false, unary(opTrunc)},
	{"copysign", "Copysign", 2, false, func(k *kernel, a, b value) value { return k.do(opOr, k.do(opAbs, a), k.sign(b)) }},
	{"ceil", "Ceil", 1, false, unary(opCeil)},
	{"sqrt", "Sqrt", 1, false, unary(opSqrt)},
	{"square", "Square", 1, false, func(k *kernel, a, _ value) value { return k.mul(a, a) }},
	{"cube", "Cube", 1, false, func(k *kernel, a, _ value) value { return k.mul(k.mul(a, a), a) }},
	{"inverse", "Inverse", 1, false, func(k *kernel, a, _ value) value { return k.div(k.num(1), a) }},
	{"inverse_sqrt", "InverseSqrt", 1, false, func(k *kernel, a, _ value) value {
		return k.div(k.num(1), k.do(opSqrt, a))
	}},
	{"exp", "Exp", 1, true, func(k *kernel, a, _ value) value { return exp(k, a) }},
	{"log", "Log", 1, true, logarithm},
	{"tanh", "Tanh", 1, true, tanh},
	{"sigmoid", "Sigmoid", 1, true, sigmoid},
	{"erf", "Erf", 1, true, erf},
}

func (k kernel) with(f body) *kernel {
	var operands [2]value
	for i := range k.arity {
		operands[i] = k.emit(opLoad, uint64(i))
	}
	f(&k, operands[0], operands[1])
	return &k
}

func floatKernels() (all []*kernel) {
	for _, f := range functions {
		for _, bits := range []int{32, 64} {
			if f.op == "erf" && bits == 64 || f.op == "pow" && bits == 32 { // the first is the standard libraries', the second widened
				continue
			}
			t := fmt.Sprint("Float", bits)
			base := kernel{op: f.op, ident: fmt.Sprint(f.ident, bits), bits: bits, from: t, to: t, arity: f.arity}
			if f.twin {
				base.twins = []*language{&goLanguage, &cudaLanguage}
			}
			k := base.with(f.body)
			if k.steps[len(k.steps)-1].op.givesMask() { // a comparison comes as bools, and as 0 and 1
				k.out, k.to, k.ident = boolean, "Bool", k.ident+"Bool"
				all = append(all, base.with(func(k *kernel, a, b value) value {
					return k.pick(f.body(k, a, b), k.num(1), k.num(0))
				}))
			}
			all = append(all, k)
		}
	}
	return all
}

func casts() []*kernel {
	cast := func(from, to string, bits int, in, out format, f body) *kernel {
		return kernel{op: "cast", ident: from + "To" + to, bits: bits, from: from, to: to, in: in, out: out, arity: 1}.with(f)
	}
	same := func(_ *kernel, a, _ value) value { return a }
	return []*kernel{
		cast("Float16", "Float32", 32, ieee16, native, same),
		cast("Float32", "Float16", 32, native, ieee16, same),
		cast("BFloat16", "Float32", 32, low16, native, func(k *kernel, a, _ value) value { return k.emit(opShiftLeft, 16, a) }),
		cast("Float32", "BFloat16", 32, native, low16, toBFloat16),
		cast("Float32", "Float64", 64, single, native, same),
		cast("Float64", "Float32", 64, native, single, same),
		cast("Bool", "Float32", 32, unsigned8, native, unary(opIntToFloat)),
		cast("Uint8", "Float32", 32, unsigned8, native, unary(opIntToFloat)),
		cast("Int32", "Float32", 32, native, native, unary(opIntToFloat)),
		cast("Bool", "Int64", 64, unsigned8, native, same),
		cast("Int32", "Int64", 64, signed32, native, same),
		cast("Int64", "Float64", 64, native, native, fromInt64),
		cast("Int64", "Float32", 64, native, single, fromInt64),
		cast("Float64", "Int64", 64, native, native, toInt64),
		cast("Float32", "Int64", 64, single, native, toInt64),
	}
}

// magic is so large that a whole number of up to 51 bits, once it is added, is in the low bits of the sum.
const magic = 0x1.8p52

func fromInt64(k *kernel, a, _ value) value {
	shifted := k.do(opIntAdd, a, k.num(magic))
	k.do(opRequire, k.do(opIntEqual, k.emit(opShiftRight, 52, shifted), k.raw(k.bitsOf(magic)>>52)))
	return k.sub(shifted, k.num(magic))
}

func toInt64(k *kernel, a, _ value) value {
	k.do(opRequire, k.less(k.do(opAbs, a), k.num(0x1p50)))
	return k.do(opIntSub, k.add(k.do(opTrunc, a), k.num(magic)), k.num(magic))
}

// secondIf gives b where the mask is set or b is a NaN, and a elsewhere.
func secondIf(k *kernel, mask, a, b value) value {
	chosen := k.pick(mask, b, a)
	return k.pick(k.do(opEqual, b, b), chosen, b)
}

func toBFloat16(k *kernel, a, _ value) value {
	odd := k.do(opAnd, k.emit(opShiftRight, 16, a), k.raw(1))
	rounded := k.emit(opShiftRight, 16, k.do(opIntAdd, k.do(opIntAdd, a, k.raw(0x7fff)), odd))
	return k.pick(k.do(opEqual, a, a), rounded, k.raw(0x7fc0))
}

// smallPower does the exponents of a squared error and of its gradient, and leaves others to the fallback.
func smallPower(k *kernel, a, b value) value {
	squares, one := k.do(opEqual, b, k.num(2)), k.num(1)
	k.do(opRequire, k.do(opEqual, k.pick(squares, one, b), one))
	return k.pick(squares, k.mul(a, a), a)
}

// quotient floors the rounded a/b, which gives the true floor q or one more. Then r = a - q*b is exact or rounded
// once, and it has the sign opposite to b's just when q is one too many. Quotients from limit on, and anything that
// is not finite, go to the fallback.
func quotient(k *kernel, a, b value, limit float64) (q, r, tooMany value) {
	q = k.do(opFloor, k.div(a, b))
	r = k.do(opResidual, a, q, b)
	// r - r is NaN for an infinite divisor, and 0 otherwise.
	k.do(opRequire, k.less(k.add(k.do(opAbs, q), k.sub(r, r)), k.num(limit)))
	return q, r, k.less(k.do(opXor, r, k.sign(b)), k.num(0))
}

// floorDiv stops at the quotient from which NumPy's own rounding can leave the true floor.
func floorDiv(k *kernel, a, b value) value {
	q, _, tooMany := quotient(k, a, b, byWidth(k, 0x1p21, 0x1p50))
	return k.pick(tooMany, k.sub(q, k.num(1)), q)
}

func remainder(k *kernel, a, b value) value {
	_, r, tooMany := quotient(k, a, b, byWidth(k, 0x1p23, 0x1p52))
	return k.do(opOr, k.do(opAbs, k.pick(tooMany, k.add(r, b), r)), k.sign(b))
}

// magnitudes returns the larger and the smaller of |a| and |b|, and the bound on the larger, either way from 1,
// within which the squares need no scaling.
func magnitudes(k *kernel, a, b value) (hi, lo value, edge float64) {
	a, b = k.do(opAbs, a), k.do(opAbs, b)
	swap := k.less(a, b)
	return k.pick(swap, b, a), k.pick(swap, a, b), byWidth(k, 0x1p40, 0x1p400)
}

// sumOfSquares adds back the rounding errors of both squares and of their sum. The sum is then rounded as if once,
// which bounds its root's error by 0.86 ulp.
func sumOfSquares(k *kernel, hi, lo value) value {
	square := k.mul(hi, hi)
	sum := k.add(square, k.mul(lo, lo))
	excess := k.add(k.do(opResidual, square, hi, hi), k.do(opResidual, k.sub(sum, square), lo, lo))
	return k.sub(sum, excess)
}

// hypot scales by a power of two to keep the squares in range.
func hypot(k *kernel, a, b value) value {
	hi, lo, edge := magnitudes(k, a, b)
	shift := byWidth(k, 0x1p100, 0x1p700)
	huge, tiny := k.less(k.num(edge), hi), k.less(hi, k.num(1/edge))
	scale := func(ifHuge float64) value {
		return k.pick(huge, k.num(ifHuge), k.pick(tiny, k.num(1/ifHuge), k.num(1)))
	}
	down := scale(1 / shift)
	h := k.mul(k.do(opSqrt, sumOfSquares(k, k.mul(hi, down), k.mul(lo, down))), scale(shift))
	inf := k.num(math.Inf(1)) // beats a NaN
	return k.pick(k.do(opEqual, hi, inf), inf, k.pick(k.do(opEqual, lo, inf), inf, h))
}

// plainHypot is hypot where that scales by 1, or both operands are 0. Scalar code branches for less than it selects.
func plainHypot(k *kernel, a, b value) value {
	hi, lo, edge := magnitudes(k, a, b)
	k.do(opRequire, k.do(opBoth, k.less(hi, k.num(edge)), k.do(opZeroOrAbove, hi, k.num(1/edge))))
	return k.do(opOrdinarySqrt, sumOfSquares(k, hi, lo))
}

// ln2 returns log(2) in two parts. The first is short enough that its product with any exponent is exact.
func ln2(k *kernel) (hi, lo float64) {
	const single, double = 0x1.62e4p-1, 0x1.62e42feep-1
	return byWidth(k, single, double), byWidth(k, math.Ln2-single, math.Ln2-double)
}

// horner evaluates the polynomial in x whose coefficient of x^i is term(i), up to the given degree.
func horner(k *kernel, x value, degree int, term func(i int) float64) value {
	p := k.num(term(degree))
	for i := degree - 1; i >= 0; i-- {
		p = k.add(k.mul(p, x), k.num(term(i)))
	}
	return p
}

// pow2 returns 2^n for a whole n among the normal exponents. The sum leaves the biased exponent in the low bits.
func pow2(k *kernel, n value) value {
	return k.emit(opShiftLeft, k.mantissa(), k.add(n, k.num(float64(uint64(1)<<k.mantissa())+k.bias())))
}

// expParts returns a whole n and a small p for which exp(x) = 2^n * (1 + p), from the Taylor series.
func expParts(k *kernel, x value) (n, p value) {
	n = k.do(opFloor, k.add(k.mul(x, k.num(math.Log2E)), k.num(0.5)))
	hi, lo := ln2(k)
	r := k.sub(k.sub(x, k.mul(n, k.num(hi))), k.mul(n, k.num(lo)))
	rest := horner(k, r, byWidth(k, 5, 11), func(i int) float64 {
		factorial := 1
		for j := 2; j <= i+2; j++ {
			factorial *= j
		}
		return 1 / float64(factorial)
	})
	return n, k.add(r, k.mul(k.mul(r, r), rest))
}

// atMost lets a NaN through.
func atMost(k *kernel, x value, bound float64) value {
	b := k.num(bound)
	return k.pick(k.less(b, x), b, x)
}

// exp scales in two halves, so that overflow and subnormal results come from the last multiplication alone.
// A result that is surely zero does not underflow, which is slow, and common in a masked softmax.
func exp(k *kernel, x value) value {
	bound := byWidth(k, 110.0, 750.0)
	x = atMost(k, x, bound)
	vanishes := k.less(x, k.num(-bound))
	n, p := expParts(k, k.pick(vanishes, k.num(0), x))
	half := k.do(opFloor, k.mul(n, k.num(0.5)))
	return k.mul(k.mul(k.pick(vanishes, k.num(0), k.add(p, k.num(1))), pow2(k, half)), pow2(k, k.sub(n, half)))
}

// tanh is t/(t+2) with t = exp(2|x|) - 1, formed without cancellation.
func tanh(k *kernel, x, _ value) value {
	m := atMost(k, k.do(opAbs, x), 20)
	n, p := expParts(k, k.add(m, m))
	s := pow2(k, n)
	t := k.add(k.mul(s, p), k.sub(s, k.num(1)))
	return k.do(opOr, k.div(t, k.add(t, k.num(2))), k.sign(x))
}

func sigmoid(k *kernel, x, _ value) value {
	e := exp(k, k.do(opNeg, k.do(opAbs, x)))
	one := k.num(1)
	return k.div(k.pick(k.less(x, k.num(0)), e, one), k.add(e, one))
}

// logarithm splits x into 2^e * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and sums the series of
// 2*atanh(s) for s = f/(2 + f). Its first term is rewritten around f, which is exact.
func logarithm(k *kernel, x, _ value) value {
	whole := float64(uint64(1) << k.mantissa())
	subnormal := k.less(x, k.num(byWidth(k, 0x1p-126, 0x1p-1022)))
	root := k.bitsOf(math.Sqrt2 / 2)
	shifted := k.do(opIntAdd, k.pick(subnormal, k.mul(x, k.num(whole)), x), k.raw(k.bitsOf(1)-root))
	e := k.sub(k.do(opOr, k.emit(opShiftRight, k.mantissa(), shifted), k.num(whole)),
		k.pick(subnormal, k.num(whole+k.bias()+float64(k.mantissa())), k.num(whole+k.bias())))
	f := k.sub(k.do(opIntAdd, k.do(opAnd, shifted, k.raw(1<<k.mantissa()-1)), k.raw(root)), k.num(1))
	s := k.div(f, k.add(f, k.num(2)))
	z := k.mul(s, s)
	rest := k.mul(z, horner(k, z, byWidth(k, 3, 9), func(i int) float64 { return 2 / float64(2*i+3) }))
	halfSquare := k.mul(k.mul(f, f), k.num(0.5))
	hi, lo := ln2(k)
	small := k.add(k.mul(s, k.add(halfSquare, rest)), k.mul(e, k.num(lo)))
	y := k.add(k.mul(e, k.num(hi)), k.sub(f, k.sub(halfSquare, small)))
	y = k.pick(k.less(x, k.num(math.Inf(1))), y, x)
	y = k.pick(k.less(x, k.num(0)), k.num(math.NaN()), y)
	return k.pick(k.do(opEqual, x, k.num(0)), k.num(math.Inf(-1)), y)
}

// erf has two minimax polynomials for float32: of erf(x)/x - 1 in x² below 1, and of log(1 - erf(x)) in x - 1 up to 4.
func erf(k *kernel, x, _ value) value {
	near := []float64{0.128379166, -0.37612626, 0.112836003, -0.0268544443, 0.00518953567, -0.000802084222, 7.88912294e-05}
	far := []float64{-1.84960556, -2.6389668, -0.84311831, -0.0415006876, 0.00989089347, -0.00182616408, 0.000185574216}
	m := atMost(k, k.do(opAbs, x), 4)
	n, p := expParts(k, horner(k, k.sub(m, k.num(1)), len(far)-1, func(i int) float64 { return far[i] }))
	large := k.sub(k.num(1), k.mul(k.add(p, k.num(1)), pow2(k, n)))
	small := k.add(m, k.mul(m, horner(k, k.mul(m, m), len(near)-1, func(i int) float64 { return near[i] })))
	return k.do(opOr, k.pick(k.less(m, k.num(1)), small, large), k.sign(x))
}
