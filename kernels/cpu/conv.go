package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

// conv multiplies filters by the patches of images. A block is a chunk of one group's patches, and a part of its filters.
type conv[T scalar.Float] struct {
	patches[T]
	count, part     int // of a group's filters
	images, filters []T
	// result is the first channel of the first image, by positions. Its channels are plane elements apart.
	result grid
	plane  int
}

func newConv[T scalar.Float](w prim.Conv, c *prim.Call) *conv[T] {
	images, result := c.In[0].Shape, c.Out[0].Shape
	return &conv[T]{patches: newPatches[T](windowSweeps(w.Window, images, result), images[0], images[1], w.Groups), count: result[1] / w.Groups, plane: result[2] * result[3]}
}

func (c *conv[T]) run(th *Threads, _ *Workspace, out, in []array.Array) error {
	return c.multiply(th, grid{out[0].Ptr(), out[0].Shape[3], 1}, array.Elements[T](&in[0]), array.Elements[T](&in[1]))
}

func (c *conv[T]) multiply(th *Threads, result grid, images, filters []T) error {
	const fewestFilters = 24
	if c.isDepthwise(c.count) {
		return convolveDepthwise(th, images, c.asDepthwise(result, filters))
	}
	cost := c.groups * c.lines * c.width * c.channels * c.taps * (c.count/3 + 1)
	threads := ceilDiv(th.worth(cost), c.groups)
	c.shareAmong(threads) // rather than the filters, since each part of those builds the patches again
	c.part = roundUp(ceilDiv(c.count, ceilDiv(threads, c.chunks())), fewestFilters)
	c.result, c.images, c.filters = result, images, filters
	defer func() { c.result, c.images, c.filters = grid{}, nil, nil }()
	return th.parallel(c, c.groups*c.chunks()*ceilDiv(c.count, c.part), cost)
}

func (c *conv[T]) do(w *worker, block int) error {
	group, chunk, first := block%c.groups, block/c.groups%c.chunks(), block/c.groups/c.chunks()*c.part
	count, depth, size := min(c.part, c.count-first), c.channels*c.taps, int(unsafe.Sizeof(T(0)))
	columns, pitch := c.columns(chunk)
	wide := grid{w.block.reserve(count * pitch * size), pitch, 1}
	w.multiply(wide, grid{unsafe.Pointer(&c.filters[(group*c.count+first)*depth]), depth, 1}, c.build(w, c.images, chunk, group*c.channels, c.channels),
		matrixSizes{count, columns, depth, size}, false)
	for s := range c.segments(chunk) {
		for f := range count {
			to := c.result.from(s.line, 0, size)
			to.ptr = unsafe.Add(to.ptr, ((s.image*c.groups+group)*c.count+first+f)*c.plane*size)
			movers[size].copy(to, grid{wide.at(f, s.column, size), c.width, 1}, s.lines, c.across.positions)
		}
	}
	return nil
}

// convImages is a convolution of the gradient for each phase of the images, with the taps that fall on that phase.
type convImages[T scalar.Float] struct {
	prim.Window
	phases []imagePhase[T]
	gaps   bool // no tap falls on some phase
}

type imagePhase[T scalar.Float] struct {
	conv[T]
	y, x       int
	rows, cols []int // of the taps
}

func newConvImages[T scalar.Float](w prim.Conv, call *prim.Call) *convImages[T] {
	c, gradient, images := &convImages[T]{Window: w.Window}, call.In[0].Shape, call.Out[0].Shape
	along := func(axis, phase int) (taps, offsets []int) {
		for k := range w.Kernel[axis] {
			if at := phase + w.Pad[axis] - k*w.Dilation[axis]; at%w.Stride[axis] == 0 {
				taps, offsets = append(taps, k), append(offsets, at/w.Stride[axis])
			}
		}
		return taps, offsets
	}
	for y := range min(w.Stride[0], images[2]) {
		for x := range min(w.Stride[1], images[3]) {
			rows, down := along(0, y)
			cols, across := along(1, x)
			if rows == nil || cols == nil {
				c.gaps = true
				continue
			}
			p := newPatches[T]([2]sweep{
				newSweep(gradient[2], ceilDiv(images[2]-y, w.Stride[0]), 1, down),
				newSweep(gradient[3], ceilDiv(images[3]-x, w.Stride[1]), 1, across),
			}, gradient[0], gradient[1], w.Groups)
			c.phases = append(c.phases, imagePhase[T]{conv[T]{patches: p, count: images[1] / w.Groups, plane: images[2] * images[3]}, y, x, rows, cols})
		}
	}
	return c
}

func (c *convImages[T]) run(th *Threads, space *Workspace, out, in []array.Array) error {
	if c.gaps {
		clear(out[0].Data)
	}
	width, depthwise := out[0].Shape[3], []depthwisePass[T](nil)
	spare := room[T](&space.scratch, in[1].Count()) // each tap is in one phase
	for i := range c.phases {
		p := &c.phases[i]
		result := grid{unsafe.Pointer(&array.Elements[T](&out[0])[p.y*width+p.x]), c.Stride[0] * width, c.Stride[1]}
		filters, err := c.filtersOf(th, p, &in[1], spare)
		if spare = spare[len(filters):]; p.isDepthwise(p.count) {
			depthwise = append(depthwise, p.asDepthwise(result, filters))
		} else if err == nil {
			err = p.multiply(th, result, array.Elements[T](&in[0]), filters)
		}
		if err != nil {
			return err
		}
	}
	if depthwise == nil {
		return nil
	}
	return convolveDepthwise(th, array.Elements[T](&in[0]), depthwise...)
}

// filtersOf returns a phase's taps of the filters, with the channels first. Those taps are evenly spaced.
func (c *convImages[T]) filtersOf(th *Threads, p *imagePhase[T], all *array.Array, spare []T) ([]T, error) {
	spec := array.Spec{Type: all.Type, Shape: []int{p.groups, p.count, p.channels, len(p.rows), len(p.cols)}}
	picked, taps := spare[:spec.Count()], c.Taps()
	apart := func(taps []int) int { return taps[min(1, len(taps)-1)] - taps[0] }
	from := array.Array{
		Spec: spec, Data: all.Data[(p.rows[0]*c.Kernel[1]+p.cols[0])*all.Type.Size():],
		Strides: array.Strides{p.channels * p.count * taps, taps, p.count * taps, apart(p.rows) * c.Kernel[1], apart(p.cols)},
	}
	return picked, copiers()[all.Type].RunAll(th, []array.Array{array.Over(spec, unsafe.Slice(bytesAt(&picked[0]), spec.Bytes()))}, []array.Array{from})
}

// convFilters multiplies the patches by the gradient. A block is a part of a group's channels and a share of the chunks.
// Each share has a sum of its own, and their number depends on the shapes alone.
type convFilters[T scalar.Float] struct {
	patches[T]
	arrays
	count, shares, part int
	sums                []T
	shape               [3]int
}

func newConvFilters[T scalar.Float](w prim.Conv, call *prim.Call) *convFilters[T] {
	const mostShares, sumElements = 32, 1 << 20
	images, gradient := call.In[0].Shape, call.In[1].Shape
	c := &convFilters[T]{patches: newPatches[T](windowSweeps(w.Window, images, gradient), images[0], images[1], w.Groups), count: gradient[1] / w.Groups}
	c.shares = min(max(sumElements/call.Out[0].Count(), 1), mostShares, c.chunks())
	c.part = roundUp(ceilDiv(c.channels, ceilDiv(mostShares, c.shares*c.groups)), 4)
	c.shape = [3]int{c.groups, c.count, c.channels * c.taps}
	return c
}

func (c *convFilters[T]) run(th *Threads, space *Workspace, out, in []array.Array) error {
	if c.isDepthwise(c.count) {
		return c.sumDepthwise(th, array.Elements[T](&out[0]), &in[0], &in[1])
	}
	count := out[0].Count()
	c.arrays, c.sums = arrays{out, in}, room[T](&space.scratch, (c.shares+1)*count)
	defer func() { c.sums = nil }()
	if err := th.parallel(c, c.groups*c.shares*ceilDiv(c.channels, c.part), c.lines*c.width*count/3); err != nil {
		return err
	}
	return sumShares(th, &out[0], c.sums, c.shares, c.shape)
}

// sumShares adds some stacks of matrices, which have room for one more after them, and stores each one's transpose in a shape.
func sumShares[T scalar.Float](th *Threads, to *array.Array, sums []T, shares int, shape [3]int) error {
	spec := array.Spec{Type: to.Type, Shape: shape[:]}
	bytes := unsafe.Slice(bytesAt(&sums[0]), len(sums)*spec.Type.Size())
	total, parts := array.Over(spec, bytes[shares*spec.Bytes():]), array.Array{Spec: spec, Data: bytes}
	if err := Sum(th, &total, &parts, prim.Extents{Outer: 1, Length: shares, Inner: spec.Count()}); err != nil {
		return err
	}
	total.Strides = array.Strides{shape[1] * shape[2], 1, shape[1]}
	return copiers()[spec.Type].RunAll(th, []array.Array{array.Over(spec, to.Data)}, []array.Array{total})
}

func (c *convFilters[T]) do(w *worker, block int) error {
	group, share, first := block%c.groups, block/c.groups%c.shares, block/c.groups/c.shares*c.part
	channels, size := min(c.part, c.channels-first), int(unsafe.Sizeof(T(0)))
	first += group * c.channels
	sum := grid{unsafe.Pointer(&c.sums[(share*c.groups*c.channels+first)*c.taps*c.count]), c.count, 1}
	start := c.chunks() * share / c.shares
	for chunk := start; chunk < c.chunks()*(share+1)/c.shares; chunk++ {
		columns, _ := c.columns(chunk)
		w.multiply(sum, c.build(w, array.Elements[T](&c.in[0]), chunk, first, channels), c.widened(w, group, chunk).transposed(),
			matrixSizes{channels * c.taps, c.count, columns, size}, chunk > start)
	}
	return nil
}

// widened returns a chunk of the gradient, with zeros in the columns beyond its true width.
func (c *convFilters[T]) widened(w *worker, group, chunk int) grid {
	_, pitch := c.columns(chunk)
	wide, size := room[T](&w.block, c.count*pitch), int(unsafe.Sizeof(T(0)))
	clear(wide)
	for s := range c.segments(chunk) {
		for f := range c.count {
			plane, _, cols := planeOf[T](&c.in[1], (s.image*c.groups+group)*c.count+f)
			movers[size].copy(grid{unsafe.Pointer(&wide[f*pitch+s.column]), c.width, 1}, grid{unsafe.Pointer(&plane[s.line*cols]), cols, 1}, s.lines, cols)
		}
	}
	return grid{unsafe.Pointer(&wide[0]), pitch, 1}
}
