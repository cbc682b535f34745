package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// zeros reads only its operand's data order.
type zeros struct{ rowMajor bool }

// NewZeros returns the op that gives zeros. Unless rowMajor is set they have the data order of the operand.
func NewZeros(name Name, out, like array.Spec, rowMajor bool) *Op {
	return &Op{name, zeros{rowMajor}, []array.Spec{like}, out}
}

// KeepsOrder reports whether the result has the data order of the first operand. Otherwise it is row-major.
func (op *Op) KeepsOrder() bool { return op.Rule == Rule(zeros{}) }

func (zeros) lower(b *prim.Builder, op *Op, _ []prim.View) prim.View { return b.Zeros(op.Out) }

func (zeros) gradient(*Op, int) *Chain { return nil }
