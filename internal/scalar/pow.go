package scalar

import "math"

// wide is a sum of two floats, the second below the first one's last bit. It has about 100 significant bits.
type wide struct{ hi, lo float64 }

func exactSum(a, b float64) wide {
	sum := a + b
	part := sum - a
	return wide{sum, (a - (sum - part)) + (b - part)}
}

func exactProduct(a, b float64) wide {
	product := float64(a * b)
	return wide{product, math.FMA(a, b, -product)}
}

func (a wide) plus(b wide) wide {
	sum := exactSum(a.hi, b.hi)
	return exactSum(sum.hi, sum.lo+(a.lo+b.lo))
}

func (a wide) times(b wide) wide {
	product := exactProduct(a.hi, b.hi)
	return wide{product.hi, math.FMA(a.hi, b.lo, math.FMA(a.lo, b.hi, product.lo))}
}

var (
	ln2       = wide{0x1.62e42fefa39efp-1, math.Ln2 - 0x1.62e42fefa39efp-1}
	twoThirds = wide{0x1.5555555555555p-1, 2.0/3 - 0x1.5555555555555p-1}
)

// Pow returns a to the power b. math.Pow multiplies repeatedly, so that its error grows with b.
func Pow(a, b float64) float64 {
	switch b {
	case 1:
		return a
	case 2:
		return a * a
	}
	return pow(a, b)
}

func pow(a, b float64) float64 {
	switch {
	case a == 0 || math.Abs(a) == 1 || math.IsInf(a, 0) || math.IsNaN(a) || math.IsInf(b, 0) || math.IsNaN(b):
		return math.Pow(a, b)
	case a > 0:
		return wideExp(wideLog(a).times(wide{hi: b}))
	case b != math.Trunc(b):
		return math.NaN()
	case b/2 != math.Trunc(b/2):
		return -pow(-a, b)
	}
	return pow(-a, b)
}

// wideLog splits x into 2^e * m with m between √½ and √2, and sums the series of 2*atanh(s) for s = (m-1)/(m+1).
func wideLog(x float64) wide {
	m, e := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, e = 2*m, e-1
	}
	divisor := exactSum(m, 1)
	s := wide{hi: (m - 1) / divisor.hi}
	s.lo = math.FMA(-s.hi, divisor.lo, math.FMA(-s.hi, divisor.hi, m-1)) / divisor.hi
	square, rest := s.times(s), 0.0
	for _, term := range logTerms {
		rest = math.FMA(rest, square.hi, term)
	}
	series := twoThirds.plus(exactProduct(rest, square.hi)).times(square).plus(wide{hi: 2}).times(s)
	return ln2.times(wide{hi: float64(e)}).plus(series)
}

var (
	logTerms = [...]float64{2. / 27, 2. / 25, 2. / 23, 2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5}
	// expTerms are the inverse factorials from 15 down to 3.
	expTerms = [...]float64{
		1. / 1307674368000, 1. / 87178291200, 1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800,
		1. / 362880, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6,
	}
)

// wideExp is so close before it rounds that a result which a float64 can hold is exact.
func wideExp(x wide) float64 {
	if math.Abs(x.hi) > 750 {
		return Exp64(x.hi)
	}
	n := math.Floor(x.hi*math.Log2E + 0.5)
	r, rest := x.plus(ln2.times(wide{hi: -n})), 0.0
	for _, term := range expTerms {
		rest = math.FMA(rest, r.hi, term)
	}
	sum := r.times(r).times(exactSum(0.5, float64(rest*r.hi))).plus(r).plus(wide{hi: 1})
	return math.Ldexp(sum.hi, int(n))
}
