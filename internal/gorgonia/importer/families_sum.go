package importer

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// This file recognises the built-in reductions and products.

func recogniseReduction(kind prim.Reduction) recogniser {
	return func(n *builtin) (lower.Rule, error) {
		r, err := private.Describe[private.ReductionOp](n.Op)
		if err != nil {
			return nil, err
		}
		along := make([]bool, len(n.In[0].Shape))
		for _, axis := range r.Along {
			if axis < 0 || axis >= len(along) {
				return nil, n.misfit()
			}
			along[axis] = true
		}
		if _, fits := array.Matched(n.Out.Shape, prim.Reduced(n.In[0].Shape, along)); !fits {
			return nil, n.misfit()
		}
		switch {
		case n.Out.Type == dtype.Bool:
			err = errs.New(errs.ErrDtype, "it takes numbers, not bools")
		case kind == prim.Max && n.In[0].Count() == 0 && n.Out.Count() > 0:
			err = errs.New(errs.ErrShape, "there is no maximum of nothing")
		}
		return &lower.Reduction{Kind: kind, Along: along}, err
	}
}

func recogniseProduct(n *builtin) (lower.Rule, error) {
	p, err := private.Describe[private.ProductOp](n.Op)
	if err = cmp.Or(err, n.wideFloats()); err != nil {
		return nil, err
	}
	a, b := n.In[0], n.In[1]
	r := productOf(p, a, b)
	if a.Count() != r.Batch*r.M*r.K || b.Count() != r.Batch*r.K*r.N || n.Out.Count() != r.Batch*r.M*r.N || !hasMatrices(b.Shape, r) {
		return nil, n.misfit()
	}
	return r, nil
}

func productOf(p private.ProductOp, a, b array.Spec) lower.Product {
	r := lower.Product{Batch: 1, M: 1, N: 1, K: 1, TransA: p.TransA, TransB: p.TransB}
	switch rank := len(a.Shape); {
	case p.Form == private.OuterProduct:
		r.M, r.N = a.Count(), b.Count()
	case p.Form == private.InnerProduct:
		r.K = a.Count()
	case rank >= 2:
		r.M, r.K = lower.Stored(a.Shape[rank-2], a.Shape[rank-1], r.TransA)
		if r.Batch = array.Count(a.Shape[:rank-2]); p.Form != private.MatrixVectorProduct && len(b.Shape) >= 2 {
			r.N, _ = lower.Stored(b.Shape[len(b.Shape)-1], b.Shape[len(b.Shape)-2], r.TransB)
		}
		if r.Batch*r.K > 0 { // a vector may stand for a row or a column
			r.N = b.Count() / (r.Batch * r.K)
		}
	}
	return r
}

// hasMatrices reports whether the second operand's last two sizes are those of its matrices, unless these are vectors.
// Gorgonia does not check that for batches.
func hasMatrices(b []int, r lower.Product) bool {
	rows, _ := lower.Stored(r.K, r.N, r.TransB)
	return r.K == 1 || r.N == 1 || len(b) >= 2 && b[len(b)-2] == rows
}

func recogniseTensordot(n *builtin) (lower.Rule, error) {
	d, err := private.Describe[private.TensordotOp](n.Op)
	if err != nil || slices.ContainsFunc(slices.Concat(d.A, d.B), func(axis int) bool { return axis < 0 }) {
		return nil, cmp.Or(err, n.misfit())
	}
	return &lower.Tensordot{Summed: [2][]int{slices.Clone(d.A), slices.Clone(d.B)}}, n.wideFloats()
}

func recogniseSoftmax(n *builtin) (r lower.Softmax, err error) {
	s, err := private.Describe[private.SoftmaxOp](n.Op)
	if err != nil {
		return r, err
	}
	shape, axis := n.Out.Shape, s.Axis
	if axis == -1 && len(shape) == 2 && shape[1] == 1 && shape[0] > 1 { // Gorgonia takes a column for a vector
		axis = 0
	}
	if axis, err = lower.AxisOf(n.Out, axis); err != nil {
		return r, err
	}
	for _, in := range n.In {
		if _, fits := array.Matched(in.Shape, shape); !fits {
			return r, n.misfit()
		}
	}
	return lower.Softmax{Axis: axis, Log: s.IsLog}, n.wideFloats()
}

func recogniseSparsemax(n *builtin, op G.Op) (lower.Sparsemax, error) {
	if private.Kind(op) != private.Sparsemax {
		return lower.Sparsemax{}, n.misfit()
	}
	d, err := private.Describe[private.AxisOp](op)
	axis, inRange := lower.AxisOf(n.Out, d.Axis)
	return lower.Sparsemax{Axis: axis}, cmp.Or(err, inRange, n.wideFloats())
}

func recogniseSparsemaxGradient(n *builtin) (lower.Rule, error) {
	r, err := recogniseSparsemax(n, n.FirstOperandOp) // the gradient's own op has no axis
	return lower.SparsemaxGradient(r), err
}
