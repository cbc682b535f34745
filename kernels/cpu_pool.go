package kernels

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
)

// planes is work on each channel of each image by itself.
type planes struct {
	prim.Window
	arrays
	each         func(p *planes, w *worker, plane int)
	count, group int
}

func byPlanes(window prim.Window, each func(p *planes, w *worker, plane int)) Routine {
	p := &planes{Window: window, each: each}
	return func(out, in []array.Array) error {
		elements := max(out[0].Count(), in[0].Count())
		p.arrays, p.count = arrays{out, in}, out[0].Shape[0]*out[0].Shape[1]
		p.group = ceilDiv(blockSize*p.count, elements)
		return parallel(p, ceilDiv(p.count, p.group), 8*elements)
	}
}

func (p *planes) do(w *worker, block int) error {
	for plane := block * p.group; plane < min((block+1)*p.group, p.count); plane++ {
		p.each(p, w, plane)
	}
	return nil
}

// planeOf returns one channel of packed images, and its height and width.
func planeOf[T any](images *array.Array, plane int) (elements []T, height, width int) {
	height, width = images.Shape[2], images.Shape[3]
	return array.Elements[T](images)[plane*height*width:][:height*width], height, width
}

// inside returns the range of the positions p, of so many, for which p×stride + offset is in an axis of some size.
func inside(positions, stride, offset, size int) (first, end int) {
	first = min(ceilDiv(max(-offset, 0), stride), positions)
	return first, max(min(ceilDiv(max(size-offset, 0), stride), positions), first)
}

func maxPool[T scalar.Float](p *planes, w *worker, plane int) {
	image, height, width := planeOf[T](&p.in[0], plane)
	largest, rows, cols := planeOf[T](&p.out[0], plane)
	taps, _, _ := planeOf[int32](&p.out[1], plane)
	ranks := unsafe.Slice((*int64)(w.block.reserve(8*len(largest))), len(largest))
	fill(unsafe.Slice((*uint64)(unsafe.Pointer(&ranks[0])), len(ranks)), 1<<63)
	for tap := range p.Taps() {
		dy, dx := tap/p.Kernel[1]-p.Pad[0], tap%p.Kernel[1]-p.Pad[1]
		top, bottom := inside(rows, p.Stride[0], dy, height)
		left, right := inside(cols, p.Stride[1], dx, width)
		for y := top; y < bottom && left < right; y++ {
			from := image[(y*p.Stride[0]+dy)*width+left*p.Stride[1]+dx:]
			keepLarger(ranks[y*cols:][left:right], taps[y*cols:][left:right], from, p.Stride[1], int32(tap))
		}
	}
	offsets := p.tapOffsets(w, width)
	for y := range rows {
		corner := (y*p.Stride[0]-p.Pad[0])*width - p.Pad[1]
		for at := y * cols; at < (y+1)*cols; at, corner = at+1, corner+p.Stride[1] {
			if ranks[at] == math.MinInt64 {
				largest[at], taps[at] = T(math.Inf(-1)), 0
			} else {
				largest[at] = image[corner+offsets[taps[at]]]
			}
		}
	}
}

// tapOffsets returns how far each tap is from the window's first, in an image of some width.
func (p *planes) tapOffsets(w *worker, width int) []int {
	offsets := unsafe.Slice((*int)(w.edge.reserve(8*p.Taps())), p.Taps())
	for tap := range offsets {
		offsets[tap] = tap/p.Kernel[1]*width + tap%p.Kernel[1]
	}
	return offsets
}

// keepLarger compares integers that are in the order of the floats, since that needs no branch. On real images a branch
// would be guessed wrong half of the time.
func keepLarger[T scalar.Float](ranks []int64, taps []int32, from []T, stride int, tap int32) {
	taps = taps[:len(ranks)]
	for i, best := range ranks {
		v := float64(from[i*stride])
		bits := int64(math.Float64bits(v))
		rank, chosen := (bits&math.MaxInt64^bits>>63)-bits>>63, taps[i]
		if v != v {
			rank = math.MaxInt64
		}
		if rank > best {
			best, chosen = rank, tap
		}
		ranks[i], taps[i] = best, chosen
	}
}

func maxUnpool[T scalar.Float](p *planes, w *worker, plane int) {
	image, height, width := planeOf[T](&p.out[0], plane)
	values, rows, cols := planeOf[T](&p.in[0], plane)
	taps, _, _ := planeOf[int32](&p.in[1], plane)
	offsets := p.tapOffsets(w, width)
	clear(image)
	for y := range rows {
		top := y*p.Stride[0] - p.Pad[0]
		for x, tap := range taps[y*cols:][:cols] {
			// Only a window that is wholly outside has a tap outside, and that is its first.
			if left := x*p.Stride[1] - p.Pad[1]; tap > 0 || uint(top) < uint(height) && uint(left) < uint(width) {
				image[top*width+left+offsets[tap]] += values[y*cols+x]
			}
		}
	}
}

func overlay[T scalar.Float](p *planes, _ *worker, plane int) {
	image, height, width := planeOf[T](&p.out[0], plane)
	in := &p.in[0]
	s, rows, cols := &in.Strides, in.Shape[2], in.Shape[3]
	values := array.Elements[T](in)[plane/in.Shape[1]*s[0]+plane%in.Shape[1]*s[1]:]
	clear(image)
	for tap := range p.Taps() {
		ky, kx := tap/p.Kernel[1], tap%p.Kernel[1]
		dy, dx := ky*p.Dilation[0]-p.Pad[0], kx*p.Dilation[1]-p.Pad[1]
		top, bottom := inside(rows, p.Stride[0], dy, height)
		left, right := inside(cols, p.Stride[1], dx, width)
		for y := top; y < bottom; y++ {
			to, from := image[(y*p.Stride[0]+dy)*width:], values[y*s[2]+ky*s[4]+kx*s[5]:]
			for x := left; x < right; x++ {
				to[x*p.Stride[1]+dx] += from[x*s[3]]
			}
		}
	}
}
