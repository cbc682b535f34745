package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Expr is a pointwise expression, for [Define] and [Register]. Those report any mistake in it.
type Expr struct{ tree *expr.Tree }

// Arg is the operand of the given index, from 0 to 11.
func Arg(index int) Expr { return Expr{expr.Arg(index)} }

// Const is a number. It takes the dtype of what it is combined with, unless it is a float and that is not.
func Const[T int | int64 | float64](v T) Expr {
	if f, ok := any(v).(float64); ok {
		return Expr{expr.Float(f)}
	}
	return Expr{expr.Integer(int64(v))}
}

// Call applies an op of the op table, such as "sigmoid" or "floor_div". [Names] lists them.
func Call(op string, operands ...Expr) Expr {
	args := make([]*expr.Tree, len(operands))
	for i, e := range operands {
		args[i] = e.tree
	}
	return Expr{expr.Apply(op, args...)}
}

// Where is x where cond is true or not zero, and y elsewhere. Both are always computed.
func Where(cond, x, y Expr) Expr {
	return Expr{&expr.Tree{Kind: expr.Select, Args: []*expr.Tree{cond.tree, x.tree, y.tree}}}
}

// Add is Call("add", e, other).
func (e Expr) Add(other Expr) Expr { return Call("add", e, other) }

// Sub is Call("sub", e, other).
func (e Expr) Sub(other Expr) Expr { return Call("sub", e, other) }

// Mul is Call("mul", e, other).
func (e Expr) Mul(other Expr) Expr { return Call("mul", e, other) }

// Div is Call("div", e, other).
func (e Expr) Div(other Expr) Expr { return Call("div", e, other) }

// Names returns the names in the op table.
func Names() []string {
	names := make([]string, len(expr.Ops()))
	for i, op := range expr.Ops() {
		names[i] = op.Name
	}
	return names
}

// Func is a pointwise op of your own. It broadcasts, promotes, has gradients, runs on both devices and can be fused.
type Func expr.Defined

// Define returns the op that computes body, which must use every argument from 0 to its highest.
func Define(name string, body Expr) (*Func, error) {
	f, err := expr.Define(name, body.tree)
	return (*Func)(f), errs.In("ops.Define", err)
}

// Apply returns the node that applies f to the operands.
func (f *Func) Apply(operands ...*G.Node) (*G.Node, error) {
	defined := (*expr.Defined)(f)
	if err := defined.Check(); err != nil {
		return nil, errs.In("ops.Func.Apply", err)
	}
	op, err := applied(defined, operands)
	if err != nil {
		return nil, errs.In(defined.Name(), err)
	}
	return vm.Add(op, operands...), nil
}

func applied(f *expr.Defined, operands G.Nodes) (*vm.Op, error) {
	if err := f.Takes(len(operands)); err != nil {
		return nil, err
	}
	in, err := vm.Check(operands...)
	if err != nil {
		return nil, err
	}
	use := expr.Use{}
	for i, s := range in {
		use.Operands[i] = s.Operand()
	}
	p, err := f.Program(use)
	if err != nil {
		return nil, err
	}
	return broadcasting(lower.Named(f.Name()), p, in)
}
