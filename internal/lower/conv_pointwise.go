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

// isPlainProduct reports whether the host does the convolution itself so too. Only small images are worth the copies that join them.
func (r conv) isPlainProduct(b *prim.Builder, images prim.View) bool {
	const fewestPositions = 128
	return b.StridedProducts && r.isPointwise(b, images) && r.Stride == [2]int{1, 1} && r.filters > 1 && r.positions[0]*r.positions[1] >= fewestPositions
}

// byImages returns a matrix of (channels, positions) for each.
func byImages(b *prim.Builder, images prim.View) prim.View {
	s := images.Shape
	return b.Reshape(b.Stored(images, images.Type.Work(), prim.InOrder(4)), []int{s[0], s[1], s[2] * s[3]})
}

// forEachImage repeats the matrix of the filters.
func (r conv) forEachImage(b *prim.Builder, filters prim.View) prim.View {
	return b.Reshape(b.Widen(filters), []int{r.filters, r.depth()}).Broadcast([]int{r.images[0], r.filters, r.depth()})
}

// patchesOf returns, for each image, the gradient of what each tap is over: a matrix of (channels × taps, positions).
func (r conv) patchesOf(b *prim.Builder, g, filters prim.View) prim.View {
	matrices := r.forEachImage(b, filters)
	if !b.StridedProducts {
		matrices = b.Pack(matrices)
	}
	return b.MatMul(matrices.Transposed(), byImages(b, g))
}

// isTiling reports whether the windows cover each element of the images once, as those of a U-Net's way up do.
func (r conv) isTiling(b *prim.Builder, operand prim.View) bool {
	return r.Kernel == r.Stride && r.Dilation == [2]int{1, 1} && r.Pad == [2]int{} && r.groups == 1 && !wantsChannelsLast(b, operand.Type) &&
		r.positions[0]*r.Kernel[0] == r.images[2] && r.positions[1]*r.Kernel[1] == r.images[3] &&
		min(operand.Count(), r.images[1]) > 0 && r.filters > 1 && 4*r.positions[0]*r.positions[1] >= max(r.filters, 8)
}

func (r conv) tiledImages(b *prim.Builder, g, filters prim.View) prim.View {
	return b.Reshape(r.patchesOf(b, g, filters), []int{r.images[0], r.images[1], r.Kernel[0], r.Kernel[1], r.positions[0], r.positions[1]}).Permuted(0, 1, 4, 2, 5, 3)
}

func (r conv) pointwiseImages(b *prim.Builder, g, filters prim.View) prim.View {
	products := r.patchesOf(b, g, filters)
	if r.Stride == [2]int{1, 1} {
		return products
	}
	return r.overlay(b, b.Reshape(products, []int{r.images[0], r.images[1], r.positions[0], r.positions[1], 1, 1}))
}

func (r conv) pointwiseFilters(b *prim.Builder, images, g prim.View) prim.View {
	seen := images.Pick(2, 0, r.positions[0], r.Stride[0]).Pick(3, 0, r.positions[1], r.Stride[1])
	return reduceAlong(b, prim.Sum, b.MatMul(byImages(b, g), byImages(b, seen).Transposed()), 0)
}
