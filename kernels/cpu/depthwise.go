package cpu

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// A depthwise convolution has one filter for each channel, so a matrix of patches would be read only once. Its taps read the
// phases of a channel instead, which lie one after the other. Each segment in those has its extra lines.

// depthwise is that layout for one chunk.
type depthwise[T any] struct {
	*simd.Product
	segments     []segment // whose columns count the extra lines
	offsets      []int     // of each tap
	phases, wide []T
	groups, span int // of the kernels' vectors, and the elements from one phase to the next
	size         int
}

func (p *patches[T]) isDepthwise(filters int) bool {
	return p.groups > 1 && p.channels == 1 && filters == 1 && newTiler(&simd.Active, int(unsafe.Sizeof(T(0)))).Taps != nil
}

// inChunksOfPlanes returns p with chunks whose phases fit L1.
func (p patches[T]) inChunksOfPlanes() patches[T] {
	const phaseBytes = 16 << 10
	lines, each := max(phaseBytes/int(unsafe.Sizeof(T(0)))/len(p.phases)/p.width, 4), p.down.positions
	if p.chunk = lines / (each + p.down.extra) * each; p.chunk == 0 {
		p.chunk = ceilDiv(each, ceilDiv(each, lines))
	}
	return p
}

// layOut clears the room for a chunk. Each channel then fills the same parts of it.
func (p *patches[T]) layOut(w *worker, chunk int) (d depthwise[T]) {
	d.size, d.segments, d.offsets = int(unsafe.Sizeof(T(0))), slices.AppendSeq(w.segments[:0], p.segments(chunk)), room[int](&w.transformed, p.taps)
	d.Product, w.segments = newTiler(&simd.Active, d.size).Product, d.segments
	columns := 0
	for i := range d.segments {
		d.segments[i].column, columns = columns, columns+(d.segments[i].lines+p.down.extra)*p.width
	}
	group := simd.TapVectors * d.Lanes
	d.groups = ceilDiv(columns-p.down.extra*p.width, group)
	d.span = d.groups*group + roundUp((p.down.extra+1)*p.width, d.Lanes)
	for i, f := range p.phases {
		for _, t := range f.taps {
			d.offsets[t.tap] = i*d.span + t.start
		}
	}
	d.phases, d.wide = room[T](&w.patches, len(p.phases)*d.span), room[T](&w.block, d.groups*group)
	clear(d.phases)
	clear(d.wide)
	return d
}

func (p *patches[T]) splitChannel(d *depthwise[T], images []T, channel int) {
	plane := p.down.size * p.across.size
	for _, s := range d.segments {
		own, line := images[(s.image*p.groups+channel)*plane:][:plane], p.down.stride*p.across.size*d.size
		lines := ceilDiv(s.lines*line, cacheLine*len(p.phases))
		for i, f := range p.phases {
			simd.Prefetch(bytesAt(&own[0]), plane*d.size+s.line*line+i*lines*cacheLine, 1, lines, 0) // the next channel
			p.split(d.phases[i*d.span+s.column:], own, s, f)
		}
	}
}

// channelsAtOnce share the cost of a layout.
const channelsAtOnce = 8

// depthwisePass is a convolution, or a phase of the gradient of its images.
type depthwisePass[T scalar.Float] struct {
	patches[T]
	result  grid
	plane   int
	filters []T
	leads   bool // it is the first to write to its cache lines
}

func (c *conv[T]) asDepthwise(result grid, filters []T) depthwisePass[T] {
	return depthwisePass[T]{c.inChunksOfPlanes(), result, c.plane, filters, false}
}

// convolveDepthwise has each block do its share of all passes, whose results interleave.
func convolveDepthwise[T scalar.Float](th *Threads, images []T, passes ...depthwisePass[T]) error {
	if !slices.ContainsFunc(passes, func(p depthwisePass[T]) bool { return p.maskedPlane == nil }) {
		return convolveMasked(th, images, passes)
	}
	p := &passes[0]
	shares := p.chunks()
	p.leads = true
	return th.over(ceilDiv(p.groups, channelsAtOnce)*shares, len(passes)*channelsAtOnce*p.chunk*p.width*(p.taps/2+1), func(w *worker, block, end int) error {
		for ; block < end; block++ {
			for i := range passes {
				for chunks, chunk := passes[i].chunks(), passes[i].chunks()*(block%shares)/shares; chunk < chunks*(block%shares+1)/shares; chunk++ {
					passes[i].convolve(w, images, chunk, block/shares*channelsAtOnce)
				}
			}
		}
		return nil
	})
}

func (p *depthwisePass[T]) convolve(w *worker, images []T, chunk, first int) {
	d := p.layOut(w, chunk)
	for channel := first; channel < min(first+channelsAtOnce, p.groups); channel++ {
		for i := 0; i < len(d.segments) && p.leads; i++ {
			to := p.resultOf(d.segments[i], channel, d.size)
			simd.Prefetch((*byte)(to.ptr), 0, 1, ceilDiv(d.segments[i].lines*to.row*d.size, cacheLine), 0)
		}
		p.splitChannel(&d, images, channel)
		d.Taps(bytesAt(&d.wide[0]), bytesAt(&d.phases[0]), bytesAt(&p.filters[channel*p.taps]), &d.offsets[0], p.taps, d.groups)
		for _, s := range d.segments {
			movers[d.size].copy(p.resultOf(s, channel, d.size), grid{unsafe.Pointer(&d.wide[s.column]), p.width, 1}, s.lines, p.across.positions)
		}
	}
}

func (p *depthwisePass[T]) resultOf(s segment, channel, size int) grid {
	to := p.result.from(s.line, 0, size)
	to.ptr = unsafe.Add(to.ptr, (s.image*p.groups+channel)*p.plane*size)
	return to
}

func (c *convFilters[T]) sumDepthwise(th *Threads, filters []T, images, gradient *array.Array) error {
	p := c.inChunksOfPlanes()
	lanes := newTiler(&simd.Active, images.Type.Size()).Lanes
	return th.over(ceilDiv(p.groups, channelsAtOnce), channelsAtOnce*p.lines*p.width*p.taps/2, func(w *worker, block, end int) error {
		for first := block * channelsAtOnce; first < end*channelsAtOnce; first += channelsAtOnce {
			count := min(channelsAtOnce, p.groups-first)
			sums := room[T](&w.products, count*p.taps*lanes)
			if clear(sums); p.maskedPlane != nil {
				p.addMasked(sums, images, gradient, first, count)
			} else {
				p.addByPhases(w, sums, images, gradient, first, count)
			}
			sumRuns[T](w, column(filters[first*p.taps:]), grid{unsafe.Pointer(&sums[0]), lanes, 1}, count*p.taps, lanes)
		}
		return nil
	})
}

// addByPhases adds to the partial sums of some channels' filters.
func (p *patches[T]) addByPhases(w *worker, sums []T, images, gradient *array.Array, first, count int) {
	for chunk := range p.chunks() {
		d := p.layOut(w, chunk)
		for i := range count {
			p.splitChannel(&d, array.Elements[T](images), first+i)
			for _, s := range d.segments {
				plane, _, cols := planeOf[T](gradient, s.image*p.groups+first+i)
				movers[d.size].copy(grid{unsafe.Pointer(&d.wide[s.column]), p.width, 1}, grid{unsafe.Pointer(&plane[s.line*cols]), cols, 1}, s.lines, cols)
			}
			d.TapDots(bytesAt(&sums[i*p.taps*d.Lanes]), bytesAt(&d.phases[0]), bytesAt(&d.wide[0]), &d.offsets[0], p.taps, d.groups)
		}
	}
}
