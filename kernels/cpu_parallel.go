package kernels

import (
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
	linger = time.Millisecond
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
	seats  atomic.Int32
	task   task
	shares []share
	err    atomic.Pointer[error]
}

type share struct {
	first, count int64 // of its blocks
	taken        atomic.Int64
	_            [cacheLine - 24]byte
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

// threadsFor returns how many threads a cost is worth.
func threadsFor(cost int) int {
	if cost < 2*threadCost {
		return 1
	}
	return min(cost/threadCost, runtime.GOMAXPROCS(0), quota.CPUs(), mostThreads)
}

// parallel does every block of t, on as many threads as the cost is worth.
func parallel(t task, blocks, cost int) error {
	threads := min(blocks, threadsFor(cost))
	if threads <= 1 {
		return serial(t, blocks)
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	b.post(t, blocks, threads)
	b.work(0)
	for number := 1; number < threads; number++ {
		for spins := 1; helpers[number].at.Load() == b; spins++ {
			relax(spins)
		}
	}
	posted.CompareAndSwap(b, nil)
	b.task = nil
	if err := b.err.Swap(nil); err != nil {
		return *err
	}
	return nil
}

func serial(t task, blocks int) error {
	w := workers.Get().(*worker)
	defer w.release()
	for block := range blocks {
		if err := t.do(w, block); err != nil {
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
			go help(int32(number))
		}
	}
}

// work takes blocks until there are none, and then closes the batch to newcomers.
func (b *batch) work(first int) {
	w := workers.Get().(*worker)
	defer w.release()
	for i := range b.shares {
		for s := &b.shares[(first+i)%len(b.shares)]; s.taken.Load() < s.count; {
			if next := s.taken.Add(1) - 1; next < s.count {
				if err := b.task.do(w, int(s.first+next)); err != nil {
					b.err.CompareAndSwap(nil, new(err))
				}
			}
		}
	}
	if b.seats.Load() != 0 {
		b.seats.Store(0)
	}
}

func (b *batch) join(number int32) {
	helpers[number].at.Store(b)
	defer helpers[number].at.Store(nil)
	if number < b.seats.Load() {
		b.work(int(number))
	}
}

func help(number int32) {
	defer helpers[number].running.Store(false)
	idle := time.Now()
	for spins := 1; spins < mostSpins; spins++ {
		if b := posted.Load(); b != nil && number < b.seats.Load() {
			b.join(number)
			idle, spins = time.Now(), 0
		} else if relax(spins) && time.Since(idle) > linger {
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
