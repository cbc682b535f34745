package cpu

import (
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// applied returns the program of one op on tensors of one type.
func applied(op *expr.Op, t dtype.Type) (*expr.Program, error) {
	var b expr.Builder
	args := make([]expr.Value, op.Arity())
	for i := range args {
		args[i] = b.Input(i, dtype.Operand{Type: t, Strength: dtype.Tensor})
	}
	v, err := b.Apply(op, args...)
	if err != nil {
		return nil, err
	}
	p, _ := b.Finish(v)
	return p, nil
}
