package importer

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// mendGradients finds the gradients that G.Grad composes wrongly, by their nodes and by the gradient that those read.
func mendGradients(m *model) {
	for _, it := range m.items {
		switch {
		case m.calls(it, "÷"):
			m.mendLog2(it)
		case m.calls(it, "neg"):
			m.mendInverseSqrt(it)
		case it.kind == private.Product:
			m.mendOuterProduct(it)
		}
	}
}

// calls reports whether an item is the built-in pointwise op that prints as symbol, and may be swapped.
func (m *model) calls(it *item, symbol string) bool {
	return it.symbol == symbol && m.eligible(it)
}

// sourcesOf returns the items whose gradient g is.
func (m *model) sourcesOf(g *item) (sources []*item) {
	for _, n := range g.node.DerivOf() {
		if source := m.byNode[n]; source != nil {
			sources = append(sources, source)
		}
	}
	return sources
}

// mendLog2 finds g / (x / ln 2).
func (m *model) mendLog2(term *item) {
	g, scaled := term.operands[0], term.operands[1]
	if len(g.node.DerivOf()) == 0 || !m.calls(scaled, "÷") || !isNumber(scaled.operands[1], math.Ln2) {
		return
	}
	for _, y := range m.sourcesOf(g) {
		if m.calls(y, "log2") && y.operands[0] == scaled.operands[0] {
			m.mendUnary(term, y, g)
			return
		}
	}
}

// mendInverseSqrt finds -(g / (2 y³)).
func (m *model) mendInverseSqrt(term *item) {
	quotient := term.operands[0]
	if !m.calls(quotient, "÷") || !m.calls(quotient.operands[1], "⊙") {
		return
	}
	g, twice := quotient.operands[0], quotient.operands[1]
	if cube := twice.operands[1]; isNumber(twice.operands[0], 2) && m.calls(cube, "cube") {
		if y := cube.operands[0]; m.calls(y, "invSqrt") && y.node.Deriv() == g.node {
			m.mendUnary(term, y, g)
		}
	}
}

// mendUnary makes term the gradient of y's operand.
func (m *model) mendUnary(term, y, g *item) {
	row, t := builtinRow(y.symbol), term.spec.Type
	var forward, back expr.Builder
	v, err := forward.Apply(row, forward.Input(0, dtype.Operand{Type: t}))
	if err != nil {
		return
	}
	p, _ := forward.Finish(v)
	p, used := back.Finish(back.Gradient(p, 0))
	operands, in, axes := pick([]*item{y.operands[0], y, g}, used), []array.Spec{}, []array.Axes{}
	for _, o := range operands {
		read, fits := array.Loosely(o.spec.Shape, term.spec.Shape)
		if in, axes = append(in, o.spec), append(axes, read); !fits {
			return
		}
	}
	m.swap(term, vm.New(lower.NewPointwise(lower.Named(row.Name).Gradient(), p, term.spec.Shape, in, axes)), operands, "part of a wrong gradient")
}

// mendOuterProduct finds gᵀv, which G.Grad gives to a vector v for each outer product that it is in. All those with the
// same g share that node, so it becomes the mean of the right terms.
func (m *model) mendOuterProduct(term *item) {
	g, v := m.factors(term, private.ProductOp{Form: private.MatrixVectorProduct, TransA: true})
	if g == nil {
		return
	}
	var terms []lower.Term
	var operands []*item
	for _, y := range m.sourcesOf(g) {
		a, b := m.factors(y, private.ProductOp{Form: private.OuterProduct})
		for i, factor := range []*item{a, b} {
			if factor != v {
				continue
			}
			swap, err := y.recognise()
			if err != nil || g.spec.Count() != y.spec.Count() || term.spec.Count() != v.spec.Count() {
				return
			}
			product := *swap.op.Op.Op
			product.Out = g.spec
			right := product.Gradient(i)
			terms, operands = append(terms, right.Ops), append(operands, pick([]*item{a, b, y, g}, right.Reads)...)
		}
	}
	if terms != nil {
		m.swap(term, vm.New(lower.NewCombination(terms[0][0].Name, term.spec, len(terms), terms...)), operands, "part of a wrong gradient")
	}
}
