package backend

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/sched"
)

// Timing is the time that the steps of one schedule have taken in all, and how often each has run.
type Timing struct {
	*sched.Schedule
	Times []time.Duration
	Runs  []int
}

type profile struct {
	sync.Mutex
	timings []*Timing
	of      map[*sched.Schedule]*Timing
}

var profiling atomic.Pointer[profile]

// Profile times the steps of every schedule that runs during a call of run.
func Profile(run func() error) ([]*Timing, error) {
	p := &profile{of: map[*sched.Schedule]*Timing{}}
	if !profiling.CompareAndSwap(nil, p) {
		return nil, errs.New(errs.ErrArgument, "another profile is being taken")
	}
	defer profiling.Store(nil)
	err := run()
	p.Lock()
	defer p.Unlock()
	p.of = nil
	return p.timings, err
}

func (p *profile) add(s *sched.Schedule, step int, d time.Duration) {
	p.Lock()
	defer p.Unlock()
	if p.of == nil { // the profile has ended
		return
	}
	t := p.of[s]
	if t == nil {
		t = &Timing{s, make([]time.Duration, len(s.Steps)), make([]int, len(s.Steps))}
		p.of[s], p.timings = t, append(p.timings, t)
	}
	t.Times[step] += d
	t.Runs[step]++
}

// timeSteps runs a stage's steps one after the other, with an event between each two. A replay keeps the host's time
// out of the figures.
func (p *deviceSession) timeSteps(into *profile, st *stage, inputs, outputs []Value) (err error) {
	driver, events := p.device.driver, make([]Event, len(st.steps)+1)
	for i := range events {
		if events[i], err = driver.NewEvent(true); err != nil {
			return err
		}
		defer func() { _ = events[i].Free() }() // as in lease.end
	}
	queue := func(int) error {
		err := events[0].Record()
		for i := 0; i < len(st.steps) && err == nil; i++ {
			err = cmp.Or(p.queueStep(st, i, 0, inputs, outputs), events[i+1].Record())
		}
		return err
	}
	if st.replayable() {
		err = replayOnce(driver, queue)
	} else {
		err = queue(0)
	}
	err = cmp.Or(err, driver.Wait())
	for i := 0; i < len(st.steps) && err == nil; i++ {
		var d time.Duration
		d, err = events[i+1].Since(events[i])
		into.add(p.Schedule, st.steps[i].index, d)
	}
	return err
}

func replayOnce(driver Driver, queue func(int) error) error {
	recording, err := driver.Capture(make([]sched.Turn, 1), queue)
	if err != nil {
		return err
	}
	return cmp.Or(recording.Replay(), driver.Wait(), recording.Free())
}
