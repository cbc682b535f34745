package backend

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
)

// home is the host tensor of a weight that has moved to a device. The user, or another graph, may still hold it, and
// must never find old values there. So it stands for the Resident in our own runs, is closed to the tensor package's
// ops, and holds NaNs for whoever reads its memory anyway.
type home struct {
	tensor weak.Pointer[tensor.Dense]
	header tensor.Dense // as it was
	memory array.Array
}

// vacant is a NaN that no arithmetic gives, in each of the float types.
var vacant = map[dtype.Type][]byte{
	dtype.Float32: binary.NativeEndian.AppendUint32(nil, 0x7fd0_90e5),
	dtype.Float64: binary.NativeEndian.AppendUint64(nil, 0x7ffa_121c_a000_90e5),
}

// standIns maps weak pointers to host tensors to their standIn.
var standIns sync.Map

type standIn struct {
	resident *Resident
	data     weak.Pointer[byte] // tells whether the tensor package has recycled the header since
}

func register(t *tensor.Dense, r *Resident) weak.Pointer[tensor.Dense] {
	key := weak.Make(t)
	tensor.WithEngine(deviceEngine{})(t)
	standIns.Store(key, standIn{r, weak.Make(unsafe.SliceData(t.Raw))})
	runtime.AddCleanup(t, func(key weak.Pointer[tensor.Dense]) { standIns.Delete(key) }, key)
	return key
}

// stoodFor returns the Resident that a host tensor stands for, or nil.
func stoodFor(t *tensor.Dense) *Resident {
	if t == nil || t.IsNativelyAccessible() {
		return nil
	}
	if entry, ok := standIns.Load(weak.Make(t)); ok && entry.(standIn).data.Value() == unsafe.SliceData(t.Raw) {
		return entry.(standIn).resident
	}
	return nil
}

// Move returns a Resident that takes over from a packed float tensor that is not empty, until MoveBack.
func (d *Device) Move(t *tensor.Dense) (*Resident, error) {
	a, err := array.From(t)
	if err != nil {
		return nil, err
	}
	r, err := d.Upload(&a)
	if err != nil {
		return nil, err
	}
	r.home = &home{header: *t, memory: a}
	r.home.tensor = register(t, r)
	r.home.vacate()
	return r, d.Do(func(Driver) error { r.own.weight = weak.Make(r); return nil })
}

// moveAllBack saves the weights from a Close.
func (d *Device) moveAllBack() (err error) {
	var weights []*Resident
	d.mu.Lock()
	for l := range d.leases {
		if r := l.weight.Value(); r != nil && l.device == d {
			weights = append(weights, r)
		}
	}
	d.mu.Unlock()
	for _, r := range weights {
		_, failure := r.MoveBack()
		err = cmp.Or(err, failure)
	}
	return err
}

func (h *home) vacate() {
	data := h.memory.Data
	for done := copy(data, vacant[h.memory.Type]); done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
}

// followHome uploads new values that the user has written to the host tensor's memory.
func (r *Resident) followHome() error {
	h, driver := r.home, r.device.driver
	if h == nil || bytes.HasPrefix(h.memory.Data, vacant[h.memory.Type]) {
		return nil
	}
	defer h.vacate()
	r.zero = false
	return cmp.Or(driver.Upload(r.own.at, h.memory.Data), driver.Wait())
}

// MoveBack returns the tensor on the host: the one that it took over from, if there is one. The Resident can
// then only be read, which reads that tensor.
func (r *Resident) MoveBack() (*tensor.Dense, error) {
	if r.successor != nil {
		return r.successor, nil
	}
	a, err := r.Host()
	if err != nil {
		return nil, err
	}
	h := r.home
	r.Free()
	r.gone = errMovedBack
	copy(h.memory.Data, a.Data)
	t := h.tensor.Value()
	if stoodFor(t) != r {
		t = new(tensor.Dense)
	}
	standIns.Delete(h.tensor)
	*t, r.successor = h.header, t
	return t, nil
}
