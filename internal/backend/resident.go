package backend

import (
	"cmp"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/kernels"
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
	// home is the host tensor that this one has taken over from, if any.
	home *home
	// successor is that tensor once the weight has moved back. A graph that still holds this one reads it instead.
	successor *tensor.Dense
	// shared means that clones are this very tensor.
	shared bool
}

var (
	errFreed     = errs.New(errs.ErrReleased, "the device tensor was used after Free")
	errMovedBack = errs.New(errs.ErrReleased, "the weight has moved back to the host: take its node's Value again")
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
	return &Resident{device: d, spec: array.Spec{Type: spec.Type, Shape: slices.Clone(spec.Shape)}, zero: true, lasting: true}
}

// Upload returns a copy of a host array.
func (d *Device) Upload(a *array.Array) (*Resident, error) {
	r := d.blank(a.Spec)
	return r, r.Write(a)
}

// Gone returns a tensor whose elements are no longer there.
func Gone(spec array.Spec) *Resident { return &Resident{spec: spec, gone: errLeft} }

// Device returns the tensor's device.
func (r *Resident) Device() *Device { return r.device }

// Spec returns the type and shape.
func (r *Resident) Spec() array.Spec { return r.spec }

// Share makes clones of the tensor be the tensor itself, and returns it.
func (r *Resident) Share() *Resident {
	r.shared = true
	return r
}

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
func (r *Resident) Check() error { return r.do(func(Driver) error { return nil }) }

// CanRead returns why work on the tensor's device cannot read another, or nil.
func (r *Resident) CanRead(other *Resident) error {
	return r.do(func(Driver) error { return other.usable(r.device) })
}

// Free releases the memory.
func (r *Resident) Free() {
	_ = r.do(func(Driver) error { // a tensor that cannot be used has none
		r.own.free()
		r.own, r.borrowed, r.lender, r.gone = nil, nil, nil, errFreed
		return nil
	})
}

// SetZero sets all elements to zero. That costs nothing until something reads them.
func (r *Resident) SetZero() error {
	return r.do(func(Driver) error {
		r.borrowed, r.lender, r.zero = nil, nil, true
		return nil
	})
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

// usable checks that work on the given device can reach the tensor.
func (r *Resident) usable(on *Device) error {
	switch {
	case r.gone != nil:
		return r.gone
	case r.device.Card != on.Card:
		return errs.New(errs.ErrArgument, "the tensors are on different devices: %s and %s", r.device.Name(), on.Name())
	case r.device.closed:
		return errClosed
	}
	return r.followHome()
}

// readable returns the address of the elements.
func (r *Resident) readable(on *Device) (Address, error) {
	if err := r.usable(on); err != nil || r.borrowed != nil {
		return r.borrowed.address(), err
	}
	if r.zero {
		if err := r.reserve(); err != nil {
			return 0, err
		}
		r.zero = false
		return r.own.at, r.device.driver.Zero(r.own.at, r.spec.Bytes())
	}
	return r.own.at, nil
}

// writable returns the address of memory of the tensor's own, for work that overwrites all elements.
func (r *Resident) writable(on *Device) (Address, error) {
	err := r.usable(on)
	if err == nil {
		err = r.reserve()
	}
	if err != nil {
		return 0, err
	}
	r.borrowed, r.lender, r.zero = nil, nil, false
	return r.own.at, nil
}

func (r *Resident) reserve() (err error) {
	if r.own == nil {
		r.own, err = r.device.alloc(r.spec.Bytes())
	}
	return err
}

// giveBack ends a loan.
func (r *Resident) giveBack() error {
	from := r.borrowed
	if r.borrowed, r.lender = nil, nil; !r.lasting {
		r.gone = errLeft
		return nil
	}
	if r.gone = r.reserve(); r.gone == nil {
		r.gone = r.device.driver.Copy(r.own.at, from.at, r.spec.Bytes())
	}
	return r.gone
}

// Write overwrites the tensor with a host array of its spec.
func (r *Resident) Write(a *array.Array) error {
	packed, err := kernels.Pack(a)
	if err != nil {
		return err
	}
	return r.do(func(driver Driver) error {
		to, err := r.writable(r.device)
		if err != nil || len(packed.Data) == 0 {
			return err
		}
		return cmp.Or(driver.Upload(to, packed.Data), driver.Wait())
	})
}

// Read overwrites a host array of the tensor's spec, through its strides.
func (r *Resident) Read(a *array.Array) error {
	if r.successor != nil {
		now, err := HostArray(r.successor, a.Spec)
		if err != nil {
			return err
		}
		return kernels.Copy(a, &now)
	}
	if a.Count() > 0 && !a.Packed() {
		packed, err := r.Host()
		if err != nil {
			return err
		}
		return kernels.Copy(a, &packed)
	}
	return r.do(func(driver Driver) error {
		from, err := r.readable(r.device)
		if err != nil || len(a.Data) == 0 {
			return err
		}
		return cmp.Or(driver.Download(a.Data, from), driver.Wait())
	})
}

// Host returns a copy on the host.
func (r *Resident) Host() (array.Array, error) {
	a, err := array.New(r.spec)
	if err == nil {
		err = r.Read(&a)
	}
	return a, err
}

// CopyFrom overwrites the tensor with another of the same size.
func (r *Resident) CopyFrom(other *Resident) error {
	return r.do(func(driver Driver) error {
		from, err := other.readable(r.device)
		if err != nil || r == other {
			return err
		}
		to, err := r.writable(r.device)
		if err != nil {
			return err
		}
		return driver.Copy(to, from, r.spec.Bytes())
	})
}

// Take is CopyFrom for a loan that nothing needs afterwards. If it can, it exchanges memory with the lender instead.
func (r *Resident) Take(loan *Resident) error {
	exchanged := false
	err := r.do(func(Driver) error {
		if loan.lender == nil || loan.device.Card != r.device.Card || loan.device.closed ||
			slices.ContainsFunc(loan.lender.loans, func(o *Resident) bool { return o != loan && o.borrowed == loan.borrowed }) {
			return nil
		}
		if _, err := r.writable(r.device); err != nil {
			return err
		}
		r.own.at, loan.borrowed.at, exchanged = loan.borrowed.at, r.own.at, true
		return loan.giveBack()
	})
	if err != nil || exchanged {
		return err
	}
	return r.CopyFrom(loan)
}

// borrowIfZero makes a tensor of zeros hold what another has on loan, at no cost, and reports whether it could.
func (r *Resident) borrowIfZero(loan *Resident) (done bool, err error) {
	err = r.do(func(Driver) error {
		if done = r.zero && loan.lender != nil && loan.device.Card == r.device.Card; done {
			r.zero, r.lasting, r.borrowed, r.lender = false, true, loan.borrowed, loan.lender
			r.lender.loans = append(r.lender.loans, r)
		}
		return nil
	})
	return done, err
}
