package array

// Axes says how an operand is read: for each axis of the result, the operand's axis that moves with it, or Repeated.
// Broadcasts, transposes and reshapes that only add or drop sizes of 1 are all Axes, and so never need a copy.
type Axes []int

// Repeated marks a result axis along which the operand stays where it is. Every axis of size 1 is Repeated.
const Repeated = -1

// Aligned returns the Axes that broadcast an operand to a result of the given rank, by NumPy's rules.
func Aligned(operand []int, rank int) Axes {
	axes := make(Axes, rank)
	for i := range axes {
		axes[i] = i - (rank - len(operand))
		if axes[i] < 0 || operand[axes[i]] == 1 {
			axes[i] = Repeated
		}
	}
	return axes
}

// Matched returns the Axes between two shapes that differ only in sizes of 1, or false if they differ in more.
func Matched(operand, result []int) (Axes, bool) {
	axes := make(Axes, len(result))
	next := 0
	skipOnes := func() {
		for next < len(operand) && operand[next] == 1 {
			next++
		}
	}
	for i, d := range result {
		axes[i] = Repeated
		if d == 1 {
			continue
		}
		if skipOnes(); next == len(operand) || operand[next] != d {
			return nil, false
		}
		axes[i] = next
		next++
	}
	skipOnes()
	return axes, next == len(operand)
}

// Loosely returns how a built-in pointwise op reads an operand: as a scalar, or as the same shape but for sizes of 1.
func Loosely(operand, result []int) (Axes, bool) {
	if Count(operand) == 1 {
		return Aligned(nil, len(result)), true
	}
	return Matched(operand, result)
}

// Through returns the Axes that read x directly, where a reads y and y reads x by inner.
func (a Axes) Through(inner Axes) Axes {
	out := make(Axes, len(a))
	for i, axis := range a {
		out[i] = Repeated
		if axis != Repeated {
			out[i] = inner[axis]
		}
	}
	return out
}

// Inverse returns, for each of the operand's axes, the result axis that moves with it.
func (a Axes) Inverse(operandRank int) Axes {
	out := make(Axes, operandRank)
	for i := range out {
		out[i] = Repeated
	}
	for i, axis := range a {
		if axis != Repeated {
			out[axis] = i
		}
	}
	return out
}

// InOrder reports whether a keeps the order of the operand's axes.
func (a Axes) InOrder() bool {
	last := Repeated
	for _, axis := range a {
		if axis != Repeated && axis < last {
			return false
		}
		last = max(last, axis)
	}
	return true
}

// Strides turns the operand's strides into strides along the result's axes.
func (a Axes) Strides(operand *Strides) (s Strides) {
	for i, axis := range a {
		if axis != Repeated {
			s[i] = operand[axis]
		}
	}
	return s
}
