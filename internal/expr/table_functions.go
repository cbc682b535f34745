package expr

import (
	"math"

	s "github.com/gorgems/gorgems/internal/scalar"
)

// functionRows has the functions of floats that Gorgonia lacks.
func functionRows() []*Op {
	oneMinusSquare := func(a Value) Value { return a.Num(1).Sub(a).Mul(a.Num(1).Add(a)) }
	return []*Op{
		{Name: "round", Go: unary(s.Round, s.Round, s.Same), CUDA: "rint(a)", CUDAInt: "a", Deriv: zeroDeriv},
		{Name: "trunc", Go: unary(s.Trunc, s.Trunc, s.Same), CUDA: "trunc(a)", CUDAInt: "a", Deriv: zeroDeriv},
		{
			Name: "copysign", Go: binary(s.Copysign, s.Copysign, nil), CUDA: "copysign(a, b)",
			Deriv: partials(func(g, y, a, _ Value) (_, _ Value) { return y.Div(a).ZeroIf(a.Equals(a.Num(0))).Mul(g), g.Num(0) }),
		}, {
			Name: "atan2", Go: binary(s.Atan2Of32, s.Atan2, nil), CUDA: "atan2(a, b)",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) {
				h := a.Do("hypot", b)
				over := func(v Value) Value { return v.Div(h).Div(h).ZeroIf(h.Equals(h.Num(0))).Mul(g) }
				return over(b), over(a.Neg())
			}),
		}, {
			Name: "erfc", Go: unary(s.ErfcOf32, math.Erfc, nil), CUDA: "erfc(a)",
			Deriv: slope(func(_, a Value) Value { return a.Mul(a).Neg().Do("exp").Mul(a.Num(-2 / math.SqrtPi)) }),
		}, {
			Name: "erfinv", Go: unary(s.ErfinvOf32, s.Erfinv, nil), CUDA: "erfinv(a)",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y).Do("exp").Mul(y.Num(math.SqrtPi / 2)) }),
		}, {
			Name: "tan", Go: unary(s.TanOf32, s.Tan, nil), CUDA: "tan(a)",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y).Add(y.Num(1)) }),
		}, {
			Name: "asin", Go: unary(s.AsinOf32, s.Asin, nil), CUDA: "asin(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return oneMinusSquare(a).Do("sqrt") }),
		}, {
			Name: "acos", Go: unary(s.AcosOf32, s.Acos, nil), CUDA: "acos(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return oneMinusSquare(a).Do("sqrt").Neg() }),
		}, {
			Name: "atan", Go: unary(s.AtanOf32, math.Atan, nil), CUDA: "atan(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Mul(a).Add(a.Num(1)) }),
		}, {
			Name: "sinh", Go: unary(s.SinhOf32, s.Sinh, nil), CUDA: "sinh(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("cosh") }),
		}, {
			Name: "cosh", Go: unary(s.CoshOf32, s.Cosh, nil), CUDA: "cosh(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("sinh") }),
		}, {
			Name: "asinh", Go: unary(s.AsinhOf32, math.Asinh, nil), CUDA: "asinh(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Do("hypot", a.Num(1)) }),
		}, {
			Name: "acosh", Go: unary(s.AcoshOf32, math.Acosh, nil), CUDA: "acosh(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Num(0).Sub(oneMinusSquare(a)).Do("sqrt") }),
		}, {
			Name: "atanh", Go: unary(s.AtanhOf32, math.Atanh, nil), CUDA: "atanh(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return oneMinusSquare(a) }),
		}, {
			Name: "prelu", Go: binary(s.Prelu, s.Prelu, nil), CUDA: "a > 0 ? a : a * b",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) {
				above := a.Do("gt", a.Num(0))
				return above.Pick(g, b.Mul(g)), a.Mul(g).ZeroIf(above)
			}),
		}, {
			Name: "elu", Go: binary(s.EluOf32, s.Elu, nil), CUDA: "Elu(a, b)", // b is α
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) {
				return eluSlope(a, b).Mul(g), a.Do("min", a.Num(0)).Do("expm1").Mul(g)
			}),
		}, {
			Name: "exp2", Go: unary(s.Exp2Of32, s.Exp2, nil), CUDA: "exp2(a)",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y.Num(math.Ln2)) }),
		}, {
			Name: "log10", Go: unary(s.Log10Of32, s.Log10, nil), CUDA: "log10(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Mul(a.Num(math.Ln10)) }),
		}, {
			Name: "logit", Go: unary(s.LogitOf32, s.Logit, nil), CUDA: "Logit(a)",
			Deriv: inverseSlope(func(y, a Value) Value { return y.Do("eq", y).Pick(a.Mul(a.Num(1).Sub(a)), y) }),
		}, {
			Name: "lgamma", Go: unary(s.LgammaOf32, s.Lgamma, nil), CUDA: "lgamma(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("digamma") }),
		}, {
			Name: "digamma", Go: unary(s.DigammaOf32, s.Digamma, nil), CUDA: "Digamma(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("trigamma") }),
		},
		{Name: "trigamma", Go: viaFloat64(s.Trigamma), CUDA: "Trigamma(a)", Last: true},
	}
}

// logicRows has the ops on bits, and the tests.
func logicRows() []*Op {
	test := func(operands int, as func(x []Value) Value) *Written { return &Written{operands, true, as} }
	magnitude := func(row string) *Written {
		return test(1, func(x []Value) Value { return x[0].Do("abs").Do(row, x[0].Num(math.Inf(1))) })
	}
	return []*Op{
		{Name: "and", Takes: Bits, Go: bitwise(s.And), CUDA: "a & b"},
		{Name: "or", Takes: Bits, Go: bitwise(s.Or), CUDA: "a | b"},
		{Name: "xor", Takes: Bits, Go: bitwise(s.Xor), CUDA: "a ^ b"},
		{Name: "not", Takes: Bits, Written: written(1, func(x []Value) Value { return x[0].Do("xor", x[0].allBits()) })},
		{Name: "shift_left", Takes: Integers, Go: bitwise(s.ShiftLeft), CUDA: "u64(b) < 64 ? T(u64(a) << b) : T(0)"},
		{Name: "shift_right", Takes: Integers, Go: bitwise(s.ShiftRight), CUDA: "T(int64_t(a) >> (u64(b) < 64 ? int(b) : 63))"},
		{Name: "int_pow", Takes: Integers, Go: bitwise(s.IntPow), CUDA: "IntPow(a, b)"},

		{Name: "is_nan", Written: test(1, func(x []Value) Value { return x[0].Do("ne", x[0]) })},
		{Name: "is_inf", Written: magnitude("eq")},
		{Name: "is_finite", Written: magnitude("lt")},
		{Name: "is_close", Written: test(4, func(x []Value) Value { // and then the relative and the absolute tolerance
			gap := x[0].Sub(x[1]).Do("abs")
			allowed := x[1].Do("abs").Mul(x[2]).Add(x[3]).Do("min", x[0].largest())
			return gap.Do("lte", allowed).Do("or", x[0].Do("eq", x[1]))
		})},
	}
}
