package cpu

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// link is a simd.Link, with the instruction whose value it reads or stores.
type link struct {
	code, value int
	// stored is the step of a store.
	stored *step
}

// chain is some steps in a row that run as one.
type chain struct {
	links []link
	steps int
}

// findChains gives the first step of each its chain.
func (k *Map) findChains(set simd.Chain) {
	k.chainer = set
	for first := 0; first < len(k.steps); first++ {
		last := first
		for last < len(k.steps) && k.linkCode(&k.steps[last]) != 0 {
			last++
		}
		if last-first > 1 {
			k.steps[first].chain, k.chained = chain{k.links(first, last), last - first}, true
		}
		first = last
	}
}

// linkCode returns 0 for a step that can be in no chain.
func (k *Map) linkCode(s *step) int {
	if in := &k.program.Code[s.index]; in.Kind == expr.Call && in.Type == dtype.Float32 && s.argSize == s.size {
		return k.chainer.Codes[in.Op.Name]
	}
	return 0
}

func (k *Map) links(first, last int) (links []link) {
	held := -1
	for i := first; i < last; i++ {
		s := &k.steps[i]
		l := link{code: k.linkCode(s), value: s.args[len(s.args)-1]}
		switch {
		case s.args[0] == held:
		case l.value == held:
			l.code, l.value = l.code+simd.LinkFlips, s.args[0]
		default:
			links = append(links, link{code: simd.LinkLoad, value: s.args[0]})
		}
		if len(s.args) == 1 {
			l.value = -1
		}
		if links, held = append(links, l), s.index; k.needsMemory(i, last) {
			links = append(links, link{simd.LinkStore, s.index, s})
		}
	}
	return links
}

// needsMemory reports whether anything reads a step's value other than the next link, as the group that it holds.
func (k *Map) needsMemory(i, last int) bool {
	value := k.steps[i].index
	for j := i + 1; j < len(k.steps); j++ {
		args := k.steps[j].args
		if slices.Contains(args, value) && (j > i+1 || j == last || len(args) > 1 && args[0] == args[1]) {
			return true
		}
	}
	return slices.Contains(k.program.Results, value)
}

// runChain computes a tile of whole groups. place returns where a step's value goes.
func (k *Map) runChain(w *worker, c *chain, rows, cols int, place func(*step) grid) {
	w.links = slices.Grow(w.links[:0], len(c.links)+1)[:len(c.links)+1]
	for i := range c.links {
		l, to := &c.links[i], &w.links[i]
		if to.Code = l.code; l.value < 0 {
			continue
		}
		if l.stored != nil {
			w.blocks[l.value] = place(l.stored)
		}
		g := &w.blocks[l.value]
		if to.At, to.Pitch = g.ptr, 4*g.row; g.col == 0 {
			to.Code += simd.LinkRepeats
		}
	}
	w.links[len(c.links)].Code = simd.LinkEnd
	k.chainer.Run(bytesAt(&w.links[0]), rows/simd.ChainRows, cols/k.chainer.Cols)
}
