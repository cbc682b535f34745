package scalar

import "math"

// These are the functions that package math lacks, or that it gives with more than a few ulp of error somewhere.

// Same returns a.
func Same(a int64) int64 { return a }

// Round takes a tie to the even neighbour.
func Round[T Float](a T) T { return T(math.RoundToEven(float64(a))) }

// Trunc rounds toward zero.
func Trunc[T Float](a T) T { return T(math.Trunc(float64(a))) }

// Copysign returns |a| with the sign bit of b.
func Copysign[T Float](a, b T) T { return T(math.Copysign(float64(a), float64(b))) }

// Tan returns the tangent.
func Tan(x float64) float64 { return Sin(x) / Cos(x) }

// Asin returns the inverse sine.
func Asin(x float64) float64 { return math.Atan2(x, math.Sqrt(math.FMA(-x, x, 1))) }

// Acos returns the inverse cosine.
func Acos(x float64) float64 { return math.Atan2(math.Sqrt(math.FMA(-x, x, 1)), x) }

// Atan2 keeps y's sign where the quotient vanishes.
func Atan2(y, x float64) float64 { return math.Copysign(math.Atan2(math.Abs(y), x), y) }

// Sinh overflows only where its result does.
func Sinh(x float64) float64 {
	if math.Abs(x) > 20 {
		return math.Copysign(Cosh(x), x)
	}
	grown := math.Expm1(math.Abs(x))
	return math.Copysign((grown+grown/(grown+1))/2, x)
}

// Cosh overflows only where its result does.
func Cosh(x float64) float64 {
	if x = math.Abs(x); x > 700 {
		return wideExp(wide{hi: min(x, 800)}.plus(wide{-ln2.hi, -ln2.lo}))
	}
	power := Exp64(x)
	return (power + 1/power) / 2
}

// Exp2 returns 2ˣ.
func Exp2(x float64) float64 { return pow(2, max(min(x, 2000), -2000)) }

// Prelu is x above 0, and otherwise its product with a slope.
func Prelu[T Float](x, slope T) T { return pick(x > 0, x, x*slope) }

// Elu is x above 0, and otherwise alpha times one less than its exponential.
func Elu(x, alpha float64) float64 {
	if x > 0 {
		return x
	}
	return math.Expm1(x) * alpha
}

// Log10 is exact on powers of ten.
func Log10(x float64) float64 {
	if !(x > 0 && x <= math.MaxFloat64) {
		return math.Log(x)
	}
	const log10e = 0x1.bcb7b1526e50ep-2
	y := wideLog(x).times(wide{log10e, math.Log10E - log10e})
	return y.hi + y.lo
}

// Logit returns log(x / (1 - x)), which would cancel near 1/2.
func Logit(x float64) float64 {
	if x > 0.25 && x < 0.75 {
		return 2 * math.Atanh(2*x-1)
	}
	return Log64(x / (1 - x))
}

// Erfinv takes one step of Newton's method from package math's.
func Erfinv(x float64) float64 {
	size := math.Abs(x)
	y := math.Erfinv(size)
	if !(size < 1) {
		return math.Copysign(y, x)
	}
	excess := math.Erf(y) - size
	if size > 0.5 {
		excess = 1 - size - math.Erfc(y)
	}
	return math.Copysign(y-excess*(math.SqrtPi/2)*math.Exp(y*y), x)
}

// Lgamma returns log |Γ(x)|.
func Lgamma(x float64) float64 {
	if math.IsInf(x, 0) {
		return math.Inf(1)
	}
	if math.Abs(x) < 0x1p-70 {
		return -Log64(math.Abs(x))
	}
	if part := x - math.Floor(x); x > 0 && x < 2 && part > 0.1 && part < 0.25 { // where package math is 20 ulp off
		return Log64(math.Gamma(x))
	}
	y, _ := math.Lgamma(x)
	return y
}

// asymptotic is where the series of the polygamma functions have converged.
const asymptotic = 12

// bernoulli has the numbers B₂ to B₁₄.
var bernoulli = [...]float64{1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6}

// Digamma returns the derivative of Lgamma. It is NaN at the negative integers.
func Digamma(x float64) float64 {
	if x < 0 {
		part := x - math.Round(x)
		if part == 0 {
			return math.NaN()
		}
		return Digamma(1-x) - math.Pi/Tan(math.Pi*part)
	}
	steps := 0.0
	if x < asymptotic {
		steps = math.Ceil(asymptotic - x)
	}
	far, series := x+steps, 0.0
	for i := len(bernoulli); i > 0; i-- {
		series = (series + bernoulli[i-1]/float64(2*i)) / (far * far)
	}
	for series += 0.5 / far; steps > 0; steps-- {
		series += 1 / pick(steps == 1, x, x+(steps-1)) // which keeps the sign of a zero
	}
	return Log64(far) - series
}

// Trigamma returns the derivative of Digamma.
func Trigamma(x float64) float64 {
	if x < 0 {
		return Square(math.Pi/Sin(math.Pi*(x-math.Round(x)))) - Trigamma(1-x)
	}
	sum, series := 0.0, 0.0
	for ; x < asymptotic; x++ {
		sum += 1 / (x * x)
	}
	for i := len(bernoulli); i > 0; i-- {
		series = (series + bernoulli[i-1]) / (x * x)
	}
	return sum + (1+0.5/x+series)/x
}

// The vector kernels of float32 leave some operands to these.

// ExactPowOf32 is Pow.
func ExactPowOf32(a, b float32) float32 { return float32(Pow(float64(a), float64(b))) }

// ExactAtan2Of32 is Atan2.
func ExactAtan2Of32(y, x float32) float32 { return float32(Atan2(float64(y), float64(x))) }

// ExactSinOf32 is Sin.
func ExactSinOf32(x float32) float32 { return float32(Sin(float64(x))) }

// ExactCosOf32 is Cos.
func ExactCosOf32(x float32) float32 { return float32(Cos(float64(x))) }

// ExactTanOf32 is Tan.
func ExactTanOf32(x float32) float32 { return float32(Tan(float64(x))) }

// ExactErfinvOf32 is Erfinv.
func ExactErfinvOf32(x float32) float32 { return float32(Erfinv(float64(x))) }

// ExactLgammaOf32 is Lgamma.
func ExactLgammaOf32(x float32) float32 { return float32(Lgamma(float64(x))) }

// ExactDigammaOf32 is Digamma.
func ExactDigammaOf32(x float32) float32 { return float32(Digamma(float64(x))) }
