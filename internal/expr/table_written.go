package expr

import (
	"math"

	"github.com/gorgems/gorgems/internal/dtype"
)

func written(operands int, as func(x []Value) Value) *Written {
	return &Written{Operands: operands, As: as}
}

// writtenRows has the arithmetic and the activations that are written in other rows. Their gradients are PyTorch's.
func writtenRows() []*Op {
	const seluAlpha, seluScale = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946
	ramp := func(a Value) Value { return a.Add(a.Num(3)).Do("clamp", a.Num(0), a.Num(6)) }
	return []*Op{
		{
			Name: "power", Takes: Numbers, Written: written(2, floatsOr("pow", "int_pow")), Deriv: partials(powDeriv),
		}, {
			Name: "maximum", Takes: Everything, Written: written(2, boolsOr("or", "max")),
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return sharedDeriv(g, a, b) }),
		}, {
			Name: "minimum", Takes: Everything, Written: written(2, boolsOr("and", "min")),
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return sharedDeriv(g, b, a) }),
		}, {
			Name: "fmod", Takes: Numbers, Written: written(2, fmod),
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) { return g, a.Do("trunc_div", b).Neg().Mul(g) }),
		}, {
			Name: "clamp", Takes: Numbers, Written: written(3, func(x []Value) Value { return x[0].Do("max", x[1]).Do("min", x[2]) }),
			Deriv: func(g, _ Value, x []Value) []Value {
				a, low, high := x[0], x[1], x[2]
				return []Value{
					g.onlyIf(a.Do("gte", low)).onlyIf(a.Do("lte", high)), g.onlyIf(a.Below(low)).onlyIf(low.Below(high)),
					g.onlyIf(high.Below(a).Do("max", high.Below(low))),
				}
			},
		}, {
			Name: "lerp", Written: written(3, lerp),
			Deriv: func(g, _ Value, x []Value) []Value {
				return []Value{g.Num(1).Sub(x[2]).Mul(g), x[2].Mul(g), x[1].Sub(x[0]).Mul(g)}
			},
		}, {
			Name: "nan_to_num", Written: written(4, func(x []Value) Value { // and then what stands for NaN, ∞ and -∞
				infinity := x[0].Num(math.Inf(1))
				return x[0].Do("is_nan").Pick(x[1], x[0].Do("eq", infinity).Pick(x[2], x[0].Do("eq", infinity.Neg()).Pick(x[3], x[0])))
			}),
			Deriv: func(g, _ Value, x []Value) []Value { return []Value{g.onlyIf(x[0].Do("is_finite"))} },
		}, {
			Name: "log_add_exp", Written: written(2, func(x []Value) Value {
				gap := x[0].Sub(x[1]).ZeroIf(x[0].Equals(x[1])) // which is NaN for two infinities
				return x[0].Do("max", x[1]).Add(gap.Do("abs").Neg().Do("softplus"))
			}),
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) {
				return a.Sub(b).Do("sigmoid").Mul(g), b.Sub(a).Do("sigmoid").Mul(g)
			}),
		}, {
			Name: "xlogy", Written: written(2, func(x []Value) Value {
				return x[0].Mul(x[1].Do("log")).ZeroIf(x[0].Equals(x[0].Num(0)).ZeroIf(x[1].Do("is_nan")))
			}),
			Deriv: partials(func(g, _, a, b Value) (_, _ Value) {
				zero := g.Num(0)
				return g.Do("xlogy", b).ZeroIf(a.Equals(zero).onlyIf(b.Do("lte", zero))), g.Mul(a).Div(b)
			}),
		}, {
			Name: "selu", Written: written(1, func(x []Value) Value { return x[0].Do("elu", x[0].Num(seluAlpha)).Mul(x[0].Num(seluScale)) }),
			Deriv: slope(func(_, a Value) Value { return eluSlope(a, a.Num(seluAlpha)).Mul(a.Num(seluScale)) }),
		}, {
			Name: "hard_sigmoid", Written: written(1, func(x []Value) Value { return ramp(x[0]).Div(x[0].Num(6)) }),
			Deriv: func(g, _ Value, x []Value) []Value {
				return []Value{g.Div(g.Num(6)).onlyIf(x[0].Do("abs").Below(g.Num(3)))}
			},
		}, {
			Name: "hard_swish", Written: written(1, func(x []Value) Value { return ramp(x[0]).Mul(x[0]).Div(x[0].Num(6)) }),
			Deriv: func(g, _ Value, x []Value) []Value {
				rise := x[0].Div(g.Num(3)).Sub(g.Num(0.5)).onlyIf(x[0].Below(g.Num(3)))
				return []Value{rise.Add(g.Num(1)).Mul(g).ZeroIf(x[0].Do("lte", g.Num(-3)))}
			},
		}, {
			Name: "log_sigmoid", Written: written(1, func(x []Value) Value { return x[0].Neg().Do("softplus").Neg() }),
			Deriv: slope(func(_, a Value) Value { return a.Neg().Do("sigmoid") }),
		},
	}
}

func floatsOr(ofFloats, ofOthers string) func(x []Value) Value {
	return func(x []Value) Value {
		if x[0].Type.IsFloat() {
			return x[0].Do(ofFloats, x[1])
		}
		return x[0].Do(ofOthers, x[1])
	}
}

func boolsOr(ofBools, ofOthers string) func(x []Value) Value {
	return func(x []Value) Value {
		if x[0].Type == dtype.Bool {
			return x[0].Do(ofBools, x[1])
		}
		return x[0].Do(ofOthers, x[1])
	}
}

// sharedDeriv is chosenDeriv, but gives each operand half where they tie.
func sharedDeriv(g, low, high Value) (_, _ Value) {
	share := g.Num(1).Sub(low.Equals(high).Mul(g.Num(0.5))).Mul(g)
	return share.ZeroIf(low.Below(high)), share.ZeroIf(high.Below(low))
}

func fmod(x []Value) Value {
	a, b := x[0], x[1]
	if a.Type.IsInt() {
		return a.Sub(a.Do("trunc_div", b).Mul(b))
	}
	return a.Do("abs").Do("remainder", b.Do("abs")).Do("copysign", a)
}

// lerp starts from the nearer end, and so gives each end exactly.
func lerp(x []Value) Value {
	near := x[2].Do("abs").Below(x[2].Num(0.5))
	far := near.Num(1).Sub(near)
	return x[2].Sub(far).Mul(x[1].Sub(x[0])).Add(x[0].ZeroIf(far).Add(x[1].ZeroIf(near)))
}

// eluSlope takes no exponential that could overflow, since the slope's own gradient would then be NaN.
func eluSlope(a, alpha Value) Value {
	return a.Do("lte", a.Num(0)).Pick(a.Do("min", a.Num(0)).Do("exp").Mul(alpha), a.Num(1))
}

// onlyIf is v where cond holds, and 0 elsewhere.
func (v Value) onlyIf(cond Value) Value { return v.ZeroIf(v.Num(1).Sub(v.b.Cast(cond, v.Type))) }

// allBits returns true, or the integer whose bits are all set.
func (v Value) allBits() Value {
	if v.Type == dtype.Bool {
		return v.Num(1)
	}
	return v.Num(-1)
}

// largest returns the largest finite float of v's type.
func (v Value) largest() Value { return v.Num(v.Type.Largest()) }
