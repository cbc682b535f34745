package backend

import (
	"hash/maphash"
	"unsafe"
	"weak"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
)

// home is the host tensor that a variable had before Move. The user may still hold it, and nothing tells us when they
// read or write it. So whatever of ours reads it first brings it up to date, and checksums reveal what they write.
type home struct {
	name   string
	tensor weak.Pointer[tensor.Dense]
	memory array.Weak
	span   *span
	// These keep both alive while there may be edits to take.
	editedTensor *tensor.Dense
	editedMemory []byte
	// sums has one for each chunk of the memory, as it was when the device last agreed with it.
	sums  []uint64
	turn  int
	state homeState
	// spoilt means that it was edited when that could not take effect.
	spoilt bool
}

type homeState uint8

const (
	// editable lasts from a Move or a Sync until the next run, which takes any edits along.
	editable homeState = iota
	current
	outdated
)

// chunkBytes is how much of its home a run checks for each tensor. To check all would take longer than the run.
const chunkBytes = 4 << 10

var checksumSeed = maphash.MakeSeed()

func checksum(data []byte) uint64 { return maphash.Bytes(checksumSeed, data) }

func chunk(data []byte, i int) []byte { return data[i*chunkBytes : min((i+1)*chunkBytes, len(data))] }

// enter changes the state. Each side keeps the other alive while it may have the only current values.
func (r *Resident) enter(state homeState) {
	h := r.home
	if h.state, h.editedTensor, h.editedMemory = state, nil, nil; state == editable {
		a, _ := h.memory.Array()
		h.editedTensor, h.editedMemory, h.spoilt = h.tensor.Value(), a.Data, false
	}
	r.keepForHome()
}

func (r *Resident) keepForHome() {
	if h := r.home; h != nil && (h.state == outdated || r.mirror != nil) {
		h.span.kept.Store(r)
	} else if h != nil {
		h.span.kept.Store(nil)
	}
}

// remember takes the home's memory as it is for the device's values.
func (r *Resident) remember(data []byte) {
	h := r.home
	h.sums = h.sums[:0]
	for i := 0; i*chunkBytes < len(data); i++ {
		h.sums = append(h.sums, checksum(chunk(data, i)))
	}
	r.enter(editable)
}

func (h *home) edited(data []byte) bool {
	for i, sum := range h.sums {
		if checksum(chunk(data, i)) != sum {
			return true
		}
	}
	return false
}

func (h *home) err() error {
	if !h.spoilt {
		return nil
	}
	return errs.New(errs.ErrArgument, "the tensor that %s had before Move was edited after a run, which has no effect on the GPU: "+
		"edit the variable's Value, or call the solver's Sync right before the edit", h.name)
}

// homeArray returns the home's memory, unless that has been collected. It follows a tensor that has been given other
// memory, which is an edit, or else lets go of that tensor.
func (r *Resident) homeArray() (_ array.Array, alive bool) {
	h := r.home
	old, alive := h.memory.Array()
	t := h.tensor.Value()
	if t == nil || unsafe.SliceData(t.Raw) == unsafe.SliceData(old.Data) {
		return old, alive
	}
	if a, err := array.Declared(t, r.spec); err == nil && IsMovable(&a) && r.settleIn(h, &a) {
		return a, true
	}
	// A header without memory has gone back to the tensor package's pool.
	h.tensor, h.spoilt = weak.Pointer[tensor.Dense]{}, h.spoilt || t.Raw != nil
	return old, alive
}

// takeHomeEdits uploads what the user has written to a home that is editable.
func (r *Resident) takeHomeEdits() error {
	h := r.home
	if h == nil || h.state != editable {
		return nil
	}
	a, alive := r.homeArray()
	if !alive || !h.edited(a.Data) {
		return nil
	}
	err := r.upload(&a)
	if err == nil {
		r.remember(a.Data)
	}
	return err
}

// checkHome is for each run that reads the tensor. It looks at another chunk each time.
func (r *Resident) checkHome() error {
	h := r.home
	if h == nil {
		return nil
	}
	if a, alive := r.homeArray(); h.state == editable {
		r.enter(current)
	} else if alive && checksum(chunk(a.Data, h.turn)) != h.sums[h.turn] {
		h.spoilt = true
	}
	h.turn = (h.turn + 1) % len(h.sums)
	return h.err()
}

// auditHome is checkHome for all chunks.
func (r *Resident) auditHome() error {
	h := r.home
	if a, alive := r.homeArray(); alive && h.state != editable && h.edited(a.Data) {
		h.spoilt = true
	}
	return h.err()
}

// updateHome gives the home the device's values, and makes it editable.
func (r *Resident) updateHome() error {
	h := r.home
	a, alive := r.homeArray()
	if !alive || h.state != outdated && !h.spoilt {
		r.enter(editable)
		return nil
	}
	err := r.download(&a)
	if err == nil {
		r.remember(a.Data)
	}
	return err
}

// settleIn gives the tensor a home in an array, unless some of that is a home already.
func (r *Resident) settleIn(h *home, a *array.Array) bool {
	s := homes.add(r, a)
	if s != nil {
		r.home, h.span, h.memory = h, s, s.memory
		r.Identity().memory.Store(&s.memory)
		r.keepForHome()
	}
	return s != nil
}

// IsMovable reports whether an array can be a home: it has a rank and elements, and neither gaps nor repeats.
func IsMovable(a *array.Array) bool {
	return len(a.Shape) > 0 && a.Count() > 0 && len(a.Data) == a.Bytes() && a.Writable() == nil
}

// refresh brings the home up to date, unless that would undo an edit.
func (r *Resident) refresh() error {
	return r.withHome(func() error {
		if err := r.auditHome(); err != nil {
			return err
		}
		return r.updateHome()
	})
}

// sync brings the home up to date, and reports an edit that this has undone.
func (r *Resident) sync() error {
	return r.withHome(func() error {
		undone := r.auditHome()
		if err := r.updateHome(); err != nil {
			return err
		}
		return undone
	})
}

// withHome calls f once the user's edits are on the device. It does nothing for a tensor that has left it meanwhile.
func (r *Resident) withHome(f func() error) error {
	if err := r.device.enter(); err != nil {
		return err
	}
	defer r.device.leave()
	if r.home == nil {
		return nil
	}
	return r.device.thenRefreshMirrors(func() error {
		if err := r.usable(r.device); err != nil {
			return err
		}
		return f()
	})
}
