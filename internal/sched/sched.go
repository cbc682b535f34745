// Package sched turns primitives into a schedule: it fuses them, orders them, places transfers and plans memory.
// It is a pure function of the graph and the target, and knows nothing of any backend.
package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/prim"
)

// Target is the kind of backend that a schedule is for.
type Target uint8

// The targets.
const (
	// Host has the caller's memory, and runs a Map as part of a product.
	Host Target = iota
	// Device has memory of its own, and runs work in the background.
	Device
)

// Schedule is a graph whose steps are ready to run, in order.
type Schedule struct {
	prim.Graph
	// Slots are the sizes in bytes of the blocks of memory that the buffers other than ports share.
	Slots []int
	// SlotOf is each buffer's index in Slots, or NoSlot.
	SlotOf []int
	// Within has the buffers that are part of another, and so have no slot of their own.
	Within map[prim.Buffer]Part

	isPort []bool
}

// NoSlot marks a port, or a buffer that fusion has left without memory.
const NoSlot = -1

// Make schedules a graph.
func Make(g prim.Graph, target Target) *Schedule {
	s := arrange(g, target, false)
	if s.Planned() > Ample && s.Stages() == 1 {
		if lean := arrange(g, target, true); s.Planned()-lean.Planned() >= min(s.Planned()/4, Ample) { // less is not worth the time
			return lean
		}
	}
	return s
}

func arrange(g prim.Graph, target Target, recomputes bool) *Schedule {
	s := &Schedule{Graph: g}
	s.Steps, s.isPort = slices.Clone(g.Steps), s.outputs()
	for _, p := range s.Inputs {
		s.isPort[p.Buffer] = true
	}
	slices.SortStableFunc(s.Steps, func(a, b prim.Step) int { return cmp.Compare(a.Stage, b.Stage) })
	s.dropDeadSteps()
	if recomputes {
		s.recompute()
	}
	if target == Device {
		s.addToProducts()
	}
	s.inlineMaps()
	if s.writeThrough(); target == Device {
		s.takeColumns()
	}
	s.joinProducers(target)
	s.joinNeighbours()
	s.dropUnreadResults()
	if s.groupRows(); target == Device {
		s.joinColumns()
		s.dropUnreadResults()
	}
	s.elideCopies()
	if recomputes {
		s.rejoin()
	}
	if s.batchMaps(target); target == Device {
		s.checkIndicesOnce()
		s.placeAverages()
		s.placeTransfers()
	}
	s.planMemory(target)
	s.Steps = slices.Clone(s.Steps) // fusion has left most of the room empty
	return s
}

// outputs returns, for each buffer, whether the caller gets it.
func (s *Schedule) outputs() []bool {
	marks := make([]bool, len(s.Buffers))
	for _, p := range s.Outputs {
		marks[p.Buffer] = true
	}
	return marks
}

func (s *Schedule) dropDeadSteps() {
	needed := s.outputs()
	for i, step := range slices.Backward(s.Steps) {
		if !slices.ContainsFunc(step.Writes(), func(v prim.View) bool { return needed[v.Buffer] }) {
			s.Steps[i].Op = nil
			continue
		}
		for _, v := range step.Reads() {
			needed[v.Buffer] = true
		}
	}
	s.compact()
}

// compact removes the steps that a pass has left without an op.
func (s *Schedule) compact() {
	s.Steps = slices.DeleteFunc(s.Steps, func(step prim.Step) bool { return step.Op == nil })
}

// Stages returns the number of stages.
func (s *Schedule) Stages() (n int) {
	for _, p := range slices.Concat(s.Inputs, s.Outputs) {
		n = max(n, p.Stage+1)
	}
	return n
}

// Planned returns the bytes in all slots.
func (s *Schedule) Planned() (bytes int) {
	for _, size := range s.Slots {
		bytes += size
	}
	return bytes
}

// Name lists the distinct names of the nodes that a step computes.
func (s *Schedule) Name(step prim.Step) string {
	var names []string
	for _, origin := range step.Origins {
		if name := s.Origins[origin].Op; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// String lists each stage's ports and steps, and then the buffers in each slot.
func (s *Schedule) String() string {
	var b strings.Builder
	for _, n := range s.Numbers {
		fmt.Fprintf(&b, "number %v %v %#x\n", n.Buffer, s.Buffers[n.Buffer].Type, n.Bits)
	}
	for stage := range s.Stages() {
		fmt.Fprintf(&b, "stage %d\n", stage)
		s.writePorts(&b, "in ", s.Inputs, stage)
		for _, step := range s.Steps {
			if step.Stage == stage {
				fmt.Fprintf(&b, "  %v\n", step.Op)
			}
		}
		s.writePorts(&b, "out", s.Outputs, stage)
	}
	tenants := make([][]prim.Buffer, len(s.Slots))
	for buffer, slot := range s.SlotOf {
		if slot != NoSlot {
			tenants[slot] = append(tenants[slot], prim.Buffer(buffer))
		}
	}
	for slot, size := range s.Slots {
		fmt.Fprintf(&b, "slot of %d bytes: %s\n", size, prim.List(tenants[slot]))
	}
	for _, buffer := range slices.Sorted(maps.Keys(s.Within)) {
		fmt.Fprintf(&b, "%v is in %v, from byte %d\n", buffer, s.Within[buffer].Of, s.Within[buffer].Offset)
	}
	return b.String()
}

func (s *Schedule) writePorts(b *strings.Builder, direction string, ports []prim.Port, stage int) {
	places := [...]string{prim.OnHost: "", prim.OnDevice: " on the device", prim.Immediate: " as an argument", prim.AsItLies: " as it lies"}
	for _, p := range ports {
		if p.Stage == stage {
			fmt.Fprintf(b, "  %s %v %v%s\n", direction, p.Buffer, s.Buffers[p.Buffer], places[p.Place])
		}
	}
}
