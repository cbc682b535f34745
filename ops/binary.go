package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Rounding is how [DivMode] rounds a quotient.
type Rounding = expr.Rounding

// The rounding modes.
const (
	RoundNone  = expr.RoundNone  // as Div
	RoundTrunc = expr.RoundTrunc // as TruncDiv
	RoundFloor = expr.RoundFloor // as FloorDiv
)

// Hypot returns √(a² + b²) within 1 ulp, with no overflow or underflow on the way. Integers give float32.
func Hypot(a, b *G.Node) (*G.Node, error) { return call{name: "Hypot", op: "hypot"}.on(a, b) }

// Div returns a/b, correctly rounded. Integers give float32.
func Div(a, b *G.Node) (*G.Node, error) { return call{name: "Div", op: "div"}.on(a, b) }

// TruncDiv returns a/b rounded toward zero.
func TruncDiv(a, b *G.Node) (*G.Node, error) { return call{name: "TruncDiv", op: "trunc_div"}.on(a, b) }

// FloorDiv returns a/b rounded toward -∞, as numpy.floor_divide does: 1 // 0.1 is 9.
func FloorDiv(a, b *G.Node) (*G.Node, error) { return call{name: "FloorDiv", op: "floor_div"}.on(a, b) }

// Remainder returns the exact remainder of [FloorDiv], which has the sign of b.
func Remainder(a, b *G.Node) (*G.Node, error) {
	return call{name: "Remainder", op: "remainder"}.on(a, b)
}

// DivMode is [Div], [TruncDiv] or [FloorDiv].
func DivMode(a, b *G.Node, mode Rounding) (*G.Node, error) {
	return call{name: "DivMode"}.rounding(a, b, mode)
}

// Lt returns a < b as bools, or with retSame as 0 and 1 in the promoted dtype. Integers compare by value.
func Lt(a, b *G.Node, retSame bool) (*G.Node, error) {
	return call{name: "Lt", op: "lt", same: retSame}.on(a, b)
}

// HypotInPlace is [Hypot] with the shape and dtype of x, to which other must broadcast.
//
// Like every in-place node, it has the value and the gradients of the plain one, and no other node sees x change.
// It takes over the memory of an x that nothing else reads. If x is a variable, or an in-place node of one, the
// variable's tensor holds the result when the run ends. A constant x is an error.
func HypotInPlace(x, other *G.Node) (*G.Node, error) {
	return call{name: "HypotInPlace", op: "hypot", inPlace: true}.on(x, other)
}

// DivInPlace is [Div] in place. See [HypotInPlace].
func DivInPlace(x, other *G.Node) (*G.Node, error) {
	return call{name: "DivInPlace", op: "div", inPlace: true}.on(x, other)
}

// TruncDivInPlace is [TruncDiv] in place. See [HypotInPlace].
func TruncDivInPlace(x, other *G.Node) (*G.Node, error) {
	return call{name: "TruncDivInPlace", op: "trunc_div", inPlace: true}.on(x, other)
}

// FloorDivInPlace is [FloorDiv] in place. See [HypotInPlace].
func FloorDivInPlace(x, other *G.Node) (*G.Node, error) {
	return call{name: "FloorDivInPlace", op: "floor_div", inPlace: true}.on(x, other)
}

// RemainderInPlace is [Remainder] in place. See [HypotInPlace].
func RemainderInPlace(x, other *G.Node) (*G.Node, error) {
	return call{name: "RemainderInPlace", op: "remainder", inPlace: true}.on(x, other)
}

// DivModeInPlace is [DivMode] in place. See [HypotInPlace].
func DivModeInPlace(x, other *G.Node, mode Rounding) (*G.Node, error) {
	return call{name: "DivModeInPlace", inPlace: true}.rounding(x, other, mode)
}

// call is one of the constructors above.
type call struct {
	name, op      string
	same, inPlace bool
}

func (c call) rounding(a, b *G.Node, mode Rounding) (n *G.Node, err error) {
	if c.op, err = expr.Division(mode); err != nil {
		return nil, errs.In("ops."+c.name, err)
	}
	return c.on(a, b)
}

func (c call) on(a, b *G.Node) (*G.Node, error) {
	name := lower.Name{Label: c.op, Errors: "ops." + c.name}
	op, err := c.build(name, a, b)
	switch {
	case err != nil:
		return nil, errs.In(name.Errors, err)
	case c.inPlace:
		return vm.AddInPlace(op, a, b), nil
	}
	return vm.Add(op, a, b), nil
}

func (c call) build(name lower.Name, a, b *G.Node) (*vm.Op, error) {
	in, err := vm.Check(a, b)
	if err != nil {
		return nil, err
	}
	p, err := expr.Binary{
		Op: expr.Lookup(c.op), A: in[0].Operand(), B: in[1].Operand(), Same: c.same, Narrow: c.inPlace, Into: in[0].Type,
	}.Program()
	if err != nil {
		return nil, err
	}
	op, err := broadcasting(name, p, in)
	switch {
	case err != nil || !c.inPlace:
		return op, err
	case private.IsConstant(a.Op()):
		return nil, errs.New(errs.ErrArgument, "a constant cannot be changed in place")
	}
	return op, in[0].MustHold(op.Out.Shape)
}

// broadcasting returns the op that runs p over the shape that its operands broadcast to.
func broadcasting(name lower.Name, p *expr.Program, in []array.Spec) (*vm.Op, error) {
	var shape []int
	for _, s := range in {
		var err error
		if shape, err = array.Broadcast(shape, s.Shape); err != nil {
			return nil, err
		}
	}
	axes := make([]array.Axes, len(in))
	for i, s := range in {
		axes[i] = array.Aligned(s.Shape, len(shape))
	}
	return vm.New(lower.NewPointwise(name, p, shape, in, axes)), nil
}
