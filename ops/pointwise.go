package ops

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/lower"
)

// Add returns a + b.
func Add(a, b *G.Node) (*G.Node, error) { return call{name: "Add", op: "add"}.on(a, b) }

// Sub returns a - b.
func Sub(a, b *G.Node) (*G.Node, error) { return call{name: "Sub", op: "sub"}.on(a, b) }

// Mul returns a × b, element by element. [MatMul] multiplies matrices.
func Mul(a, b *G.Node) (*G.Node, error) { return call{name: "Mul", op: "mul"}.on(a, b) }

// Cast returns x in another dtype. Floats round to nearest, integers wrap, and any number but 0 is true. A float becomes
// an integer by rounding toward zero, and the run fails with [ErrRange] if that does not fit.
func Cast(x *G.Node, to tensor.Dtype) (*G.Node, error) {
	return construct("Cast", "cast", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		t, err := dtype.Of(to)
		if err != nil {
			return nil, err
		}
		return c.cast(x, t), nil
	})
}

// Erf returns the error function of x. Integers give float32.
func Erf(x *G.Node) (*G.Node, error) {
	return construct("Erf", "erf", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		var b expr.Builder
		v, _ := b.Apply(expr.Lookup("erf"), b.Input(0, specOf(x).Operand())) // which takes every type
		p, _ := b.Finish(v)
		return c.pointwise(p, x), nil
	})
}

// ReLU returns max(x, 0). Its slope at 0 is 0.
func ReLU(x *G.Node) (*G.Node, error) {
	return construct("ReLU", "relu", G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		if specOf(x).Type == dtype.Bool {
			return nil, errs.New(errs.ErrDtype, "it takes numbers, not bools")
		}
		return c.pointwise(lower.ReLU(specOf(x).Type), x), nil
	})
}

// SiLU returns x times its sigmoid.
func SiLU(x *G.Node) (*G.Node, error) { return activation("SiLU", "silu", x, lower.SiLU) }

// GELUOption is an option of [GELU].
type GELUOption func(*geluSettings)

type geluSettings struct {
	program func(dtype.Type) *expr.Program
}

// ByTanh gives the approximation that GPT-2 was trained with.
func ByTanh() GELUOption { return func(s *geluSettings) { s.program = lower.GELUByTanh } }

// GELU returns x times the share of the normal distribution that lies below it.
func GELU(x *G.Node, opts ...GELUOption) (*G.Node, error) {
	s, err := configured(geluSettings{lower.GELU}, opts)
	if err != nil {
		return nil, errs.In("ops.GELU", err)
	}
	return activation("GELU", "gelu", x, s.program)
}

func activation(name, label string, x *G.Node, program func(dtype.Type) *expr.Program) (*G.Node, error) {
	return construct(name, label, G.Nodes{x}, nil, func(c construction) (*G.Node, error) {
		if err := sameFloats(x); err != nil {
			return nil, err
		}
		return c.pointwise(program(specOf(x).Type), x), nil
	})
}
