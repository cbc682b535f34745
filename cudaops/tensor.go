//go:build cuda

package cudaops

import (
	"fmt"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gpu"
)

// Tensor is a packed row-major tensor in device memory. It is a G.Value: bind it to a variable with G.Let, or make it
// a node's destination with [Into]. Any number of machines can read it, but it must not be written or freed while
// another goroutine uses it.
type Tensor struct{ handle }

type handle = gpu.Handle

var _ G.Value = (*Tensor)(nil)

func specOf(dt tensor.Dtype, shape []int) (array.Spec, error) {
	t, err := dtype.Of(dt)
	if err == nil {
		err = array.CheckShape(shape)
	}
	return array.Spec{Type: t, Shape: shape}, err
}

// New returns a device tensor of zeros.
func New(dt tensor.Dtype, shape ...int) (*Tensor, error) {
	spec, err := specOf(dt, shape)
	t := new(Tensor)
	if err == nil {
		t.handle, err = gpu.NewHandle(spec)
	}
	if err != nil {
		return nil, errs.In("cudaops.New", err)
	}
	return t, nil
}

// Upload returns a device copy of a host tensor of any layout.
func Upload(host tensor.Tensor) (*Tensor, error) {
	a, err := array.From(host)
	t := new(Tensor)
	if err == nil {
		t.handle, err = gpu.NewHandle(a.Spec)
	}
	if err == nil {
		err = t.resident().Transfer(host, true)
	}
	if err != nil {
		t.Free()
		return nil, errs.In("cudaops.Upload", err)
	}
	return t, nil
}

// resident gives a nil or zero Tensor the state of a freed one.
func (t *Tensor) resident() *gpu.Resident { return gpu.ResidentOf(t) }

// CopyFromHost overwrites t with a host tensor of its dtype and shape.
func (t *Tensor) CopyFromHost(host tensor.Tensor) error {
	return errs.In("cudaops.Tensor.CopyFromHost", t.resident().Transfer(host, true))
}

// CopyToHost overwrites a host tensor of t's dtype and shape.
func (t *Tensor) CopyToHost(host tensor.Tensor) error {
	return errs.In("cudaops.Tensor.CopyToHost", t.resident().Transfer(host, false))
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
func (t *Tensor) Shape() tensor.Shape { return t.resident().Shape().Clone() }

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.resident().Size() }

// Dtype returns the element type.
func (t *Tensor) Dtype() tensor.Dtype { return t.resident().Dtype() }

// Type returns the type of a node that can hold t.
func (t *Tensor) Type() hm.Type { return t.resident().Type() }

// MemSize returns the size in bytes.
func (t *Tensor) MemSize() uintptr { return t.resident().MemSize() }

// Uintptr returns 0, because the host cannot read the memory.
func (t *Tensor) Uintptr() uintptr { return 0 }

// Data returns a host copy of the elements, or the error that prevents it.
func (t *Tensor) Data() any { return t.resident().Data() }

// Format prints a host copy.
func (t *Tensor) Format(s fmt.State, verb rune) { t.resident().Format(s, verb) }

// Clone returns t itself, so a clone of a graph shares its device tensors.
func (t *Tensor) Clone() any { return t }

// NewPinned returns a host tensor of zeros in page-locked memory, which moves to and from the GPU several times
// faster than ordinary memory. It is an ordinary tensor in every other way, and is garbage-collected.
func NewPinned(dt tensor.Dtype, shape ...int) (*tensor.Dense, error) {
	spec, err := specOf(dt, shape)
	var data []byte
	if err == nil {
		data, err = gpu.AllocPinned(spec.Bytes())
	}
	if err != nil {
		return nil, errs.In("cudaops.NewPinned", err)
	}
	clear(data)
	a := array.Over(spec, data)
	return a.Dense(0), nil
}

// Memory returns the free and the total bytes of device memory.
func Memory() (free, total int, err error) {
	free, total, err = gpu.Memory()
	return free, total, errs.In("cudaops.Memory", err)
}

// Synchronize waits until the device has done all queued work. A run whose results all stay on the device can return
// before that. Only timing needs it: whatever reads a result waits by itself.
func Synchronize() error { return errs.In("cudaops.Synchronize", gpu.Wait()) }
