package solver

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// The solver that is wrapped may take steps of its own, before ours or between them. It knows a weight only by its place
// in the model. So it is shown the states of the last model in that order, and whatever it has made of them is taken over.

func (t *states) takeFrom(live *private.LiveSolver, weights []weight, moments int) {
	if !live.HasState() {
		return
	}
	for i := range weights {
		w := &weights[i]
		first, second := live.State(w.position)
		theirs := [2]G.Value{first, second}
		if first == nil || w.position < len(t.shown) && theirs == t.shown[w.position] {
			continue
		}
		var taken [2]backend.Value
		var err error
		for j := 0; j < moments && err == nil; j++ {
			taken[j], err = value.Where(theirs[j], w.spec())
		}
		if err == nil { // or else they are of another weight
			w.state.moments, w.state.steps, w.state.borrowed = taken, max(*live.Steps, 1), true
		}
	}
}

func (t *states) showTo(live *private.LiveSolver, weights []weight, moments int) {
	if !live.HasState() {
		return
	}
	for i := range weights {
		w := &weights[i]
		for len(t.shown) <= w.position {
			t.shown = append(t.shown, [2]G.Value{})
		}
		first, second := live.State(w.position)
		ours, now := &w.state.moments, [2]G.Value{first, second}
		if !isOn(&ours[0], nil) { // it cannot use those on a device
			now = [2]G.Value{}
		} else if first == nil || now != t.shown[w.position] || first.Uintptr() != uintptr(ours[0].Host.Ptr()) {
			now = [2]G.Value{private.Value(&ours[0].Host, 0), private.Value(&ours[moments-1].Host, 0)}
		}
		live.SetState(w.position, now[0], now[1])
		t.shown[w.position], *live.Steps = now, w.state.steps
	}
}
