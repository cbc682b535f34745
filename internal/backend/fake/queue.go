package fake

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/sched"
)

func (d *Driver) queue(name string, w work) error {
	return d.call(name, func() error {
		if d.captured != nil {
			*d.captured = append(*d.captured, w)
		} else {
			d.pending = append(d.pending, w())
		}
		return nil
	})
}

func (d *Driver) workUpTo(position int) {
	if d.done < position {
		d.counts.Waits++
	}
	for ; d.done < position; d.done++ {
		next := d.pending[0]
		d.pending = d.pending[1:]
		next()
	}
}

// OnStream only counts the streams. Their work takes its turn in the one queue.
func (d *Driver) OnStream(number int, queue func() error) error {
	if err := d.uncaptured("OnStream", func() error { d.counts.Streams = max(d.counts.Streams, number); return nil }); err != nil {
		return err
	}
	return queue()
}

// Wait does all queued work.
func (d *Driver) Wait() error {
	return d.uncaptured("Wait", func() error {
		d.workUpTo(d.done + len(d.pending))
		return nil
	})
}

// transfer queues work on host memory, and checks that the host leaves the memory alone meanwhile.
func (d *Driver) transfer(name string, host []byte, prepare, move func()) error {
	var pinned backend.Address
	if err := d.call(name, func() error {
		if pinned = d.pinnedAt(host); pinned == 0 && d.captured != nil {
			return d.breach("%s of memory that is not pinned during a capture", name)
		}
		return nil
	}); err != nil {
		return err
	}
	return d.queue(name, func() func() {
		prepare()
		before := bytes.Clone(host)
		return func() {
			if pinned != 0 && d.memory[pinned] == nil {
				_ = d.breach("missing wait: memory was unpinned before its %s", name)
			}
			if !bytes.Equal(host, before) {
				_ = d.breach("missing wait: the host changed memory before its %s", name)
			}
			move()
		}
	})
}

// Upload reads the host's memory only when its turn comes.
func (d *Driver) Upload(to backend.Address, from []byte) error {
	return d.transfer("upload", from, func() { d.counts.BytesUp += len(from) }, func() { copy(d.reach(to, len(from)), from) })
}

// UploadAhead writes at once, under the feet of any queued work, and again when its turn comes.
func (d *Driver) UploadAhead(to backend.Address, from []byte) error {
	return cmp.Or(d.uncaptured("UploadAhead", func() error { copy(d.reach(to, len(from)), from); return nil }), d.Upload(to, from))
}

// Download leaves NaNs in the host's memory until its turn comes.
func (d *Driver) Download(to []byte, from backend.Address) error {
	return d.transfer("download", to, func() {
		d.counts.BytesDown += copy(to, bytes.Repeat([]byte{junk}, len(to)))
	}, func() { copy(to, d.reach(from, len(to))) })
}

func later(f func()) work { return func() func() { return f } }

// Copy copies on the device.
func (d *Driver) Copy(to, from backend.Address, n int) error {
	return d.queue("Copy", func() func() {
		d.counts.Copies++
		return func() { copy(d.reach(to, n), d.reach(from, n)) }
	})
}

// Zero clears on the device.
func (d *Driver) Zero(to backend.Address, n int) error {
	return d.queue("Zero", later(func() { clear(d.reach(to, n)) }))
}

// handle is what events and recordings share.
type handle struct {
	driver *Driver
	freed  bool
}

func (h *handle) use() error {
	if h.freed {
		return h.driver.breach("use after free of an event or a recording")
	}
	return nil
}

func (h *handle) Free() error {
	return h.driver.uncaptured("Free", func() error {
		err := h.use()
		h.freed = true
		h.driver.handles--
		return err
	})
}

type event struct {
	handle
	position int
}

// NewEvent returns an event whose Wait does no more work than it must.
func (d *Driver) NewEvent(bool) (backend.Event, error) {
	return &event{handle: handle{driver: d}}, d.uncaptured("NewEvent", func() error { d.handles++; return nil })
}

func (e *event) Record() error {
	return e.driver.queue("Record", func() func() {
		e.position = e.driver.done + len(e.driver.pending)
		return func() { _ = e.use() }
	})
}

func (e *event) Wait() error {
	e.driver.mu.Lock()
	defer e.driver.mu.Unlock()
	e.driver.workUpTo(e.position)
	return e.use()
}

// Since pretends that each piece of work takes a microsecond.
func (e *event) Since(earlier backend.Event) (d time.Duration, err error) {
	err = e.driver.uncaptured("Since", func() error {
		if d = time.Duration(e.position-earlier.(*event).position) * time.Microsecond; e.position > e.driver.done {
			return e.driver.breach("missing wait: the time of an event that has not passed")
		}
		return e.use()
	})
	return d, err
}

type recording struct {
	handle
	works []work
}

// Capture keeps the work, with its addresses and arguments as they are now. It takes the turns as far out of order
// as they allow.
func (d *Driver) Capture(turns []sched.Turn, queue func(turn int) error) (backend.Recording, error) {
	r := &recording{handle: handle{driver: d}}
	if err := d.uncaptured("Capture", func() error { d.captured = &r.works; return nil }); err != nil {
		return nil, err
	}
	var err error
	queued := make([]bool, len(turns))
	var visit func(turn int)
	visit = func(turn int) {
		if !queued[turn] {
			for _, earlier := range turns[turn].After {
				visit(earlier)
			}
			d.stream = turns[turn].Stream
			queued[turn], err = true, cmp.Or(err, queue(turn))
		}
	}
	for turn := range slices.Backward(turns) {
		visit(turn)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.captured, d.stream = nil, 0; err != nil {
		return nil, err
	}
	d.handles++
	d.counts.Captures++
	return r, nil
}

func (r *recording) Replay() error {
	d := r.driver
	return d.uncaptured("Replay", func() error {
		d.counts.Replays++
		for _, w := range r.works {
			d.pending = append(d.pending, w())
		}
		return r.use()
	})
}
