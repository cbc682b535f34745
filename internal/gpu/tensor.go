//go:build cuda

package gpu

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Resident is a value that stays on the device between runs and machines.
type Resident struct {
	remote
	buffer atomic.Pointer[buffer]
}

// Handle is what cudaops.Tensor embeds, so that a run knows it. It adds nothing to that type's exported methods.
type Handle struct {
	array.Remote
	of *Resident
}

func (h *Handle) held() *Resident { return h.of }

// ResidentOf returns the Resident of a value that embeds Handle, which is a freed one if the value is nil or zero.
// It returns nil for any other value.
func ResidentOf(v G.Value) *Resident {
	h, ok := v.(interface{ held() *Resident })
	if !ok {
		return nil
	}
	if reflect.ValueOf(v).IsNil() || h.held() == nil {
		return new(Resident)
	}
	return h.held()
}

// NewHandle returns the handle of a new tensor of zeros.
func NewHandle(spec array.Spec) (Handle, error) {
	b, err := newBuffer(spec.Bytes())
	if err != nil {
		return Handle{}, err
	}
	t := &Resident{remote: remote{spec: array.Spec{Type: spec.Type, Shape: slices.Clone(spec.Shape)}}}
	t.buffer.Store(b)
	runtime.SetFinalizer(t, (*Resident).Free)
	return Handle{of: t}, b.address().zero(spec.Bytes())
}

// Spec returns the type and shape, unless the tensor was freed.
func (t *Resident) Spec() (array.Spec, error) {
	_, err := t.address()
	return t.spec, err
}

// Free releases the memory.
func (t *Resident) Free() { t.buffer.Load().free() }

func (t *Resident) address() (address, error) {
	if p := t.buffer.Load().address(); p != 0 {
		return p, nil
	}
	return 0, errFreed
}

// Transfer copies a host value of the same type and shape to the device, or the other way round.
func (t *Resident) Transfer(host any, upload bool) error {
	defer runtime.KeepAlive(t)
	p, err := t.address()
	if err != nil {
		return err
	}
	a, err := array.Declared(host, t.spec)
	if err != nil {
		return err
	}
	if upload {
		return p.write(&a)
	}
	return p.read(&a)
}

// Host returns a copy on the host.
func (t *Resident) Host() (array.Array, error) {
	defer runtime.KeepAlive(t)
	p, err := t.address()
	if err != nil {
		return array.Array{}, err
	}
	a, err := array.New(t.spec)
	if err == nil {
		err = p.read(&a)
	}
	return a, err
}

// Type returns the type of a node that can hold the value.
func (t *Resident) Type() hm.Type { return upstream.Type(t.spec) }

// Data returns a host copy of the elements, or the error that prevents it.
func (t *Resident) Data() any { return hostData(t.Host()) }

// Format prints a host copy.
func (t *Resident) Format(s fmt.State, verb rune) { format(s, verb, t.Host) }

func hostData(a array.Array, err error) any {
	if err != nil {
		return err
	}
	if len(a.Data) == 0 {
		return a.Empty()
	}
	return upstream.Value(&a, 0).Data()
}

func format(s fmt.State, verb rune, host func() (array.Array, error)) {
	switch a, err := host(); {
	case err != nil:
		fmt.Fprintf(s, "<%v>", err)
	case len(a.Data) == 0:
		fmt.Fprint(s, "[]")
	default:
		upstream.Value(&a, 0).Format(s, verb)
	}
}

// inner is the Value of a node whose result stayed on the device. It is downloaded whenever someone looks at it.
type inner struct {
	remote
	machine *machine
	run     uint64
	buffer  *buffer
}

func (v *inner) host() (array.Array, error) {
	p := v.buffer.address()
	if p == 0 || v.run != v.machine.run.Load() {
		return array.Array{}, errs.New(errs.ErrReleased,
			"the value of this inner node has left the GPU: use G.Read or ops.Keep to get a host copy")
	}
	a, err := array.New(v.spec)
	if err == nil {
		err = p.read(&a)
	}
	return a, err
}

func (v *inner) Type() hm.Type                 { return upstream.Type(v.spec) }
func (v *inner) Data() any                     { return hostData(v.host()) }
func (v *inner) Format(s fmt.State, verb rune) { format(s, verb, v.host) }

// Clone gives a host value while there is one to give. Cloning a graph must not fail afterwards.
func (v *inner) Clone() any {
	a, err := v.host()
	if err != nil {
		return G.Value(v)
	}
	return upstream.Value(&a, 0)
}
