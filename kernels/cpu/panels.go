package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Panels is the second operand of several products, packed once for them all. The steps of a recurrent model each
// multiply a few rows by the same weights, and packing those would take a third of each product.
type Panels struct {
	memory scratch
	layout product
	from   grid // while it is filled
	start  unsafe.Pointer
}

// panelGroup is how many panels a thread packs at once.
const panelGroup = 4

// Fill packs a matrix.
func (p *Panels) Fill(th *Threads, b *array.Array) error {
	l := &p.layout
	l.size, l.k, l.n, l.spread = b.Type.Size(), b.Shape[0], b.Shape[1], simd.Active.Spread
	l.Product, p.from = simd.Active.Products[l.size], stacked(b).grid
	defer func() { p.from = grid{} }()
	p.start = p.memory.reserve(p.offset(l.k-1, l.n-1)*l.size + depthBlock*p.panelsOf(0).row*l.size + cacheLine)
	return th.parallel(p, ceilDiv(l.k, depthBlock)*ceilDiv(l.n, panelGroup*p.width()), 2*b.Count())
}

// width is that of the main tile, unless the narrowest covers the whole matrix.
func (p *Panels) width() int {
	tiles := p.layout.Tiles
	if narrowest := tiles[len(tiles)-1].Cols; p.layout.n <= narrowest {
		return narrowest
	}
	return tiles[1].Cols
}

// panelsOf describes the layer that has a term, apart from where it starts.
func (p *Panels) panelsOf(term int) panels {
	l := &p.layout
	return panelLayout(min(depthBlock, l.k-term/depthBlock*depthBlock), p.width(), l.size)
}

// offset returns where the panel starts that has a term and a column.
func (p *Panels) offset(term, col int) int {
	width := p.width()
	return term/depthBlock*ceilDiv(p.layout.n, width)*p.panelsOf(0).step + col/width*p.panelsOf(term).step
}

// at returns the panels from a term and a column on, which both start one.
func (p *Panels) at(term, col int) panels {
	at := p.panelsOf(term)
	at.ptr = unsafe.Add(p.start, p.offset(term, col)*p.layout.size)
	return at
}

func (p *Panels) do(_ *worker, block int) error {
	l := &p.layout
	width, layers := p.width(), ceilDiv(l.k, depthBlock)
	term, col := block%layers*depthBlock, block/layers*panelGroup*width
	l.fill(p.at(term, col), p.from.from(term, col, l.size), min(depthBlock, l.k-term), min(panelGroup*width, l.n-col), width)
	return nil
}
