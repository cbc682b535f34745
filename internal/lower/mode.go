package lower

import "reflect"

// modal is a rule that does one thing in training and another in evaluation.
type modal interface{ inMode(training bool) Rule }

// HasMode reports whether the op differs between training and evaluation.
func (op *Op) HasMode() bool {
	r, has := op.Rule.(modal)
	return has && !reflect.DeepEqual(r.inMode(true), r.inMode(false))
}

// InMode returns an op that HasMode as it trains or evaluates.
func (op *Op) InMode(training bool) *Op { return op.with(op.Rule.(modal).inMode(training)) }
