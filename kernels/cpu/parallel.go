package cpu

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorgems/gorgems/internal/quota"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

const (
	// threadCost is the least work, in element-steps, that is worth a thread: a few microseconds.
	threadCost = 32 << 10
	// linger is how long a helper spins for more work before it exits. Waking a thread costs as much as a 256×256
	// division, so only a helper that is still running speeds up such an op.
	linger, briefLinger = time.Millisecond, 200 * time.Microsecond
	// mostSpins ends a helper where the clock stands still, as it does under testing/synctest.
	mostSpins   = 1 << 19
	mostThreads = 256
)

// task is work in independent blocks.
type task interface {
	do(w *worker, block int) error
}

// batch is a task being shared out. Each helper has a number and starts on the share of that number, so that from run
// to run the same core meets the same memory, and then helps with the others. The caller never waits for one to arrive.
//
// Threads that write to one cache line take turns, which on many cores costs more than a small task. So each writes
// to a line of its own, and only the first to finish writes to the batch.
type batch struct {
	// Helpers with a number below seats may join. One says where it is before it looks, so the batch is free to be used
	// again once it has no seats and no helper is at it.
	seats   atomic.Int32
	task    task
	threads *Threads
	shares  []share
	err     atomic.Pointer[error]
}

type share struct {
	first, count int64 // of its blocks
	// taken counts those that are gone from its start, and in the high half those from its end.
	taken atomic.Int64
	_     [cacheLine - 24]byte
}

// take claims some blocks, if there are any. That waits for all of a thread's stores, so it claims several while many are left.
// Other threads than the owner take from the end, so that from run to run few blocks move between caches.
func (s *share) take(isOwner bool) (first, end int) {
	const part, most, half = 8, 16, 32
	left := func(taken int64) (first, end int64) { return taken & (1<<half - 1), s.count - taken>>half }
	from, to := left(s.taken.Load())
	if from >= to {
		return 0, 0
	}
	if count := min((to-from)/part+1, most); isOwner {
		from, to = left(s.taken.Add(count) - count)
		to = min(to, from+count)
	} else {
		from, to = left(s.taken.Add(count<<half) - count<<half)
		from = max(from, to-count)
	}
	return int(s.first + from), int(s.first + to)
}

type helper struct {
	at      atomic.Pointer[batch]
	running atomic.Bool
	_       [2*cacheLine - 12]byte
}

var (
	batches = sync.Pool{New: func() any { return new(batch) }}
	posted  atomic.Pointer[batch]
	helpers [mostThreads]helper
)

// Threads is what a caller lets its work use. The zero value is every processor, with no end.
type Threads struct {
	// Most limits their number, unless it is 0. It must not exceed Processors.
	Most int
	// Done, once it is closed, stops the work between two blocks with ErrStopped.
	Done <-chan struct{}
	// Brief lets the helpers go soon after their last block, for a caller that may have no more work for a while.
	Brief bool
}

// All is the zero Threads.
var All = new(Threads)

// ErrStopped is for work whose Threads are done.
var ErrStopped = errors.New("the work was stopped")

// Processors returns how many threads can run at once.
func Processors() int { return min(runtime.GOMAXPROCS(0), quota.CPUs(), mostThreads) }

// worth returns how many threads a cost is worth.
func (t *Threads) worth(cost int) int {
	switch {
	case cost < 2*threadCost || t.Most == 1:
		return 1
	case t.Most > 0:
		return min(cost/threadCost, t.Most)
	}
	return min(cost/threadCost, Processors())
}

func (t *Threads) linger() time.Duration {
	if t.Brief {
		return briefLinger
	}
	return linger
}

func (t *Threads) stopped() bool {
	if t.Done == nil {
		return false
	}
	select {
	case <-t.Done:
		return true
	default:
		return false
	}
}

// do does one block, unless the work has been stopped.
func (t *Threads) do(work task, w *worker, block int) error {
	if t.stopped() {
		return ErrStopped
	}
	return work.do(w, block)
}

// parallel does every block of some work, on as many threads as the cost is worth.
func (t *Threads) parallel(work task, blocks, cost int) error {
	threads := min(blocks, t.worth(cost))
	if threads <= 1 {
		return t.serial(work, blocks)
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	b.threads = t
	b.post(work, blocks, threads)
	b.work(0)
	for number := 1; number < threads; number++ {
		for spins := 1; helpers[number].at.Load() == b; spins++ {
			relax(spins)
		}
	}
	posted.CompareAndSwap(b, nil)
	b.task, b.threads = nil, nil
	if err := b.err.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// spans is a task of many like units, which it does a span at a time.
type spans struct {
	units, each int
	f           func(w *worker, first, end int) error
}

func (s *spans) do(w *worker, block int) error {
	return s.f(w, block*s.each, min((block+1)*s.each, s.units))
}

// over is parallel for so many units, each of some cost.
func (t *Threads) over(units, cost int, f func(w *worker, first, end int) error) error {
	s := &spans{units, ceilDiv(threadCost, cost), f}
	return t.parallel(s, ceilDiv(units, s.each), units*cost)
}

func (t *Threads) serial(work task, blocks int) error {
	w := workers.Get().(*worker)
	defer w.release()
	for block := range blocks {
		if err := t.do(work, w, block); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) post(t task, blocks, threads int) {
	b.task, b.shares = t, slices.Grow(b.shares[:0], threads)[:threads]
	for i := range b.shares {
		first := blocks * i / threads
		b.shares[i] = share{first: int64(first), count: int64(blocks*(i+1)/threads - first)}
	}
	b.seats.Store(int32(threads))
	posted.Store(b)
	for number := 1; number < threads; number++ {
		if r := &helpers[number].running; !r.Load() && r.CompareAndSwap(false, true) {
			go help(int32(number), b.threads.linger())
		}
	}
}

// work takes blocks until there are none, and then closes the batch to newcomers.
func (b *batch) work(first int) {
	w := workers.Get().(*worker)
	defer w.release()
	for i := range b.shares {
		s := &b.shares[(first+i)%len(b.shares)]
		for block, end := s.take(i == 0); block < end; block, end = s.take(i == 0) {
			for ; block < end; block++ {
				if err := b.threads.do(b.task, w, block); err != nil {
					b.err.CompareAndSwap(nil, new(err))
				}
			}
		}
	}
	if b.seats.Load() != 0 {
		b.seats.Store(0)
	}
}

// join returns how long to spin for more work afterwards, or 0 if it came too late.
func (b *batch) join(number int32) time.Duration {
	helpers[number].at.Store(b)
	defer helpers[number].at.Store(nil)
	if number >= b.seats.Load() {
		return 0
	}
	b.work(int(number))
	return b.threads.linger()
}

func help(number int32, patience time.Duration) {
	defer helpers[number].running.Store(false)
	idle := time.Now()
	for spins := 1; spins < mostSpins; spins++ {
		if b := posted.Load(); b != nil && number < b.seats.Load() {
			patience = cmp.Or(b.join(number), patience)
			idle, spins = time.Now(), 0
		} else if relax(spins) && time.Since(idle) > patience {
			return
		}
	}
}

// relax lets other goroutines run now and then during a spin, and reports whether it did. That takes the scheduler's
// lock, so doing it often would make many helpers wait for each other.
func relax(spins int) bool {
	if simd.Pause(); spins%2048 != 0 {
		return false
	}
	runtime.Gosched()
	return true
}
