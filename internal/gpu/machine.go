//go:build cuda

package gpu

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
	"github.com/gorgems/gorgems/kernels"
)

// machine is the device state of one tape machine. It must not point to the tape machine, which has a finalizer.
type machine struct {
	run      atomic.Uint64 // counts runs, to date the values of inner nodes
	running  bool
	position int  // of the current step
	watching bool // the tape machine looks at every value
	slots    []*slot
	host     []G.Value      // the tape machine's registers
	endings  []func() error // store results when a run has succeeded
	args     []uint64       // for one launch at a time

	fallible  []string         // the names of the ops that have an entry in faults
	faults    []kernels.Faults // in pinned memory, which kernels write to directly
	faultsAt  address
	unchecked bool // one of those ops was launched since the last wait
}

// slot is a node's place on the device. It keeps its memory from run to run.
type slot struct {
	remote
	machine     *machine
	job         *Job // if the node has an op of ours
	own         *buffer
	buffer      *buffer // holds the value: own, another slot's, or a resident tensor's
	scratch     []*buffer
	order       tensor.DataOrder
	fault       int   // 1 + its index in machine.fallible, or 0
	first, last int   // the steps between which the value is needed
	lender      *slot // whose buffer it always uses, if any
}

func (s *slot) Data() any                   { return nil }
func (s *slot) Format(f fmt.State, _ rune)  { fmt.Fprintf(f, "%v on the GPU", s.spec) }
func (s *slot) DataOrder() tensor.DataOrder { return s.order }

// alloc falls back on the memory of values that the run no longer needs, or does not need yet.
func (m *machine) alloc(n int) (*buffer, error) {
	b, err := newBuffer(n)
	if !errors.Is(err, errs.ErrOutOfMemory) {
		return b, err
	}
	for _, s := range m.slots {
		if m.position < s.first || m.position > s.last {
			s.release()
		}
	}
	return newBuffer(n)
}

// reserve gives the slot memory of its own, or its lender's.
func (s *slot) reserve() (err error) {
	if s.lender != nil {
		s.buffer = s.lender.buffer
		return nil
	}
	if s.own == nil {
		s.own, err = s.machine.alloc(s.spec.Bytes())
	}
	s.buffer = s.own
	return err
}

func (s *slot) scratchFor(pass, n int) (p address, err error) {
	for len(s.scratch) <= pass {
		s.scratch = append(s.scratch, nil)
	}
	if s.scratch[pass] == nil {
		s.scratch[pass], err = s.machine.alloc(n)
	}
	return s.scratch[pass].address(), err
}

func (s *slot) release() {
	s.own.free()
	for _, b := range s.scratch {
		b.free()
	}
	s.own, s.scratch = nil, nil
}

func (s *slot) faultAddress() address {
	if s.fault == 0 {
		return 0
	}
	s.machine.unchecked = true
	return s.machine.faultsAt + address((s.fault-1)*faultsSize)
}

const faultsSize = int(unsafe.Sizeof(kernels.Faults{}))

// begin starts a run.
func (m *machine) begin() error {
	m.run.Add(1)
	m.running = true
	if m.faults == nil && len(m.fallible) > 0 {
		data, err := AllocPinned(faultsSize * len(m.fallible))
		if err == nil {
			m.faultsAt, err = mapped(data)
		}
		if err != nil {
			return err
		}
		m.faults = unsafe.Slice((*kernels.Faults)(first(data)), len(m.fallible))
	}
	err := m.settle() // after a run that failed half-way
	clear(m.faults)
	return err
}

// settle waits for any kernel that may still report a fault.
func (m *machine) settle() error {
	if !m.unchecked {
		return nil
	}
	m.unchecked = false
	return Wait()
}

// checkFaults reports the first op that met bad operands. No value may reach the host before it has passed.
func (m *machine) checkFaults() error {
	if err := m.settle(); err != nil {
		return err
	}
	for i, f := range m.faults {
		if err := f.Err(); err != nil {
			return errs.In(m.fallible[i], err)
		}
	}
	return nil
}

// finish ends a run. It waits for the device only for what the host needs, so a run whose results all stay there
// returns while its kernels are still queued.
func (m *machine) finish() error {
	if !m.running { // RunAll without Reset runs nothing
		return nil
	}
	m.running = false
	err := m.checkFaults()
	for i := 0; i < len(m.endings) && err == nil; i++ {
		err = m.endings[i]()
	}
	return err
}

func (m *machine) close() {
	_ = m.settle() // a lost context has no kernels to wait for
	m.run.Add(1)
	for _, s := range m.slots {
		s.release()
	}
}

// receive makes the slot hold a value: a resident tensor as it is, and anything else by an upload.
func (s *slot) receive(v G.Value) error {
	if t := ResidentOf(v); t != nil {
		spec, err := t.Spec()
		if err != nil {
			return err
		}
		s.buffer = t.buffer.Load()
		return (&array.Array{Spec: spec}).Conform(s.spec)
	}
	a, err := array.Declared(v, s.spec)
	if err == nil {
		err = s.reserve()
	}
	if err != nil {
		return err
	}
	return s.buffer.address().write(&a)
}

// fetch returns a new host copy of the value.
func (s *slot) fetch(pinned bool) (G.Value, error) {
	alloc := array.Alloc
	if pinned {
		alloc = AllocPinned
	}
	if err := s.machine.checkFaults(); err != nil {
		return nil, err
	}
	data, err := alloc(s.spec.Bytes())
	if err != nil {
		return nil, err
	}
	a := array.Over(s.spec, data)
	if err := s.buffer.address().read(&a); err != nil {
		return nil, err
	}
	return upstream.Value(&a, s.order), nil
}

// store copies the value to a tensor on either side. With swap set, a resident tensor exchanges its memory with the
// slot's instead: that costs nothing, and still leaves the tensor untouched until the run has succeeded.
func (s *slot) store(to G.Value, swap bool) error {
	t := ResidentOf(to)
	if t == nil {
		a, err := array.Declared(to, s.spec)
		if err != nil {
			return err
		}
		return s.buffer.address().read(&a)
	}
	p, err := t.address()
	switch {
	case err != nil:
		return err
	case swap && s.buffer == s.own:
		s.own = t.buffer.Swap(s.own)
		return nil
	}
	return p.copyFrom(s.buffer.address(), s.spec.Bytes())
}
