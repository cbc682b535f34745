package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// Product is Batch products of matrices. Products of vectors, inner and outer ones too, are those with sizes of 1.
type Product prim.Gemm

// Stored returns the sizes that a matrix has in memory.
func Stored(rows, cols int, transposed bool) (int, int) {
	if transposed {
		return cols, rows
	}
	return rows, cols
}

func (r Product) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	return r.multiply(b, in[0], in[1], op.Out.Type)
}

// multiply gives a result of the wanted type, or of its working type.
func (r Product) multiply(b *prim.Builder, x, y prim.View, wanted dtype.Type) prim.View {
	m := r.operands(b, x, y)
	if m.A.Type != wanted {
		wanted = wanted.Work()
	}
	return b.Multiply(m, wanted)
}

// operands leaves the host's weights in 16 bits where it can, also if the model has widened them.
func (r Product) operands(b *prim.Builder, x, y prim.View) prim.MatMul {
	if narrow := b.Unwidened(y); b.StridedProducts && r.Batch == 1 && narrow.Type.IsHalf() && narrow.Packed() {
		m := r.factors(b, []prim.View{factor(b, x), narrow})
		if b.Constants[m.B.Buffer] && r.N > 1 && !m.Streams() || m.Streams() && narrow.Type == dtype.BFloat16 {
			return m
		}
	}
	return r.factors(b, []prim.View{factor(b, x), factor(b, y)})
}

// factor converts an operand of a product only once, though the gradient reads it too.
func factor(b *prim.Builder, v prim.View) prim.View {
	t := factorType(b, v.Type)
	if t == dtype.Float32 && b.Precision == prim.BF16 {
		t = dtype.BFloat16
	}
	if t == v.Type {
		return v
	}
	return b.Stored(v, t, prim.InOrder(len(v.Shape)))
}

func (r Product) factors(b *prim.Builder, in []prim.View) prim.MatMul {
	m := prim.MatMul{InOrder: b.StridedProducts && r.Batch == 1}
	switch x, y, split := r.byHeads(b, in); {
	case split:
		m.A, m.B = x, y
	case m.InOrder && r.M == 1 && r.N > 1 && !r.TransB && liesByColumns(in[1], r.K, r.N):
		m.A, m.B = r.matrices(b, in[0], r.M, r.K, r.TransA), in[1]
	case m.InOrder && r.N == 1 && r.M > 1 && r.TransA && liesByColumns(in[0], r.K, r.M):
		m.A, m.B = in[0].Transposed(), r.matrices(b, in[1], r.K, r.N, r.TransB)
	default:
		m = prim.MatMul{A: r.matrices(b, in[0], r.M, r.K, r.TransA), B: r.matrices(b, in[1], r.K, r.N, r.TransB)}
	}
	return m
}

// byHeads views the operands as stacks with two leading axes, where that spares one of them a copy. The heads of
// attention lie so.
func (r Product) byHeads(b *prim.Builder, in []prim.View) (x, y prim.View, ok bool) {
	if !b.StridedProducts || r.Batch == 1 || min(r.M, r.N, r.K) == 1 {
		return x, y, false
	}
	for _, operand := range in {
		if leading := b.Original(operand).Shape; len(leading) == 4 && leading[0]*leading[1] == r.Batch && !b.Original(operand).Equal(operand) {
			x, xFits := stack(b.Original(in[0]), leading[:2], r.M, r.K, r.TransA)
			y, yFits := stack(b.Original(in[1]), leading[:2], r.K, r.N, r.TransB)
			return x, y, xFits && yFits
		}
	}
	return x, y, false
}

// stack takes only matrices whose stored rows are contiguous.
func stack(v prim.View, leading []int, rows, cols int, transposed bool) (prim.View, bool) {
	rows, cols = Stored(rows, cols, transposed)
	v, ok := v.Reshaped([]int{leading[0], leading[1], rows, cols})
	if ok = ok && v.Strides[3] == 1 && !v.Repeats(); ok && transposed {
		return v.Transposed(), true
	}
	return v, ok
}

// liesByColumns reports whether a view is the transpose of a contiguous matrix.
func liesByColumns(v prim.View, rows, cols int) bool {
	return slices.Equal(v.Shape, []int{rows, cols}) && rows > 1 && v.Transposed().Contiguous()
}

// matrices views an operand as the product reads it. Where the layout would choose the kernel, and so the order of the
// sums, the operand is packed: a result must not depend on what was fused before it.
func (r Product) matrices(b *prim.Builder, v prim.View, rows, cols int, transposed bool) prim.View {
	if !b.StridedProducts || r.M == 1 || r.N == 1 || v.Repeats() {
		v = b.Pack(v)
	}
	rows, cols = Stored(rows, cols, transposed)
	shape := []int{r.Batch, rows, cols}
	if r.Batch == 1 {
		shape = shape[1:]
	}
	if v = b.Reshape(v, shape); transposed {
		return v.Transposed()
	}
	return v
}

// gradient is, for C = A B, G Bᵀ for A and Aᵀ G for B, or the transpose of that for an operand that is stored so.
func (r Product) gradient(op *Op, operand int) *Chain {
	g := op.resultGradient()
	back, reads := Product{r.Batch, r.M, r.K, r.N, false, !r.TransB}, []int{g, 1}
	switch {
	case operand == 0 && r.TransA:
		back, reads = Product{r.Batch, r.K, r.M, r.N, r.TransB, true}, []int{1, g}
	case operand == 1 && r.TransB:
		back, reads = Product{r.Batch, r.N, r.K, r.M, true, r.TransA}, []int{g, 0}
	case operand == 1:
		back, reads = Product{r.Batch, r.K, r.N, r.M, !r.TransA, false}, []int{0, g}
	}
	return op.from(back, operand, reads...)
}

// Linear is a Product with a third operand, which is added to each row of the result.
type Linear struct{ Product }

func (r Linear) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	m, t := r.operands(b, in[0], in[1]), op.Out.Type
	if t.IsHalf() && m.A.Type == t && r.K > 0 {
		m.Bias = []prim.View{b.Stored(in[2], t, []int{0})}
		return b.Multiply(m, t)
	}
	return plus(b, b.Multiply(m, t.Work()), in[2])
}

func (r Linear) gradient(op *Op, operand int) *Chain {
	if operand < 2 {
		return r.Product.gradient(op, operand)
	}
	along := slices.Repeat([]bool{true}, len(op.Out.Shape))
	along[len(along)-1] = false
	return op.from(&Reduction{prim.Sum, along}, operand, op.resultGradient())
}

// Multiplies reports whether the op is a product or a convolution, as a model's layers are.
func (op *Op) Multiplies() bool {
	switch op.Rule.(type) {
	case Product, Linear, *Tensordot, conv:
		return true
	}
	return false
}
