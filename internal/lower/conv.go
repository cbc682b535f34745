package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// conv takes images and filters. Its fallback is a product with the matrix of all patches.
type conv struct {
	Sweep
	filters int
}

// NewConv returns a convolution. The filters may have any shape whose first axis counts them.
func NewConv(s Sweep, images, filters array.Spec) (*Op, error) {
	if len(filters.Shape) == 0 || filters.Type != images.Type || filters.Count() != filters.Shape[0]*s.images[1]*s.Taps() {
		return nil, errs.New(errs.ErrShape, "filters of %v do not fit images of %v and a window of %v", filters, images, s.Kernel)
	}
	r := conv{s, filters.Shape[0]}
	return &Op{Named("conv"), r, []array.Spec{images, filters}, array.Spec{Type: images.Type, Shape: s.result(r.filters)}}, nil
}

func (r conv) routine(b *prim.Builder) prim.Conv {
	return prim.Conv{Window: r.Window, Precision: b.Precision}
}

func (r conv) filterShape() []int { return []int{r.filters, r.images[1], r.Kernel[0], r.Kernel[1]} }

// The sizes of the matrix of all patches.
func (r conv) rows() int  { return r.images[0] * r.positions[0] * r.positions[1] }
func (r conv) depth() int { return r.images[1] * r.Taps() }

func (r conv) patchMatrix(b *prim.Builder, images prim.View) prim.View {
	return b.Once(func() []prim.View {
		return []prim.View{b.Reshape(Im2Col{r.Sweep}.lower(b, nil, []prim.View{images}), []int{r.rows(), r.depth()})}
	}, "patches", r.Sweep, images)[0]
}

func (r conv) filterMatrix(b *prim.Builder, filters prim.View) prim.View {
	return b.Reshape(b.Pack(filters), []int{r.filters, r.depth()})
}

func (r conv) gradientMatrix(b *prim.Builder, g prim.View) prim.View {
	return b.Reshape(b.Pack(b.Reshape(g, r.result(r.filters)).Permuted(0, 2, 3, 1)), []int{r.rows(), r.filters})
}

func (r conv) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	images, filters := b.Reshape(in[0], r.images[:]), b.Reshape(in[1], r.filterShape())
	if b.Constants[filters.Buffer] && images.Count() > 0 && op.Out.Count() > 0 {
		return b.Convolve(r.Window, r.positions, images, filters)
	}
	return b.CallOr(r.routine(b), []prim.View{images, filters}, op.Out, func() prim.View {
		product := b.MatMul(r.patchMatrix(b, in[0]), r.filterMatrix(b, in[1]).Transposed())
		return b.Reshape(product, []int{r.images[0], r.positions[0], r.positions[1], r.filters}).Permuted(0, 3, 1, 2)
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
	operands := []prim.View{b.Reshape(in[0], r.result(r.filters)), b.Reshape(in[1], c.filterShape())}
	return b.CallOr(prim.ConvImages(c.routine(b)), operands, op.Out, func() prim.View {
		return Col2Im{r.Sweep}.lower(b, op, []prim.View{b.MatMul(c.gradientMatrix(b, in[0]), c.filterMatrix(b, in[1]))})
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

func (r convFilters) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	c := conv(r)
	operands := []prim.View{b.Reshape(in[0], r.images[:]), b.Reshape(in[1], r.result(r.filters))}
	return b.CallOr(prim.ConvFilters(c.routine(b)), operands, array.Spec{Type: op.Out.Type, Shape: c.filterShape()}, func() prim.View {
		return b.MatMul(c.gradientMatrix(b, in[1]).Transposed(), c.patchMatrix(b, in[0]))
	})
}

func (r convFilters) gradient(op *Op, operand int) *Chain {
	if operand == 0 {
		return op.from(convImages(r), 0, 1, op.resultGradient())
	}
	return op.from(conv(r), 1, 0, op.resultGradient())
}
