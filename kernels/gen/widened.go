package main

import "math"

// These functions of float32 are computed in float64, with fused multiplications. That costs no more than carrying the
// errors of float32 along, and a short series then gives a result within 1 ulp. A GPU uses CUDA's own.
var widenedFunctions = []struct {
	op    string
	arity int
	body  body
}{
	{"pow", 2, power},
	{"atan2", 2, atan2},
	{"expm1", 1, func(k *kernel, x, _ value) value {
		scale, p := exp2Parts(k, k.mul(x, k.num(math.Log2E)))
		return k.do(opOr, k.do(opAbs, k.mulAdd(scale, p, k.sub(scale, k.num(1)))), k.sign(x))
	}},
	{"log2", 1, func(k *kernel, x, _ value) value { return anyLog(k, x, math.Log2E) }},
	{"log10", 1, func(k *kernel, x, _ value) value { return anyLog(k, x, math.Log10E) }},
	{"log1p", 1, func(k *kernel, x, _ value) value { return unlessTiny(k, x, 0x1p-26, anyLog(k, k.add(x, k.num(1)), 1)) }},
	{"logit", 1, func(k *kernel, x, _ value) value { return anyLog(k, k.div(x, k.sub(k.num(1), x)), 1) }},
	{"softplus", 1, softplus},
	{"sinh", 1, func(k *kernel, x, _ value) value { return k.do(opOr, hyperbolic(k, x, k.sub, k.add), k.sign(x)) }},
	{"cosh", 1, func(k *kernel, x, _ value) value { return hyperbolic(k, x, k.add, k.sub) }},
	{"asinh", 1, func(k *kernel, x, _ value) value {
		y := anyLog(k, k.add(k.do(opAbs, x), k.do(opSqrt, k.mulAdd(x, x, k.num(1)))), 1)
		return unlessTiny(k, x, 0x1p-13, k.do(opOr, y, k.sign(x)))
	}},
	{"acosh", 1, func(k *kernel, x, _ value) value {
		y := anyLog(k, k.add(x, k.do(opSqrt, k.mulAdd(x, x, k.num(-1)))), 1)
		return k.pick(k.less(x, k.num(1)), k.num(math.NaN()), y)
	}},
	{"atanh", 1, func(k *kernel, x, _ value) value {
		return unlessTiny(k, x, 0x1p-14, anyLog(k, k.div(k.add(k.num(1), x), k.sub(k.num(1), x)), 0.5))
	}},
	{"sin", 1, func(k *kernel, x, _ value) value { return sine(k, x, 0) }},
	{"cos", 1, func(k *kernel, x, _ value) value { return sine(k, x, 0.5) }},
	{"tan", 1, tangent},
	{"asin", 1, func(k *kernel, x, _ value) value {
		outer, p := arcsine(k, x)
		return k.do(opOr, k.pick(outer, k.mulAdd(p, k.num(-2), k.num(math.Pi/2)), p), k.sign(x))
	}},
	{"acos", 1, func(k *kernel, x, _ value) value {
		outer, p := arcsine(k, x)
		p = k.do(opOr, p, k.sign(x))
		return k.pick(outer, k.mulAdd(p, k.num(2), k.pick(k.less(x, k.num(0)), k.num(math.Pi), k.num(0))), k.sub(k.num(math.Pi/2), p))
	}},
	{"atan", 1, func(k *kernel, x, _ value) value {
		return k.do(opOr, angle(k, atMost(k, k.do(opAbs, x), 0x1p100), k.num(1)), k.sign(x))
	}},
	{"erfc", 1, erfc},
	{"erfinv", 1, erfinv},
	{"lgamma", 1, lgamma},
	{"digamma", 1, digamma},
}

func widenedKernels() (all []*kernel) {
	for _, f := range widenedFunctions {
		all = append(all, kernel{
			op: f.op, ident: identifier(f.op) + "Of32", bits: 64, from: "Float32", to: "Float32", in: single, out: single,
			arity: f.arity, twins: []*language{&goLanguage},
		}.with(f.body))
	}
	narrow := func(op string, arity int, f body) *kernel {
		return kernel{op: op, ident: identifier(op) + "Of32", bits: 32, from: "Float32", to: "Float32", arity: arity, twins: []*language{&goLanguage}}.with(f)
	}
	return append(all, narrow("exp2", 1, narrowExp2), narrow("elu", 2, elu))
}

// elu needs no float64, since below 0 the two parts of exp(x) - 1 hardly cancel.
func elu(k *kernel, x, alpha value) value {
	least := k.num(-20)
	n, p := expParts(k, atMost(k, k.pick(k.less(x, least), least, x), 0))
	scale := pow2(k, n)
	below := k.do(opOr, k.add(k.mul(scale, p), k.sub(scale, k.num(1))), k.sign(x))
	return k.pick(k.less(k.num(0), x), x, k.mul(below, alpha))
}

// narrowExp2 needs no float64, since its reduction is exact. It scales in two halves, as exp does.
func narrowExp2(k *kernel, x, _ value) value {
	least := k.num(-160)
	x = atMost(k, k.pick(k.less(x, least), least, x), 160)
	n := k.do(opRound, x)
	r, half := k.sub(x, n), k.do(opFloor, k.mul(n, k.num(0.5)))
	terms := []float64{1, 0.693147188, 0.240226508, 0.0555035711, 0.00961808256, 0.00133908634, 0.000154531629}
	return k.mul(k.mul(horner(k, r, len(terms)-1, func(i int) float64 { return terms[i] }), pow2(k, half)), pow2(k, k.sub(n, half)))
}

func (k *kernel) mulAdd(a, b, c value) value { return k.do(opMulAdd, c, a, b) }

// polynomial takes the coefficients from the constant one on.
func polynomial(k *kernel, x value, terms ...float64) value {
	p := k.num(terms[len(terms)-1])
	for i := len(terms) - 2; i >= 0; i-- {
		p = k.mulAdd(p, x, k.num(terms[i]))
	}
	return p
}

// taylor returns cⁱ/i! for every step-th i from first to last, with the signs of the powers of sign.
func taylor(c, sign float64, first, last, step int) (terms []float64) {
	term, factor := 1.0, 1.0
	for i := 0; i <= last; i++ {
		if i >= first && (i-first)%step == 0 {
			terms, factor = append(terms, term*factor), factor*sign
		}
		term = term * c / float64(i+1)
	}
	return terms
}

// unlessTiny gives x itself below a bound.
func unlessTiny(k *kernel, x value, bound float64, y value) value {
	return k.pick(k.less(k.do(opAbs, x), k.num(bound)), x, y)
}

// beyondFloat32 is an exponent that no float32 comes near, either way.
const beyondFloat32 = 200

// exp2Parts returns a power of two and a small p for which 2ˣ = scale * (1 + p).
func exp2Parts(k *kernel, x value) (scale, p value) {
	least := k.num(-beyondFloat32)
	x = atMost(k, k.pick(k.less(x, least), least, x), beyondFloat32)
	n := k.do(opRound, x)
	r := k.sub(x, n)
	return pow2(k, n), k.mul(polynomial(k, r, taylor(math.Ln2, 1, 1, 8, 1)...), r)
}

func exp2(k *kernel, x value) value {
	scale, p := exp2Parts(k, x)
	return k.mulAdd(scale, p, scale)
}

// ordinaryLog returns a factor times the logarithm of a normal number, from so many terms of the series of 2*atanh.
func ordinaryLog(k *kernel, x value, factor float64, terms int) value {
	const whole = 1 << 52
	root := k.bitsOf(math.Sqrt2 / 2)
	shifted := k.do(opIntAdd, x, k.raw(k.bitsOf(1)-root))
	e := k.sub(k.do(opOr, k.emit(opShiftRight, k.mantissa(), shifted), k.num(whole)), k.num(whole+k.bias()))
	m := k.do(opIntAdd, k.do(opAnd, shifted, k.raw(whole-1)), k.raw(root))
	return k.mulAdd(e, k.num(factor*math.Ln2), twiceAtanh(k, k.div(k.sub(m, k.num(1)), k.add(m, k.num(1))), factor, terms))
}

func twiceAtanh(k *kernel, s value, factor float64, count int) value {
	terms := make([]float64, count)
	for i := range terms {
		terms[i] = 2 * factor / float64(2*i+1)
	}
	return k.mul(polynomial(k, k.mul(s, s), terms...), s)
}

func anyLog(k *kernel, x value, factor float64) value {
	y := k.pick(k.less(x, k.num(math.Inf(1))), ordinaryLog(k, x, factor, 5), x)
	y = k.pick(k.less(x, k.num(0)), k.num(math.NaN()), y)
	return k.pick(k.do(opEqual, x, k.num(0)), k.num(math.Inf(-1)), y)
}

// power leaves to its fallback a base that is 0 or not finite, a power that is not finite, and a result that is NaN. It
// squares any base itself.
func power(k *kernel, a, b value) value {
	squares, size, half := k.do(opEqual, b, k.num(2)), k.do(opAbs, a), k.mul(b, k.num(0.5))
	base := k.pick(k.do(opEqual, k.do(opRound, b), b), size, a)
	k.do(opRequire, k.less(k.num(0), k.pick(squares, k.num(1), k.add(base, k.mul(k.add(a, b), k.num(0))))))
	y := exp2(k, k.mul(ordinaryLog(k, size, math.Log2E, 7), b))
	return k.pick(squares, k.mul(a, a), k.pick(k.do(opEqual, k.do(opRound, half), half), y, k.do(opOr, y, k.sign(a))))
}

// softplus takes log(1 + t) as 2*atanh(t / (2 + t)), which has no cancellation.
func softplus(k *kernel, x, _ value) value {
	t := exp2(k, k.mul(k.do(opAbs, x), k.num(-math.Log2E)))
	return k.add(k.pick(k.less(x, k.num(0)), k.num(0), x), twiceAtanh(k, k.div(t, k.add(t, k.num(2))), 1, 8))
}

// hyperbolic splits |x| into n*log(2) + r, and joins 2ⁿ and 2⁻ⁿ in one way for cosh(r) and in another for sinh(r).
func hyperbolic(k *kernel, x value, forCosh, forSinh func(a, b value) value) value {
	t := atMost(k, k.mul(k.do(opAbs, x), k.num(math.Log2E)), beyondFloat32)
	n := k.do(opRound, t)
	r := k.sub(t, n)
	square, up, down := k.mul(r, r), pow2(k, k.sub(n, k.num(1))), pow2(k, k.sub(k.num(-1), n))
	odd := k.mul(k.mul(polynomial(k, square, taylor(math.Ln2, 1, 1, 7, 2)...), r), forSinh(up, down))
	return k.mulAdd(polynomial(k, square, taylor(math.Ln2, 1, 0, 8, 2)...), forCosh(up, down), odd)
}

// reduced returns x less so many half turns. A large x goes to the fallback.
func reduced(k *kernel, x, halfTurns value) value {
	const piHigh = 0x1.921fb54442d18p+1
	k.do(opRequire, k.less(k.do(opAbs, x), k.num(0x1p30)))
	return k.mulAdd(halfTurns, k.num(piHigh-math.Pi), k.mulAdd(halfTurns, k.num(-piHigh), x))
}

// nearest never gives -0.
func nearest(k *kernel, x value, factor, offset float64) value {
	return k.do(opFloor, k.mulAdd(x, k.num(factor), k.num(offset+0.5)))
}

// parity returns a sign bit that is set for an odd whole number.
func parity(k *kernel, n value) value { return k.emit(opShiftLeft, 63, k.add(n, k.num(magic))) }

// sine returns that of x and a share of a half turn.
func sine(k *kernel, x value, phase float64) value {
	n := nearest(k, x, 1/math.Pi, phase)
	r := reduced(k, x, k.sub(n, k.num(phase)))
	return k.do(opXor, k.mul(polynomial(k, k.mul(r, r), taylor(1, -1, 1, 13, 2)...), r), parity(k, n))
}

func tangent(k *kernel, x, _ value) value {
	halfTurns := k.mul(nearest(k, x, 2/math.Pi, 0), k.num(0.5))
	r := reduced(k, x, halfTurns)
	square := k.mul(r, r)
	sin, cos := k.mul(polynomial(k, square, taylor(1, -1, 1, 9, 2)...), r), polynomial(k, square, taylor(1, -1, 0, 10, 2)...)
	even := k.do(opEqual, k.do(opRound, halfTurns), halfTurns)
	return k.div(k.pick(even, sin, k.do(opNeg, cos)), k.pick(even, cos, sin))
}

// The polynomials from here on interpolate at Chebyshev's nodes.

// arcsine returns that of |x|, or in the outer half that of √((1 - |x|) / 2).
func arcsine(k *kernel, x value) (outer, p value) {
	size := k.do(opAbs, x)
	outer = k.less(k.num(0.5), size)
	square := k.pick(outer, k.mulAdd(size, k.num(-0.5), k.num(0.5)), k.mul(x, x))
	return outer, k.mul(k.do(opSqrt, square),
		polynomial(k, square, 0.9999999959837, 0.1666678200578, 0.07494696687424, 0.04552063563171, 0.02399399965365, 0.0424173737598))
}

// angle returns that of a point in the first quadrant, from the nearest multiple of π/4.
func angle(k *kernel, y, x value) value {
	steep := k.less(x, y)
	hi, lo := k.pick(steep, y, x), k.pick(steep, x, y)
	diagonal := k.less(k.mul(hi, k.num(math.Sqrt2-1)), lo)
	t := k.div(k.pick(diagonal, k.sub(lo, hi), lo), k.pick(diagonal, k.add(lo, hi), hi))
	from := k.pick(diagonal, k.num(math.Pi/4), k.num(0))
	a := k.mulAdd(polynomial(k, k.mul(t, t), 0.9999999993707, -0.333333068738, 0.1999818200272, -0.1423951342396, 0.1056968528364, -0.06025934885056), t, from)
	return k.pick(k.less(x, y), k.sub(k.num(math.Pi/2), a), a)
}

// atan2 takes a zero x for a tiny one of its sign.
func atan2(k *kernel, y, x value) value {
	up, across := k.do(opAbs, y), k.add(k.do(opAbs, x), k.num(0x1p-400))
	k.do(opRequire, k.less(k.add(up, across), k.num(math.Inf(1))))
	a := angle(k, up, across)
	return k.do(opOr, k.pick(k.less(k.do(opOr, k.num(1), k.sign(x)), k.num(0)), k.sub(k.num(math.Pi), a), a), k.sign(y))
}

// erfc is exp(-x²) times a polynomial in 1 / (3 + x).
func erfc(k *kernel, x, _ value) value {
	size := atMost(k, k.do(opAbs, x), 10.2)
	t := k.div(k.num(1), k.add(size, k.num(3)))
	p := polynomial(k, k.sub(t, k.num(0.2)), 1.276978382449, 6.964665636381, 29.06248088854, 89.95305788464, 187.570662933, 175.9812865932,
		-273.6362940383, -948.7004109216, 181.6807859031, 3312.368493456, -200.5591612202)
	y := k.mul(k.mul(p, t), exp2(k, k.mul(k.mul(size, size), k.num(-math.Log2E))))
	return k.pick(k.less(x, k.num(0)), k.sub(k.num(2), y), y)
}

// erfinv is x times a polynomial in -log(1 - x²), which for a float32 stays below 16.
func erfinv(k *kernel, x, _ value) value {
	k.do(opRequire, k.less(k.do(opAbs, x), k.num(1)))
	w := ordinaryLog(k, k.mulAdd(k.do(opNeg, x), x, k.num(1)), -1, 5)
	return k.mul(x, polynomial(k, k.sub(w, k.num(8)), 2.661438622404, 0.1763572822199, -0.005055387598127, 0.0002455567060243,
		-8.926378135023e-06, -4.808894573229e-07, 1.640291237446e-07, -2.199079373565e-08, 1.702793923054e-09, -8.483661988272e-11,
		8.992551149297e-12, 4.932742734934e-13, -4.701954184783e-13, 3.836757207945e-14, 3.356394196554e-15, -4.245928155864e-16,
		-7.102094679229e-18, 1.361838124539e-18))
}

// requirePositive also sends an infinity to the fallback.
func requirePositive(k *kernel, x value) {
	k.do(opRequire, k.less(k.num(0), k.add(x, k.sub(x, x))))
}

// lgamma has Stirling's series of x + 4, and around its two zeros a polynomial.
func lgamma(k *kernel, x, _ value) value {
	requirePositive(k, x)
	far, pair := k.add(x, k.num(4)), k.mul(x, k.add(x, k.num(3)))
	inverse := k.div(k.num(1), far)
	y := k.mulAdd(polynomial(k, k.mul(inverse, inverse), 1./12, -1./360, 1./1260, -1./1680, 1./1188), inverse, k.sub(k.num(0.9189385332046728), far))
	y = k.mulAdd(k.add(x, k.num(3.5)), ordinaryLog(k, far, 1, 6), y)
	y = k.add(y, ordinaryLog(k, k.mul(pair, k.add(pair, k.num(2))), -1, 6))
	u := k.sub(x, k.num(1.625))
	near := k.mul(k.mulAdd(k.sub(x, k.num(1)), k.sub(x, k.num(2)), k.num(0)), polynomial(k, u, 0.4658096373623, -0.1315789996317, 0.0525794311059,
		-0.02419403238437, 0.01199167941867, -0.006221051570528, 0.00332054964178, -0.00177328756066, 0.0009795036981483, -0.0006613329191461,
		0.000375403834585, -1.964314156338e-05, 9.190190488985e-06, -0.0001739264858404, 0.0001012363621051))
	return k.pick(k.less(k.do(opAbs, u), k.num(0.875)), near, y)
}

// digamma has the asymptotic series of x + 4. The four steps to there are one fraction.
func digamma(k *kernel, x, _ value) value {
	requirePositive(k, x)
	far, pair := k.add(x, k.num(4)), k.mul(x, k.add(x, k.num(3)))
	steps := k.div(k.mul(k.mulAdd(x, k.num(4), k.num(6)), k.add(pair, k.num(1))), k.mul(pair, k.add(pair, k.num(2))))
	inverse := k.div(k.num(1), far)
	series := k.mulAdd(polynomial(k, k.mul(inverse, inverse), 1./12, -1./120, 1./252, -1./240, 1./132), inverse, k.num(0.5))
	return k.sub(ordinaryLog(k, far, 1, 6), k.mulAdd(series, inverse, steps))
}
