package prim

import (
	"fmt"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
)

// MatMul multiplies the matrices in the last two axes of A and B, into a packed Out. All three have the same leading axes.
// On the host they have one type, but B may have bfloat16 if the product Streams, and any 16-bit floats if it is a constant matrix.
type MatMul struct {
	A, B, Out View
	// Bias has at most one row of Out's type, which is added before a result of 16-bit floats is rounded.
	Bias []View
	Epilogue
	Precision Precision
	// InOrder is for a factor that the model has by rows, but that lies by columns. Its sums must keep the order of the first.
	InOrder bool
}

// Reads returns the operands, and those of Then that come from outside.
func (m *MatMul) Reads() []View { return m.reads(append([]View{m.A, m.B}, m.Bias...), m.Out) }

// Writes returns the results that have memory.
func (m *MatMul) Writes() []View { return m.writes([]View{m.Out}) }

// Work names the operands' shapes, with a ᵀ for one that is read down its columns, and the epilogue.
func (m *MatMul) Work() string {
	operand := func(v View) string {
		if v.Strides[len(v.Shape)-1] > 1 {
			return fmt.Sprint(v.Shape, "ᵀ")
		}
		return fmt.Sprint(v.Shape)
	}
	return fmt.Sprintf("matmul %s×%s%s", operand(m.A), operand(m.B), m.work())
}

func (m *MatMul) String() string {
	return fmt.Sprintf("%v = matmul(%s)%s", m.Out, List(append([]View{m.A, m.B}, m.Bias...)), m.text())
}

// MatMul multiplies the matrices in the last two axes of x and y, whose leading axes are the same.
func (b *Builder) MatMul(x, y View) View { return b.Multiply(MatMul{A: x, B: y}, x.Type.Work()) }

// Multiply is MatMul for a primitive that lacks only its precision, and its result of some type.
func (b *Builder) Multiply(m MatMul, t dtype.Type) View {
	last := len(m.A.Shape) - 1
	result := array.Spec{Type: t, Shape: append(slices.Clone(m.A.Shape[:last]), m.B.Shape[last])}
	if m.A.Shape[last] == 0 {
		return b.Zeros(result)
	}
	m.Out, m.Precision = b.New(result), b.Precision
	b.emit(&m)
	return m.Out
}

// Gemm describes Batch products of a packed (M, K) and a packed (K, N) matrix, each of which may be stored transposed.
type Gemm struct {
	Batch, M, N, K int
	TransA, TransB bool
}

// AsGemm describes the product in the terms of a BLAS, or returns false if those cannot express it.
func (m *MatMul) AsGemm() (Gemm, bool) {
	rank := len(m.Out.Shape)
	g := Gemm{
		Batch: array.Count(m.Out.Shape[:rank-2]), M: m.Out.Shape[rank-2], N: m.Out.Shape[rank-1], K: m.A.Shape[rank-1],
		TransA: !m.A.Contiguous(), TransB: !m.B.Contiguous(),
	}
	_, adds := m.Addend()
	return g, (m.Then == nil || adds) && (!g.TransA || m.A.Transposed().Contiguous()) && (!g.TransB || m.B.Transposed().Contiguous())
}

// Addend returns what the epilogue adds, if that is all it does, and a BLAS can: to add a packed operand, or one row.
func (m *MatMul) Addend() (v View, ok bool) {
	if m.Then == nil || !m.Transient || !m.Then.Program.IsSum() || !m.Then.Out[0].Packed() {
		return v, false
	}
	product := slices.IndexFunc(m.Then.In, m.Out.Equal)
	if product < 0 {
		return v, false
	}
	v = m.Then.In[1-product]
	last := len(v.Shape) - 1
	isRow := v.Strides[last] == 1 && slices.Max(v.Strides[:last]) == 0
	return v, !v.Immediate && v.Aligned() && (v.Contiguous() || isRow)
}

// Streams reports whether it multiplies one row by a matrix whose columns are contiguous, and too large for a cache. Such a
// product takes as long as reading that does.
func (m *MatMul) Streams() bool {
	const cachedElements = 1 << 17
	return len(m.B.Shape) == 2 && m.A.Shape[0] == 1 && m.A.Strides[1] == 1 && m.B.Strides[0] == 1 && m.B.Shape[1] > 1 && m.B.Count() > cachedElements && !m.InOrder
}
