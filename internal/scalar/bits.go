package scalar

// And returns a & b.
func And(a, b int64) int64 { return a & b }

// Or returns a | b.
func Or(a, b int64) int64 { return a | b }

// Xor returns a ^ b.
func Xor(a, b int64) int64 { return a ^ b }

// ShiftLeft takes a negative count for one that shifts every bit out.
func ShiftLeft(a, b int64) int64 { return a << uint64(b) }

// ShiftRight keeps the sign, and takes a negative count as ShiftLeft does.
func ShiftRight(a, b int64) int64 { return a >> uint64(b) }

// IntPow wraps, and rounds the result of a negative power toward zero. That of 0 is 0.
func IntPow(a, b int64) int64 {
	if b < 0 && a != 1 && a != -1 {
		return 0
	}
	power := int64(1)
	for bits := uint64(b); bits > 0; bits, a = bits>>1, a*a {
		if bits&1 == 1 {
			power *= a
		}
	}
	return power
}
