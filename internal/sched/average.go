package sched

import (
	"maps"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Average replaces the outputs of one bucket by their means over the ranks of a world.
type Average struct{ Outputs []prim.View }

// Reads returns the outputs.
func (a *Average) Reads() []prim.View { return a.Outputs }

// Writes returns them too.
func (a *Average) Writes() []prim.View { return a.Outputs }

// Work is the same for all.
func (*Average) Work() string { return "average across ranks" }

func (a *Average) String() string { return "average " + prim.List(a.Outputs) }

// placeAverages starts each bucket as soon as its stage is done with its outputs, and the bucket before it has started.
func (s *Schedule) placeAverages() {
	buckets := map[int][]prim.Port{}
	for _, p := range s.Outputs {
		if p.Bucket > 0 && s.Buffers[p.Buffer].Count() > 0 {
			buckets[p.Bucket] = append(buckets[p.Bucket], p)
		}
	}
	if len(buckets) == 0 {
		return
	}
	lastUse, after, turn := s.lastUses(), map[int][]prim.Step{}, 0
	for _, number := range slices.Sorted(maps.Keys(buckets)) {
		average := new(Average)
		for _, p := range buckets[number] {
			average.Outputs, turn = append(average.Outputs, s.whole(p)), max(turn, lastUse[p.Buffer])
		}
		after[turn] = append(after[turn], prim.Step{Op: average, Stage: buckets[number][0].Stage})
	}
	steps := s.Steps
	s.Steps = nil
	for i, step := range steps {
		s.Steps = append(append(s.Steps, step), after[i]...)
	}
}
