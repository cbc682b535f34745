package prim

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
)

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
