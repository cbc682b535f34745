package cudaops

import (
	"fmt"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// Tensor is a packed row-major tensor in device memory. Bind it to a variable with G.Let, make it a node's destination
// with [Into], or give it to package eager. Any number of machines can read it, but it must not be written or freed
// while another goroutine uses it.
//
// It is a tensor.Tensor. The methods that read or set elements transfer them. Views, and the tensor package's
// arithmetic, give errors.
type Tensor struct{ handle }

type handle = value.Handle

var (
	_ G.Value       = (*Tensor)(nil)
	_ tensor.Tensor = (*Tensor)(nil)
)

func init() { value.Wrap = func(h value.Handle) tensor.Tensor { return &Tensor{h} } }

// resident gives a nil or zero Tensor the state of a freed one.
func (t *Tensor) resident() *backend.Resident { return value.ResidentOf(t) }

func (t *Tensor) safe() *handle { return new(value.HandleOf(t.resident())) }

// transfer calls move with a host tensor of t's dtype and shape.
func (t *Tensor) transfer(host tensor.Tensor, move func(*array.Array) error) error {
	spec, err := value.SpecOf(t)
	if err != nil {
		return err
	}
	a, err := array.Declared(host, spec)
	if err != nil {
		return err
	}
	return move(&a)
}

// CopyFromHost overwrites t with a host tensor of its dtype and shape.
func (t *Tensor) CopyFromHost(host tensor.Tensor) error {
	return errs.In("cudaops.Tensor.CopyFromHost", t.transfer(host, t.resident().Write))
}

// CopyToHost overwrites a host tensor of t's dtype and shape.
func (t *Tensor) CopyToHost(host tensor.Tensor) error {
	return errs.In("cudaops.Tensor.CopyToHost", t.transfer(host, t.resident().Read))
}

// Download returns a host copy.
func (t *Tensor) Download() (*tensor.Dense, error) {
	a, err := t.resident().Host()
	if err != nil {
		return nil, errs.In("cudaops.Tensor.Download", err)
	}
	return a.Dense(0), nil
}

// Free releases the device memory now, and not when t is collected. Using t afterwards gives ops.ErrReleased.
func (t *Tensor) Free() { t.resident().Free() }

// Shape returns the shape.
func (t *Tensor) Shape() tensor.Shape { return t.safe().Shape() }

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.safe().Size() }

// Dtype returns the element type.
func (t *Tensor) Dtype() tensor.Dtype { return t.safe().Dtype() }

// Type returns the type of a node that can hold t.
func (t *Tensor) Type() hm.Type { return private.Type(t.resident().Spec()) }

// MemSize returns the size in bytes.
func (t *Tensor) MemSize() uintptr { return t.safe().MemSize() }

// Uintptr returns 0, because the host cannot read the memory.
func (t *Tensor) Uintptr() uintptr { return 0 }

// Data returns the elements in host memory, or the error that prevents it. As with a *tensor.Dense, edits to the slice
// take effect, and it shows later changes. That costs a transfer for each change while the program holds the slice;
// [Tensor.Download] gives a plain copy.
func (t *Tensor) Data() any { return t.safe().Data() }

// Format prints a host copy.
func (t *Tensor) Format(s fmt.State, verb rune) { t.safe().Format(s, verb) }

// Clone returns a host copy, as a *tensor.Dense, which is all that Gorgonia accepts. So a clone of a graph has its
// variables on the host.
func (t *Tensor) Clone() any { return t.safe().Clone() }
