package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// conv takes images and filters. Its fallback is, for each group, a product with the matrix of all patches.
type conv struct {
	Sweep
	filters, groups int
}

// NewConv returns a convolution. The filters may have any shape whose first axis counts them.
func NewConv(s Sweep, images, filters array.Spec, groups int) (*Op, error) {
	if len(filters.Shape) == 0 || filters.Type != images.Type || filters.Count()*groups != filters.Shape[0]*s.images[1]*s.Taps() {
		return nil, errs.New(errs.ErrShape, "filters of %v do not fit images of %v and a window of %v", filters, images, s.Kernel)
	}
	r := conv{s, filters.Shape[0], groups}
	return &Op{Named("conv"), r, []array.Spec{images, filters}, array.Spec{Type: images.Type, Shape: s.result(r.filters)}}, nil
}

// NewConvTranspose returns the rule that spreads images of so many channels over those of a sweep. It takes them, and the
// filters of the convolution whose gradient that is.
func NewConvTranspose(s Sweep, channels, groups int) Rule { return convImages{s, channels, groups} }

func (r conv) routine(b *prim.Builder) prim.Conv {
	return prim.Conv{Window: r.Window, Groups: r.groups, Precision: b.Precision}
}

func (r conv) filterShape() []int {
	return []int{r.filters, r.images[1] / r.groups, r.Kernel[0], r.Kernel[1]}
}

// wantsChannelsLast reports whether tensor cores multiply floats of some type.
func wantsChannelsLast(b *prim.Builder, t dtype.Type) bool {
	t = factorType(b, t)
	return t.IsHalf() || t == dtype.Float32 && b.Precision != prim.Exact
}

// convolve calls one of the three routines.
func convolve(b *prim.Builder, r prim.Routine, x, y prim.View, result []int, fallback func() prim.View) prim.View {
	t, order := factorType(b, x.Type), prim.InOrder(4)
	if wantsChannelsLast(b, t) {
		order = prim.ChannelsLast
	}
	c := &prim.Call{
		Routine: r, In: []prim.View{b.Stored(x, t, order), b.Stored(y, t, order)},
		Out: []prim.View{b.NewInOrder(array.Spec{Type: t, Shape: result}, order)},
	}
	return b.CallOr(c, func() []prim.View { return []prim.View{fallback()} })[0]
}

// The sizes of a group's matrix of patches.
func (r conv) rows() int  { return r.images[0] * r.positions[0] * r.positions[1] }
func (r conv) depth() int { return r.images[1] / r.groups * r.Taps() }

// byGroups returns a matrix for each group from one whose columns are those of all groups.
func (r conv) byGroups(b *prim.Builder, matrix prim.View, columns int) prim.View {
	return b.Stored(b.Reshape(matrix, []int{r.rows(), r.groups, columns}).Permuted(1, 0, 2), matrix.Type.Work(), prim.InOrder(3))
}

func (r conv) patchMatrices(b *prim.Builder, images prim.View) prim.View {
	return b.Once(func() []prim.View {
		return []prim.View{r.byGroups(b, Im2Col{r.Sweep}.lower(b, nil, []prim.View{images}), r.depth())}
	}, "patches", r.Sweep, r.groups, images)[0]
}

func (r conv) filterMatrices(b *prim.Builder, filters prim.View) prim.View {
	return b.Reshape(b.Pack(b.Widen(filters)), []int{r.groups, r.filters / r.groups, r.depth()})
}

func (r conv) gradientMatrices(b *prim.Builder, g prim.View) prim.View {
	return r.byGroups(b, b.Pack(g.Permuted(prim.ChannelsLast...)), r.filters/r.groups)
}

func (r conv) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	images, filters := b.Reshape(in[0], r.images[:]), b.Reshape(in[1], r.filterShape())
	if b.Constants[filters.Buffer] && r.groups == 1 && !images.Type.IsHalf() && images.Count() > 0 && op.Out.Count() > 0 {
		return b.Convolve(r.Window, r.positions, images, filters)
	}
	if r.isPlainProduct(b, images) {
		return b.MatMul(r.forEachImage(b, filters), byImages(b, images))
	}
	return convolve(b, r.routine(b), images, filters, r.result(r.filters), func() prim.View {
		products := b.MatMul(r.patchMatrices(b, images), r.filterMatrices(b, filters).Transposed()).Permuted(1, 0, 2)
		return b.Reshape(products, []int{r.images[0], r.positions[0], r.positions[1], r.filters}).Permuted(0, 3, 1, 2)
	})
}

func (r conv) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return op.from(convImages(r), 0, op.resultGradient(), 1)
	}
	return op.from(convFilters(r), 1, 0, op.resultGradient())
}

// convImages takes the gradient of a conv's result, and the filters.
type convImages conv

func (r convImages) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	c := conv(r)
	g, filters := b.Reshape(in[0], r.result(r.filters)), b.Reshape(in[1], c.filterShape())
	if c.isPointwise(b, g) {
		return c.pointwiseImages(b, g, filters)
	}
	if c.isTiling(b, g) {
		return c.tiledImages(b, g, filters)
	}
	return convolve(b, prim.ConvImages(c.routine(b)), g, filters, r.images[:], func() prim.View {
		patches := b.MatMul(c.gradientMatrices(b, g), c.filterMatrices(b, filters)).Permuted(1, 0, 2)
		return Col2Im{r.Sweep}.lower(b, op, []prim.View{patches})
	})
}

func (r convImages) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return op.from(conv(r), 0, op.resultGradient(), 1)
	}
	return op.from(convFilters(r), 1, op.resultGradient(), 0)
}

// convFilters takes the images, and the gradient of a conv's result.
type convFilters conv

func (r convFilters) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	c := conv(r)
	images, g := b.Reshape(in[0], r.images[:]), b.Reshape(in[1], r.result(r.filters))
	byPatches := func() prim.View { return b.MatMul(c.gradientMatrices(b, g).Transposed(), c.patchMatrices(b, images)) }
	switch {
	case c.isPointwise(b, g):
		return c.pointwiseFilters(b, images, g)
	case r.Taps() == 1 && r.groups == 1 && !wantsChannelsLast(b, g.Type) && min(g.Count(), images.Count()) > 0:
		return byPatches()
	}
	return convolve(b, prim.ConvFilters(c.routine(b)), images, g, c.filterShape(), byPatches)
}

func (r convFilters) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return op.from(convImages(r), 0, 1, op.resultGradient())
	}
	return op.from(conv(r), 1, 0, op.resultGradient())
}
