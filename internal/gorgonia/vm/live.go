package vm

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
)

// Live is what an op shares with a built-in op that the user may hold, and change between runs. The op's gradients share
// it too.
type Live interface {
	// variant differs whenever current does.
	variant(*modes) variant
	// current returns an op as it has to run now.
	current(op *lower.Op, m *modes) (*lower.Op, error)
	// governs reports whether a gradient's op depends on it.
	governs(op *lower.Op) bool
}

type variant [3]int

func (op *Op) variant() variant {
	if op.Live == nil {
		return variant{}
	}
	return op.Live.variant(op.modes)
}

// Current returns the op as it has to run now.
func (op *Op) Current() (graph.Op, error) {
	if op.Live == nil {
		return op.Op, nil
	}
	now, err := op.Live.current(op.Op.Op, op.modes)
	if err != nil {
		return graph.Op{}, errs.In(op.Name.Errors, err)
	}
	return graph.NewOp(now), nil
}

// Evaluating is Current in evaluation mode.
func (op *Op) Evaluating() (graph.Op, error) {
	if op.HasMode() {
		return graph.NewOp(op.InMode(false)), nil
	}
	return op.Current()
}

// Bounds is the Live of a slice that G.UnsafeLet may move.
type Bounds struct{ Slice *tensor.Slice }

func (b Bounds) variant(*modes) variant {
	if s := *b.Slice; s != nil {
		return variant{s.Start(), s.End(), s.Step()}
	}
	return variant{}
}

func (b Bounds) current(op *lower.Op, _ *modes) (*lower.Op, error) {
	was, size, _ := op.Range()
	now, err := RangeOf(*b.Slice, was.Axis, size)
	if err == nil && now.Count != was.Count {
		err = errs.New(errs.ErrShape, "G.UnsafeLet has made a slice of %d indices one of %d", was.Count, now.Count)
	}
	return op.Over(now), err
}

func (Bounds) governs(op *lower.Op) bool {
	_, _, isSlice := op.Range()
	return isSlice
}

// RangeOf returns what a slice picks from an axis of some size. One that is nil picks all.
func RangeOf(s tensor.Slice, axis, size int) (lower.Range, error) {
	if s == nil {
		return lower.Range{Axis: axis, Count: size, Step: 1}, nil
	}
	if s.Start() == s.End() && s.Start() >= 0 && s.Start() <= size {
		return lower.Range{Axis: axis, Step: 1}, nil
	}
	if err := tensor.CheckSlice(s, size); err != nil || s.Step() < 0 {
		return lower.Range{}, errs.New(errs.ErrRange, "the slice %d:%d:%d is not in an axis of size %d", s.Start(), s.End(), s.Step(), size)
	}
	step := max(s.Step(), 1)
	return lower.Range{Axis: axis, Start: s.Start(), Count: (min(s.End(), size) - s.Start() + step - 1) / step, Step: step}, nil
}

// NewSlice returns the op that slices one axis. As in Gorgonia, a slice of one index drops the axis.
func NewSlice(name lower.Name, in array.Spec, axis int, s tensor.Slice) (*lower.Op, error) {
	r, err := RangeOf(s, axis, in.Shape[axis])
	out := in.Clone()
	if out.Shape[axis] = r.Count; r.Count == 1 && s != nil {
		out.Shape = slices.Delete(out.Shape, axis, axis+1)
	}
	return &lower.Op{Name: name, Rule: lower.Cut{Range: r}, In: []array.Spec{in}, Out: out}, err
}
