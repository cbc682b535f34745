package backend

import (
	"time"

	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// Address is a place in device memory, which the host cannot read. For an immediate buffer it is the element's bits.
type Address uint64

// Driver is one device with one main queue. Work is done in the order of the calls, at any time up to a wait for it.
//
// Only Name, Supports, Traits, Compile and Event.Wait are safe for concurrent use. Every other call, a Kernel's, Event's or Recording's
// too, must come between Enter and Leave, on one goroutine at a time.
type Driver interface {
	Name() string
	// Supports reports whether Compile takes a call that has a fallback.
	Supports(*prim.Call) bool
	Traits() Traits
	Enter() error
	Leave()

	// Alloc and Free take effect in the queue's order.
	Alloc(bytes int) (Address, error)
	Free(Address) error
	// Memory waits for the queue, gives back what Free has freed, and returns the bytes that are free and in all.
	Memory() (free, total int, err error)
	// Pin locks whole pages of host memory, and returns the address at which kernels reach them.
	Pin(data []byte) (Address, error)
	// Unpin must not come while queued work needs the memory.
	Unpin(data []byte) error

	// The host memory of a transfer must be left alone until a wait for it.
	Upload(to Address, from []byte) error
	// UploadAhead is an Upload of pinned memory that may overtake the work queued so far, though not a wait for it.
	UploadAhead(to Address, from []byte) error
	Download(to []byte, from Address) error
	Copy(to, from Address, bytes int) error
	Zero(to Address, bytes int) error

	Compile(op prim.Op) (Kernel, error)
	NewEvent(timed bool) (Event, error)
	// OnStream puts the work that queue asks for in another queue than the main one, whose number is 0. That work follows
	// all that is in the main queue now, but nothing follows it except a wait. It must not allocate or free.
	OnStream(number int, queue func() error) error
	// Wait returns when all work is done, in every queue.
	Wait() error

	// Capture records the work that queue asks for in each turn, in place of doing it. That must not allocate, free,
	// wait, or transfer memory that is not pinned. A replay keeps no more order among the turns than they ask for.
	Capture(turns []sched.Turn, queue func(turn int) error) (Recording, error)
}

// Traits is what differs between cards, and between versions of their libraries.
type Traits struct {
	// NoTensorCores means that the card has none for TF32 and bfloat16.
	NoTensorCores bool
	// Serial means that the kernels which have been compiled must not run side by side.
	Serial bool
}

// Kernel is a compiled primitive.
type Kernel interface {
	// Scratch is the bytes that a launch needs for itself.
	Scratch() int
	// Launch takes each buffer's address, and those of its scratch memory and of the prim.Faults that it may set.
	// A step that is not fallible gets 0 for those.
	Launch(buffers []Address, scratch, faults Address) error
}

// Event is a point in the queue that the host can wait for.
type Event interface {
	Record() error
	Wait() error
	// Since returns the time between two timed events that have passed.
	Since(earlier Event) (time.Duration, error)
	Free() error
}

// Recording is captured work. A replay repeats its addresses and arguments.
type Recording interface {
	Replay() error
	Free() error
}
