package sched

import (
	"cmp"
	"slices"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// A device runs small steps side by side, and a step that takes over a slot must wait for the slot's last reader. So
// there a small slot rests for some steps before it is used again.
const (
	restingSteps = 16
	restingBytes = 8 << 20
)

// planMemory gives each buffer that is not a port a slot, from its first write to its last use.
func (s *Schedule) planMemory(target Target) {
	lastUse := s.lastUses()
	releases := s.releases(lastUse, target)
	s.SlotOf = slices.Repeat([]int{NoSlot}, len(s.Buffers))
	var free []int // smallest first, and among equals the latest first, as that is likely still in the cache
	for i, step := range s.Steps {
		for _, v := range step.Writes() {
			b := s.Owner(v.Buffer)
			if s.isPort[b] || s.SlotOf[b] != NoSlot {
				continue
			}
			roomiest := roomiestSlot(s.Buffers[b].Bytes(), lastUse[b]-i)
			if at := s.overwritten(step.Op, v, releases[i], target); at >= 0 && s.Slots[s.SlotOf[releases[i][at]]] <= roomiest {
				s.SlotOf[b] = s.SlotOf[releases[i][at]]
				releases[i] = slices.Delete(releases[i], at, at+1)
			} else {
				free = s.house(b, roomiest, free)
			}
		}
		for _, buffer := range releases[i] {
			if slot := s.SlotOf[buffer]; slot != NoSlot {
				free = slices.Insert(free, s.firstFit(free, s.Slots[slot]), slot)
			}
		}
	}
}

// overwritten returns the index of a large buffer, among those that are free after a step, whose place a result of the step
// can take, or -1. That is how the gradient of the logits needs no memory beside them.
func (s *Schedule) overwritten(op prim.Op, result prim.View, released []prim.Buffer, target Target) int {
	const share = 32 // of Ample, from which a buffer is large
	if result.Bytes() <= Ample/share || !s.Covers(result) || s.Owner(result.Buffer) != result.Buffer {
		return -1
	}
	rows, _ := asRows(op)
	writer := slices.IndexFunc(rows.Parts, func(part prim.Op) bool { return slices.ContainsFunc(part.Writes(), result.Equal) })
	return slices.IndexFunc(released, func(b prim.Buffer) bool {
		fits := writer >= 0 && s.SlotOf[b] != NoSlot && s.Buffers[b].Count() == result.Count() && s.Buffers[b].Bytes() == result.Bytes()
		isIn := func(v prim.View) bool { return s.Owner(v.Buffer) == b }
		if fits && len(rows.Parts[writer].Writes()) > 1 {
			fits = target == Host && readsBeforeWriting(rows.Parts[writer].(*prim.Map), result, isIn)
		}
		for i, part := range rows.Parts {
			fits = fits && !slices.ContainsFunc(part.Writes(), isIn) &&
				!slices.ContainsFunc(part.Reads(), func(v prim.View) bool { return isIn(v) && (i > writer || v.Buffer != b || !s.Covers(v)) })
		}
		return fits
	})
}

// readsBeforeWriting reports whether a Map is done with some operands once it has computed one of its results.
func readsBeforeWriting(m *prim.Map, result prim.View, among func(prim.View) bool) bool {
	p := m.Program.Expanded()
	isOperand := func(i int) bool { return p.Code[i].Kind == expr.Input && among(m.In[p.Code[i].Bits]) }
	written := p.Results[slices.IndexFunc(m.Out, result.Equal)]
	return !slices.ContainsFunc(p.Results, isOperand) &&
		!slices.ContainsFunc(p.Code[written+1:], func(in expr.Instr) bool { return slices.ContainsFunc(in.Uses(), isOperand) })
}

// lastUses returns each buffer's last step, or -1.
func (s *Schedule) lastUses() []int {
	lastUse := slices.Repeat([]int{-1}, len(s.Buffers))
	for i, step := range s.Steps {
		for _, v := range slices.Concat(step.Reads(), step.Writes()) {
			lastUse[s.Owner(v.Buffer)] = i
		}
	}
	return lastUse
}

// releases returns, for each step, the buffers whose memory is free after it.
func (s *Schedule) releases(lastUse []int, target Target) [][]prim.Buffer {
	releases := make([][]prim.Buffer, len(s.Steps)+restingSteps)
	for buffer, step := range lastUse {
		if step < 0 {
			continue
		}
		if target == Device && s.Buffers[buffer].Bytes() <= restingBytes {
			step += restingSteps
		}
		releases[step] = append(releases[step], prim.Buffer(buffer))
	}
	return releases
}

func (s *Schedule) firstFit(free []int, size int) int {
	at, _ := slices.BinarySearchFunc(free, size, func(slot, size int) int { return cmp.Compare(s.Slots[slot], size) })
	return at
}

// mostWaste is how many times larger than a buffer its slot can be.
const mostWaste = 4

// roomiestSlot returns the largest for a buffer that lives for so many steps. A small buffer in a large slot would cost
// another large slot for as long as it lives.
func roomiestSlot(size, steps int) int {
	const briefSteps = 32
	if steps < briefSteps {
		return mostWaste * size
	}
	return size + size/mostWaste
}

// house gives a buffer the free slot that fits it best, or a new one, and returns the slots that are still free.
func (s *Schedule) house(b prim.Buffer, roomiest int, free []int) []int {
	size := s.Buffers[b].Bytes()
	at := s.firstFit(free, size)
	switch {
	case at < len(free) && s.Slots[free[at]] <= roomiest:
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
