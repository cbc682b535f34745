package sched

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// planMemory gives each buffer that is not a port a slot, from its first write to its last use.
func (s *Schedule) planMemory() {
	lastUse, isOutput := make([]int, len(s.Buffers)), s.outputs()
	for i, step := range s.Steps {
		for _, v := range slices.Concat(step.Reads(), step.Writes()) {
			lastUse[v.Buffer] = i
		}
	}
	s.SlotOf = slices.Repeat([]int{NoSlot}, len(s.Buffers))
	var free []int // smallest first, and among equals the latest first, as that is likely still in the cache
	for i, step := range s.Steps {
		if _, uploads := step.Op.(*Upload); uploads {
			continue
		}
		for _, v := range step.Writes() {
			if !isOutput[v.Buffer] && s.SlotOf[v.Buffer] == NoSlot {
				free = s.house(v.Buffer, free)
			}
		}
		for _, v := range slices.Concat(step.Reads(), step.Writes()) {
			if slot := s.SlotOf[v.Buffer]; slot != NoSlot && lastUse[v.Buffer] == i {
				free, lastUse[v.Buffer] = slices.Insert(free, s.firstFit(free, s.Slots[slot]), slot), -1
			}
		}
	}
}

func (s *Schedule) firstFit(free []int, size int) int {
	at, _ := slices.BinarySearchFunc(free, size, func(slot, size int) int { return cmp.Compare(s.Slots[slot], size) })
	return at
}

// house gives a buffer the free slot that fits it best, or a new one, and returns the slots that are still free.
func (s *Schedule) house(b prim.Buffer, free []int) []int {
	// A small buffer in a large slot would cost another large slot for as long as it lives.
	const mostWaste = 4
	size := s.Buffers[b].Bytes()
	at := s.firstFit(free, size)
	switch {
	case at < len(free) && s.Slots[free[at]] <= mostWaste*size:
	case at > 0 && size <= mostWaste*s.Slots[free[at-1]]:
		at--
		s.Slots[free[at]] = size
	default:
		s.SlotOf[b], s.Slots = len(s.Slots), append(s.Slots, size)
		return free
	}
	s.SlotOf[b] = free[at]
	return slices.Delete(free, at, at+1)
}
