package backend

import (
	"sync/atomic"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// Resident is a packed row-major tensor on a device. Its unexported methods are for use inside Device.Do.
type Resident struct {
	device *Device
	spec   array.Spec
	// The elements are in borrowed if that is set, else all zero if zero is set, else in own.
	own, borrowed *block
	zero          bool
	lender        *stage
	// lasting makes the tensor copy what it has borrowed before it gives that back. Otherwise it is gone then.
	lasting bool
	gone    error

	// The user may hold the elements in two places on the host.
	home   *home
	mirror *mirror
	// kept means that the tensor moves back when the device closes. It then stands for its successor.
	kept      atomic.Bool
	successor *tensor.Dense
	variables []Variable
	identity  atomic.Pointer[Identity]
}

var (
	errFreed     = errs.New(errs.ErrReleased, "the device tensor was used after Free")
	errMovedBack = errs.New(errs.ErrReleased, "the tensor has moved back to the host: take its node's Value again")
	errLeft      = errs.New(errs.ErrReleased,
		"this value of an earlier run has left the GPU: use G.Read or ops.Keep to get a host copy")
)

// New returns a tensor of zeros.
func (d *Device) New(spec array.Spec) (*Resident, error) {
	r := d.blank(spec)
	return r, d.Do(func(Driver) (err error) {
		r.own, err = d.alloc(spec.Bytes())
		return err
	})
}

// blank returns a tensor of zeros that gets its memory when it first needs it.
func (d *Device) blank(spec array.Spec) *Resident {
	return &Resident{device: d, spec: spec.Clone(), zero: true, lasting: true}
}

// Upload returns a copy of a host array.
func (d *Device) Upload(a *array.Array) (*Resident, error) {
	r := d.blank(a.Spec)
	return r, r.Write(a)
}

// Freed returns a tensor that cannot be used.
func Freed() *Resident { return &Resident{gone: errFreed} }

// Device returns the tensor's device.
func (r *Resident) Device() *Device { return r.device }

// Spec returns the type and shape.
func (r *Resident) Spec() array.Spec { return r.spec }

func (r *Resident) do(f func(Driver) error) error {
	if r.device == nil {
		return r.gone
	}
	return r.device.Do(func(driver Driver) error {
		if r.gone != nil {
			return r.gone
		}
		return f(driver)
	})
}

// Check returns why the tensor cannot be used, or nil.
func (r *Resident) Check() error {
	if r.successor != nil {
		return nil
	}
	return r.do(func(Driver) error { return nil })
}

// CanRead returns why work on the tensor's device cannot read another, or nil.
func (r *Resident) CanRead(other *Resident) error {
	return r.do(func(Driver) error { return other.usable(r.device) })
}

// CanRead returns why work on d cannot read a tensor, or nil.
func (d *Device) CanRead(r *Resident) error {
	return d.Do(func(Driver) error { return r.reachable(d) })
}

// Free releases the memory, once any home has the elements.
func (r *Resident) Free() {
	_ = r.do(func(Driver) error { // a tensor that cannot be used has none
		if r.home != nil && r.usable(r.device) == nil {
			_ = r.updateHome() // it fails only once the context is lost, which other calls report
		}
		r.release(errFreed)
		return nil
	})
}

func (r *Resident) release(why error) {
	if r.home != nil {
		homes.remove(func(s *span) bool { return s == r.home.span })
	}
	r.own.free()
	r.own, r.borrowed, r.lender, r.home, r.mirror, r.gone = nil, nil, nil, nil, nil, why
}

// SetZero sets all elements to zero. That costs nothing until something reads them.
func (r *Resident) SetZero() error {
	if r.successor != nil {
		return r.viaSuccessor(r.spec, cpu.Zero)
	}
	return r.do(func(Driver) error {
		if err := r.takeHomeEdits(); err != nil {
			return err
		}
		r.borrowed, r.lender, r.zero = nil, nil, true
		r.changed()
		return nil
	})
}

func (r *Resident) viaSuccessor(spec array.Spec, f func(*array.Array) error) error {
	a, err := array.Declared(r.successor, spec)
	if err == nil {
		err = Refresh(&a)
	}
	if err != nil {
		return err
	}
	return f(&a)
}

// changed notes that the elements on the host are no longer the tensor's.
func (r *Resident) changed() {
	if r.home != nil {
		r.enter(outdated)
	}
	if r.mirror != nil {
		r.device.outdated = append(r.device.outdated, r)
	}
}

// Reach calls f with the driver to itself, and with the addresses of tensors that it may read and write.
func (d *Device) Reach(tensors []*Resident, f func(Driver, []Address) error) error {
	return d.Do(func(driver Driver) (err error) {
		at := make([]Address, len(tensors))
		for i, r := range tensors {
			if at[i], err = r.readable(d); err != nil {
				return err
			}
		}
		return f(driver, at)
	})
}

// reachable checks that work on the given device can reach the tensor.
func (r *Resident) reachable(on *Device) error {
	switch {
	case r.gone != nil:
		return r.gone
	case r.device.Card != on.Card:
		return errs.New(errs.ErrArgument, "the tensors are on different devices: %s and %s", r.device.Name(), on.Name())
	case r.device.closed:
		return errClosed
	}
	return nil
}

// usable is reachable, and then uploads what the user has written on the host.
func (r *Resident) usable(on *Device) error {
	if err := r.reachable(on); err != nil {
		return err
	}
	if err := r.takeMirrorEdits(); err != nil {
		return err
	}
	return r.takeHomeEdits()
}

// address is that of the elements, unless they are all zero.
func (r *Resident) address() Address {
	if r.borrowed != nil {
		return r.borrowed.at
	}
	return r.own.address()
}

// readable returns the address of the elements.
func (r *Resident) readable(on *Device) (Address, error) {
	if err := r.usable(on); err != nil || !r.zero {
		return r.address(), err
	}
	if err := r.reserve(); err != nil {
		return 0, err
	}
	r.zero = false
	return r.own.at, r.device.driver.Zero(r.own.at, r.spec.Bytes())
}

// writable returns the address of memory of the tensor's own, for work that overwrites all elements.
func (r *Resident) writable(on *Device) (Address, error) {
	if err := r.usable(on); err != nil {
		return 0, err
	}
	return r.overwritten()
}

// overwritten is writable for a tensor that is known to be usable.
func (r *Resident) overwritten() (Address, error) {
	if err := r.reserve(); err != nil {
		return 0, err
	}
	r.borrowed, r.lender, r.zero = nil, nil, false
	r.changed()
	return r.own.at, nil
}

func (r *Resident) reserve() (err error) {
	if r.own == nil {
		r.own, err = r.device.alloc(r.spec.Bytes())
	}
	return err
}
