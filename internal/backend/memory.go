package backend

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"
	"weak"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
)

// lease is something of the driver's that a Go object owns. It ends on request, when the owner has been collected, or
// when the device closes. Like a block, it is used only inside Device.Do.
type lease struct {
	device *Device
	owner  weak.Pointer[block]
	at     Address // of device memory, if the lease is on that
	// release frees anything else, once no queued work needs it.
	release func()
}

// end ignores the driver's errors. It fails only once its context is lost, which every other call reports.
func (l *lease) end() {
	d := l.device
	if _, running := d.leases[l]; !running {
		return
	}
	delete(d.leases, l)
	if l.release != nil {
		_ = d.driver.Wait()
		l.release()
	} else {
		_ = d.driver.Free(l.at)
	}
	l.at, l.release = 0, nil
}

func (l *lease) collect() {
	if l.device.enter() == nil {
		defer l.device.leave()
		l.end()
	}
}

// block is the owner of a lease. A nil block has none.
type block struct {
	*lease
	cleanup runtime.Cleanup
}

func (d *Device) own(l *lease) *block {
	b := &block{lease: l}
	l.device, l.owner, d.leases[l] = d, weak.Make(b), struct{}{}
	b.cleanup = runtime.AddCleanup(b, (*lease).collect, l)
	return b
}

// address is 0 for a block that is nil or freed.
func (b *block) address() Address {
	if b == nil {
		return 0
	}
	return b.at
}

func (b *block) free() {
	if b != nil {
		b.cleanup.Stop()
		b.end()
	}
}

// alloc gives up only when the memory of whatever is no longer in use has not helped.
func (d *Device) alloc(bytes int) (*block, error) {
	at, err := d.driver.Alloc(max(bytes, 1))
	if errors.Is(err, errs.ErrOutOfMemory) {
		if err = d.reclaim(); err == nil {
			at, err = d.driver.Alloc(max(bytes, 1))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes on the GPU: %w", bytes, err)
	}
	return d.own(&lease{at: at}), nil
}

// reclaim ends the leases of unreachable owners now, since their cleanups run at no set time.
func (c *Card) reclaim() error {
	runtime.GC()
	for l := range c.leases {
		if l.owner.Value() == nil {
			l.end()
		}
	}
	_, _, err := c.driver.Memory()
	return err
}

// pages returns at least n bytes, and the allocation that they lie in. The driver locks whole pages, and none of them
// twice, so these share no page with another object.
func pages(n int) (aligned, all []byte, err error) {
	page := os.Getpagesize()
	size := (n/page + 1) * page
	if all, err = array.Alloc(size + page); err != nil {
		return nil, nil, err
	}
	skip := int(-uintptr(unsafe.Pointer(&all[0])) % uintptr(page))
	return all[skip : skip+size], all, nil
}

func (d *Device) pin(data []byte) (Address, error) {
	at, err := d.driver.Pin(data)
	if err != nil {
		return 0, fmt.Errorf("locking %d bytes of host memory: %w", len(data), err)
	}
	return at, nil
}

// AllocPinned returns n bytes of page-locked memory, not initialised. It is garbage-collected like any other: it
// stays locked for as long as anything points into it. On the host it returns ordinary memory.
func (d *Device) AllocPinned(n int) ([]byte, error) {
	if d == nil {
		return array.Alloc(n)
	}
	data, all, err := pages(n)
	if err == nil {
		err = d.Do(func(Driver) error { _, err := d.pin(data); return err })
	}
	if err != nil {
		return nil, err
	}
	card, skip, size := d.Card, cap(all)-cap(data), len(data)
	runtime.SetFinalizer(&all[0], func(start *byte) {
		if card.enter() == nil {
			defer card.leave()
			_ = card.driver.Unpin(unsafe.Slice(start, skip+size)[skip:])
		}
	})
	return data[:n:n], nil
}
