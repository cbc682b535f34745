package graph

import (
	"math"
	"math/big"
	"sync"
)

// precise is a number of 192 bits or more, with functions summed from their series. It is the reference for accuracy.
type precise struct{ *big.Float }

func exactly(f float64) precise { return precise{big.NewFloat(f).SetPrec(192)} }

func (a precise) add(b precise) precise { return precise{new(big.Float).Add(a.Float, b.Float)} }
func (a precise) sub(b precise) precise { return precise{new(big.Float).Sub(a.Float, b.Float)} }
func (a precise) mul(b precise) precise { return precise{new(big.Float).Mul(a.Float, b.Float)} }
func (a precise) div(b precise) precise { return precise{new(big.Float).Quo(a.Float, b.Float)} }
func (a precise) neg() precise          { return precise{new(big.Float).Neg(a.Float)} }
func (a precise) sqrt() precise         { return precise{new(big.Float).Sqrt(a.Float)} }
func (a precise) scaled(n int) precise  { return precise{new(big.Float).SetMantExp(a.Float, n)} }

func (a precise) rounded() float64 {
	f, _ := a.Float64()
	return f
}

var preciseOne = exactly(1)

// series adds terms until they no longer count. next gets each term and its index, from 1.
func series(first precise, next func(term precise, i float64) precise) precise {
	sum := first
	for term, i := first, 1.0; term.Sign() != 0 && term.MantExp(nil) > sum.MantExp(nil)-int(sum.Prec()); i++ {
		term = next(term, i)
		sum = sum.add(term)
	}
	return sum
}

// arc is atanh for a sign of 1, and atan for -1.
func (a precise) arc(sign float64) precise {
	square := a.mul(a)
	return series(a, func(term precise, i float64) precise {
		return term.mul(square).mul(exactly(sign * (2*i - 1))).div(exactly(2*i + 1))
	})
}

var (
	preciseLn2 = sync.OnceValue(func() precise { return preciseOne.div(exactly(3)).arc(1).scaled(1) })
	precisePi  = sync.OnceValue(func() precise {
		one := precise{big.NewFloat(1).SetPrec(1400)}
		return one.div(exactly(5)).arc(-1).scaled(4).sub(one.div(exactly(239)).arc(-1).scaled(2))
	})
)

func (a precise) expm1() precise {
	if math.Abs(a.rounded()) > 0.5 {
		return a.exp().sub(preciseOne)
	}
	return series(a, func(term precise, i float64) precise { return term.mul(a).div(exactly(i + 1)) })
}

// exp stops at sizes that no float has.
func (a precise) exp() precise {
	n := math.Round(a.rounded() / math.Ln2)
	if math.Abs(n) > 2000 {
		return preciseOne.scaled(int(math.Copysign(2000, n)))
	}
	return a.sub(preciseLn2().mul(exactly(n))).expm1().add(preciseOne).scaled(int(n))
}

func (a precise) log1p() precise {
	if math.Abs(a.rounded()) > 0.5 {
		return a.add(preciseOne).log()
	}
	return a.div(a.add(exactly(2))).arc(1).scaled(1)
}

func (a precise) log() precise {
	n := a.mul(exactly(0.7)).MantExp(nil)
	return a.scaled(-n).sub(preciseOne).log1p().add(preciseLn2().mul(exactly(float64(n))))
}

func (a precise) sin() precise {
	halfTurns, _ := a.div(precisePi()).add(exactly(math.Copysign(0.5, a.rounded()))).Int(nil)
	rest := a.sub(precisePi().mul(precise{new(big.Float).SetInt(halfTurns)}))
	if rest.SetPrec(192); halfTurns.Bit(0) == 1 {
		rest = rest.neg()
	}
	square := rest.mul(rest)
	return series(rest, func(term precise, i float64) precise { return term.mul(square).div(exactly(-2 * i * (2*i + 1))) })
}

func (a precise) atan() precise {
	if math.Abs(a.rounded()) < 0.25 {
		return a.arc(-1)
	}
	return a.div(a.mul(a).add(preciseOne).sqrt().add(preciseOne)).atan().scaled(1)
}

func (a precise) atan2(x precise) precise {
	turn := precisePi().mul(exactly(math.Copysign(1, a.rounded())))
	switch x.Sign() {
	case 0:
		return turn.scaled(-1)
	case -1:
		return a.div(x).atan().add(turn)
	}
	return a.div(x).atan()
}

func (a precise) erf() precise {
	if math.Abs(a.rounded()) > 9 {
		return exactly(float64(a.Sign()))
	}
	twice := a.mul(a).scaled(1)
	sum := series(a, func(term precise, i float64) precise { return term.mul(twice).div(exactly(2*i + 1)) })
	return sum.scaled(1).mul(a.mul(a).neg().exp()).div(precisePi().sqrt())
}

// erfc has a continued fraction where the difference would cancel.
func (a precise) erfc() precise {
	if a.rounded() < 6 {
		return preciseOne.sub(a.erf())
	}
	rest := a
	for i := 100.0; i > 0; i-- {
		rest = a.add(exactly(i / 2).div(rest))
	}
	return a.mul(a).neg().exp().div(rest).div(precisePi().sqrt())
}

// erfinv takes steps of Newton's method.
func (a precise) erfinv() precise {
	y := exactly(math.Erfinv(a.rounded()))
	for range 3 {
		y = y.sub(y.erf().sub(a).mul(y.mul(y).exp()).mul(precisePi().sqrt()).scaled(-1))
	}
	return y
}

// lgamma has Stirling's series, from 200 on.
func (a precise) lgamma() precise {
	steps := preciseOne
	for ; a.rounded() < 200; a = a.add(preciseOne) {
		steps = steps.mul(a)
	}
	sum, power := a.sub(exactly(0.5)).mul(a.log()).sub(a).add(precisePi().scaled(1).div(steps.mul(steps)).log().scaled(-1)), a
	for _, divisor := range []float64{12, -360, 1260, -1680, 1188} {
		sum, power = sum.add(preciseOne.div(power.mul(exactly(divisor)))), power.mul(a).mul(a)
	}
	return sum
}
