package cpu

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

// A convolution multiplies its filters by a matrix of patches, with a row for each channel and tap and a column for each
// position. That matrix is built for a few lines of positions at a time, so that it stays in the cache.
//
// Each of its rows is one copy. A channel is first padded and split by the stride into phases, in which neighbouring
// positions read neighbouring elements. The lines of positions then get the width of a phase, so the columns beyond
// the true width hold other elements, and their results are thrown away.
const (
	patchElements = 96 << 10 // of the matrix at a time
	fewestColumns = 200
	mostColumns   = 512
)

// sweep is how taps move along one axis: at position p, a tap is over the element p×stride + its offset.
type sweep struct {
	size, positions, stride int
	offsets                 []int
	first, extra            int // the least offset, and how much longer than positions a phase is
}

func newSweep(size, positions, stride int, offsets []int) sweep {
	first := slices.Min(offsets)
	return sweep{size, positions, stride, offsets, first, (slices.Max(offsets) - first) / stride}
}

func windowSweeps(w prim.Window, images, result []int) (axes [2]sweep) {
	for i := range axes {
		offsets := make([]int, w.Kernel[i])
		for k := range offsets {
			offsets[k] = k*w.Dilation[i] - w.Pad[i]
		}
		axes[i] = newSweep(images[2+i], result[2+i], w.Stride[i], offsets)
	}
	return axes
}

// patches describes the matrix. Its lines are counted through all images.
type patches[T scalar.Float] struct {
	down, across        sweep
	channels, taps      int // the channels of one group
	groups              int
	lines, width, chunk int // in all, the columns of one, and how many are taken at a time
	longest             int // chunk that fits the cache
	phases              []phase
	maskedPlane         *maskedPlane // or nil
}

// phase is the elements of a channel that are whole strides from one, and the taps that read them.
type phase struct {
	y, x int
	taps []tapStart
}

type tapStart struct{ tap, start int }

func newPatches[T scalar.Float](axes [2]sweep, batch, channels, groups int) patches[T] {
	down, across := axes[0], axes[1]
	channels /= groups
	p := patches[T]{down: down, across: across, channels: channels, groups: groups, taps: len(down.offsets) * len(across.offsets)}
	p.lines, p.width = batch*down.positions, across.positions+across.extra
	p.chunk = max(min(max(patchElements/(channels*p.taps), fewestColumns), mostColumns)/p.width, 1)
	if p.chunk < down.positions { // cut each image evenly
		p.chunk = ceilDiv(down.positions, ceilDiv(down.positions, p.chunk))
	} else {
		p.chunk -= p.chunk % down.positions
	}
	p.longest = p.chunk
	for tap := range p.taps {
		y, x := down.offsets[tap/len(across.offsets)]-down.first, across.offsets[tap%len(across.offsets)]-across.first
		at := slices.IndexFunc(p.phases, func(f phase) bool { return f.y == y%down.stride && f.x == x%across.stride })
		if at < 0 {
			at, p.phases = len(p.phases), append(p.phases, phase{y: y % down.stride, x: x % across.stride})
		}
		p.phases[at].taps = append(p.phases[at].taps, tapStart{tap, y/down.stride*p.width + x/across.stride})
	}
	if groups > 1 && channels == 1 {
		p.maskedPlane = p.newMaskedPlane()
	}
	return p
}

// shareAmong cuts few lines into a chunk for each thread, as far as a chunk then still fills some tiles.
func (p *patches[T]) shareAmong(threads int) {
	const narrowest = 64 // columns
	p.chunk = min(p.longest, max(ceilDiv(p.lines, threads), ceilDiv(narrowest, p.width)))
}

func (p *patches[T]) chunks() int { return ceilDiv(p.lines, p.chunk) }

// columns returns how many a chunk has, and a pitch for them that keeps rows from sharing cache sets.
func (p *patches[T]) columns(chunk int) (count, pitch int) {
	count = min(p.chunk, p.lines-chunk*p.chunk) * p.width
	return count, roundUp(count, 32) + 16
}

// segment is the lines of a chunk that are in one image, and the column where they start.
type segment struct{ image, line, lines, column int }

func (p *patches[T]) segments(chunk int) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		first, end, each := chunk*p.chunk, min((chunk+1)*p.chunk, p.lines), p.down.positions
		for at := first; at < end; at += each - at%each {
			if !yield(segment{at / each, at % each, min(each-at%each, end-at), (at - first) * p.width}) {
				return
			}
		}
	}
}

func room[T any](s *scratch, n int) []T {
	return unsafe.Slice((*T)(s.reserve(n*int(unsafe.Sizeof(*new(T))))), n)
}

// build returns a chunk of the matrix, for some of the channels.
func (p *patches[T]) build(w *worker, images []T, chunk, firstChannel, channels int) grid {
	_, pitch := p.columns(chunk)
	matrix, plane := room[T](&w.patches, channels*p.taps*pitch), p.down.size*p.across.size
	for s := range p.segments(chunk) {
		padded, length := room[T](&w.edge, (s.lines+p.down.extra+1)*p.width), s.lines*p.width
		for _, f := range p.phases {
			clear(padded) // each channel fills the same part
			for c := range channels {
				p.split(padded, images[(s.image*p.groups*p.channels+firstChannel+c)*plane:][:plane], s, f)
				for _, t := range f.taps {
					copy(matrix[(c*p.taps+t.tap)*pitch+s.column:][:length], padded[t.start:])
				}
			}
		}
	}
	return grid{unsafe.Pointer(&matrix[0]), pitch, 1}
}

// split copies the elements of a phase that a segment reads, and leaves the padding alone.
func (p *patches[T]) split(padded, plane []T, s segment, f phase) {
	down, across := &p.down, &p.across
	dy, dx := s.line*down.stride+down.first+f.y, across.first+f.x
	top, bottom := inside(s.lines+down.extra, down.stride, dy, down.size)
	left, right := inside(p.width, across.stride, dx, across.size)
	if top < bottom && left < right {
		first := &plane[(top*down.stride+dy)*across.size+left*across.stride+dx]
		to, from := grid{unsafe.Pointer(&padded[top*p.width+left]), p.width, 1}, grid{unsafe.Pointer(first), down.stride * across.size, across.stride}
		movers[unsafe.Sizeof(*first)].copy(to, from, bottom-top, right-left)
	}
}
