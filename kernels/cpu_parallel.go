package kernels

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// threadCost is the least work, in element-steps, that is worth a thread: a few microseconds.
	threadCost = 32 << 10
	// linger is how long a helper spins for more work before it exits. Waking a thread costs as much as a 256×256
	// division, so only a helper that is still running speeds up such an op.
	linger = 200 * time.Microsecond
)

// task is work in independent blocks.
type task interface {
	do(w *worker, block int) error
}

// batch is a task being shared out. Each thread starts on a share of its own, so that from run to run the same
// core meets the same memory, and then helps with the others. The caller never waits for a helper to arrive.
type batch struct {
	task   task
	shares []share
	joined atomic.Int32
	left   atomic.Int64
	err    atomic.Pointer[error]
}

type share struct {
	next atomic.Int64
	end  int64
	_    [48]byte // to a cache line
}

var (
	posted  atomic.Pointer[batch]
	helpers atomic.Int32
)

// parallel does every block of t, on as many threads as the cost is worth.
func parallel(t task, blocks, cost int) error {
	threads := min(blocks, cost/threadCost)
	if threads > 1 {
		threads = min(threads, runtime.GOMAXPROCS(0))
	}
	if threads <= 1 {
		w := workers.Get().(*worker)
		defer w.release()
		for block := range blocks {
			if err := t.do(w, block); err != nil {
				return err
			}
		}
		return nil
	}
	b := &batch{task: t, shares: make([]share, threads)}
	for i := range b.shares {
		b.shares[i].next.Store(int64(blocks * i / threads))
		b.shares[i].end = int64(blocks * (i + 1) / threads)
	}
	b.left.Store(int64(blocks))
	posted.Store(b)
	for n := helpers.Load(); int(n) < threads-1; n = helpers.Load() {
		if helpers.CompareAndSwap(n, n+1) {
			go help()
		}
	}
	b.work(0)
	for spins := 1; b.left.Load() > 0; spins++ {
		relax(spins)
	}
	posted.CompareAndSwap(b, nil)
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (b *batch) work(first int) {
	w := workers.Get().(*worker)
	done := int64(0)
	for i := range b.shares {
		s := &b.shares[(first+i)%len(b.shares)]
		for block := s.next.Add(1) - 1; block < s.end; block = s.next.Add(1) - 1 {
			if err := b.task.do(w, int(block)); err != nil {
				failure := err
				b.err.CompareAndSwap(nil, &failure)
			}
			done++
		}
	}
	b.left.Add(-done)
	w.release()
}

func help() {
	defer helpers.Add(-1)
	var last *batch
	idle := time.Now()
	for spins := 1; ; spins++ {
		if b := posted.Load(); b != nil && b != last {
			if last = b; int(b.joined.Load()) < len(b.shares)-1 {
				b.work(int(b.joined.Add(1)))
				idle, spins = time.Now(), 0
			}
		} else if relax(spins) && time.Since(idle) > linger {
			return
		}
	}
}

// relax lets other goroutines run now and then during a spin, and reports whether it did.
func relax(spins int) bool {
	if spins%8192 != 0 {
		return false
	}
	runtime.Gosched()
	return true
}
