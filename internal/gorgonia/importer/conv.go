package importer

import (
	"slices"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// G.Conv2d is transpose(reshape(patches × filtersᵀ)), with patches = reshape(im2col(images)). With g for the gradient of
// the result as such a matrix, G.Grad adds gᵀ × patches for the filters, and col2im(reshape(g × filters)) for the images.
// Each of the three is found by its nodes alone, and becomes one op.

func swapConvolutions(m *model) {
	if !slices.ContainsFunc(m.items, func(it *item) bool { return it.kind == private.Im2Col }) {
		return
	}
	for _, it := range slices.Backward(m.items) {
		var op *lower.Op
		var operands []*item
		switch it.kind {
		case private.Transpose:
			op, operands = m.convolution(it)
		case private.Product:
			op, operands = m.filterGradient(it)
		case private.Col2Im:
			op, operands = m.imageGradient(it)
		}
		if op != nil && !m.skips("conv") {
			m.swap(it, vm.New(op), operands, "part of a convolution")
		}
	}
}

// under returns the first operand of an item that may be swapped and is of a kind, or nil. It takes nil too.
func (m *model) under(it *item, kind string) *item {
	if it == nil || it.kind != kind || !m.eligible(it) {
		return nil
	}
	return it.operands[0]
}

func (m *model) underTranspose(it *item, pattern ...int) *item {
	operand := m.under(it, private.Transpose)
	if operand == nil {
		return nil
	}
	if d, err := private.Describe[private.TransposeOp](it.op); err != nil || !slices.Equal(d.Pattern, pattern) {
		return nil
	}
	return operand
}

// factors returns the operands of a built-in product of some form, or two nils.
func (m *model) factors(it *item, want private.ProductOp) (a, b *item) {
	if m.under(it, private.Product) == nil {
		return nil, nil
	}
	if d, err := private.Describe[private.ProductOp](it.op); err != nil || d != want {
		return nil, nil
	}
	return it.operands[0], it.operands[1]
}

// convOf returns the convolution of a matrix of patches with filters of the given spec, and its images.
func (m *model) convOf(patches, filters *item) (*lower.Op, *item) {
	im2col := m.under(patches, private.Reshape)
	images := m.under(im2col, private.Im2Col)
	if images == nil || len(filters.spec.Shape) != 2 {
		return nil, nil
	}
	op, err := recogniseConv(im2col.op, images.spec, filters.spec)
	if err != nil {
		return nil, nil
	}
	return op, images
}

func (m *model) convolution(root *item) (*lower.Op, []*item) {
	patches, filters := m.factors(m.under(m.underTranspose(root, 0, 3, 1, 2), private.Reshape), private.ProductOp{TransB: true})
	op, images := m.convOf(patches, filters)
	if op == nil || !op.Out.Equal(root.spec) {
		return nil, nil
	}
	return op, []*item{images, filters}
}

// resultGradient returns the images that a matrix with a row for each position was made of, or nil.
func (m *model) resultGradient(matrix *item) *item {
	return m.underTranspose(m.under(matrix, private.Reshape), 0, 2, 3, 1)
}

func (m *model) filterGradient(root *item) (*lower.Op, []*item) {
	matrix, patches := m.factors(root, private.ProductOp{TransA: true})
	op, images := m.convOf(patches, root)
	g := m.resultGradient(matrix)
	if op == nil || g == nil || !op.Out.Equal(g.spec) {
		return nil, nil
	}
	return op.Gradient(1).Ops[0], []*item{images, g}
}

// imageGradient has a term for each convolution that shares the patches.
func (m *model) imageGradient(root *item) (*lower.Op, []*item) {
	var terms []lower.Term
	var operands []*item
	for _, product := range m.addends(m.under(m.under(root, private.Col2Im), private.Reshape)) {
		matrix, filters := m.factors(product, private.ProductOp{})
		g := m.resultGradient(matrix)
		if g == nil {
			return nil, nil
		}
		op, err := recogniseConv(root.op, root.spec, filters.spec)
		if err != nil || !op.Out.Equal(g.spec) {
			return nil, nil
		}
		terms, operands = append(terms, op.Gradient(0).Ops), append(operands, g, filters)
	}
	if len(terms) == 1 {
		return terms[0][0], operands
	}
	return lower.NewCombination(terms[0][0].Name, root.spec, 1, terms...), operands
}

// addends returns the terms of a chain of built-in additions.
func (m *model) addends(it *item) (terms []*item) {
	for ; it != nil && m.calls(it, "+"); it = it.operands[0] {
		terms = append(terms, it.operands[1])
	}
	terms = append(terms, it)
	slices.Reverse(terms)
	return terms
}
