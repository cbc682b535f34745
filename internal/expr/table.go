package expr

import (
	"math"

	s "github.com/gorgems/gorgems/internal/scalar"
)

// rows has the arithmetic of the op table, and all that stands for a built-in op. A row gets vector kernels if kernels/gen describes a function of its name.
func rows() []*Op {
	return []*Op{
		{
			Name: "hypot", Go: binary(s.Hypot32, s.Hypot64, nil), CUDA: "Hypot(m, a, b)",
			Deriv: partials(hypotDeriv),
		}, {
			Name: "div", Builtin: "÷", Go: binary(s.Div, s.Div, nil), CUDA: "m.divide(a, b)",
			Deriv: partials(func(g, y, _, b Value) (_, _ Value) { return g.Div(b), y.Div(b).Neg().Mul(g) }),
		}, {
			Name: "trunc_div", Go: division(s.TruncDiv, s.TruncDiv, s.IntTruncDiv), CUDA: "trunc(m.divide(a, b))", CUDAInt: "q",
			Deriv: zeroDeriv,
		}, {
			Name: "floor_div", Go: division(s.FloorDiv32, s.FloorDiv64, s.IntFloorDiv),
			CUDA: "FloorDiv(m, a, b)", CUDAInt: "minus(q, T(opposed(minus(a, times(q, b)), b)))",
			Deriv: zeroDeriv,
		}, {
			Name: "remainder", Go: division(s.Remainder32, s.Remainder64, s.IntRemainder),
			CUDA: "Remainder(m, a, b)", CUDAInt: "minus(a, times(minus(q, T(opposed(minus(a, times(q, b)), b))), b))",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return g, a.Do("floor_div", b).Neg().Mul(g) }),
		}, {
			Name: "add", Builtin: "+", Go: binary(s.Add, s.Add, s.Add), CUDA: "a + b", CUDAInt: "plus(a, b)",
			Deriv: partials(func(g, _, _, _ Value) (_, _ Value) { return g, g }),
		}, {
			Name: "sub", Builtin: "-", Go: binary(s.Sub, s.Sub, s.Sub), CUDA: "a - b", CUDAInt: "minus(a, b)",
			Deriv: partials(func(g, _, _, _ Value) (_, _ Value) { return g, g.Neg() }),
		}, {
			Name: "mul", Builtin: "⊙", Go: binary(s.Mul, s.Mul, s.Mul), CUDA: "a * b", CUDAInt: "times(a, b)",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return b.Mul(g), a.Mul(g) }),
		}, {
			Name: "pow", Builtin: "^", Go: binary(s.PowOf32, s.Pow, nil), CUDA: "b == 2 ? a * a : b == 1 ? a : Pow(a, b)",
			Deriv: partials(powDeriv),
		}, {
			Name: "min", Builtin: "MinBetween", Go: binary(s.Min, s.Min, s.Min), CUDA: "b < a || b != b ? b : a",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return chosenDeriv(g, b, a) }),
		}, {
			Name: "max", Builtin: "MaxBetween", Go: binary(s.Max, s.Max, s.Max), CUDA: "a < b || b != b ? b : a",
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return chosenDeriv(g, a, b) }),
		}, {
			Name: "zero_if", Go: binary(s.ZeroIf, s.ZeroIf, s.ZeroIf), CUDA: "a == 0 ? b : T(0)",
			Deriv: partials(func(g, _, a, _ Value) (none, _ Value) { return none, g.ZeroIf(a) }),
		},

		{Name: "lt", Builtin: "<", Go: comparison(s.Lt, s.Lt, s.Lt), CUDA: "a < b"},
		{Name: "lte", Builtin: "<=", Go: comparison(s.Lte, s.Lte, s.Lte), CUDA: "a <= b"},
		{Name: "gt", Builtin: ">", Go: comparison(s.Gt, s.Gt, s.Gt), CUDA: "a > b"},
		{Name: "gte", Builtin: ">=", Go: comparison(s.Gte, s.Gte, s.Gte), CUDA: "a >= b"},
		{Name: "eq", Builtin: "==", Go: comparison(s.Eq, s.Eq, s.Eq), CUDA: "a == b"},
		{Name: "ne", Builtin: "!=", Go: comparison(s.Ne, s.Ne, s.Ne), CUDA: "a != b"},

		{Name: "sign", Builtin: "sign", Go: unary(s.Sign, s.Sign, s.Sign), CUDA: "a > 0 ? T(1) : a != 0 && a == a ? T(-1) : a"},
		{Name: "sign_bit", Go: unary(s.SignBit, s.SignBit, nil), CUDA: "a == a ? copysign(T(1), a) : T(1)"},
		{Name: "floor", Builtin: "floor", Go: unary(s.Floor, s.Floor, nil), CUDA: "floor(a)"},
		{Name: "ceil", Builtin: "ceil", Go: unary(s.Ceil, s.Ceil, nil), CUDA: "ceil(a)"},

		{
			Name: "neg", Builtin: "neg", Go: unary(s.Neg, s.Neg, s.Neg), CUDA: "-a", CUDAInt: "minus(T(0), a)",
			Deriv: func(g, _ Value, _ []Value) []Value { return []Value{g.Neg()} },
		}, {
			Name: "abs", Builtin: "abs", Go: unary(s.Abs, s.Abs, s.IntAbs), CUDA: "fabs(a)",
			CUDAInt: "a > 0 ? a : minus(T(0), a)",
			Deriv:   slope(func(_, a Value) Value { return a.Do("sign") }),
		}, {
			Name: "square", Builtin: "square", Go: unary(s.Square, s.Square, s.Square), CUDA: "a * a", CUDAInt: "times(a, a)",
			Deriv: slope(func(_, a Value) Value { return a.Mul(a.Num(2)) }),
		}, {
			Name: "cube", Builtin: "cube", Go: unary(s.Cube, s.Cube, s.Cube), CUDA: "a * a * a",
			CUDAInt: "times(times(a, a), a)",
			Deriv:   slope(func(_, a Value) Value { return a.Mul(a).Mul(a.Num(3)) }),
		}, {
			Name: "sqrt", Builtin: "sqrt", Go: unary(s.Sqrt, s.Sqrt, nil), CUDA: "m.root(a)",
			Deriv: inverseSlope(func(y, _ Value) Value { return y.Mul(y.Num(2)) }),
		}, {
			Name: "inverse", Builtin: "inv", Go: unary(s.Inverse, s.Inverse, nil), CUDA: "m.divide(T(1), a)",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y).Neg() }),
		}, {
			Name: "inverse_sqrt", Builtin: "invSqrt", Go: unary(s.InverseSqrt, s.InverseSqrt, nil), CUDA: "m.divide(T(1), m.root(a))",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y.Num(-0.5)).Mul(y).Mul(y) }),
		}, {
			Name: "exp", Builtin: "exp", Go: unary(s.Exp32, s.Exp64, nil), CUDA: "Exp(m, a)", CUDAFast: "fast_exp(a)",
			Deriv: slope(func(y, _ Value) Value { return y }),
		}, {
			Name: "expm1", Builtin: "expm1", Go: unary(s.Expm1Of32, math.Expm1, nil), CUDA: "expm1(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("exp") }),
		}, {
			Name: "log", Builtin: "ln", Go: unary(s.Log32, s.Log64, nil), CUDA: "Log(m, a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a }),
		}, {
			Name: "log2", Builtin: "log2", Go: unary(s.Log2Of32, s.Log2, nil), CUDA: "log2(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Mul(a.Num(math.Ln2)) }),
		}, {
			Name: "log1p", Builtin: "log1p", Go: unary(s.Log1pOf32, math.Log1p, nil), CUDA: "log1p(a)",
			Deriv: inverseSlope(func(_, a Value) Value { return a.Do("add", a.Num(1)) }),
		}, {
			Name: "sin", Builtin: "sin", Go: unary(s.SinOf32, s.Sin, nil), CUDA: "sin(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("cos") }),
		}, {
			Name: "cos", Builtin: "cos", Go: unary(s.CosOf32, s.Cos, nil), CUDA: "cos(a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("sin").Neg() }),
		}, {
			Name: "tanh", Builtin: "tanh", Go: unary(s.Tanh32, s.Tanh64, nil), CUDA: "Tanh(m, a)", CUDAFast: "tanh(a)",
			Deriv: slope(func(y, _ Value) Value { return y.Num(1).Sub(y.Mul(y)) }),
		}, {
			Name: "sigmoid", Builtin: "sigmoid", Go: unary(s.Sigmoid32, s.Sigmoid64, nil), CUDA: "Sigmoid(m, a)", CUDAFast: "fast_inverse(1 + fast_exp(-a))",
			Deriv: slope(func(y, _ Value) Value { return y.Mul(y.Num(1).Sub(y)) }),
		}, {
			Name: "softplus", Builtin: "softplus", Go: unary(s.SoftplusOf32, s.Softplus, nil), CUDA: "Softplus(m, a)",
			Deriv: slope(func(_, a Value) Value { return a.Do("sigmoid") }),
		}, {
			Name: "erf", Go: unary(s.Erf32, math.Erf, nil), CUDA: "Erf(m, a)", CUDAFast: "erf(a)",
			Deriv: slope(func(_, a Value) Value { return a.Mul(a).Neg().Do("exp").Mul(a.Num(2 / math.SqrtPi)) }),
		},
	}
}

// chosenDeriv gives the gradient to the second operand where low is less than high, and otherwise to the first. Beside a
// NaN both get it.
func chosenDeriv(g, low, high Value) (_, _ Value) {
	return g.ZeroIf(low.Below(high)), g.ZeroIf(low.Do("gte", high))
}

// powDeriv has the limits where its formulas give 0·∞: a⁰ does not change with a, nor 0ᵇ with b.
func powDeriv(g, y, a, b Value) (_, _ Value) {
	zero := g.Num(0)
	return g.Mul(b).Mul(a.Do("pow", b.Sub(b.Num(1)))).ZeroIf(b.Equals(zero)),
		g.Mul(y).Mul(a.Do("log")).ZeroIf(a.Equals(zero).Mul(g.b.Cast(b.Do("gte", zero), g.Type)))
}

// hypotDeriv divides by the larger magnitude first, because a/h is lost where h overflows or is subnormal.
func hypotDeriv(g, _, a, b Value) (_, _ Value) {
	absA, absB, zero := a.Do("abs"), b.Do("abs"), g.Num(0)
	larger := absA.Do("max", absB)
	origin := absA.Do("add", absB).Do("eq", zero)
	x, y := a.Div(larger), b.Div(larger)
	h := x.Do("hypot", y)
	slope := func(part Value) Value { return part.Div(h).ZeroIf(part.Equals(zero)).ZeroIf(origin).Mul(g) } // h is NaN beside ∞
	return slope(x), slope(y)
}
