package scalar

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

const samples = 300000

// anyFloat draws every magnitude, and moderate values more often.
func anyFloat[T Float](r *rand.Rand) T {
	if r.IntN(2) == 0 {
		return T(r.NormFloat64() * math.Pow(10, float64(r.IntN(6)-3)))
	}
	if _, single := any(T(0)).(float32); single {
		return T(math.Float32frombits(r.Uint32()))
	}
	return T(math.Float64frombits(r.Uint64()))
}

func sameBits[T Float](a, b T) bool {
	return math.Float64bits(float64(a)) == math.Float64bits(float64(b)) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
}

// ulp returns the spacing of T at x.
func ulp[T Float](x float64) float64 {
	_, exponent := math.Frexp(x)
	if _, single := any(T(0)).(float32); single {
		return math.Ldexp(1, max(exponent-24, -149))
	}
	return math.Ldexp(1, max(exponent-53, -1074))
}

func checkFastPath[T Float](t *testing.T, fast, exact func(a, b T) T) {
	t.Helper()
	r := rand.New(rand.NewPCG(1, 1))
	for i := range samples {
		a, b := anyFloat[T](r), anyFloat[T](r)
		if i%2 == 0 { // at or beside a whole multiple, with quotients on both sides of the fast path's limit
			a = T(math.Round(math.Ldexp(r.NormFloat64(), r.IntN(56))))*b + T(r.IntN(3)-1)*T(ulp[T](float64(b)))
		}
		if got, want := fast(a, b), exact(a, b); !sameBits(got, want) {
			t.Fatalf("%x and %x give %x, want %x", a, b, got, want)
		}
	}
}

func TestFastPathsAreExact(t *testing.T) {
	checkFastPath(t, FloorDiv32, ExactFloorDiv32)
	checkFastPath(t, FloorDiv64, ExactFloorDiv64)
	checkFastPath(t, Remainder32, ExactRemainder32)
	checkFastPath(t, Remainder64, ExactRemainder64)
	checkFastPath(t, Hypot32, ExactHypot32)
	checkFastPath(t, Hypot64, ExactHypot64)
}

func checkHypot[T Float](t *testing.T, hypot func(a, b T) T) {
	r, worst := rand.New(rand.NewPCG(2, 2)), 0.0
	exact := func(x T) *big.Float { return big.NewFloat(float64(x)).SetPrec(200) }
	for range samples / 3 {
		a := anyFloat[T](r)
		b := a * T(r.NormFloat64())
		if a == 0 || !(math.Hypot(float64(a), float64(b)) < math.MaxFloat64) {
			continue
		}
		x, y := exact(a), exact(b)
		want := x.Sqrt(x.Add(x.Mul(x, x), y.Mul(y, y)))
		rounded, _ := want.Float64()
		if math.IsInf(float64(T(rounded)), 0) {
			continue
		}
		off, _ := want.Quo(want.Sub(want, exact(hypot(a, b))), big.NewFloat(ulp[T](rounded))).Float64()
		worst = max(worst, math.Abs(off))
	}
	if t.Logf("%T: %.3f ulp", T(0), worst); worst >= 1 {
		t.Error("too far")
	}
}

func TestHypotIsWithinOneULPOfTheTrueValue(t *testing.T) {
	checkHypot(t, Hypot32)
	checkHypot(t, Hypot64)
}

func checkFunction[T Float](t *testing.T, name string, f func(T) T, reference func(float64) float64, limit float64) {
	r, worst := rand.New(rand.NewPCG(3, 3)), 0.0
	specials := []T{0, T(math.Copysign(0, -1)), T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN()), 1, -1, 88.7, -103, 700, -740}
	for i := range samples {
		x := anyFloat[T](r)
		if i < len(specials) {
			x = specials[i]
		}
		got, want := f(x), reference(float64(x))
		if rounded := float64(T(want)); want == 0 || math.IsNaN(want) || math.IsInf(rounded, 0) {
			if !sameBits(got, T(want)) {
				t.Errorf("%s(%v) = %v, want %v", name, x, got, want)
			}
			continue
		}
		worst = max(worst, math.Abs(float64(got)-want)/ulp[T](want))
	}
	if t.Logf("%s on %T: %.2f ulp", name, T(0), worst); !(worst <= limit) {
		t.Errorf("%s is over its limit of %v", name, limit)
	}
}

// The references avoid two flaws of package math on amd64: Exp overflows a little early, and Log is wrong on
// subnormals.
func referenceExp(x float64) float64 {
	if x > 709 {
		return math.Exp(x/2) * math.Exp(x/2)
	}
	return math.Exp(x)
}

func referenceLog(x float64) float64 {
	if x > 0 && x < 0x1p-1000 {
		return math.Log(x*0x1p100) - 100*math.Ln2
	}
	return math.Log(x)
}

func referenceSigmoid(x float64) float64 {
	if x < 0 {
		return math.Exp(x) / (1 + math.Exp(x))
	}
	return 1 / (1 + math.Exp(-x))
}

// The float64 limits include the reference's own error.
func TestTranscendentals(t *testing.T) {
	checkFunction(t, "exp", Exp32, referenceExp, 2)
	checkFunction(t, "exp", Exp64, referenceExp, 2)
	checkFunction(t, "log", Log32, referenceLog, 2)
	checkFunction(t, "log", Log64, referenceLog, 2)
	checkFunction(t, "tanh", Tanh32, math.Tanh, 4)
	checkFunction(t, "tanh", Tanh64, math.Tanh, 4)
	checkFunction(t, "sigmoid", Sigmoid32, referenceSigmoid, 4)
	checkFunction(t, "sigmoid", Sigmoid64, referenceSigmoid, 4)
	checkFunction(t, "log2", Log2, func(x float64) float64 { return referenceLog(x) / math.Ln2 }, 4)
	checkFunction(t, "softplus", Softplus, func(x float64) float64 {
		if x > 40 {
			return x
		}
		return math.Log1p(math.Exp(x))
	}, 4)
}

func TestIntegerDivision(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	values := []int64{math.MinInt64, math.MinInt64 + 1, math.MaxInt64, 0}
	for shift := range 63 {
		values = append(values, 1<<shift, 1<<shift-1, 1<<shift+1, -1<<shift, -1<<shift-1, int64(r.Uint64())>>shift)
	}
	for _, b := range values {
		if b == 0 {
			continue
		}
		divisor := NewDivisor(b)
		for _, a := range values {
			q := divisor.Quotient(a)
			floor, remainder := a/b, a%b
			if remainder != 0 && (remainder < 0) != (b < 0) {
				floor, remainder = floor-1, remainder+b
			}
			if q != a/b || IntFloorDiv(a, b, q) != floor || IntRemainder(a, b, q) != remainder {
				t.Fatalf("%d and %d give %d, %d and %d", a, b, q, IntFloorDiv(a, b, q), IntRemainder(a, b, q))
			}
		}
	}
}
