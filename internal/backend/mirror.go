package backend

import (
	"cmp"
	"runtime"
	"time"

	"github.com/gorgems/gorgems/internal/array"
)

// mirror is host memory that Data has given out. It behaves as a host tensor's does for as long as the user holds it:
// their edits go up before the device reads the tensor, and the device's come down as soon as they are queued.
type mirror struct {
	memory *array.Lent
	sum    uint64 // when it last agreed with the device
}

// upkeep is what a card knows of its mirrors.
type upkeep struct {
	outdated []*Resident
	// spent is the time that mirrors have taken since the last collection, and collection is how long that took.
	spent, collection time.Duration
}

// Mirror returns the elements in host memory that follows the tensor.
func (r *Resident) Mirror() (a array.Array, err error) {
	if r.successor != nil {
		return array.From(r.successor)
	}
	err = r.do(func(Driver) error {
		kept, held := r.mirrorArray() // first, so that a mirror which is dropped meanwhile has its edits taken
		if err := r.usable(r.device); err != nil {
			return err
		}
		if a = kept; held {
			return nil
		}
		if a, err = array.New(r.spec); err == nil {
			err = r.download(&a)
		}
		if err == nil && a.Count() > 0 {
			r.mirrorIn(&a)
		}
		return err
	})
	return a, err
}

// mirrorIn takes a packed array that has the tensor's elements.
func (r *Resident) mirrorIn(a *array.Array) {
	r.mirror = &mirror{a.Lend(), checksum(a.Data)}
	r.keepForHome()
}

// mirrorArray returns the mirror's memory if the user still holds that.
func (r *Resident) mirrorArray() (a array.Array, held bool) {
	if r.mirror == nil {
		return a, false
	}
	if a, held = r.mirror.memory.Array(); held {
		a = array.Over(r.spec, a.Data)
	}
	return a, held
}

// takeMirrorEdits uploads what the user has written, and forgets a mirror that they have dropped.
func (r *Resident) takeMirrorEdits() (err error) {
	m := r.mirror
	if m == nil {
		return nil
	}
	defer r.device.spend(time.Now())
	r.mirror = nil // so that an upload does not make it outdated
	held := m.memory.Use(func(data []byte) {
		if sum := checksum(data); sum != m.sum {
			if err = r.upload(new(array.Over(r.spec, data))); err == nil {
				m.sum = sum
			}
		}
	})
	if held || err != nil {
		r.mirror = m
	}
	return err
}

func (u *upkeep) spend(since time.Time) { u.spent += time.Since(since) }

// thenRefreshMirrors calls f, and then brings up to date the mirrors of whatever it has written.
func (c *Card) thenRefreshMirrors(f func() error) error {
	err := f()
	// Only a collection shows that the user has dropped a mirror, and a training loop allocates too little to bring one
	// about. So there is one whenever mirrors have cost as much as it does.
	if c.spent > c.collection {
		start := time.Now()
		runtime.GC()
		c.spent, c.collection = 0, time.Since(start)
	}
	for _, r := range c.outdated {
		if a, held := r.mirrorArray(); held {
			start := time.Now()
			err = cmp.Or(err, r.download(&a))
			r.mirror.sum = checksum(a.Data)
			c.spend(start)
		} else {
			r.mirror = nil
		}
	}
	c.outdated = nil
	return err
}
