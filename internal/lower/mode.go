package lower

import (
	"reflect"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// modal is a rule that does one thing in training and another in evaluation.
type modal interface{ inMode(training bool) Rule }

// HasMode reports whether the op differs between training and evaluation.
func (op *Op) HasMode() bool {
	r, has := op.Rule.(modal)
	return has && !reflect.DeepEqual(r.inMode(true), r.inMode(false))
}

// InMode returns an op that HasMode as it trains or evaluates.
func (op *Op) InMode(training bool) *Op { return op.with(op.Rule.(modal).inMode(training)) }

// trains takes nothing, and gives 1 in training and 0 in evaluation.
type trains struct {
	gradientless
	training bool
}

func (r trains) inMode(training bool) Rule { return trains{training: training} }

func (r trains) lower(b *prim.Builder, _ *Op, _ []prim.View) prim.View {
	return b.Integer(map[bool]int64{true: 1}[r.training])
}

// training returns a bool that follows the mode, and starts as given.
func (s *script) training(now bool) Value {
	return s.apply(trains{training: now}, array.Spec{Type: dtype.Int64}).Cast(dtype.Bool)
}
