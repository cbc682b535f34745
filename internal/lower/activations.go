package lower

import (
	"math"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

func activation(t dtype.Type, f func(x expr.Value) expr.Value) *expr.Program {
	p, _ := expr.Formula(t, 1, func(x []expr.Value) []expr.Value { return []expr.Value{f(x[0])} })
	return p
}

// ReLU has a slope of 0 at 0. Its gradient reads the result, which the next layer keeps anyway.
func ReLU(t dtype.Type) *expr.Program {
	if !t.IsFloat() {
		var b expr.Builder
		x := b.Input(0, dtype.Operand{Type: t})
		p, _ := b.Finish(x.Do("max", b.Const(x.Operand, 0)))
		return p
	}
	return activation(t, func(x expr.Value) expr.Value { return x.Do("max", x.Num(0)) }).
		WithGradient(func(g, y expr.Value, _ []expr.Value) []expr.Value {
			return []expr.Value{g.ZeroIf(y.Do("lte", y.Num(0)))}
		})
}

// SiLU is x times its sigmoid.
func SiLU(t dtype.Type) *expr.Program {
	return gated(t, func(x expr.Value) (gate, slope expr.Value) {
		gate = x.Do("sigmoid")
		return gate, gate.Mul(x.Num(1).Sub(gate))
	})
}

// GELU is x times the normal distribution's share below it.
func GELU(t dtype.Type) *expr.Program {
	return gated(t, func(x expr.Value) (gate, slope expr.Value) {
		half := x.Num(0.5)
		return x.Mul(x.Num(1 / math.Sqrt2)).Do("erf").Mul(half).Add(half), x.Mul(x).Mul(x.Num(-0.5)).Do("exp").Mul(x.Num(1 / (math.Sqrt2 * math.SqrtPi)))
	})
}

// GELUByTanh takes (1 + tanh u) / 2 for that share, which is the sigmoid of 2u and so needs no subtraction.
func GELUByTanh(t dtype.Type) *expr.Program {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	const cubic = linear * 0.044715
	return gated(t, func(x expr.Value) (gate, slope expr.Value) {
		square := x.Mul(x)
		gate = square.Mul(x.Num(cubic)).Add(x.Num(linear)).Mul(x).Do("sigmoid")
		return gate, gate.Mul(x.Num(1).Sub(gate)).Mul(square.Mul(x.Num(3 * cubic)).Add(x.Num(linear)))
	})
}

// gated is x times a function of it, which comes with its slope.
func gated(t dtype.Type, f func(x expr.Value) (gate, slope expr.Value)) *expr.Program {
	return activation(t, func(x expr.Value) expr.Value {
		gate, _ := f(x)
		return gate.Mul(x)
	}).WithGradient(func(g, _ expr.Value, x []expr.Value) []expr.Value {
		gate, slope := f(x[0])
		return []expr.Value{slope.Mul(x[0]).Add(gate).Mul(g)}
	})
}
