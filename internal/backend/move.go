package backend

import (
	"errors"
	"slices"
	"sync/atomic"
	"weak"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
)

// Identity is what stays of a variable's value while it moves between the host and a device. It keeps nothing alive.
type Identity struct {
	resident weak.Pointer[Resident]
	memory   atomic.Pointer[array.Weak]
}

// HostIdentity returns a new identity for an array that is not empty.
func HostIdentity(a *array.Array) *Identity {
	id := new(Identity)
	id.memory.Store(new(a.Weak()))
	return id
}

// Identity returns the tensor's own.
func (r *Resident) Identity() *Identity {
	if r.identity.Load() == nil {
		r.identity.CompareAndSwap(nil, &Identity{resident: weak.Make(r)})
	}
	return r.identity.Load()
}

// OnDevice returns the device tensor, or nil if there is none any more.
func (id *Identity) OnDevice() *Resident { return id.resident.Value() }

// OnHost returns the host memory that the value came from or has gone to, or false if there is none any more.
func (id *Identity) OnHost() (array.Array, bool) {
	if memory := id.memory.Load(); memory != nil {
		return memory.Array()
	}
	return array.Array{}, false
}

// Move returns the device tensor whose home is t, and makes it if there is none. It returns nil for a tensor that has
// to stay on the host: one that is not movable, or that shares only some of its memory or its layout with a home.
func (d *Device) Move(t *tensor.Dense, name string) (r *Resident, isNew bool, err error) {
	a, err := array.From(t)
	if err != nil || !IsMovable(&a) {
		return nil, false, err
	}
	if found := homes.find(&a); len(found) > 0 {
		if !found[0].cameFrom(&a) {
			return nil, false, nil
		}
		return found[0], false, d.Adopt(found[0])
	}
	r = d.blank(a.Spec)
	return r, true, r.do(func(Driver) error {
		if err := r.upload(&a); err != nil {
			return err
		}
		if !r.settleIn(&home{name: name, tensor: weak.Make(t)}, &a) {
			return errs.New(errs.ErrArgument, "another goroutine is moving the same memory")
		}
		r.remember(a.Data)
		r.keep()
		return nil
	})
}

func (r *Resident) cameFrom(a *array.Array) bool {
	had, _ := r.Identity().OnHost()
	return had.Ptr() == a.Ptr() && had.Equal(a.Spec) && had.HasStrides(a.Strides)
}

// Moved returns the tensor on d's card whose home is just that array, or nil.
func (d *Device) Moved(a *array.Array) *Resident {
	if found := homes.find(a); len(found) == 1 && found[0].device.Card == d.Card && found[0].cameFrom(a) {
		return found[0]
	}
	return nil
}

// Adopt is Move for a tensor that is on the card already.
func (d *Device) Adopt(r *Resident) error {
	return d.Do(func(Driver) error {
		err := r.reachable(d)
		if err == nil {
			r.keep()
		}
		return err
	})
}

// Keep makes the tensor go to the host when its device closes.
func (r *Resident) Keep() error {
	if r.kept.Load() {
		return nil
	}
	return r.device.Adopt(r)
}

func (r *Resident) keep() {
	if d := r.device; !r.kept.Swap(true) {
		if len(d.kept) == cap(d.kept) {
			d.kept = slices.DeleteFunc(d.kept, func(p weak.Pointer[Resident]) bool { return p.Value() == nil })
			d.kept = slices.Grow(d.kept, len(d.kept))
		}
		d.kept = append(d.kept, weak.Make(r))
	}
}

// Variable is a node that holds a device tensor. It must not keep that node alive.
type Variable interface {
	// Holds reports whether it still does.
	Holds(*Resident) bool
	// MovedBack gives it the successor instead.
	MovedBack(*Resident)
}

// HeldBy notes a variable that has just been given the tensor.
func (r *Resident) HeldBy(v Variable) {
	r.device.mu.Lock()
	defer r.device.mu.Unlock()
	r.variables = append(slices.DeleteFunc(r.variables, func(old Variable) bool { return old == v || !old.Holds(r) }), v)
}

// Successor returns the host tensor that this one has moved back to, or nil.
func (r *Resident) Successor() *tensor.Dense { return r.successor }

// MoveBack returns the tensor on the host: in its home if it has one, or else in memory that Data has given out. From
// then on the Resident stands for that tensor.
func (r *Resident) MoveBack() (*tensor.Dense, error) {
	if r.successor != nil {
		return r.successor, nil
	}
	err := r.do(func(Driver) error { return r.moveBack() })
	return r.successor, err
}

func (r *Resident) moveBack() error {
	if err := r.usable(r.device); err != nil {
		return err
	}
	var undone error
	if r.home != nil {
		undone = r.auditHome()
	}
	a, t, err := r.landing()
	if err == nil {
		err = r.download(&a)
	}
	if err != nil {
		return err
	}
	if r.release(errMovedBack); a.Count() > 0 {
		r.Identity().memory.Store(new(a.Weak()))
	}
	r.successor = t
	return undone
}

// landing returns where the tensor goes when it moves back.
func (r *Resident) landing() (a array.Array, t *tensor.Dense, err error) {
	alive := false
	if r.home != nil {
		if a, alive = r.homeArray(); alive {
			t = r.home.tensor.Value()
		}
	}
	if !alive {
		a, alive = r.mirrorArray()
	}
	if !alive {
		a, err = array.New(r.spec)
	}
	if t == nil && err == nil {
		t = a.View()
	}
	return a, t, err
}

// moveAllBack saves the kept tensors from a Close.
func (d *Device) moveAllBack() error {
	return d.Do(func(Driver) (err error) {
		var moved []*Resident
		for _, kept := range d.kept {
			if r := kept.Value(); r != nil && r.gone == nil {
				if err = errors.Join(err, r.moveBack()); r.successor != nil {
					moved = append(moved, r)
				}
			}
		}
		for _, r := range moved {
			for _, v := range r.variables {
				if v.Holds(r) {
					v.MovedBack(r)
				}
			}
		}
		return err
	})
}
