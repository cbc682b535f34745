// Package backend runs schedules: on the host, or on a device behind the small Driver interface.
//
// Everything that a device needs beyond that interface is here, free of build tags: transfers, waits, replays, and
// tensors that stay on the device. So the tests run all of it on the fake driver.
package backend

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/array"
	host "github.com/gorgems/gorgems/internal/backend/cpu"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// Value is what a port is bound to: a Resident if its place is OnDevice, and otherwise a host array of any layout.
type Value struct {
	// Host has the value's Spec in either case.
	Host     array.Array
	Resident *Resident
}

// Set copies a value of the same Spec to v, wherever the two are.
func (v *Value) Set(from *Value) error {
	switch {
	case v.Resident == nil && from.Resident == nil:
		return cmp.Or(cpu.Copy(&v.Host, &from.Host), Refresh(&v.Host))
	case v.Resident == nil:
		return cmp.Or(from.Resident.Read(&v.Host), Refresh(&v.Host))
	case from.Resident == nil:
		return v.Resident.Write(&from.Host)
	}
	return v.Resident.CopyFrom(from.Resident)
}

// Session is the memory in which Code runs. It is not safe for concurrent use.
type Session interface {
	// Run runs one stage. It takes a value for every port, and looks at the stage's own. An output on the device that
	// has no Resident gets one, on loan until the stage runs again.
	//
	// An output may be the same value as an input, if one Map reads the input for the last time before it computes the
	// output. After an error the outputs are unspecified.
	Run(stage int, inputs, outputs []Value) error
	// Start and Finish are Run in two parts. Only the elements of outputs on the host have to wait for the second.
	Start(stage int, inputs, outputs []Value) error
	Finish(stage int, outputs []Value) error
	// Allow says what the next runs may use.
	Allow(Allowance)
	// Adopt makes it a session of other code for the same device, and reports whether it could.
	Adopt(Code) bool
	// Bytes returns the size of the memory that it holds.
	Bytes() int
	// Close releases the memory at once. A session that is never closed does so when it is collected.
	Close()
}

// Allowance is what a run may use. The zero value is every processor, and the device's main stream.
type Allowance struct {
	Threads cpu.Threads
	// Stream is for a run whose outputs are all on the host. Those on different streams overlap.
	Stream int
}

// Constant is the value of an input that never changes. The host keeps it in the forms that its kernels like best.
type Constant = host.Constant

// Target returns the kind of schedule that d runs. A nil Device is the host.
func (d *Device) Target() sched.Target {
	if d == nil {
		return sched.Host
	}
	return sched.Device
}

// NewBuilder returns a builder of primitives that suit d.
func (d *Device) NewBuilder() *prim.Builder {
	return &prim.Builder{StridedProducts: d == nil, TensorCores: d.HasTensorCores(), Supports: d.Supports}
}

// Supports reports whether d can run a call that has a fallback.
func (d *Device) Supports(c *prim.Call) bool { return d == nil || d.driver.Supports(c) }

// HasTensorCores reports whether d has them for TF32 and the 16-bit floats.
func (d *Device) HasTensorCores() bool { return d != nil && !d.driver.Traits().NoTensorCores }

// Precision returns the math mode that d gives for one that is asked for.
func (d *Device) Precision(asked prim.Precision) prim.Precision {
	if !d.HasTensorCores() {
		return prim.Exact
	}
	return asked
}

// Load schedules a graph for d, compiles it, and returns its one session.
func (d *Device) Load(g prim.Graph) (Session, error) {
	code, err := d.Compile(sched.Make(g, d.Target()), nil)
	if err != nil {
		return nil, err
	}
	return code.NewSession(), nil
}

// Code is a schedule with its kernels. It is immutable, and its sessions may run at once.
type Code interface {
	// NewSession allocates nothing large: the first run does.
	NewSession() Session
	// Holds reports whether it has all that it needs of a constant input, so that a run need not give that.
	Holds(input int) bool
}

// Compile takes a schedule for d's Target, and any constants by their inputs' indices.
func (d *Device) Compile(s *sched.Schedule, constants map[int]*Constant) (Code, error) {
	if d == nil {
		return newHostCode(s, constants)
	}
	return newDeviceCode(d, s)
}

// portsByStage returns the indices of each stage's ports.
func portsByStage(ports []prim.Port, stages int) [][]int {
	indices := make([][]int, stages)
	for i, p := range ports {
		indices[p.Stage] = append(indices[p.Stage], i)
	}
	return indices
}

// As returns the tensor as a value of a spec with as many elements.
func (r *Resident) As(spec array.Spec) Value { return Value{array.Array{Spec: spec}, r} }

// Place returns where the value is.
func (v *Value) Place() prim.Place {
	if v.Resident != nil {
		return prim.OnDevice
	}
	return prim.OnHost
}
