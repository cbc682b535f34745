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
	// width is that of the main tile, unless the narrowest covers the whole matrix.
	width int
	// first is the first layer. Each of the others is layerStep elements on, and only the last may be less deep.
	first     panels
	layerStep int
	// lastStep is the step of the last layer's panels.
	lastStep int
}

// panelGroup is how many panels a thread packs at once.
const panelGroup = 4

// Fill packs a matrix.
func (p *Panels) Fill(th *Threads, b *array.Array) error {
	size := b.Type.Size()
	bytes := p.layOut(b.Shape[0], b.Shape[1], size) * size
	p.first.ptr, p.from = p.memory.reserve(bytes), stacked(b).grid
	defer func() { p.from = grid{} }()
	return th.parallel(p, ceilDiv(b.Shape[0], depthBlock)*ceilDiv(ceilDiv(b.Shape[1], p.width), panelGroup), 2*b.Count())
}

// layOut prepares for a matrix, and returns how many elements its panels have.
func (p *Panels) layOut(rows, cols, size int) int {
	l := &p.layout
	l.tiler, l.k, l.n, l.spread = newTiler(&simd.Active, size), rows, cols, simd.Active.Spread
	if p.width = l.narrowest(); l.n > p.width {
		p.width = l.Tiles[1].Cols
	}
	layers, across := ceilDiv(l.k, depthBlock), ceilDiv(l.n, p.width)
	p.first = panelLayout(min(depthBlock, l.k), p.width, size)
	p.layerStep, p.lastStep = across*p.first.step, panelLayout(l.k-(layers-1)*depthBlock, p.width, size).step
	return (layers-1)*p.layerStep + across*p.lastStep
}

// at returns the panels from a term and a column on, which both start one.
func (p *Panels) at(term, col int) panels {
	at := p.first
	if term+depthBlock >= p.layout.k {
		at.step = p.lastStep
	}
	at.ptr = unsafe.Add(at.ptr, (term/depthBlock*p.layerStep+col/p.width*at.step)*p.layout.size)
	return at
}

func (p *Panels) do(_ *worker, block int) error {
	l := &p.layout
	layers := ceilDiv(l.k, depthBlock)
	term, col := block%layers*depthBlock, block/layers*panelGroup*p.width
	l.fill(p.at(term, col), p.from.from(term, col, l.size), min(depthBlock, l.k-term), min(panelGroup*p.width, l.n-col), p.width)
	return nil
}

// multiply stores in c the product of a and some columns from first on, on this thread alone.
func (p *Panels) multiply(w *worker, c, a grid, rows, first, cols int) {
	l := &p.layout
	for col, span := 0, mostBlockSpan/l.size; col < cols; col += span {
		for term := 0; term < l.k; term += depthBlock {
			l.multiplyRows(w, c.from(0, col, l.size), a.from(0, term, l.size), p.at(term, first+col),
				rows, min(span, cols-col), min(depthBlock, l.k-term), term > 0)
		}
	}
}
