// Package fake is a device for tests. It has the CPU's arithmetic, and is as unforgiving as a GPU may be.
//
// Its memory is separate and starts out as NaNs, and its addresses mean nothing on the host. It does no work before a
// wait forces it to, so a result that is read without one is never there. It remembers each breach of the Driver's
// rules for Check.
package fake

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

const (
	junk = 0xff
	// An address has the number of its allocation above these bits, and an offset in them.
	offsetBits = 40
)

// Counts is what a Driver has been asked for, replays included.
type Counts struct {
	Launches, Replays, Captures, Copies, Allocations, BytesUp, BytesDown int
	// SideLaunches were captured outside the first stream.
	SideLaunches              int
	Exchanges, BytesExchanged int
	// Waits are those that had work to wait for.
	Waits int
	// Streams is the highest number that OnStream was given.
	Streams int
}

// Driver is a backend.Driver.
type Driver struct {
	// NoRoutines makes it a device without those that have a fallback.
	NoRoutines bool
	// Card is what Traits returns.
	Card backend.Traits
	// NoPinning makes Pin fail.
	NoPinning bool

	mu       sync.Mutex
	capacity int
	used     int
	entered  bool
	memory   map[backend.Address]*allocation
	next     backend.Address
	handles  int // events and recordings
	counts   Counts
	breaches []error

	pending  []func() // the queue
	done     int      // how much work has left the queue
	captured *[]work  // during a capture
	stream   int      // of the turn that is being captured
}

type allocation struct {
	data   []byte
	pinned bool
	freed  bool // by a call whose turn in the queue has not come yet
}

// work is called when it is queued, and returns what to do when its turn comes.
type work func() func()

// New returns a device with the given bytes of memory.
func New(capacity int) *Driver {
	return &Driver{capacity: capacity, memory: map[backend.Address]*allocation{}}
}

// Counts returns the counts so far.
func (d *Driver) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts
}

// Check finishes all work, and returns the breaches so far.
func (d *Driver) Check() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.workUpTo(d.done + len(d.pending))
	return errors.Join(d.breaches...)
}

// CheckEmpty is Check, and also reports whatever has not been freed.
func (d *Driver) CheckEmpty() error {
	err := d.Check()
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.memory) > 0 || d.handles > 0 {
		err = errors.Join(err, fmt.Errorf("leak: %d allocations with %d bytes, and %d events and recordings", len(d.memory), d.used, d.handles))
	}
	return err
}

func (d *Driver) breach(format string, args ...any) error {
	err := errs.New(errs.ErrDevice, format, args...)
	d.breaches = append(d.breaches, err)
	return err
}

// call runs one of the driver's calls.
func (d *Driver) call(name string, f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.entered {
		return d.breach("%s without Enter", name)
	}
	return f()
}

// uncaptured is call for what a capture forbids.
func (d *Driver) uncaptured(name string, f func() error) error {
	return d.call(name, func() error {
		if d.captured != nil {
			return d.breach("%s during a capture", name)
		}
		return f()
	})
}

// Name implements backend.Driver, as do the methods below.
func (d *Driver) Name() string { return "a fake device" }

// Supports is true unless NoRoutines is set.
func (d *Driver) Supports(*prim.Call) bool { return !d.NoRoutines }

// Traits returns Card.
func (d *Driver) Traits() backend.Traits { return d.Card }

// Enter refuses a second caller.
func (d *Driver) Enter() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entered {
		return d.breach("two goroutines use the driver at once")
	}
	d.entered = true
	return nil
}

// Leave undoes Enter.
func (d *Driver) Leave() {
	_ = d.uncaptured("Leave", func() error { d.entered = false; return nil })
}

func (d *Driver) register(a *allocation) backend.Address {
	d.next += 1 << offsetBits
	d.memory[d.next] = a
	return d.next
}

// Alloc never gives an address twice.
func (d *Driver) Alloc(n int) (at backend.Address, err error) {
	err = d.uncaptured("Alloc", func() error {
		if d.used+n > d.capacity {
			return errs.ErrOutOfMemory
		}
		d.counts.Allocations++
		d.used, at = d.used+n, d.register(&allocation{data: bytes.Repeat([]byte{junk}, n)})
		return nil
	})
	return at, err
}

// Free takes effect in the queue's order.
func (d *Driver) Free(at backend.Address) error {
	return d.uncaptured("Free", func() error {
		a := d.memory[at]
		if a == nil || a.freed || a.pinned {
			return d.breach("Free of %#x, which is not allocated", at)
		}
		a.freed, d.used = true, d.used-len(a.data)
		d.pending = append(d.pending, func() { delete(d.memory, at) })
		return nil
	})
}

// Memory waits for the queue.
func (d *Driver) Memory() (free, total int, err error) {
	err = d.Wait()
	return d.capacity - d.used, d.capacity, err
}

// Pin lets kernels and captures use host memory.
func (d *Driver) Pin(data []byte) (at backend.Address, err error) {
	err = d.uncaptured("Pin", func() error {
		if d.NoPinning {
			return errs.ErrOutOfMemory
		}
		at = d.register(&allocation{data: data, pinned: true})
		return nil
	})
	return at, err
}

// Unpin takes effect at once.
func (d *Driver) Unpin(data []byte) error {
	return d.uncaptured("Unpin", func() error {
		at := d.pinnedAt(data)
		if at == 0 {
			return d.breach("Unpin of memory that is not pinned")
		}
		delete(d.memory, at)
		return nil
	})
}

// pinnedAt returns the address of the pinned range that data starts in, or 0.
func (d *Driver) pinnedAt(data []byte) backend.Address {
	start := func(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
	for at, a := range d.memory {
		if a.pinned && start(data)-start(a.data) < uintptr(len(a.data)) {
			return at
		}
	}
	return 0
}

// reach returns n bytes of memory, or spare ones after a breach.
func (d *Driver) reach(at backend.Address, n int) []byte {
	offset := int(at % (1 << offsetBits))
	switch a := d.memory[at-backend.Address(offset)]; {
	case a == nil:
		_ = d.breach("use after free, or of no allocation, at %#x", at)
	case offset+n > len(a.data):
		_ = d.breach("%d bytes at %#x are beyond the allocation", n, at)
	default:
		return a.data[offset : offset+n]
	}
	return make([]byte, n)
}
