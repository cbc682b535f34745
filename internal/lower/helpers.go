package lower

import (
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// CrossEntropyOfLogits is the binary cross-entropy of sigmoid(x) and a target t, from x and t: softplus(-|x|), plus |x|
// times the target's share of the unlikely class.
func CrossEntropyOfLogits(t dtype.Type) *expr.Program {
	p, _ := expr.Formula(t, 2, func(v []expr.Value) []expr.Value {
		x, target, zero := v[0], v[1], v[0].Num(0)
		size, share := x.Do("abs"), x.Do("lt", zero).Pick(target, x.Num(1).Sub(target))
		return []expr.Value{size.Neg().Do("softplus").Add(share.Mul(size).ZeroIf(share.Equals(zero)))}
	})
	return p.WithGradient(func(g, _ expr.Value, v []expr.Value) []expr.Value {
		return []expr.Value{v[0].Do("sigmoid").Sub(v[1]).Mul(g), v[0].Neg().Mul(g)}
	})
}

// CrossEntropyOfProbabilities is the binary cross-entropy of a probability and a target. It has PyTorch's bounds, which
// keep it and its gradient finite at 0 and 1.
func CrossEntropyOfProbabilities(t dtype.Type) *expr.Program {
	const leastLog, leastVariance = -100, 1e-12
	logs := func(p expr.Value) (_, _ expr.Value) { return p.Do("log"), p.Neg().Do("log1p") }
	program, _ := expr.Formula(t, 2, func(v []expr.Value) []expr.Value {
		ofOne, ofZero := logs(v[0])
		target, least := v[1], v[0].Num(leastLog)
		return []expr.Value{target.Sub(target.Num(1)).Mul(ofZero.Do("max", least)).Sub(target.Mul(ofOne.Do("max", least)))}
	})
	return program.WithGradient(func(g, _ expr.Value, v []expr.Value) []expr.Value {
		p := v[0]
		ofOne, ofZero := logs(p)
		variance := p.Num(1).Sub(p).Mul(p).Do("max", p.Num(leastVariance))
		return []expr.Value{p.Sub(v[1]).Div(variance).Mul(g), ofZero.Sub(ofOne).Mul(g)}
	})
}

// RootOfNorm is the p-th root of a sum of powers. Its gradient at 0 is 0, as the norm's is in PyTorch.
func RootOfNorm(t dtype.Type, p float64) *expr.Program {
	root := func(sum expr.Value) expr.Value {
		if p == 2 {
			return sum.Do("sqrt")
		}
		return sum.Do("pow", sum.Num(1/p))
	}
	program, _ := expr.Formula(t, 1, func(v []expr.Value) []expr.Value { return []expr.Value{root(v[0])} })
	return program.WithGradient(func(g, _ expr.Value, v []expr.Value) []expr.Value {
		origin := v[0].Equals(g.Num(0))
		sum := v[0].Add(origin) // which keeps the next gradient finite too
		return []expr.Value{g.Div(root(sum).Do("pow", sum.Num(p-1)).Mul(sum.Num(p))).ZeroIf(origin)}
	})
}

// PowerOfNorm is |x|ᵖ.
func PowerOfNorm(t dtype.Type, p float64) *expr.Program {
	program, _ := expr.Formula(t, 1, func(v []expr.Value) []expr.Value {
		if p == 2 {
			return []expr.Value{v[0].Do("square")}
		}
		return []expr.Value{v[0].Do("abs").Do("pow", v[0].Num(p))}
	})
	return program
}
