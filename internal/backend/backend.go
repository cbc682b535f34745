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

// Program is a schedule with its kernels and its memory. It is not safe for concurrent use.
type Program interface {
	// Run runs one stage. It takes a value for every port, and looks at the stage's own. An output on the device that
	// has no Resident gets one, on loan until the stage runs again.
	//
	// An output may be the same value as an input, if one Map reads the input for the last time before it computes the
	// output. After an error the outputs are unspecified.
	Run(stage int, inputs, outputs []Value) error
	// Start and Finish are Run in two parts. Only the elements of outputs on the host have to wait for the second.
	Start(stage int, inputs, outputs []Value) error
	Finish(stage int, outputs []Value) error
	// Close releases the memory at once. A program that is never closed does so when it is collected.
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
	return &prim.Builder{StridedProducts: d == nil, Convolves: d.Convolves}
}

// Convolves reports whether d has the convolution routines.
func (d *Device) Convolves() bool { return d == nil || d.driver.Convolves() }

// Precision returns the math mode that d gives for one that is asked for.
func (d *Device) Precision(asked prim.Precision) prim.Precision {
	if d == nil || d.driver.Traits().NoTensorCores {
		return prim.Exact
	}
	return asked
}

// Load schedules a graph for d, and compiles it.
func (d *Device) Load(g prim.Graph) (Program, error) { return d.Compile(sched.Make(g, d.Target())) }

// Compile takes a schedule for d's Target, which programs may share.
func (d *Device) Compile(s *sched.Schedule) (Program, error) {
	if d == nil {
		return newHostProgram(s), nil
	}
	return newDeviceProgram(d, s)
}

// portsByStage returns the indices of each stage's ports.
func portsByStage(ports []prim.Port, stages int) [][]int {
	indices := make([][]int, stages)
	for i, p := range ports {
		indices[p.Stage] = append(indices[p.Stage], i)
	}
	return indices
}
