package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/prim"
)

func scan(name string, x *G.Node, axis int, f func(x term, axis int) term) (*G.Node, error) {
	return write(name, func(v []term) term {
		x := withAxis(v[0])
		return totalOf(x, f(x, x.Axis(axis))).Reshape(v[0].Shape...)
	}, x)
}

// CumSum returns the running sums along an axis. Bools and integers give int64.
func CumSum(x *G.Node, axis int) (*G.Node, error) {
	return scan("CumSum", x, axis, func(x term, axis int) term { return x.Widen().Scan(axis, prim.RunningSum, false) })
}

// CumProd returns the running products along an axis. Bools and integers give int64.
func CumProd(x *G.Node, axis int) (*G.Node, error) {
	return scan("CumProd", x, axis, func(x term, axis int) term { return x.Widen().Scan(axis, prim.RunningProduct, false) })
}

// CumMax returns the running maxima along an axis, and the int64 index of each: the latest among equals. A NaN beats everything.
func CumMax(x *G.Node, axis int) (maxima, indices *G.Node, err error) {
	return written{name: "CumMax", operands: G.Nodes{x}}.two(func(v []term) (_, _ term) {
		x := withAxis(v[0])
		maxima, indices := x.Widen().CumMax(x.Axis(axis))
		return maxima.Cast(x.Type).Reshape(v[0].Shape...), indices.Reshape(v[0].Shape...)
	})
}

// LogCumSumExp returns the logarithms of the running sums of exp(x) along an axis, without overflow.
func LogCumSumExp(x *G.Node, axis int) (*G.Node, error) {
	return scan("LogCumSumExp", x, axis, func(x term, axis int) term { return floating(x).Scan(axis, prim.RunningLogSum, false) })
}
