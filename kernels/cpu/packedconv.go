package cpu

import (
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// PackedConv is a prim.PackedConv with its filters ready for the product. It is safe for concurrent use, and does not
// depend on the images' number or size.
//
// Each position is a row of the product, and each filter a column. So a block of the result is whole lines of positions,
// and goes through the epilogue while it is in the cache.
type PackedConv struct {
	prim.Window
	planar                  bool
	filters, channels, size int
	// panels has one matrix, or with Winograd's transforms one for each element of a tile.
	panels []Panels
}

// PackConv packs filters of (filters, channels, height, width).
func PackConv(r prim.PackedConv, filters *array.Array) (*PackedConv, error) {
	c := &PackedConv{Window: r.Window, planar: r.Planar, filters: filters.Shape[0], channels: filters.Shape[1], size: filters.Type.Size()}
	const fewestChannels = 16 // below which Winograd's transforms cost more than they save
	if suitsWinograd(c.Window, c.size) && !c.planar && min(c.channels, c.filters) >= fewestChannels {
		packed, err := Pack(filters)
		if err != nil {
			return nil, err
		}
		return c, c.transformFilters(All, new(scratch), &packed, false)
	}
	order := array.Axes{2, 3, 1, 0} // as in the patches
	if c.planar {
		order = array.Axes{1, 2, 3, 0}
	}
	byTerm := filters.Along(order, []int{filters.Shape[order[0]], filters.Shape[order[1]], filters.Shape[order[2]], c.filters})
	matrix, err := Pack(&byTerm)
	if c.panels = make([]Panels, 1); err != nil {
		return nil, err
	}
	return c, c.panels[0].Fill(All, new(array.Over(array.Spec{Type: filters.Type, Shape: []int{c.depth(), c.filters}}, matrix.Data)))
}

func (c *PackedConv) depth() int { return c.channels * c.Taps() }

// convJob is one run of a PackedConv. A block is some lines, counted through all images, and a group of the filters.
type convJob struct {
	*PackedConv
	images, result grid // by positions
	// Those two may be parts, from a line of all images on, and from a position and a filter on.
	firstLine, firstRow, firstFilter int
	height, width                    int
	down, across                     int // positions
	lines, chunk, group              int
	then                             *Epilogue
	// planes builds the patches of planar images.
	planes func(w *worker, chunk int) grid
}

var convJobs = sync.Pool{New: func() any { return new(convJob) }}

// Run takes packed images, and a result of (positions, filters), which may lack Data if only the epilogue needs it.
func (c *PackedConv) Run(th *Threads, result, images *array.Array, positions [2]int, then *Epilogue) error {
	j := convJobs.Get().(*convJob)
	defer func() {
		*j = convJob{}
		convJobs.Put(j)
	}()
	*j = convJob{
		PackedConv: c, images: grid{images.Ptr(), c.channels, 1}, result: grid{result.Ptr(), c.filters, 1},
		height: images.Shape[1], width: images.Shape[2], down: positions[0], across: positions[1], then: then,
	}
	cost := result.Count() * (c.depth()/3 + 4)
	switch threads, batch := th.worth(cost), images.Shape[0]; {
	case len(c.panels) > 1:
		j.cut(threads, batch*ceilDiv(j.down, 2), ceilDiv(j.across, 2), tileElements*c.channels)
	case c.planar:
		return j.runPlanar(th, images, cost)
	default:
		j.cut(threads, batch*j.down, j.across, c.depth())
	}
	return th.parallel(j, j.chunks()*ceilDiv(c.filters, j.group), cost)
}

func (j *convJob) chunks() int { return ceilDiv(j.lines, j.chunk) }

// cut chooses the blocks, for lines that each give the product some rows of so many elements. Each block reads all its
// filters, so it has more rows if those are too large for the cache. The filters are shared out only among spare threads.
func (j *convJob) cut(threads, lines, rows, depth int) {
	const cachedFilters, fewRows, manyRows, fewestRows = 256 << 10, 48, 144, 8
	wanted := fewRows
	if depth*j.filters*j.size > cachedFilters || depth*j.size < 1<<10 {
		wanted = manyRows
	}
	blocks := roundUp(ceilDiv(lines, max(wanted/rows, 1)), threads)
	j.lines, j.chunk = lines, ceilDiv(lines, blocks)
	if j.chunk*rows < fewestRows || wanted == manyRows && j.filters >= threads*2*j.panelWidth() {
		j.chunk = ceilDiv(lines, ceilDiv(lines, max(wanted/rows, 1)))
	}
	j.group = roundUp(ceilDiv(j.filters, ceilDiv(threads, j.chunks())), j.panelWidth())
}

func (c *PackedConv) panelWidth() int { return simd.Active.Products[c.size].Tiles[1].Cols }

func (j *convJob) do(w *worker, block int) error {
	line, filter := block%j.chunks()*j.chunk, block/j.chunks()*j.group
	lines, filters := min(j.chunk, j.lines-line), min(j.group, j.filters-filter)
	if len(j.panels) > 1 {
		return j.winograd(w, line, lines, filter, filters)
	}
	rows := lines * j.across
	to := grid{w.block.reserve(rows * filters * j.size), filters, 1}
	if j.planes == nil {
		j.panels[0].multiply(w, to, j.patches(w, line, lines), rows, filter, filters)
	} else {
		j.multiplyPlanes(w, to, block%j.chunks(), lines, filter, filters)
	}
	return j.finish(w, to, line*j.across, rows, filter, filters)
}

// patches returns the matrix of some lines of images whose channels are last.
func (j *convJob) patches(w *worker, first, lines int) grid {
	if j.Taps() == 1 && j.Stride == [2]int{1, 1} && j.Pad == [2]int{} {
		return j.images.from(first*j.across, 0, j.size)
	}
	pitch := roundUp(j.depth(), cacheLine/j.size)
	matrix := grid{w.patches.reserve(lines * j.across * pitch * j.size), pitch, 1}
	run := 1 // taps along a line that are neighbours in memory
	if j.Dilation[1] == 1 {
		run = j.Kernel[1]
	}
	span := (j.across-1)*j.Stride[1] + (j.Kernel[1]-1)*j.Dilation[1] + 1
	padded := grid{w.edge.reserve(span * j.channels * j.size), j.channels, 1}
	for line := range lines {
		image, y := (first+line)/j.down, (first+line)%j.down*j.Stride[0]-j.Pad[0]
		for ky := range j.Kernel[0] {
			j.padLine(padded, image, y+ky*j.Dilation[0], span)
			for kx := 0; kx < j.Kernel[1]; kx += run {
				from := grid{padded.at(kx*j.Dilation[1], 0, j.size), j.Stride[1] * j.channels, 1}
				movers[j.size].copy(matrix.from(line*j.across, (ky*j.Kernel[1]+kx)*j.channels, j.size), from, j.across, run*j.channels)
			}
		}
	}
	return matrix
}

// padLine copies so many positions of a line, from where its padding starts, with zeros for those outside the image.
func (j *convJob) padLine(to grid, image, y, positions int) {
	first, end := inside(positions, 1, -j.Pad[1], j.width)
	if y < 0 || y >= j.height {
		first, end = 0, 0
	}
	pitch := to.row * j.size
	line := unsafe.Slice((*byte)(to.ptr), positions*pitch)
	if to.row != j.channels { // so that the spare lanes hold numbers that are quick to add
		clear(line)
	}
	clear(line[:first*pitch])
	clear(line[end*pitch:])
	if first == end {
		return
	}
	from := j.images.from((image*j.height+y-j.firstLine)*j.width+first-j.Pad[1], 0, j.size)
	if to.row == j.channels {
		copy(line[first*pitch:end*pitch], unsafe.Slice((*byte)(from.ptr), (end-first)*pitch))
	} else {
		movers[j.size].copy(to.from(first, 0, j.size), from, end-first, j.channels)
	}
}

// runPlanar is for images of few channels that come first, whose patches are quicker to build by planes.
func (j *convJob) runPlanar(th *Threads, images *array.Array, cost int) error {
	if images.Type == dtype.Float64 {
		planesOf[float64](j, th.worth(cost), images)
	} else {
		planesOf[float32](j, th.worth(cost), images)
	}
	j.group = j.filters
	return th.parallel(j, j.chunks(), cost)
}

func planesOf[T scalar.Float](j *convJob, threads int, images *array.Array) {
	const mostBytes = 24 << 10 // of a block of the result, which then stays in L1
	p := newPatches[T](windowSweeps(j.Window, images.Shape, []int{2: j.down, 3: j.across}), images.Shape[0], j.channels, 1)
	p.longest = min(p.longest, max(mostBytes/(j.across*j.filters*j.size), 1))
	p.shareAmong(threads)
	j.lines, j.chunk, j.width = p.lines, p.chunk, p.width
	j.planes = func(w *worker, chunk int) grid { return p.build(w, array.Elements[T](images), chunk, 0, j.channels) }
}

// multiplyPlanes leaves out the columns at the end of each line that are no positions.
func (j *convJob) multiplyPlanes(w *worker, to grid, chunk, lines, filter, filters int) {
	patches := j.planes(w, chunk).transposed()
	for line := range lines {
		j.panels[0].multiply(w, to.from(line*j.across, 0, j.size), patches.from(line*j.width, 0, j.size), j.across, filter, filters)
	}
}

// finish takes a block of the result to where it belongs, and through the epilogue.
func (j *convJob) finish(w *worker, block grid, row, rows, col, cols int) error {
	if j.result.ptr != nil {
		movers[j.size].copy(j.result.from(row-j.firstRow, col-j.firstFilter, j.size), block, rows, cols)
	}
	if j.then == nil {
		return nil
	}
	w.fit(j.then.Program)
	i := 0
	for _, arrays := range [...][]array.Array{j.then.Results, j.then.Operands} {
		for at := range arrays {
			if w.grids[i] = block; i != len(j.then.Results)+j.then.Product {
				w.grids[i] = stacked(&arrays[at]).from(row, col, w.k.sizes[i])
			}
			i++
		}
	}
	return runBlock(w, rows, cols, distance{})
}
