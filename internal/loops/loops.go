// Package loops reduces a pointwise job to the fewest loops that visit it. Both devices run from its nests.
package loops

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
)

// Nest is a loop nest over several operands at once.
type Nest struct {
	// Rank is at least 1. Dims are the loop lengths, outermost first.
	Rank int
	Dims [array.MaxRank]int
	// Strides has the destination's strides first, then each operand's. A broadcast is a stride of 0.
	Strides []array.Strides
}

// Make nests a job of a non-empty shape. It takes over strides, whose first entry is the destination's. Axes of
// size 1 go, the others are put in the destination's memory order, and neighbours merge where every operand allows.
func Make(shape []int, strides []array.Strides) Nest {
	p := Nest{Strides: strides}
	for axis, d := range shape {
		if d == 1 {
			continue
		}
		p.move(p.Rank, axis, d)
		for i := p.Rank; i > 0 && strides[0][i-1] < strides[0][i]; i-- {
			p.swap(i-1, i)
		}
		p.Rank++
	}
	if p.Rank == 0 {
		p.Rank, p.Dims[0] = 1, 1
		clear(strides)
		strides[0][0] = 1
		return p
	}
	last := 0
	for axis := 1; axis < p.Rank; axis++ {
		d := p.Dims[axis]
		if p.merges(last, axis) {
			d *= p.Dims[last]
		} else {
			last++
		}
		p.move(last, axis, d)
	}
	p.Rank = last + 1
	return p
}

func (p *Nest) merges(outer, inner int) bool {
	for i := range p.Strides {
		if p.Strides[i][outer] != p.Strides[i][inner]*p.Dims[inner] {
			return false
		}
	}
	return true
}

func (p *Nest) move(to, from, size int) {
	p.Dims[to] = size
	for i := range p.Strides {
		p.Strides[i][to] = p.Strides[i][from]
	}
}

func (p *Nest) swap(a, b int) {
	p.Dims[a], p.Dims[b] = p.Dims[b], p.Dims[a]
	for i := range p.Strides {
		s := &p.Strides[i]
		s[a], s[b] = s[b], s[a]
	}
}

// Count returns the number of elements.
func (p *Nest) Count() int { return array.Count(p.Dims[:p.Rank]) }

// Outermost returns the loop with the destination's longest stride.
func (p *Nest) Outermost() int {
	strides := p.Strides[0][:p.Rank]
	return slices.Index(strides, slices.Max(strides))
}

// Enclose puts the loop whose length and strides stand after the last one around all the others.
func (p *Nest) Enclose() {
	for axis := p.Rank; axis > 0; axis-- {
		p.swap(axis-1, axis)
	}
	p.Rank++
}

// Lengthen makes the longest of the outer loops the second innermost.
func (p *Nest) Lengthen() {
	if outer := p.Dims[:p.Rank-1]; len(outer) > 1 {
		p.swap(slices.Index(outer, slices.Max(outer)), len(outer)-1)
	}
}

// Tile looks for an operand that is strided along the innermost loop but contiguous along another. If there is one,
// that other loop becomes the second innermost, so that the last two can be walked in tiles.
func (p *Nest) Tile() bool {
	inner := p.Rank - 1
	for i := 1; i < len(p.Strides); i++ {
		for axis := range inner {
			if p.Strides[i][inner] > 1 && p.Strides[i][axis] == 1 {
				p.swap(axis, inner-1)
				return true
			}
		}
	}
	return false
}
