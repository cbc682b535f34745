package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Recycler lets the ops of one graph keep their results' memory between runs.
//
// Clones of the graph share its ops, and may run at the same time, so an op must know whose run is calling it. Each
// op therefore has a token as an extra child. The token gives a new value in every run, which the machine binds to
// the token node of the graph that it is running. Only if that is the recycler's own node is memory reused.
type Recycler struct {
	token   *G.Node
	current *G.F64 // the token's value in the latest run
	stores  []*store
	sorted  bool
}

type token struct{ upstream.Stub }

// store is one op's memory.
type store struct {
	recycler *Recycler
	memory   array.Array
}

// Recycling returns a copy of op that keeps its memory in r.
func (op *Op) Recycling(r *Recycler) *Op {
	c := *op
	c.store = &store{recycler: r}
	r.stores = append(r.stores, c.store)
	return &c
}

// Recycles reports whether op keeps its memory.
func (op *Op) Recycles() bool { return op.store != nil }

func (r *Recycler) tokenIn(g *G.ExprGraph) *G.Node {
	if r.token == nil {
		r.token = upstream.InsertStub(g, token{"reuse"}, 0)
	}
	return r.token
}

// take returns n bytes for a result, given the token's value in the calling run.
func (s *store) take(tokenValue G.Value, n int) ([]byte, error) {
	r := s.recycler
	run, ok := tokenValue.(*G.F64)
	if !ok || !upstream.IsBoundTo(r.token, run) {
		return array.Alloc(n)
	}
	if r.current != run {
		r.current = run
		r.spareInputs()
	}
	var err error
	if s.memory.Data == nil {
		s.memory.Data, err = array.Alloc(n)
		r.sorted = false
	}
	return s.memory.Data, err
}

// spareInputs gives up any memory that a variable is bound to, as when one run's result is the next run's input.
func (r *Recycler) spareInputs() {
	compare := func(s *store, a *array.Array) int {
		switch {
		case s.memory.Overlaps(a):
			return 0
		case uintptr(s.memory.Ptr()) < uintptr(a.Ptr()):
			return -1
		}
		return 1
	}
	if !r.sorted {
		slices.SortFunc(r.stores, func(a, b *store) int { return int(uintptr(a.memory.Ptr()) - uintptr(b.memory.Ptr())) })
		r.sorted = true
	}
	var taken []*store
	for _, n := range r.token.Graph().AllNodes() {
		if n.Op() != nil {
			continue
		}
		if a, err := array.From(n.Value()); err == nil {
			if i, found := slices.BinarySearchFunc(r.stores, &a, compare); found {
				taken = append(taken, r.stores[i])
			}
		}
	}
	for _, s := range taken {
		s.memory.Data, r.sorted = nil, false
	}
}
