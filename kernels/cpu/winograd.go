package cpu

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// Winograd's F(2×2, 3×3), as in Lavin and Gray's "Fast algorithms for convolutional neural networks", gives 2×2 positions
// for 16 multiplications in place of 36. It transforms tiles of 4×4, and sums over the channels in one product for each of
// a tile's elements. A position depends on its own window alone, and is about as accurate as the plain sum.
const tileElements = 16

func (c *PackedConv) suitsWinograd() bool {
	const fewestChannels = 16 // below which the transforms cost more than they save
	ones := [2]int{1, 1}
	return simd.Active.Products[c.size].SpreadTiles != nil && !c.planar && c.Kernel == [2]int{3, 3} && c.Stride == ones && c.Dilation == ones &&
		min(c.channels, c.filters) >= fewestChannels
}

// transformFilters packs G g Gᵀ for each filter g, rounded once.
func (c *PackedConv) transformFilters(filters *array.Array) error {
	packed, err := Pack(filters)
	if err != nil {
		return err
	}
	matrix, err := array.New(array.Spec{Type: filters.Type, Shape: []int{c.filters, c.channels}})
	g, taps := [4][3]float64{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}, array.Elements[float32](&packed)
	c.panels = make([]Panels, tileElements)
	for element := 0; element < tileElements && err == nil; element++ {
		for i, to := 0, array.Elements[float32](&matrix); i < len(to); i++ {
			sum := 0.0
			for tap, weight := range taps[9*i:][:9] {
				if factor := g[element/4][tap/3] * g[element%4][tap%3]; factor != 0 {
					sum += factor * float64(weight)
				}
			}
			to[i] = float32(sum)
		}
		err = c.panels[element].Fill(All, new(matrix.Along(array.Axes{1, 0}, []int{c.channels, c.filters})))
	}
	return err
}

// winograd does a block whose lines are of tiles.
func (j *convJob) winograd(w *worker, first, lines, filter, filters int) error {
	lanes, across := simd.Active.Products[j.size].Lanes, ceilDiv(j.across, 2)
	spread := j.newTiles(&w.transformed, lines*across, roundUp(j.channels, lanes))
	products := j.newTiles(&w.products, lines*across, roundUp(filters, lanes))
	for line := range lines {
		j.spreadLine(w, spread.from(line*across, j.size), first+line)
	}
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

func (j *convJob) newTiles(memory *scratch, count, channels int) tiles {
	step := (ceilDiv(count*channels*j.size, cacheLine) | 1) * cacheLine / j.size // an odd number of lines, so that the matrices share no cache sets
	return tiles{panels{grid{memory.reserve(tileElements * step * j.size), channels, 1}, step}}
}

func (t tiles) from(tile, size int) tiles { return tiles{panels{t.grid.from(tile, 0, size), t.step}} }

func (j *convJob) spreadLine(w *worker, to tiles, line int) {
	set, down, across, pitch := &simd.Active.Products[j.size], ceilDiv(j.down, 2), ceilDiv(j.across, 2), to.row*j.size
	positions := 2*across + 2
	padded := grid{w.patches.reserve(4 * positions * pitch), to.row, 1}
	for y := range 4 {
		j.padLine(padded.from(y*positions, 0, j.size), line/down, line%down*2+y-j.Pad[0], positions)
	}
	set.SpreadTiles((*byte)(to.ptr), (*byte)(padded.ptr), across, to.row/set.Lanes, 4*to.step*j.size, to.step*j.size, pitch, positions*pitch, pitch, 2*pitch)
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
