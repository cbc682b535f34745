package solver

import (
	"maps"
	"reflect"
	"runtime"
	"sync"
	"unsafe"
	"weak"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
)

// state is what a rule keeps of one weight from step to step. It lasts as long as the weight's tensor or node does.
type state struct {
	moments [2]backend.Value
	// borrowed means that the moments are another state's, until they have been copied.
	borrowed bool
	steps    int

	of    *backend.Identity
	round int
	// users is how many nodes have it.
	users int
	// lastStep is the solver's last that it was attached in.
	lastStep int
}

// states finds a weight's state by its tensor, in whichever graph and place in the model that comes. A node whose tensor
// is new, as after G.Let, takes the state along that it had.
type states struct {
	byTensor map[tensorKey]*state
	byNode   map[weak.Pointer[G.Node]]*state
	step     int
	// shown is what the wrapped solver had after our last step: see stock.go.
	shown [][2]G.Value
	norms
}

// tensorKey is a device tensor's address, or else a host tensor's with its layout. Reshaping leaves it the same.
type tensorKey struct {
	address      uintptr
	t            dtype.Type
	count, round int
	strides      array.Strides
}

func deviceKey(r *backend.Resident, round int) tensorKey {
	return tensorKey{address: uintptr(unsafe.Pointer(r)), count: r.Spec().Count(), round: round}
}

func hostKey(a *array.Array, round int) tensorKey {
	key := tensorKey{address: uintptr(a.Ptr()), t: a.Type, count: a.Count(), round: round}
	if !a.Packed() {
		key.strides = a.Strides
	}
	return key
}

// keysOf returns those of the tensors that are still there. The others are zero.
func keysOf(id *backend.Identity, round int) (keys [2]tensorKey) {
	if r := id.OnDevice(); r != nil {
		keys[0] = deviceKey(r, round)
	}
	if a, alive := id.OnHost(); alive {
		keys[1] = hostKey(&a, round)
	}
	return keys
}

func (w *weight) keys() [2]tensorKey {
	if r := w.value.Resident; r != nil {
		return keysOf(r.Identity(), w.round)
	}
	return [2]tensorKey{1: hostKey(&w.value.Host, w.round)}
}

// allStates has those of each of Gorgonia's solvers, since a program may wrap one again for each batch.
var allStates sync.Map

func statesOf(stock G.Solver) *states {
	solver := (*byte)(reflect.ValueOf(stock).UnsafePointer())
	key := weak.Make(solver)
	s, known := allStates.LoadOrStore(key, &states{byTensor: map[tensorKey]*state{}, byNode: map[weak.Pointer[G.Node]]*state{}})
	if !known {
		runtime.AddCleanup(solver, func(key weak.Pointer[byte]) { allStates.Delete(key) }, key)
	}
	return s.(*states)
}

// attach gives each weight its state.
func (t *states) attach(weights []weight) {
	t.step++
	if t.attachKnown(weights) {
		return
	}
	t.tidy()
	t.attachKnown(weights)
	for i := range weights {
		w := &weights[i]
		if w.state == nil {
			w.state = t.inherit(w)
		}
		t.enter(w)
	}
}

// attachKnown looks the weights up by their tensors, and reports whether nothing about them is new.
func (t *states) attachKnown(weights []weight) (all bool) {
	all = true
	for i := range weights {
		w := &weights[i]
		if w.state = t.find(w); w.state != nil {
			w.state.lastStep = t.step
		}
		all = all && w.state != nil && (w.node == nil || t.byNode[weak.Make(w.node)] == w.state) &&
			(w.value.Resident == nil || w.value.Resident.Identity() == w.state.of)
	}
	return all
}

// find checks a key, since a new tensor may have got the address of one that was collected.
func (t *states) find(w *weight) *state {
	for i, key := range w.keys() {
		if s := t.byTensor[key]; s != nil && keysOf(s.of, s.round)[i] == key {
			return s
		}
	}
	return nil
}

// tidy drops the states of weights that have gone, and follows those that have moved.
func (t *states) tidy() {
	maps.DeleteFunc(t.byNode, func(n weak.Pointer[G.Node], _ *state) bool { return n.Value() == nil })
	old := t.byTensor
	t.byTensor = make(map[tensorKey]*state, len(old))
	for _, s := range old {
		t.index(s)
	}
	for _, s := range t.byNode {
		s.users = 0
	}
	for _, s := range t.byNode {
		s.users++
	}
}

func (t *states) index(s *state) {
	for _, key := range keysOf(s.of, s.round) {
		if key.address != 0 {
			t.byTensor[key] = s
		}
	}
}

// inherit returns the state that a weight's node had, or a copy if others still need that, or else a new one.
func (t *states) inherit(w *weight) *state {
	had := t.byNode[weak.Make(w.node)]
	switch {
	case had == nil:
		return new(state)
	case had.users > 1 || had.lastStep == t.step:
		had.users--
		return &state{moments: had.moments, borrowed: true, steps: had.steps}
	}
	had.of = nil
	return had
}

func (t *states) enter(w *weight) {
	s := w.state
	if r := w.value.Resident; r != nil {
		s.of = r.Identity()
	} else if s.of == nil {
		s.of = backend.HostIdentity(&w.value.Host)
	}
	s.round = w.round
	if t.index(s); w.node != nil {
		t.byNode[weak.Make(w.node)] = s
	}
}
