package backend

import (
	"cmp"
	"sync"
	"time"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/sched"
)

// Communicator connects a driver to those of the other ranks.
type Communicator interface {
	// Combine queues work as the driver's own calls do. All ranks must ask for the same, in the same order.
	Combine(Combination, []Span) error
	// Failure returns why a connection has broken, or nil. It and Abort are safe for concurrent use.
	Failure() error
	// Abort makes queued work end, with any results. Nothing may be called after it, or after Close.
	Abort()
	// Close lets the other ranks have what is on its way.
	Close()
}

// Combination is what each element becomes, on all ranks.
type Combination int

// The combinations.
const (
	Mean Combination = iota
	Greatest
	OfRankZero
)

// Span is a packed array on the device.
type Span struct {
	At Address
	array.Spec
}

// World is one of several ranks that train a model. Once it has failed, its device still works alone.
type World struct {
	Rank, Size int
	device     *Device
	timeout    time.Duration

	// mu gives the ranks' work one order.
	mu      sync.Mutex
	comm    Communicator
	failure error
	runs    int
}

// Join makes d a rank of a world. A rank waits for the others no longer than the timeout.
func (d *Device) Join(comm Communicator, rank, size int, timeout time.Duration) {
	d.world = &World{Rank: rank, Size: size, device: d, timeout: timeout, comm: comm}
}

// World returns nil for a device that is alone.
func (d *Device) World() *World { return d.world }

// Device returns the rank's own.
func (w *World) Device() *Device { return w.device }

func (w *World) leave() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil {
		w.comm.Close()
		w.failure = errClosed
	}
}

// together calls f, which works with the other ranks, and ends that work if one has gone. An error of f ends the world too, since the
// ranks may no longer be in step. The caller holds mu.
func (w *World) together(f func() error) error {
	if w.failure != nil {
		return w.failure
	}
	done, broken := make(chan struct{}), make(chan error, 1)
	go func() { broken <- w.watch(done) }()
	err := f()
	close(done)
	if failure := <-broken; failure != nil {
		w.failure = failure
	} else if err != nil {
		w.failure = errs.In("this rank has left its world", cmp.Or(w.comm.Failure(), err))
		w.comm.Abort()
	}
	return w.failure
}

func (w *World) watch(done <-chan struct{}) (err error) {
	const often = 100 * time.Millisecond
	for deadline := time.After(w.timeout); err == nil; {
		select {
		case <-done:
			return nil
		case <-deadline:
			err = errs.New(errs.ErrDevice, "rank %d has waited %v for the others: one has died, or is busy elsewhere", w.Rank, w.timeout)
		case <-time.After(often):
			err = w.comm.Failure()
		}
	}
	w.comm.Abort()
	return err
}

func (w *World) average(op *sched.Average, at []Address) error {
	spans := make([]Span, len(op.Outputs))
	for i, v := range op.Outputs {
		spans[i] = Span{at[v.Buffer], v.Spec}
	}
	return w.comm.Combine(Mean, spans)
}

// combine works on a tensor, and waits for that.
func (w *World) combine(how Combination, r *Resident) error {
	return w.device.Reach([]*Resident{r}, func(_ Driver, at []Address) error {
		return w.device.waitFor(w.comm.Combine(how, []Span{{at[0], r.spec}}))
	})
}

// exchange combines a copy of a value, and changes the value only if that has worked.
func (w *World) exchange(how Combination, v *Value) error {
	via := w.device.blank(v.Host.Spec)
	defer via.Free()
	copied := via.As(v.Host.Spec)
	err := w.together(func() error {
		if err := copied.Set(v); err != nil {
			return err
		}
		return w.combine(how, via)
	})
	if err != nil {
		return err
	}
	return v.Set(&copied)
}

// WorldOf returns the World of a holder's device, even if that is closed.
func WorldOf(h *Holder) *World {
	if h.device == nil {
		return nil
	}
	return h.device.world
}
