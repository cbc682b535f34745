package scalar

import (
	"math"
	"math/bits"
)

// TruncDiv returns a/b rounded toward zero.
func TruncDiv[T Float](a, b T) T { return T(math.Trunc(float64(a / b))) }

// The kernels' fallbacks for operands that their fast paths do not cover.
var (
	ExactFloorDiv32  = exactFloorDiv[float32]
	ExactFloorDiv64  = exactFloorDiv[float64]
	ExactRemainder32 = exactRemainder[float32]
	ExactRemainder64 = exactRemainder[float64]
)

// exactFloorDiv is numpy.floor_divide for any operands.
func exactFloorDiv[T Float](a, b T) T {
	if b == 0 {
		return a / b
	}
	mod := T(math.Mod(float64(a), float64(b)))
	q := (a - mod) / b
	if mod != 0 && (mod < 0) != (b < 0) {
		q--
	}
	if q == 0 {
		return T(math.Copysign(0, float64(a/b)))
	}
	whole := Floor(q)
	if q-whole > 0.5 {
		whole++
	}
	return whole
}

// exactRemainder is numpy.remainder for any operands.
func exactRemainder[T Float](a, b T) T {
	mod := T(math.Mod(float64(a), float64(b)))
	switch {
	case mod == 0:
		return T(math.Copysign(0, float64(b)))
	case (mod < 0) != (b < 0):
		return mod + b
	}
	return mod
}

// IntTruncDiv returns q. Each integer division op is a function of a, b and their truncated quotient q.
func IntTruncDiv(_, _, q int64) int64 { return q }

// IntFloorDiv rounds toward -∞.
func IntFloorDiv(a, b, q int64) int64 { return q + opposed(a-q*b, b) }

// IntRemainder has the divisor's sign.
func IntRemainder(a, b, q int64) int64 { return a - q*b + b&opposed(a-q*b, b) }

// opposed returns -1 if r is not zero and has the sign that b lacks, and otherwise 0.
func opposed(r, b int64) int64 { return (r ^ b) & (r | -r) >> 63 }

// Divisor divides by a fixed integer with a multiplication and a shift.
type Divisor struct {
	magic uint64
	shift uint
	sign  int64
}

// NewDivisor prepares division by b, which must not be zero.
//
// With 2^s < |b| <= 2^(s+1), the magic number is 2^(64+s)/|b| rounded up. Its error is below 2^(s+1)/|b|, which is
// too small to change the quotient of a magnitude of at most 2^63.
func NewDivisor(b int64) Divisor {
	d := Divisor{sign: b >> 63}
	if m := uint64(b ^ d.sign - d.sign); m > 1 {
		d.shift = uint(bits.Len64(m-1) - 1)
		q, r := bits.Div64(1<<d.shift, 0, m)
		d.magic = q + min(r, 1)
	}
	return d
}

// Quotient returns a divided by the divisor, rounded toward zero.
func (d Divisor) Quotient(a int64) int64 {
	sign := a >> 63
	q := uint64(a ^ sign - sign)
	if d.magic != 0 {
		q, _ = bits.Mul64(q, d.magic)
		q >>= d.shift & 63
	}
	sign ^= d.sign
	return int64(q) ^ sign - sign
}
