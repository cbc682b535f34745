// Package zeros holds the options of zeros_like, which packages ops and eager share.
package zeros

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/option"
)

// Option is an option of zeros_like.
type Option func(*Options)

// Options are all of them.
type Options struct {
	// Dtype is nil for the input's.
	Dtype    *tensor.Dtype
	RowMajor bool
	Pinned   bool
	// Out is the destination, if HasOut is set.
	Out    tensor.Tensor
	HasOut bool
	// Device is where the zeros go, if HasDevice is set. It is nil for the host.
	Device    backend.Provider
	HasDevice bool
}

// Parse applies the options, and returns the result's type for an input of type like.
func Parse(opts []Option, like dtype.Type) (o Options, t dtype.Type, err error) {
	if err := option.Apply(&o, opts); err != nil {
		return o, t, err
	}
	if o.Dtype == nil {
		return o, like, nil
	}
	t, err = dtype.Of(*o.Dtype)
	return o, t, err
}
