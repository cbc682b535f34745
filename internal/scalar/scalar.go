// Package scalar defines each op on one element. It is the portable twin of the assembly and of the CUDA kernels.
package scalar

import "math"

// Float is a type that floating-point arithmetic is done in.
type Float interface{ float32 | float64 }

// Number is a type that the op table gives functions for. Narrower integers are widened to int64 and wrap back.
type Number interface{ Float | int64 }

// Add returns a + b.
func Add[T Number](a, b T) T { return a + b }

// Sub returns a - b.
func Sub[T Number](a, b T) T { return a - b }

// Mul returns a * b.
func Mul[T Number](a, b T) T { return a * b }

// Div returns a / b.
func Div[T Float](a, b T) T { return a / b }

// Min returns a unless b is less or a NaN.
func Min[T Number](a, b T) T { return pick(b < a || b != b, b, a) }

// Max returns a unless b is greater or a NaN.
func Max[T Number](a, b T) T { return pick(a < b || b != b, b, a) }

// ZeroIf returns b if a is zero, and otherwise zero.
func ZeroIf[T Number](a, b T) T { return pick(a == 0, b, 0) }

// Lt returns a < b.
func Lt[T Number](a, b T) bool { return a < b }

// Lte returns a <= b.
func Lte[T Number](a, b T) bool { return a <= b }

// Gt returns a > b.
func Gt[T Number](a, b T) bool { return a > b }

// Gte returns a >= b.
func Gte[T Number](a, b T) bool { return a >= b }

// Eq returns a == b.
func Eq[T Number](a, b T) bool { return a == b }

// Ne returns a != b.
func Ne[T Number](a, b T) bool { return a != b }

// Neg returns -a.
func Neg[T Number](a T) T { return -a }

// Square returns a².
func Square[T Number](a T) T { return a * a }

// Cube returns a³.
func Cube[T Number](a T) T { return a * a * a }

// Sign returns -1 or 1, or a itself if it is zero or a NaN.
func Sign[T Number](a T) T { return pick(a < 0, -1, pick(a > 0, 1, a)) }

// SignBit returns -1 or 1 by a's sign bit. A NaN gives 1, since its sign differs between devices.
func SignBit[T Float](a T) T { return pick[T](a == a && math.Signbit(float64(a)), -1, 1) }

// Abs returns |a|.
func Abs[T Float](a T) T { return T(math.Abs(float64(a))) }

// IntAbs returns |a|.
func IntAbs(a int64) int64 { return max(a, -a) }

// Floor rounds toward -∞.
func Floor[T Float](a T) T { return T(math.Floor(float64(a))) }

// Ceil rounds toward +∞.
func Ceil[T Float](a T) T { return T(math.Ceil(float64(a))) }

// Sqrt returns the correctly rounded root.
func Sqrt[T Float](a T) T { return T(math.Sqrt(float64(a))) }

// Inverse returns 1/a.
func Inverse[T Float](a T) T { return 1 / a }

// InverseSqrt returns 1/√a.
func InverseSqrt[T Float](a T) T { return 1 / Sqrt(a) }

// Log2 is exact on powers of two, and unlike math.Log2 keeps its accuracy just above 1.
func Log2(a float64) float64 {
	frac, exp := math.Frexp(a)
	if frac < math.Sqrt2/2 {
		frac, exp = frac*2, exp-1
	}
	return float64(exp) + float64(Log64(frac)*math.Log2E)
}

// Softplus returns log(1 + exp(a)) without overflow.
func Softplus(a float64) float64 { return max(a, 0) + math.Log1p(Exp64(-math.Abs(a))) }

func pick[T Number](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// residual returns a - b*c as a fused multiply-add would. For float32 that holds where the kernels use it: there the
// float64 result is exact, or is a plain sum, which can be rounded twice without harm.
func residual[T Float](a, b, c T) T { return T(math.FMA(-float64(b), float64(c), float64(a))) }
