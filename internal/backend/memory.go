package backend

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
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
	bytes  int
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
		d.recycle(l.at, l.bytes)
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
	if list := d.spare[bytes]; len(list) > 0 {
		d.spare[bytes], d.spareBytes = list[:len(list)-1], d.spareBytes-max(bytes, alignment)
		return d.own(&lease{at: list[len(list)-1], bytes: bytes}), nil
	}
	at, err := d.driver.Alloc(max(bytes, 1))
	if errors.Is(err, errs.ErrOutOfMemory) {
		if err = d.reclaim(); err == nil {
			at, err = d.driver.Alloc(max(bytes, 1))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes on the GPU: %w", bytes, err)
	}
	return d.own(&lease{at: at, bytes: bytes}), nil
}

// The driver's allocation costs a fifth of an eager call, so small blocks are kept for the next one of their size.
const (
	largestSpare   = 1 << 20
	mostSpareBytes = 64 << 20
)

func (c *Card) recycle(at Address, bytes int) {
	if bytes > largestSpare || c.spareBytes > mostSpareBytes {
		_ = c.driver.Free(at) // as in lease.end
		return
	}
	c.spare[bytes], c.spareBytes = append(c.spare[bytes], at), c.spareBytes+max(bytes, alignment)
}

// trim gives back all memory that is not in use, and returns the bytes that are then free and in all.
func (c *Card) trim() (free, total int, err error) {
	for _, list := range c.spare {
		for _, at := range list {
			_ = c.driver.Free(at) // as in lease.end
		}
	}
	clear(c.spare)
	c.spareBytes = 0
	return c.driver.Memory()
}

// reclaim ends the leases of unreachable owners now, since their cleanups run at no set time.
func (c *Card) reclaim() error {
	collectMachines()
	for l := range c.leases {
		if l.owner.Value() == nil {
			l.end()
		}
	}
	_, _, err := c.trim()
	return err
}

// collectMachines collects garbage until dropped tape machines are gone. Each has a finalizer, which keeps its graph and
// so its schedule alive until it has run. The homes of its variables then keep their device tensors in turn.
func collectMachines() {
	var finalized atomic.Bool
	runtime.SetFinalizer(new(*int), func(**int) { finalized.Store(true) })
	runtime.GC()
	for patience := 100; patience > 0 && !finalized.Load(); patience-- { // another finalizer may be waiting for the card
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Millisecond) // for those that were queued with ours
	runtime.GC()
	homes.sweep()
	runtime.GC()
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

// AllocPinned returns n bytes of page-locked memory, not initialised. It is garbage-collected like any other: it
// stays locked for as long as anything points into it. On the host it returns ordinary memory.
func (d *Device) AllocPinned(n int) ([]byte, error) {
	if d == nil {
		return array.Alloc(n)
	}
	data, all, err := pages(n)
	if err == nil {
		err = d.Do(func(driver Driver) error { _, err := driver.Pin(data); return err })
	}
	if err != nil {
		return nil, fmt.Errorf("locking %d bytes of host memory: %w", n, err)
	}
	card, skip, size := d.Card, cap(all)-cap(data), len(data)
	runtime.SetFinalizer(&all[0], func(start *byte) { go card.unpin(unsafe.Slice(start, skip+size)[skip:]) })
	return data[:n:n], nil
}

func (c *Card) unpin(data []byte) {
	if c.enter() == nil {
		defer c.leave()
		_ = c.driver.Unpin(data) // as in lease.end
	}
}
