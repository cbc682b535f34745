// Package backend runs schedules: on the host, or on a device behind the small Driver interface.
//
// Everything that a device needs beyond that interface is here, free of build tags: transfers, waits, replays, and
// tensors that stay on the device. So the tests run all of it on the fake driver.
package backend

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// Value is what a port is bound to: a Resident if its place is OnDevice, and otherwise a host array of any layout.
type Value struct {
	// Host has the value's Spec in either case.
	Host     array.Array
	Resident *Resident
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
	// Close releases the memory at once. A session that is never closed does so when it is collected.
	Close()
}

// Target returns the kind of schedule that d runs. A nil Device is the host.
func (d *Device) Target() sched.Target {
	if d == nil {
		return sched.Host
	}
	return sched.Device
}

// NewBuilder returns a builder of primitives that suit d.
func (d *Device) NewBuilder() *prim.Builder {
	return &prim.Builder{StridedProducts: d == nil, Supports: d.Supports}
}

// Supports reports whether d has a routine that has a fallback.
func (d *Device) Supports(r prim.Routine) bool { return d == nil || d.driver.Supports(r) }

// Precision returns the math mode that d gives for one that is asked for.
func (d *Device) Precision(asked prim.Precision) prim.Precision {
	if d == nil || d.driver.Traits().NoTensorCores {
		return prim.Exact
	}
	return asked
}

// Load schedules a graph for d, compiles it, and returns its one session.
func (d *Device) Load(g prim.Graph) (Session, error) {
	code, err := d.Compile(sched.Make(g, d.Target()))
	if err != nil {
		return nil, err
	}
	return code.NewSession(), nil
}

// Code is a schedule with its kernels. It is immutable, and its sessions may run at once.
type Code interface {
	// NewSession allocates nothing large: the first run does.
	NewSession() Session
}

// Compile takes a schedule for d's Target.
func (d *Device) Compile(s *sched.Schedule) (Code, error) {
	if d == nil {
		return newHostCode(s), nil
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
