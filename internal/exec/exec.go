// Package exec makes executables of graphs, and runs them. An executable is immutable and shared; a session holds the
// memory of one run.
package exec

import (
	"crypto/sha256"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// Executable is a graph, ready to run on the host or on a device.
type Executable struct {
	backend.Code
	*sched.Schedule
}

// Compile schedules a graph, and compiles its kernels.
func Compile(g *graph.Graph, d *backend.Device) (*Executable, error) {
	return compile(Schedule(g, d), d, nil)
}

// CompileOnce is Compile for a caller that keeps the result, so that the schedule need not be cached. It takes any
// constants by their inputs' indices.
func CompileOnce(g *graph.Graph, d *backend.Device, constants map[int]*backend.Constant) (*Executable, error) {
	e, err := compile(newSchedule(g, d).Schedule, d, constants)
	if err == nil && d == nil { // a device reads the steps whenever it captures them
		e.Outline()
	}
	return e, err
}

func compile(s *sched.Schedule, d *backend.Device, constants map[int]*backend.Constant) (*Executable, error) {
	code, err := d.Compile(s, constants)
	if err != nil {
		return nil, err
	}
	return &Executable{code, s}, nil
}

// A model that builds a new graph for each batch comes back to the same few structures. A schedule holds no values.
const (
	mostSchedules = 64
	// mostCachedSteps keeps out a schedule that would hold on to many megabytes.
	mostCachedSteps = 20000
)

type scheduleKey struct {
	graph       [sha256.Size]byte
	target      sched.Target
	precision   prim.Precision
	tensorCores bool
	ample       int
}

// schedule is good for any device that supports the same of the calls that its rules have asked for.
type schedule struct {
	*sched.Schedule
	supported map[*prim.Call]bool
}

var schedules = memo.New[scheduleKey, schedule](mostSchedules)

// Schedule returns a graph's for a device, from the cache if it can.
func Schedule(g *graph.Graph, d *backend.Device) *sched.Schedule {
	key := scheduleKey{g.Key(), d.Target(), d.Precision(g.Precision), d.HasTensorCores(), sched.Ample}
	if s, known := schedules.Cache.Get(key); known && s.suits(d) {
		return s.Schedule
	}
	s := newSchedule(g, d)
	if len(s.Steps) <= mostCachedSteps {
		schedules.Add(key, s)
	}
	return s.Schedule
}

func newSchedule(g *graph.Graph, d *backend.Device) schedule {
	s, b, onDevice := schedule{supported: map[*prim.Call]bool{}}, d.NewBuilder(), *g
	b.Supports = func(c *prim.Call) bool {
		s.supported[c] = d.Supports(c)
		return s.supported[c]
	}
	onDevice.Precision = d.Precision(g.Precision)
	s.Schedule = sched.Make(onDevice.Lower(b), d.Target())
	return s
}

func (s schedule) suits(d *backend.Device) bool {
	for call, supported := range s.supported {
		if d.Supports(call) != supported {
			return false
		}
	}
	return true
}
