package lower

import (
	"github.com/gorgems/gorgems/internal/prim"
)

// With a window of one element and the channels first, the gradients of a convolution are a product for each image. That
// is several times as fast as cuDNN's deterministic engines.

// isPointwise leaves out images so small that a matrix for each would be more memory than they are.
func (r conv) isPointwise(b *prim.Builder, operand prim.View) bool {
	positions := r.positions[0] * r.positions[1]
	return r.Taps() == 1 && r.Pad == [2]int{} && r.groups == 1 && !wantsChannelsLast(b, operand.Type) && operand.Count() > 0 &&
		positions > 1 && r.filters*r.images[1] > 1 && 4*positions >= min(r.filters, r.images[1])
}

// byImages returns a matrix of (channels, positions) for each.
func byImages(b *prim.Builder, images prim.View) prim.View {
	s := images.Shape
	return b.Reshape(b.Stored(images, images.Type.Work(), prim.InOrder(4)), []int{s[0], s[1], s[2] * s[3]})
}

func (r conv) pointwiseImages(b *prim.Builder, g, filters prim.View) prim.View {
	matrices := b.Reshape(b.Widen(filters), []int{r.filters, r.images[1]}).Broadcast([]int{r.images[0], r.filters, r.images[1]})
	if !b.StridedProducts {
		matrices = b.Pack(matrices)
	}
	products := b.MatMul(matrices.Transposed(), byImages(b, g))
	if r.Stride == [2]int{1, 1} {
		return products
	}
	return r.overlay(b, b.Reshape(products, []int{r.images[0], r.images[1], r.positions[0], r.positions[1], 1, 1}))
}

func (r conv) pointwiseFilters(b *prim.Builder, images, g prim.View) prim.View {
	seen := images.Pick(2, 0, r.positions[0], r.Stride[0]).Pick(3, 0, r.positions[1], r.Stride[1])
	return reduceAlong(b, prim.Sum, b.MatMul(byImages(b, g), byImages(b, seen).Transposed()), 0)
}
