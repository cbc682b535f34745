package lower

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() { families[upstream.Product] = family{"matmul", recogniseProduct} }

// product is Batch products of matrices. Products of vectors, inner and outer ones too, are those with sizes of 1.
type product prim.Gemm

func recogniseProduct(n *Builtin) (Rule, []int, error) {
	p, err := upstream.Describe[upstream.ProductOp](n.Op)
	if err == nil {
		err = wideFloats(n)
	}
	if err != nil {
		return nil, nil, err
	}
	a, b := n.In[0], n.In[1]
	r := product{Batch: 1, M: 1, N: 1, K: 1, TransA: p.TransA, TransB: p.TransB}
	switch rank := len(a.Shape); {
	case p.Form == upstream.OuterProduct:
		r.M, r.N = a.Count(), b.Count()
	case p.Form == upstream.InnerProduct:
		r.K = a.Count()
	case rank >= 2:
		if r.M, r.K = a.Shape[rank-2], a.Shape[rank-1]; r.TransA {
			r.M, r.K = r.K, r.M
		}
		if r.Batch = array.Count(a.Shape[:rank-2]); p.Form != upstream.MatrixVectorProduct && len(b.Shape) >= 2 {
			r.N, _ = stored(b.Shape[len(b.Shape)-1], b.Shape[len(b.Shape)-2], r.TransB)
		}
		if r.Batch*r.K > 0 { // a vector may stand for a row or a column
			r.N = b.Count() / (r.Batch * r.K)
		}
	}
	if a.Count() != r.Batch*r.M*r.K || b.Count() != r.Batch*r.K*r.N || n.Out.Count() != r.Batch*r.M*r.N || !r.fits(b.Shape) {
		return nil, nil, n.misfit()
	}
	return r, []int{0, 1}, nil
}

// fits reports whether the second operand's last two sizes are those of its matrices, unless these are vectors.
// Gorgonia does not check that for batches.
func (r product) fits(b []int) bool {
	rows, _ := stored(r.K, r.N, r.TransB)
	return r.K == 1 || r.N == 1 || len(b) >= 2 && b[len(b)-2] == rows
}

// stored returns the sizes that a matrix has in memory.
func stored(rows, cols int, transposed bool) (int, int) {
	if transposed {
		return cols, rows
	}
	return rows, cols
}

func (r product) String() string { return fmt.Sprint("product ", prim.Gemm(r)) }

func (r product) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.MatMul(r.matrices(b, in[0], r.M, r.K, r.TransA), r.matrices(b, in[1], r.K, r.N, r.TransB))
}

// matrices views an operand as the product reads it. Where the layout would choose the kernel, and so the order of the
// sums, the operand is packed: a result must not depend on what was fused before it.
func (r product) matrices(b *prim.Builder, v prim.View, rows, cols int, transposed bool) prim.View {
	if b.Precision == prim.BF16 && v.Type == dtype.Float32 {
		v = b.Once(func() []prim.View { return []prim.View{b.Convert(v, dtype.BFloat16)} }, "bfloat16", v)[0]
	}
	if !b.StridedProducts || r.M == 1 || r.N == 1 || v.Repeats() {
		v = b.Pack(v)
	}
	rows, cols = stored(rows, cols, transposed)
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
func (r product) gradient(op *Op, operand int) *Chain {
	g := op.resultGradient()
	back, reads := product{r.Batch, r.M, r.K, r.N, false, !r.TransB}, []int{g, 1}
	switch {
	case operand == 0 && r.TransA:
		back, reads = product{r.Batch, r.K, r.M, r.N, r.TransB, true}, []int{1, g}
	case operand == 1 && r.TransB:
		back, reads = product{r.Batch, r.N, r.K, r.M, true, r.TransA}, []int{g, 0}
	case operand == 1:
		back, reads = product{r.Batch, r.K, r.N, r.M, !r.TransA, false}, []int{0, g}
	}
	return op.from(back, operand, reads...)
}
