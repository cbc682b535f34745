package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// IndexCheck passes indices on to a built-in op, which would take one that is out of range for 0.
type IndexCheck struct {
	private.Stub
	length int
}

// NewIndexCheck returns the op for an axis of the given length.
func NewIndexCheck(length int) IndexCheck {
	return IndexCheck{private.Stub(fmt.Sprint("indices below ", length)), length}
}

// Do returns a packed copy.
func (c IndexCheck) Do(inputs ...G.Value) (G.Value, error) {
	spec, err := value.SpecOf(inputs[0])
	if err != nil {
		return nil, err
	}
	indices, err := packed(inputs[0], spec)
	if err != nil {
		return nil, err
	}
	for _, i := range array.Elements[int](&indices) {
		if i < 0 || i >= c.length {
			return nil, errs.New(errs.ErrRange, "by_indices: the index %d is not in an axis of size %d", i, c.length)
		}
	}
	return G.CloneValue(indices.Dense(0))
}
