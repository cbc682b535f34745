package cudaops

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/cuda"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// Device is an open GPU. It is an ops.Device, and any number of graphs and goroutines can share it.
type Device struct{ holder }

type holder = backend.Holder

// Open opens the GPU of the given index. If it cannot, the error is an ops.ErrDevice that says what was looked for and
// what to install, and a later call tries again.
func Open(index int) (*Device, error) {
	card, err := cuda.Card(index)
	if err != nil {
		return nil, errs.In("cudaops.Open", err)
	}
	return &Device{card.Open().Hold()}, nil
}

// opener gives the device that a call is for.
type opener func() (*backend.Device, error)

func (d *Device) open() (*backend.Device, error) { return backend.DeviceOf(d) }

// Move gives variables device tensors, as G.Let would. Their gradients and the state of an ops.FuseSolver then live on
// the device too, so that a step transfers only its batch and what you read. If Move fails, no variable has changed.
//
// The tensor that a variable had keeps its values until the solver's Sync, the device's Close or a run of ours that
// reads it brings it up to date. Variables that share a tensor, in any graphs, share one device tensor. Scalars, views
// with gaps or of memory that has moved in another layout, and variables that G.Set changes stay on the host.
func (d *Device) Move(variables ...*G.Node) error {
	device, err := d.open()
	if err == nil {
		err = vm.Move(device, variables)
	}
	return errs.In("cudaops.Device.Move", err)
}

// Close brings moved variables back to the host, with their gradients and the solvers' state, so that training can go on
// there. It frees every other tensor and schedule that was made through d: using one afterwards gives ops.ErrReleased.
// A second call does nothing.
func (d *Device) Close() error {
	if device, _ := d.open(); device != nil {
		return errs.In("cudaops.Device.Close", device.Close())
	}
	return nil
}

// Name returns the card's name, such as "NVIDIA H100 80GB HBM3".
func (d *Device) Name() string {
	if device, _ := d.open(); device != nil {
		return device.Name()
	}
	return ""
}

// Memory returns the free and the total bytes of the card's memory.
func (d *Device) Memory() (free, total int, err error) {
	return memory("cudaops.Device.Memory", d.open)
}

// Memory is [Device.Memory] for GPU 0.
func Memory() (free, total int, err error) { return memory("cudaops.Memory", cuda.Default) }

func memory(name string, open opener) (free, total int, err error) {
	d, err := open()
	if err == nil {
		free, total, err = d.Memory()
	}
	return free, total, errs.In(name, err)
}

// New returns a device tensor of zeros.
func (d *Device) New(dt tensor.Dtype, shape ...int) (*Tensor, error) {
	return zeros("cudaops.Device.New", d.open, dt, shape)
}

// New is [Device.New] for GPU 0.
func New(dt tensor.Dtype, shape ...int) (*Tensor, error) {
	return zeros("cudaops.New", cuda.Default, dt, shape)
}

func specOf(dt tensor.Dtype, shape []int) (array.Spec, error) {
	t, err := dtype.Of(dt)
	if err == nil {
		err = array.CheckShape(shape)
	}
	return array.Spec{Type: t, Shape: shape}, err
}

func zeros(name string, open opener, dt tensor.Dtype, shape []int) (*Tensor, error) {
	spec, err := specOf(dt, shape)
	return newTensor(name, open, err, func(d *backend.Device) (*backend.Resident, error) { return d.New(spec) })
}

// Upload returns a device copy of a host tensor of any layout.
func (d *Device) Upload(host tensor.Tensor) (*Tensor, error) {
	return upload("cudaops.Device.Upload", d.open, host)
}

// Upload is [Device.Upload] for GPU 0.
func Upload(host tensor.Tensor) (*Tensor, error) { return upload("cudaops.Upload", cuda.Default, host) }

func upload(name string, open opener, host tensor.Tensor) (*Tensor, error) {
	a, err := array.From(host)
	return newTensor(name, open, err, func(d *backend.Device) (*backend.Resident, error) { return d.Upload(&a) })
}

// newTensor makes a tensor, unless its arguments were refused.
func newTensor(name string, open opener, refusal error, create func(*backend.Device) (*backend.Resident, error)) (*Tensor, error) {
	if refusal != nil {
		return nil, errs.In(name, refusal)
	}
	d, err := open()
	if err != nil {
		return nil, errs.In(name, err)
	}
	r, err := create(d)
	if err != nil {
		return nil, errs.In(name, err)
	}
	return &Tensor{value.HandleOf(r)}, nil
}

// NewPinned returns a host tensor of zeros in page-locked memory, which moves to and from the GPU several times
// faster than ordinary memory. It is an ordinary tensor in every other way, and is garbage-collected.
func (d *Device) NewPinned(dt tensor.Dtype, shape ...int) (*tensor.Dense, error) {
	return pinned("cudaops.Device.NewPinned", d.open, dt, shape)
}

// NewPinned is [Device.NewPinned] for GPU 0.
func NewPinned(dt tensor.Dtype, shape ...int) (*tensor.Dense, error) {
	return pinned("cudaops.NewPinned", cuda.Default, dt, shape)
}

func pinned(name string, open opener, dt tensor.Dtype, shape []int) (*tensor.Dense, error) {
	var d *backend.Device
	var data []byte
	spec, err := specOf(dt, shape)
	if err == nil {
		d, err = open()
	}
	if err == nil {
		data, err = d.AllocPinned(spec.Bytes())
	}
	if err != nil {
		return nil, errs.In(name, err)
	}
	clear(data)
	a := array.Over(spec, data)
	return a.Dense(0), nil
}

// Synchronize waits until the card has done all queued work. A run whose results all stay on the device can return
// before that. Only timing needs it: whatever reads a result waits by itself.
func (d *Device) Synchronize() error { return wait("cudaops.Device.Synchronize", d.open) }

// Synchronize is [Device.Synchronize] for GPU 0.
func Synchronize() error { return wait("cudaops.Synchronize", cuda.Default) }

func wait(name string, open opener) error {
	d, err := open()
	if err == nil {
		err = d.Wait()
	}
	return errs.In(name, err)
}
