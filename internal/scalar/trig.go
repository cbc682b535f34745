package scalar

import (
	"math"
	"math/big"
	"sync"
)

// Package math loses bits of the argument near the multiples of π/2, so it gets only what is left of them here.

// Sin returns the sine.
func Sin(x float64) float64 { return sine(x, 0) }

// Cos returns the cosine.
func Cos(x float64) float64 { return sine(x, 1) }

// sine returns that of x and so many quarter turns.
func sine(x float64, quarters int64) float64 {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return math.NaN()
	}
	turns, rest := quarterTurns(x)
	switch (turns + quarters) & 3 {
	case 0:
		return math.Sin(rest)
	case 1:
		return math.Cos(rest)
	case 2:
		return -math.Sin(rest)
	}
	return -math.Cos(rest)
}

// quarterTurns returns the last bits of the nearest multiple of π/2, and what is left of x.
func quarterTurns(x float64) (turns int64, rest float64) {
	const first, second, third = 0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110 // add up to π/2
	switch size := math.Abs(x); {
	case size < math.Pi/4:
		return 0, x
	case size < 1<<40:
		n := math.RoundToEven(x * (2 / math.Pi))
		left := exactProduct(-n, second).plus(wide{hi: math.FMA(-n, first, x)}) // the last is exact
		return int64(n), left.hi + math.FMA(-n, third, left.lo)
	}
	quotient := new(big.Float).Quo(big.NewFloat(x), halfPi())
	n, _ := new(big.Float).Add(quotient, big.NewFloat(math.Copysign(0.5, x))).Int(nil)
	rest, _ = quotient.Mul(quotient.Sub(quotient, new(big.Float).SetInt(n)), halfPi()).Float64()
	return n.And(n, big.NewInt(3)).Int64(), rest
}

// halfPi has enough bits for the largest float64. It comes from the Gauss–Legendre iteration.
var halfPi = sync.OnceValue(func() *big.Float {
	number := func(f float64) *big.Float { return big.NewFloat(f).SetPrec(1280) }
	a, b, sum := number(1), number(0).Sqrt(number(0.5)), number(0.25)
	for i := range 10 {
		mean := number(0).Add(a, b)
		mean.SetMantExp(mean, -1)
		b.Sqrt(b.Mul(a, b))
		gap := a.Sub(a, mean)
		sum.Sub(sum, gap.SetMantExp(gap.Mul(gap, gap), i))
		a = mean
	}
	return a.SetMantExp(a.Quo(a.Mul(a, b), sum), -1)
})
