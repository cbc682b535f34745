package lower

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
)

// Some built-in ops change between runs: the machine sets their mode, or the user moves their bounds. Their rules hold
// on to the built-in op, so that whoever else holds it sees the same.

// Variant is what a rule's primitives depend on, beyond its String.
type Variant [3]int

type varying interface{ variant() Variant }

// Varies reports whether the op's Variant can change.
func (op *Op) Varies() bool {
	_, varies := op.Rule.(varying)
	return varies
}

// Variant returns the op's at this time. A schedule is good for as long as that stays the same.
func (op *Op) Variant() Variant {
	if r, varies := op.Rule.(varying); varies {
		return r.variant()
	}
	return Variant{}
}

// mode is part of the rule of an op that trains or evaluates.
type mode struct {
	G.TrainModeOp
	training *bool
}

func (m mode) variant() Variant {
	if *m.training {
		return Variant{1}
	}
	return Variant{}
}

// flag is a mode that is kept outside the op of Gorgonia's, which must still hear of it: it resets its statistics.
type flag struct {
	G.TrainModeOp
	training *bool
}

func (f flag) SetTraining(training bool) error {
	*f.training = training
	return f.TrainModeOp.SetTraining(training)
}

// KeepModeIn makes a batch norm that has just been made keep its mode in another place. Other ops ignore it.
func (op *Op) KeepModeIn(training *bool) {
	if r, ok := op.Rule.(*batchNorm); ok {
		r.mode = mode{flag{r.TrainModeOp, training}, training}
	}
}

// SetTraining passes the mode on to the built-in op, if it has one.
func (op *Op) SetTraining(training bool) error {
	if r, ok := op.Rule.(interface{ SetTraining(bool) error }); ok {
		return r.SetTraining(training)
	}
	return nil
}

// Feed is a small value that is new in each run, and that an op shares with its gradient. It is their last operand.
type Feed interface {
	// String tells feeds apart.
	fmt.Stringer
	Spec() array.Spec
	// Next fills a packed array of the Spec.
	Next(into *array.Array)
}

// noting is a rule that keeps something of each run.
type noting interface {
	// notes reports whether it does in the present variant.
	notes(op *Op) (array.Spec, bool)
	note(b *prim.Builder, in []prim.View) prim.View
	keep(op *Op, note *array.Array)
}

// Notes returns the spec of a second result that the op needs on the host after each run, or false if it has none.
func (op *Op) Notes() (array.Spec, bool) {
	if r, ok := op.Rule.(noting); ok {
		return r.notes(op)
	}
	return array.Spec{}, false
}

// LowerNote adds the primitives of that result.
func (op *Op) LowerNote(b *prim.Builder, in []prim.View) prim.View {
	return op.Rule.(noting).note(b, in)
}

// Keep hands it to the op.
func (op *Op) Keep(note *array.Array) { op.Rule.(noting).keep(op, note) }
