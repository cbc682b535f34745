package lower

import (
	"fmt"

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

// mode is part of the rule of an op that trains or evaluates. It points into the built-in op.
type mode struct{ training *bool }

func (m mode) setTraining(training bool) { *m.training = training }

func (m mode) variant() Variant {
	if *m.training {
		return Variant{1}
	}
	return Variant{}
}

// KeepModeIn makes a batch norm that has just been made keep its mode in another place. Other ops ignore it.
func (op *Op) KeepModeIn(training *bool) {
	if r, ok := op.Rule.(*batchNorm); ok {
		r.training = training
	}
}

// SetTraining sets the op's mode, if it has one.
func (op *Op) SetTraining(training bool) error {
	if r, ok := op.Rule.(interface{ setTraining(bool) }); ok {
		r.setTraining(training)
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
