package dtype

// Strength says how much an operand counts in promotion.
type Strength uint8

// A weaker operand can raise the category of a stronger one, but not its width.
const (
	Literal Strength = iota // a number written in an expression
	Scalar                  // a rank-0 operand
	Tensor                  // an operand of rank 1 or more
)

// StrengthOf returns the strength of an operand of the given rank.
func StrengthOf(rank int) Strength {
	if rank == 0 {
		return Scalar
	}
	return Tensor
}

// Operand is what promotion needs to know of a value.
type Operand struct {
	Type     Type
	Strength Strength
}

func (t Type) category() int {
	switch {
	case t.IsFloat():
		return 2
	case t.IsInt():
		return 1
	}
	return 0
}

// Holds reports whether a result of type r may be narrowed into t: its category is no higher.
func (t Type) Holds(r Type) bool { return r.category() <= t.category() }

// Join returns the narrowest type that a and b both promote to.
func Join(a, b Type) Type {
	lo, hi := min(a, b), max(a, b)
	switch {
	case lo == Uint8 && hi == Int8:
		return Int16
	case lo == Float16 && hi == BFloat16:
		return Float32
	}
	return hi
}

// Promote follows torch.result_type.
func Promote(a, b Operand) Operand {
	if a.Strength < b.Strength {
		a, b = b, a
	}
	switch {
	case a.Strength == b.Strength:
		a.Type = Join(a.Type, b.Type)
	case a.Type.Holds(b.Type):
	case b.Strength == Literal && b.Type.IsFloat():
		a.Type = Float32
	default:
		a.Type = b.Type
	}
	return a
}
