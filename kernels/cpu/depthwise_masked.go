package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/scalar"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// maskedPlane is how a depthwise convolution whose planes keep their size reads one where it lies. Each tap is the whole plane
// shifted, under a mask that stands for the padding.
type maskedPlane struct {
	*simd.Product
	offsets      []int
	masks        []uint64
	groups, size int
}

// newMaskedPlane returns nil unless that is possible.
func (p *patches[T]) newMaskedPlane() *maskedPlane {
	const group, largest = 64, 1 << 16 // elements; the masks of a larger plane would not stay in the cache
	down, across, product := &p.down, &p.across, newTiler(&simd.Active, int(unsafe.Sizeof(T(0)))).Product
	keepsSize := func(s *sweep) bool { return s.stride == 1 && s.positions == s.size }
	if product.MaskedTaps == nil || !keepsSize(down) || !keepsSize(across) || down.size*across.size > largest {
		return nil
	}
	m := &maskedPlane{Product: product, size: down.size * across.size, groups: ceilDiv(down.size*across.size, group)}
	m.masks = make([]uint64, m.groups*(p.taps+1))
	mark := func(tap, dy, dx int) {
		for y := max(-dy, 0); y < min(down.size, down.size-dy); y++ {
			for i := y*across.size + max(-dx, 0); i < y*across.size+min(across.size, across.size-dx); i++ {
				m.masks[i/group*(p.taps+1)+tap] |= 1 << (i % group)
			}
		}
	}
	for _, dy := range down.offsets {
		for _, dx := range across.offsets {
			mark(len(m.offsets), dy, dx)
			m.offsets = append(m.offsets, dy*across.size+dx)
		}
	}
	mark(p.taps, 0, 0)
	return m
}

// convolveMasked is convolveDepthwise where all passes are masked.
func convolveMasked[T scalar.Float](th *Threads, images []T, passes []depthwisePass[T]) error {
	first := &passes[0]
	size := first.maskedPlane.size
	return th.over(len(images)/size, len(passes)*size*(first.taps/2+1), func(w *worker, plane, end int) error {
		for ; plane < end; plane++ {
			for i := range passes {
				passes[i].convolvePlane(w, &images[plane*size], plane)
			}
		}
		return nil
	})
}

func (p *depthwisePass[T]) convolvePlane(w *worker, image *T, plane int) {
	m, size, cols := p.maskedPlane, int(unsafe.Sizeof(*image)), p.across.size
	to := p.resultOf(segment{}, plane, size)
	packed := to
	if to.col != 1 || to.row != cols {
		packed = grid{w.block.reserve(m.size * size), cols, 1}
		simd.Prefetch((*byte)(to.ptr), 0, p.down.size, ceilDiv(cols*to.col*size, cacheLine), to.row*size)
	}
	m.MaskedTaps((*byte)(packed.ptr), bytesAt(image), bytesAt(&p.filters[plane%p.groups*p.taps]), &m.offsets[0], &m.masks[0], p.taps, m.groups)
	if packed != to {
		movers[size].copy(to, packed, p.down.size, cols)
	}
}

// addMasked is addByPhases with no copy.
func (p *patches[T]) addMasked(sums []T, images, gradient *array.Array, first, count int) {
	m := p.maskedPlane
	for image := range images.Shape[0] {
		for i := range count {
			at := (image*p.groups + first + i) * m.size
			m.MaskedTapDots(bytesAt(&sums[i*p.taps*m.Lanes]), bytesAt(&array.Elements[T](images)[at]), bytesAt(&array.Elements[T](gradient)[at]),
				&m.offsets[0], &m.masks[0], p.taps, m.groups)
		}
	}
}
