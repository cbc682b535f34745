package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Winograd's F(2×2, 3×3), as in Lavin and Gray's "Fast algorithms for convolutional neural networks", gives 2×2 positions
// for 16 multiplications in place of 36. It transforms tiles of 4×4, and sums over the channels in one product for each of
// a tile's elements. A position depends on its own window alone, and is about as accurate as the plain sum.
const tileElements = 16

func suitsWinograd(w prim.Window, size int) bool {
	ones := [2]int{1, 1}
	return simd.Active.Products[size].SpreadTiles != nil && w.Kernel == [2]int{3, 3} && w.Stride == ones && w.Dilation == ones
}

// The forms of filterFactors.
const (
	straight = iota
	flipped  // for filters that are turned round
	unfolded // for the signs of simd.Product.UnfoldTiles
)

// filterFactors has each tap's in each element of G g Gᵀ.
var filterFactors = func() (factors [3][tileElements][9]float32) {
	g, sign := [4][3]float32{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}, [4]float32{1, 1, 1, -1}
	for i := range tileElements {
		for tap := range 9 {
			f := g[i/4][tap/3] * g[i%4][tap%3]
			factors[straight][i][tap], factors[flipped][i][8-tap], factors[unfolded][i][tap] = f, f, f*sign[i/4]*sign[i%4]
		}
	}
	return factors
}()

// filterTransform packs G g Gᵀ for each filter g. A block is one panel of each element's matrix.
type filterTransform struct {
	panels []Panels
	// taps has the first of each channel and filter.
	taps        grid
	form, apart int // from an element's panels to the next one's
}

// transformFilters takes packed ones. With flip it exchanges their first two axes too, as the gradient of the images needs.
func (c *PackedConv) transformFilters(th *Threads, memory *scratch, filters *array.Array, flip bool) error {
	var first Panels
	t := &filterTransform{taps: grid{filters.Ptr(), 9, 9 * c.channels}, apart: first.layOut(c.channels, c.filters, c.size) | cacheLine/c.size}
	if flip {
		t.taps, t.form = grid{filters.Ptr(), 9 * c.filters, 9}, flipped
	}
	all := memory.reserve(tileElements * t.apart * c.size)
	for i := range tileElements {
		first.first.ptr = unsafe.Add(all, i*t.apart*c.size)
		t.panels = append(t.panels, first)
	}
	c.panels = t.panels
	return th.parallel(t, ceilDiv(c.filters, first.width), 8*filters.Count())
}

func (t *filterTransform) do(w *worker, block int) error {
	p, l := &t.panels[0], &t.panels[0].layout
	col := block * p.width
	cols, taps := min(p.width, l.n-col), room[float32](&w.patches, 9*p.width*depthBlock)
	clear(taps)
	for first := 0; first < l.k; first += depthBlock {
		terms, to := min(depthBlock, l.k-first), p.at(first, col)
		rows := grid{unsafe.Pointer(&taps[0]), p.width, 1}
		run := 1 // of terms that are neighbours in memory
		if t.form == straight {
			run = terms
		}
		for term := 0; term < terms; term += run {
			movers[l.size].copy(rows.from(9*term, 0, l.size), grid{t.taps.at(first+term, col, l.size), 1, t.taps.col}, 9*run, cols)
		}
		for term := range terms {
			l.multiplyRows(w, grid{to.at(term, 0, l.size), t.apart, 1}, grid{unsafe.Pointer(&filterFactors[t.form]), 9, 1},
				panels{grid: rows.from(9*term, 0, l.size)}, tileElements, p.width, 9, false)
		}
	}
	return nil
}

// winograd does a block whose lines are of tiles.
func (j *convJob) winograd(w *worker, first, lines, filter, filters int) error {
	lanes, across := simd.Active.Products[j.size].Lanes, ceilDiv(j.across, 2)
	spread := j.spread(w, &w.transformed, simd.Active.Products[j.size].SpreadTiles, 4, first, lines)
	products := j.newTiles(&w.products, lines*across, roundUp(filters, lanes))
	for i := range tileElements {
		j.panels[i].multiply(w, products.panel(i, j.size), spread.panel(i, j.size), lines*across, filter, filters)
	}
	for line := range lines {
		if err := j.gatherLine(w, products.from(line*across, j.size), first+line, filter, filters); err != nil {
			return err
		}
	}
	return nil
}

// tiles has a matrix of (tiles, channels) for each element of a tile.
type tiles struct{ panels }

// newTiles leaves room at the end for what the last panel of a product reads beyond the channels.
func (j *convJob) newTiles(memory *scratch, count, channels int) tiles {
	step := (ceilDiv(count*channels*j.size, cacheLine) | 1) * cacheLine / j.size // an odd number of lines, so that the matrices share no cache sets
	return tiles{panels{grid{memory.reserve(tileElements*step*j.size + 2*cacheLine), channels, 1}, step}}
}

func (t tiles) from(tile, size int) tiles { return tiles{panels{t.grid.from(tile, 0, size), t.step}} }

// spread transforms some lines of tiles of some side. A spare vector in each row of the result keeps those from sharing cache sets.
func (j *convJob) spread(w *worker, memory *scratch, transform simd.Transform, side, first, lines int) tiles {
	lanes, down, across := simd.Active.Products[j.size].Lanes, ceilDiv(j.down, 2), ceilDiv(j.across, 2)
	vectors, positions := ceilDiv(j.channels, lanes), 2*across+side-2
	to, pitch := j.newTiles(memory, lines*across, (vectors+1)*lanes), vectors*lanes*j.size
	padded := grid{w.patches.reserve(side * positions * pitch), vectors * lanes, 1}
	for line := first; line < first+lines; line++ {
		for y := range side {
			j.padLine(padded.from(y*positions, 0, j.size), line/down, line%down*2+y-j.Pad[0], positions)
		}
		transform((*byte)(to.from((line-first)*across, j.size).ptr), (*byte)(padded.ptr), across, vectors,
			4*to.step*j.size, to.step*j.size, to.row*j.size, positions*pitch, pitch, 2*pitch)
	}
	return to
}

// gatherLine finishes the two lines of positions that a line of tiles has, as far as they are in the result.
func (j *convJob) gatherLine(w *worker, from tiles, line, filter, filters int) error {
	set, down, across, pitch := &simd.Active.Products[j.size], ceilDiv(j.down, 2), ceilDiv(j.across, 2), from.row*j.size
	block := grid{w.patches.reserve(4 * across * pitch), from.row, 1}
	set.GatherTiles((*byte)(block.ptr), (*byte)(from.ptr), across, from.row/set.Lanes, 2*across*pitch, pitch, 2*pitch, 4*from.step*j.size, from.step*j.size, pitch)
	y := line % down * 2
	row, lines := (line/down*j.down+y)*j.across, min(2, j.down-y)
	if j.across%2 == 0 {
		return j.finish(w, block, row, lines*j.across, filter, filters)
	}
	for i := range lines {
		if err := j.finish(w, block.from(i*2*across, 0, j.size), row+i*j.across, j.across, filter, filters); err != nil {
			return err
		}
	}
	return nil
}
