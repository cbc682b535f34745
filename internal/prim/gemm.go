package prim

import "github.com/gorgems/gorgems/internal/array"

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
	return g, m.Then == nil && (!g.TransA || m.A.Transposed().Contiguous()) && (!g.TransB || m.B.Transposed().Contiguous())
}
