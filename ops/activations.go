package ops

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

func activationRow(name, op string, x *G.Node) (*G.Node, error) {
	return write(name, func(x []term) term {
		lower.Check(lower.Floats(x[0].Spec))
		return x[0].Do(op)
	}, x)
}

// ELUOption is an option of [ELU].
type ELUOption func(*float64)

// Alpha is 1 by default.
func Alpha(alpha float64) ELUOption { return func(s *float64) { *s = alpha } }

// ELU returns x where that is above 0, and elsewhere α × (exp(x) - 1).
func ELU(x *G.Node, opts ...ELUOption) (*G.Node, error) {
	return write("ELU", func(x []term) term { return floating(x[0]).Do("elu", x[0].Num(options(1.0, opts))).Cast(x[0].Type) }, x)
}

// SELU is [ELU] with the α and the scale that keep a mean of 0 and a variance of 1.
func SELU(x *G.Node) (*G.Node, error) { return activationRow("SELU", "selu", x) }

// PReLU returns x where that is above 0, and elsewhere x times a weight. There is one weight, or one for each index along axis 1.
func PReLU(x, weight *G.Node) (*G.Node, error) {
	return write("PReLU", func(v []term) term {
		x, weight := v[0], v[1]
		lower.Check(lower.Floats(x.Spec))
		if sameType(x, weight); weight.Count() == 1 {
			return x.Do("prelu", weight.Reshape())
		}
		need(len(x.Shape) > 1 && slices.Equal(weight.Shape, x.Shape[1:2]), errs.ErrShape, "there must be one weight, or one for each channel")
		return x.Do("prelu", byChannel(weight, x))
	}, x, weight)
}

// byChannel gives a vector the shape that broadcasts along axis 1 of x.
func byChannel(vector, x term) term {
	return vector.Reshape(append([]int{vector.Count()}, slices.Repeat([]int{1}, len(x.Shape)-2)...)...)
}

// HardSigmoid returns (x + 3) / 6, clamped between 0 and 1.
func HardSigmoid(x *G.Node) (*G.Node, error) { return activationRow("HardSigmoid", "hard_sigmoid", x) }

// HardSwish returns x times its [HardSigmoid].
func HardSwish(x *G.Node) (*G.Node, error) { return activationRow("HardSwish", "hard_swish", x) }

// LogSigmoid returns the logarithm of the sigmoid, which is finite for any finite x.
func LogSigmoid(x *G.Node) (*G.Node, error) { return activationRow("LogSigmoid", "log_sigmoid", x) }

// GLU returns the first half of x along an axis, times the sigmoid of the second.
func GLU(x *G.Node, axis int) (*G.Node, error) {
	return write("GLU", func(v []term) term {
		x, axis := v[0], v[0].Axis(axis)
		half := x.Shape[axis] / 2
		need(2*half == x.Shape[axis], errs.ErrShape, "axis %d has no two halves", axis)
		return floating(x.Narrow(axis, 0, half)).Mul(x.Narrow(axis, half, half).Widen().Do("sigmoid")).Cast(x.Type)
	}, x)
}
