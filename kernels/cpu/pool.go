package cpu

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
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
	return func(th *Threads, _ *Workspace, out, in []array.Array) error {
		elements := max(out[0].Count(), in[0].Count())
		p.arrays, p.count = arrays{out, in}, out[0].Shape[0]*out[0].Shape[1]
		p.group = ceilDiv(blockSize*p.count, elements)
		return th.parallel(p, ceilDiv(p.count, p.group), 8*elements)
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
	offsets, vector := p.tapOffsets(w, width), simd.Active.Pool[p.Stride[1]]
	left, right := inside(cols, p.Stride[1], -p.Pad[1], width-p.Span(1)+1)
	lastTop := height - p.Span(0)
	for y := range rows {
		top, largest, taps := y*p.Stride[0]-p.Pad[0], largest[y*cols:][:cols], taps[y*cols:][:cols]
		first, end := 0, 0
		if top >= 0 && top <= lastTop && left < right &&
			chooseInside(vector, largest[left:right], taps[left:right], image[top*width+left*p.Stride[1]-p.Pad[1]:], offsets, p.Stride[1]) {
			first, end = left, right
		}
		for x := range first {
			largest[x], taps[x] = chooseAnywhere(p, image, width, top, x*p.Stride[1]-p.Pad[1])
		}
		for x := end; x < cols; x++ {
			largest[x], taps[x] = chooseAnywhere(p, image, width, top, x*p.Stride[1]-p.Pad[1])
		}
	}
}

// chooseInside does windows that are wholly in the image, and reports that none has a NaN. It has no branch that depends
// on the elements, which would be guessed wrong half of the time.
func chooseInside[T scalar.Float](vector simd.Pool, largest []T, taps []int32, from []T, offsets []int, stride int) bool {
	var probe T
	size, corner := int(unsafe.Sizeof(probe)), unsafe.Pointer(&from[0])
	if count := len(largest); size == 4 && vector.Run != nil && count >= vector.Lanes {
		last := count - vector.Lanes // that group may overlap the one before
		return vector.Run(bytesAt(&largest[0]), bytesAt(&taps[0]), (*byte)(corner), &offsets[0], len(offsets), count/vector.Lanes) &&
			(count%vector.Lanes == 0 || vector.Run(bytesAt(&largest[last]), bytesAt(&taps[last]), bytesAt(&from[last*stride]), &offsets[0], len(offsets), 1))
	}
	for x := range largest {
		window := unsafe.Add(corner, x*stride*size)
		best, chosen := *(*T)(window), 0
		for tap := 1; tap < len(offsets); tap++ {
			v := *(*T)(unsafe.Add(window, offsets[tap]*size))
			if v > best {
				chosen = tap
			}
			best = max(best, v)
		}
		largest[x], taps[x], probe = best, int32(chosen), min(probe, best)
	}
	return probe == probe // false for a NaN
}

func chooseAnywhere[T scalar.Float](p *planes, image []T, width, top, left int) (largest T, tap int32) {
	largest, tap = T(math.Inf(-1)), -1
	firstRow, rows := inside(p.Kernel[0], p.Dilation[0], top, len(image)/width)
	firstCol, cols := inside(p.Kernel[1], p.Dilation[1], left, width)
	for y := firstRow; y < rows; y++ {
		for x := firstCol; x < cols; x++ {
			v := image[(top+y*p.Dilation[0])*width+left+x*p.Dilation[1]]
			if tap < 0 || v > largest || v != v && largest == largest {
				tap = int32(y*p.Kernel[1] + x)
			}
			largest = max(largest, v)
		}
	}
	return largest, max(tap, 0)
}

// tapOffsets returns how far each tap is from the window's first, in an image of some width.
func (p *planes) tapOffsets(w *worker, width int) []int {
	offsets := unsafe.Slice((*int)(w.edge.reserve(8*p.Taps())), p.Taps())
	for tap := range offsets {
		offsets[tap] = tap/p.Kernel[1]*p.Dilation[0]*width + tap%p.Kernel[1]*p.Dilation[1]
	}
	return offsets
}

func maxUnpool[T scalar.Float](p *planes, w *worker, plane int) {
	image, height, width := planeOf[T](&p.out[0], plane)
	values, rows, cols := planeOf[T](&p.in[0], plane)
	taps, _, _ := planeOf[int32](&p.in[1], plane)
	offsets := p.tapOffsets(w, width)
	clear(image)
	first, end := inside(cols, p.Stride[1], -p.Pad[1], width)
	for y := range rows {
		top, taps, values := y*p.Stride[0]-p.Pad[0], taps[y*cols:][:cols], values[y*cols:][:cols]
		corner := top*width - p.Pad[1]
		if uint(top) < uint(height) && first == 0 && end == cols {
			unpoolInside(image[corner:], values, taps, offsets, p.Stride[1])
			continue
		}
		for x, tap := range taps {
			// Only a window that is wholly outside has a tap outside, and that is its first.
			if uint(top) < uint(height) && first <= x && x < end || tap > 0 {
				image[corner+x*p.Stride[1]+offsets[tap]] += values[x]
			}
		}
	}
}

// unpoolInside does a line of windows whose first taps are in the image. It is slower inlined.
//
//go:noinline
func unpoolInside[T scalar.Float](image, values []T, taps []int32, offsets []int, stride int) {
	for x, tap := range taps[:len(values)] {
		image[x*stride+offsets[tap]] += values[x]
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
