package cpu

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// This file has the routines of a convolution by Winograd's transforms. Those want the channels last, so each block turns
// its lines of the images round in the cache. They also make NaN of an infinity, so a result that has one is computed again.

const floatBytes = 4

// worthTiling takes the images or the gradient that are convolved, and what comes of them.
func worthTiling(r prim.Conv, from, to prim.View) bool {
	const fewestChannels, fewestTiles = 32, 96 // that pay for the transforms of the images and of the filters
	tiles := to.Shape[0] * ceilDiv(to.Shape[2], 2) * ceilDiv(to.Shape[3], 2)
	return suitsWinograd(r.Window, from.Type.Size()) && r.Groups == 1 && max(r.Pad[0], r.Pad[1]) <= 1 &&
		min(from.Shape[1], to.Shape[1]) >= fewestChannels && tiles >= fewestTiles && min(to.Shape[2], to.Shape[3]) > 3
}

// spoilt notes that a result has a NaN.
type spoilt struct{ atomic.Bool }

func (s *spoilt) check(w *worker, values unsafe.Pointer, count int) {
	sum := room[float32](&w.edge, 1)
	if sumRuns[float32](w, column(sum), grid{values, count, 1}, 1, count); math.IsNaN(float64(sum[0])) {
		s.Store(true)
	}
}

// orElse returns the routine that falls back on another when its result is spoilt.
func (s *spoilt) orElse(tiled, plain Routine) Routine {
	return func(th *Threads, space *Workspace, out, in []array.Array) error {
		if err := tiled(th, space, out, in); !s.Swap(false) || err != nil {
			return err
		}
		return plain(th, space, out, in)
	}
}

// linesOf returns the lines, counted through all images, that some lines of tiles have. Each tile starts pad lines early.
func linesOf(first, count, down, height, pad, side int) (start, end int) {
	last := first + count - 1
	return first/down*height + max(first%down*2-pad, 0), last/down*height + min(last%down*2-pad+side, height)
}

// eachImage calls f with the planes of some channels from one line on, and with the matrix that has those channels last.
func eachImage(images *array.Array, start, end, channel int, matrix grid, f func(planes, matrix grid, positions int)) {
	s := images.Shape
	for line := start; line < end; line += s[2] - line%s[2] {
		planes := grid{unsafe.Add(images.Ptr(), ((line/s[2]*s[1]+channel)*s[2]+line%s[2])*s[3]*floatBytes), s[2] * s[3], 1}
		f(planes, matrix.from((line-start)*s[3], 0, floatBytes), min(s[2]-line%s[2], end-line)*s[3])
	}
}

// turned returns a job that has, with the channels last, what some lines of its tiles read.
func (j convJob) turned(w *worker, images *array.Array, first, lines, channel, side int) *convJob {
	start, end := linesOf(first, lines, ceilDiv(j.down, 2), j.height, j.Pad[0], side)
	j.images, j.firstLine = grid{w.packedA.reserve((end - start) * j.width * j.channels * floatBytes), j.channels, 1}, start
	eachImage(images, start, end, channel, j.images, func(planes, matrix grid, positions int) {
		movers[floatBytes].copy(matrix, planes.transposed(), positions, j.channels)
	})
	return &j
}

// tiledConv is a Conv, or with flipped filters a ConvImages.
type tiledConv struct {
	convJob
	arrays
	spoilt
	flipped bool
}

// tiledOr returns a faster routine than a plain one, if there is any.
func tiledOr(plain Routine, r prim.Conv, from, to prim.View, flipped bool) Routine {
	if !worthTiling(r, from, to) {
		return plain
	}
	if flipped {
		r.Pad = [2]int{2 - r.Pad[0], 2 - r.Pad[1]}
	}
	packed := &PackedConv{Window: r.Window, filters: to.Shape[1], channels: from.Shape[1], size: floatBytes}
	c := &tiledConv{convJob: convJob{PackedConv: packed, height: from.Shape[2], width: from.Shape[3], down: to.Shape[2], across: to.Shape[3]}, flipped: flipped}
	return c.orElse(c.run, plain)
}

func (c *tiledConv) run(th *Threads, space *Workspace, out, in []array.Array) error {
	if err := c.transformFilters(th, &space.scratch, &in[1], c.flipped); err != nil {
		return err
	}
	defer func() { c.panels = nil }()
	c.arrays = arrays{out, in}
	cost := out[0].Count() * (c.channels + 4)
	c.cut(th.worth(cost), out[0].Shape[0]*ceilDiv(c.down, 2), ceilDiv(c.across, 2), tileElements*c.channels)
	return th.parallel(c, c.chunks()*ceilDiv(c.filters, c.group), cost)
}

func (c *tiledConv) do(w *worker, block int) error {
	line, filter := block%c.chunks()*c.chunk, block/c.chunks()*c.group
	lines, filters := min(c.chunk, c.lines-line), min(c.group, c.filters-filter)
	j := c.turned(w, &c.in[0], line, lines, 0, 4)
	start, end := linesOf(line, lines, ceilDiv(c.down, 2), c.down, 0, 2)
	count := (end - start) * c.across * filters
	j.result, j.firstRow, j.firstFilter = grid{w.block.reserve(count * floatBytes), filters, 1}, start*c.across, filter
	err := j.winograd(w, line, lines, filter, filters)
	eachImage(&c.out[0], start, end, filter, j.result, func(planes, matrix grid, positions int) {
		movers[floatBytes].copy(planes, matrix.transposed(), filters, positions)
	})
	c.check(w, j.result.ptr, count)
	return err
}

// tiledFilters is a ConvFilters. A block is some channels, some filters and a share of the lines of tiles. Each share has
// a sum of its own, and their number depends on the shapes alone.
type tiledFilters struct {
	arrays
	spoilt
	window               prim.Window
	filters, channels    int
	lines, chunk, shares int
	sums                 []float32
}

const tiledPart = 128

func (c *tiledFilters) parts() int {
	return ceilDiv(c.filters, tiledPart) * ceilDiv(c.channels, tiledPart)
}

func tiledFiltersOr(plain Routine, r prim.Conv, images, gradient prim.View) Routine {
	const blocks, tiles = 32, 64
	if !worthTiling(r, images, gradient) {
		return plain
	}
	s := gradient.Shape
	c := &tiledFilters{window: r.Window, filters: s[1], channels: images.Shape[1], lines: s[0] * ceilDiv(s[2], 2), chunk: max(tiles/ceilDiv(s[3], 2), 1)}
	c.shares = min(ceilDiv(blocks, c.parts()), ceilDiv(c.lines, 2*c.chunk))
	return c.orElse(c.run, plain)
}

func (c *tiledFilters) run(th *Threads, space *Workspace, out, in []array.Array) error {
	c.arrays, c.sums = arrays{out, in}, room[float32](&space.scratch, (c.shares+1)*out[0].Count())
	defer func() { c.sums = nil }()
	if err := th.parallel(c, c.parts()*c.shares, in[1].Count()*c.channels); err != nil {
		return err
	}
	return sumShares(th, &out[0], c.sums, c.shares, [3]int{1, c.filters * c.channels, c.window.Taps()})
}

func (c *tiledFilters) do(w *worker, block int) error {
	share, part := block/c.parts(), block%c.parts()
	filter, channel := part%ceilDiv(c.filters, tiledPart)*tiledPart, part/ceilDiv(c.filters, tiledPart)*tiledPart
	filters, channels := min(tiledPart, c.filters-filter), min(tiledPart, c.channels-channel)
	t, from, to := newTiler(&simd.Active, floatBytes), c.in[0].Shape, c.in[1].Shape
	images := convJob{PackedConv: &PackedConv{Window: c.window, channels: channels, size: floatBytes}, height: from[2], width: from[3], down: to[2], across: to[3]}
	gradient := convJob{PackedConv: &PackedConv{channels: filters, size: floatBytes}, height: to[2], width: to[3], down: to[2], across: to[3]}
	across, cols := ceilDiv(to[3], 2), roundUp(channels, t.Tiles[1].Cols)
	sums := images.newTiles(&w.block, filters, cols)
	for start, end, first := c.lines*share/c.shares, c.lines*(share+1)/c.shares, 0; start+first < end; first += c.chunk {
		lines := min(c.chunk, end-start-first)
		right := images.turned(w, &c.in[0], start+first, lines, channel, 4).spread(w, &w.transformed, t.SpreadTiles, 4, start+first, lines)
		left := gradient.turned(w, &c.in[1], start+first, lines, filter, 2).spread(w, &w.products, t.UnfoldTiles, 2, start+first, lines)
		for i := range tileElements {
			t.multiplyRows(w, sums.panel(i, floatBytes), left.panel(i, floatBytes).transposed(), panels{right.panel(i, floatBytes), t.Tiles[1].Cols},
				filters, channels, lines*across, first > 0)
		}
	}
	pairs := c.filters * c.channels
	for f := range filters {
		taps := grid{unsafe.Pointer(&c.sums[share*9*pairs+(filter+f)*c.channels+channel]), pairs, 1}
		w.multiply(taps, grid{unsafe.Pointer(&filterFactors[unfolded]), 1, 9}, grid{sums.at(f, 0, floatBytes), sums.step, 1}, matrixSizes{9, channels, tileElements, floatBytes}, false)
		c.check(w, taps.ptr, channels) // the product takes a NaN to every tap
	}
	return nil
}
