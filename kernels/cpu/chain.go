package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// link is a simd.Link, with the instruction whose value it reads or stores.
type link struct {
	code, value int
	kind        linkKind
	// step computes the value, unless the link only reads.
	step *step
	// outer marks the first link to each of the program's operands and results.
	outer bool
	// final marks the store of a result that no step reads from there.
	final bool
}

type linkKind int

const (
	reading linkKind = iota
	// storing is for a value that outlasts the chain.
	storing
	// local is for any other value of the chain. That needs room for one group alone, in its step's slot.
	local
)

// chain is some steps in a row that run as one.
type chain struct {
	links []link
	steps int
}

// findChains gives the first step of each its chain.
func (k *Map) findChains(set simd.Chains) {
	for first := 0; first < len(k.steps); first++ {
		last := first
		for last < len(k.steps) && k.linkCode(set, &k.steps[last]) != 0 {
			last++
		}
		if last-first > 1 || last-first == len(k.steps) {
			k.steps[first].chain, k.chainers = chain{k.links(set, first, last), last - first}, set.Widths
		}
		first = last
	}
}

// linkCode returns 0 for a step that can be in no chain.
func (k *Map) linkCode(set simd.Chains, s *step) int {
	if in := &k.program.Code[s.index]; in.Kind == expr.Call && in.Type == dtype.Float32 && s.argSize == s.size {
		return set.Codes[in.Op.Name]
	}
	return 0
}

func (k *Map) links(set simd.Chains, first, last int) (links []link) {
	held, locals := -1, map[int]*step{}
	read := func(code, value int) link {
		if s := locals[value]; s != nil {
			return link{code: code, value: value, kind: local, step: s}
		}
		return link{code: code, value: value, kind: reading}
	}
	for i := first; i < last; i++ {
		s := &k.steps[i]
		code, other := k.linkCode(set, s), s.args[len(s.args)-1]
		switch {
		case s.args[0] == held:
		case other == held:
			code, other = code+simd.LinkFlips, s.args[0]
		default:
			links = append(links, read(simd.LinkLoad, s.args[0]))
		}
		if held = s.index; len(s.args) == 1 {
			links = append(links, link{code: code, value: held, kind: local, step: s})
		} else {
			links = append(links, read(code, other))
		}
		reloaded := k.isRead(held, i+2) || i+1 < last && slices.Equal(k.steps[i+1].args, []int{held, held})
		switch outlasts := k.isRead(held, last); {
		case s.result >= 0 || outlasts:
			links = append(links, link{code: simd.LinkStore, value: held, kind: storing, step: s, final: !outlasts && !reloaded})
		case reloaded:
			links, locals[held] = append(links, link{code: simd.LinkStore, value: held, kind: local, step: s}), s
		}
	}
	return k.markOuter(links)
}

func (k *Map) markOuter(links []link) []link {
	unseen := slices.Concat(k.inputs, k.program.Results)
	for i, l := range links {
		if at := slices.Index(unseen, l.value); at >= 0 && l.kind != local {
			links[i].outer, unseen = true, slices.Delete(unseen, at, at+1)
		}
	}
	return links
}

// isRead reports whether a step from the given one on reads a value.
func (k *Map) isRead(value, from int) bool {
	return slices.ContainsFunc(k.steps[min(from, len(k.steps)):], func(s step) bool { return slices.Contains(s.args, value) })
}

// chainerFor returns the widest kernel that fits a block, or nil.
func (k *Map) chainerFor(rows, cols int) *simd.Chain {
	for i := range k.chainers {
		if c := &k.chainers[i]; rows >= simd.ChainRows && cols&(c.Cols-1) == 0 {
			return c
		}
	}
	return nil
}

// runChain computes a tile of whole groups.
func (k *Map) runChain(w *worker, c *chain, t *tileOfGrids) {
	pitch := 4 * t.chainer.Cols
	locals := w.locals.reserve(k.slots * simd.ChainRows * pitch)
	w.links = w.links[:0]
	for i := range c.links {
		l := &c.links[i]
		if l.kind == local {
			w.links = append(w.links, simd.Link{Code: l.code, Pitch: pitch, At: unsafe.Add(locals, l.step.slot*simd.ChainRows*pitch)})
			continue
		}
		g := &w.blocks[l.value]
		if l.kind == storing {
			*g = t.place(w, l.step)
		}
		if l.final && t.streams>>l.step.result&1 == 1 && (uintptr(g.ptr)|uintptr(4*g.row))%simd.StreamAlign == 0 {
			w.links = append(w.links, simd.Link{Code: simd.LinkStream, Pitch: 4 * g.row, Moves: -1, At: g.ptr})
			continue
		}
		w.links = append(w.links, simd.Link{Code: l.code + (1-g.col)*simd.LinkRepeats, Pitch: 4 * g.row, Moves: -1, At: g.ptr})
		if t.ahead > 0 && l.outer && g.col*g.row != 0 {
			w.links = append(w.links, simd.Link{Code: simd.LinkFetch, Pitch: 4 * g.row, Moves: -1, At: g.ptr, Ahead: t.ahead})
		}
	}
	w.links = append(w.links, simd.Link{Code: simd.LinkEnd})
	t.chainer.Run(bytesAt(&w.links[0]), t.rows/simd.ChainRows, t.cols/t.chainer.Cols)
}
