package backend

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gorgems/gorgems/internal/array"
)

// homes finds a moved tensor by the memory of its home, whichever header or view leads there.
var homes homeTable

type homeTable struct {
	sync.RWMutex
	// spans are in order, and do not overlap.
	spans []*span
	inUse atomic.Bool
}

type span struct {
	start, end uintptr
	memory     array.Weak
	resident   weak.Pointer[Resident]
	cleanup    runtime.Cleanup
	// kept is the tensor while a Sync needs it, which may be after its graph has gone.
	kept atomic.Pointer[Resident]
}

func (s *span) collected() bool {
	_, alive := s.memory.Array()
	return !alive || s.resident.Value() == nil
}

// overlapping returns the range of the spans that share a byte with an array.
func (t *homeTable) overlapping(a *array.Array) (from, to int) {
	start := uintptr(a.Ptr())
	from, _ = slices.BinarySearchFunc(t.spans, start, func(s *span, start uintptr) int { return cmp.Compare(s.end-1, start) })
	for to = from; to < len(t.spans) && t.spans[to].start < start+uintptr(len(a.Data)); {
		to++
	}
	return from, to
}

// find returns the tensors whose homes share a byte with an array.
func (t *homeTable) find(a *array.Array) []*Resident {
	if !t.inUse.Load() || len(a.Data) == 0 {
		return nil
	}
	t.RLock()
	defer t.RUnlock()
	from, to := t.overlapping(a)
	return residents(t.spans[from:to])
}

func residents(spans []*span) (found []*Resident) {
	for _, s := range spans {
		if r := s.resident.Value(); r != nil && !s.collected() {
			found = append(found, r)
		}
	}
	return found
}

// add makes an array a tensor's home, in place of any other. It returns nil if some of the memory is a home already.
func (t *homeTable) add(r *Resident, a *array.Array) *span {
	t.Lock()
	defer t.Unlock()
	from, to := t.overlapping(a)
	if slices.ContainsFunc(t.spans[from:to], func(s *span) bool { return !s.collected() }) {
		return nil
	}
	added := &span{start: uintptr(a.Ptr()), end: uintptr(a.Ptr()) + uintptr(len(a.Data)), memory: a.Weak(), resident: weak.Make(r)}
	t.drop(func(s *span) bool { return s.resident == added.resident || s.start < added.end && added.start < s.end })
	from, _ = t.overlapping(a)
	t.spans = slices.Insert(t.spans, from, added)
	t.inUse.Store(true)
	added.cleanup = added.memory.WhenCollected(t.sweep)
	return added
}

func (t *homeTable) remove(gone func(*span) bool) {
	t.Lock()
	defer t.Unlock()
	t.drop(gone)
}

func (t *homeTable) drop(gone func(*span) bool) {
	t.spans = slices.DeleteFunc(t.spans, func(s *span) bool {
		goes := gone(s)
		if goes {
			s.cleanup.Stop()
		}
		return goes
	})
	t.inUse.Store(len(t.spans) > 0)
}

func (t *homeTable) sweep() { t.remove((*span).collected) }

// Refresh makes a user's array agree with whatever part of it has moved to a device. It must come before anything of ours
// reads or writes the array, and after a write.
func Refresh(a *array.Array) error {
	for _, r := range homes.find(a) {
		if err := r.refresh(); err != nil {
			return err
		}
	}
	return nil
}

// Sync brings every home up to date. It reports any edit that this has undone.
func Sync() (err error) {
	homes.RLock()
	all := residents(homes.spans)
	homes.RUnlock()
	for _, r := range all {
		err = errors.Join(err, r.sync())
	}
	return err
}
