//go:build cuda

package gpu

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels"
)

// buffer is an allocation of plain device memory. It holds one packed row-major value.
type buffer struct{ at atomic.Uint64 }

func newBuffer(n int) (*buffer, error) {
	if _, err := open(); err != nil {
		return nil, err
	}
	p, err := deviceAlloc(max(n, 1))
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes on the GPU: %w", n, err)
	}
	b := new(buffer)
	b.at.Store(uint64(p))
	return b, nil
}

// address is 0 for a buffer that is nil or freed.
func (b *buffer) address() address {
	if b == nil {
		return 0
	}
	return address(b.at.Load())
}

func (b *buffer) free() {
	if b == nil {
		return
	}
	if p := address(b.at.Swap(0)); p != 0 {
		_ = p.free() // fails only once the context is lost, which every other call reports
	}
}

// write uploads a host array, packed first if need be.
func (p address) write(a *array.Array) error {
	packed, err := kernels.Pack(a)
	if err != nil || len(packed.Data) == 0 {
		return err
	}
	return p.upload(packed.Data)
}

// read downloads into a host array, through its strides.
func (p address) read(a *array.Array) error {
	if len(a.Data) == 0 {
		return nil
	}
	if a.Packed() {
		return p.download(a.Data)
	}
	packed, err := array.New(a.Spec)
	if err == nil {
		err = p.download(packed.Data)
	}
	if err != nil {
		return err
	}
	return kernels.Copy(a, &packed)
}

// AllocPinned returns n bytes of page-locked memory, not initialised. It is garbage-collected like any other: it
// stays locked for as long as anything points into it.
func AllocPinned(n int) ([]byte, error) {
	if _, err := open(); err != nil {
		return nil, err
	}
	// The driver locks whole pages, and none of them twice, so the range shares no page with another object.
	page := os.Getpagesize()
	locked := (n/page + 1) * page
	data, err := array.Alloc(locked + page)
	if err != nil {
		return nil, err
	}
	skip := int(-uintptr(first(data)) % uintptr(page))
	if err := pin(first(data[skip:]), locked); err != nil {
		return nil, fmt.Errorf("locking %d bytes of host memory: %w", n, err)
	}
	runtime.SetFinalizer(&data[0], func(start *byte) { _ = unpin(unsafe.Add(unsafe.Pointer(start), skip)) })
	return data[skip : skip+n : skip+n], nil
}

// remote is the part of G.Value that all device values share.
type remote struct {
	array.Remote
	spec array.Spec
}

// Shape returns the value's shape.
func (r *remote) Shape() tensor.Shape { return r.spec.Shape }

// Size returns the number of elements.
func (r *remote) Size() int { return r.spec.Count() }

// Dtype returns the element type.
func (r *remote) Dtype() tensor.Dtype { return r.spec.Type.Dtype() }

// MemSize returns the size in bytes.
func (r *remote) MemSize() uintptr { return uintptr(r.spec.Bytes()) }

// Uintptr returns 0, because the host cannot read the memory.
func (r *remote) Uintptr() uintptr { return 0 }

var errFreed = errs.New(errs.ErrReleased, "the device tensor was used after Free")
