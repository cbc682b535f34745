package vm

import (
	"bytes"
	"fmt"
	"sync"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/scalar"
)

// Layer is the Live of a dropout or a batch norm.
type Layer struct {
	// Training points into the built-in op, if there is one.
	Training *bool
	// Running is nil unless it is a built-in batch norm.
	Running *Statistics
}

func (l *Layer) variant(m *modes) variant {
	if m.trains(l) {
		return variant{1}
	}
	return variant{}
}

func (l *Layer) current(op *lower.Op, m *modes) (*lower.Op, error) {
	return op.InMode(m.trains(l)), nil
}

// starting guards what clones of a graph share, whose machines may be made at once.
var starting sync.Mutex

// start is for a machine that trains. As in stock, that switches the built-in op on.
func (l *Layer) start() {
	starting.Lock()
	defer starting.Unlock()
	if !*l.Training {
		*l.Training = true
	}
	if l.Running != nil {
		l.Running.Start()
	}
}

func (*Layer) governs(op *lower.Op) bool { return op.HasMode() }

// Statistics is the Source of a batch norm: the running means, and then the running variances. They stay in the built-in
// op, which users hold.
type Statistics struct {
	Mean, Variance *tensor.Dense
	Momentum       float64
	Type           dtype.Type
	// Count is how many values each channel has in a batch.
	Count int
}

func (s *Statistics) String() string { return fmt.Sprintf("statistics at %p", s.Mean) }

// Spec is that of a lower.BatchNorm's second operand.
func (s *Statistics) Spec() array.Spec {
	return array.Spec{Type: s.Type, Shape: []int{2, s.Mean.Size(), 1}}
}

// Next copies them as they are.
func (s *Statistics) Next(into *array.Array) {
	copy(into.Data[copy(into.Data, s.Mean.Raw):], s.Variance.Raw)
}

// Start sets to 1 the variances that have never been set. Gorgonia makes them as zeros, and counts on a reset.
func (s *Statistics) Start() {
	isZero := func(t *tensor.Dense) bool { return bytes.Count(t.Raw, []byte{0}) == len(t.Raw) }
	if isZero(s.Mean) && isZero(s.Variance) {
		copy(s.Variance.Raw, tensor.Ones(s.Variance.Dtype(), s.Variance.Size()).Raw)
	}
}

// update weighs a batch's by the momentum, as Gorgonia does.
func (s *Statistics) update(batch *array.Array) {
	if s.Type == dtype.Float64 {
		blend(s.Mean.Float64s(), s.Variance.Float64s(), array.Elements[float64](batch), s.Momentum, s.Count)
	} else {
		blend(s.Mean.Float32s(), s.Variance.Float32s(), array.Elements[float32](batch), float32(s.Momentum), s.Count)
	}
}

// blend leaves the variances alone if each channel has one value, which says nothing of them.
func blend[T scalar.Float](means, variances, batch []T, momentum T, count int) {
	for c := range means {
		if means[c] = momentum*batch[c] + (1-momentum)*means[c]; count > 1 {
			variances[c] = momentum*(batch[len(means)+c]*T(count)/T(count-1)) + (1-momentum)*variances[c]
		}
	}
}

// keepStatistics takes those of a batch, from the op that lower.Op.Statistics gave.
func (op *Op) keepStatistics(batch *array.Array) { op.Live.(*Layer).Running.update(batch) }

// NewLayer is New for an op that has a mode, and no built-in op.
func NewLayer(op *lower.Op) *Op {
	layer := New(op)
	layer.Live = &Layer{Training: new(true)}
	return layer
}
