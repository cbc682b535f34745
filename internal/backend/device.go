package backend

import (
	"cmp"
	"errors"
	"reflect"
	"sync"
	"weak"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/memo"
)

// Card is a driver and all that is allocated on it. Any number of devices and goroutines share one.
type Card struct {
	driver Driver
	mu     sync.Mutex
	// waits is held for reading during a wait outside mu, so that no Close frees the event meanwhile.
	waits  sync.RWMutex
	leases map[*lease]struct{}
	// spare is freed memory, by size.
	spare      map[int][]Address
	spareBytes int
	upkeep
}

// NewCard takes over a driver.
func NewCard(driver Driver) *Card {
	return &Card{driver: driver, leases: map[*lease]struct{}{}, spare: map[int][]Address{}}
}

// Device is one user's access to a card. Closing it frees whatever was allocated through it.
type Device struct {
	*Card
	closed bool
	eager  eagerCache
	kept   []weak.Pointer[Resident]
	world  *World
}

// Open returns a new Device.
func (c *Card) Open() *Device {
	return &Device{Card: c, eager: eagerCache{programs: memo.New[eagerKey, Session](mostEagerSessions)}}
}

// Provider is implemented by embedding a Holder.
type Provider interface{ provide() *Device }

// Holder is what cudaops.Device embeds. It adds nothing to that type's exported methods.
type Holder struct{ device *Device }

// Hold returns the Holder of d.
func (d *Device) Hold() Holder { return Holder{d} }

func (h *Holder) provide() *Device { return h.device }

// DeviceOf returns the Device of a Provider, unless that is nil, was not opened or is closed.
func DeviceOf(p Provider) (*Device, error) {
	if p == nil || reflect.ValueOf(p).IsNil() || p.provide() == nil {
		return nil, errs.New(errs.ErrArgument, "the device is nil, or is not from cudaops.Open")
	}
	d := p.provide()
	return d, d.Do(func(Driver) error { return nil })
}

var errClosed = errs.New(errs.ErrReleased, "the device was used after Close")

func (c *Card) enter() error {
	c.mu.Lock()
	err := c.driver.Enter()
	if err != nil {
		c.mu.Unlock()
	}
	return err
}

func (c *Card) leave() {
	c.driver.Leave()
	c.mu.Unlock()
}

// Do calls f with the driver to itself.
func (d *Device) Do(f func(Driver) error) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	if d.closed {
		return errClosed
	}
	return d.thenRefreshMirrors(func() error { return f(d.driver) })
}

// IsOpen reports whether d can still be used.
func (d *Device) IsOpen() bool { return d.Do(func(Driver) error { return nil }) == nil }

// Name returns the card's name.
func (d *Device) Name() string { return d.driver.Name() }

// Wait returns when all queued work is done.
func (d *Device) Wait() error { return d.Do(Driver.Wait) }

// waitFor waits for a transfer that has just been queued, with the given outcome.
func (d *Device) waitFor(queued error) error { return cmp.Or(queued, d.driver.Wait()) }

// await waits for an event while other goroutines go on using the card.
func (d *Device) await(e Event) error {
	d.waits.RLock()
	defer d.waits.RUnlock()
	if d.closed {
		return errClosed
	}
	return e.Wait()
}

// Memory returns the free and the total bytes of the card's memory.
func (d *Device) Memory() (free, total int, err error) {
	err = d.Do(func(Driver) error {
		free, total, err = d.trim()
		return err
	})
	return free, total, err
}

// Close brings the kept tensors back to the host, and frees all that was allocated through d. If they do not fit there,
// the device stays open.
func (d *Device) Close() error {
	switch err := d.moveAllBack(); {
	case errors.Is(err, errClosed):
		return nil
	case errors.Is(err, errs.ErrOutOfMemory):
		return err
	default:
		defer d.world.leave()
		return cmp.Or(err, d.freeAll())
	}
}

func (d *Device) freeAll() error {
	d.waits.Lock()
	defer d.waits.Unlock()
	if err := d.enter(); err != nil {
		return err
	}
	defer d.leave()
	d.closed = true
	_ = d.driver.Wait() // for runs on other streams; trim reports its failure
	for l := range d.leases {
		if l.device == d {
			l.end()
		}
	}
	_, _, err := d.trim()
	return err
}
