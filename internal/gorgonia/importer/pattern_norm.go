package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// foundNorm is (x - mean) / √(variance + ε) × weight + bias. All but x may be nothing.
type foundNorm struct {
	rows
	centred                  bool
	x, epsilon, weight, bias reading
}

func (f *finder) norm(root *term) *match {
	y := whole(root)
	if y.step != "add" {
		return f.scaledNorm(y, nothing)
	}
	if found := f.scaledNorm(y.arg(0), y.arg(1)); found != nil {
		return found
	}
	return f.scaledNorm(y.arg(1), y.arg(0))
}

func (f *finder) scaledNorm(y, bias reading) *match {
	powers := monomialOf(y).powers
	at := slices.IndexFunc(powers, func(p power) bool { return p.exponent == -0.5 })
	if at < 0 {
		return nil
	}
	spread := powers[at].reading
	n := foundNorm{x: nothing, epsilon: nothing, weight: nothing, bias: bias}
	for i := 0; i < 2 && spread.step == "add" && !n.x.found(); i++ {
		if n.epsilon = spread.arg(i); n.epsilon.spec.Count() == 1 && n.epsilon.found() {
			f.readVariance(&n, spread.arg(1-i))
		}
	}
	if !n.x.found() {
		n.epsilon = nothing
		f.readVariance(&n, spread)
	}
	if !n.x.found() || bias.found() && !n.isRow(bias) {
		return nil
	}
	m, factors := monomialOf(y, n.x), 0
	for _, p := range m.powers {
		switch {
		case p.is(spread) && p.exponent == -0.5:
		case p.exponent != 1:
			return nil
		case n.centred && f.uncentred(p.reading, n.rows).is(n.x), !n.centred && p.is(n.x):
			factors++
		case n.isRow(p.reading) && !n.weight.found():
			n.weight = p.reading
		default:
			return nil
		}
	}
	if factors != 1 || !n.isAbout(m.number, 1) {
		return nil
	}
	return n.match()
}

// readVariance takes a mean of squares, or that less the square of the mean.
func (f *finder) readVariance(n *foundNorm, variance reading) {
	squares, less := difference(variance)
	if !squares.found() {
		squares = variance
	}
	mean := monomialOf(squares)
	sum := mean.only(1)
	if len(sum.walk) == 0 || sum.walk[0].Stride != 0 || !sum.found() {
		return
	}
	n.rows = rows{sum.spec.Count(), sum.walk[0].Size, sum.spec.Type}
	x := shallowest(f.reduced(prim.Sum, sum, n.rows), func(m monomial) bool { return m.only(2).found() }).only(2)
	switch {
	case !f.isMean(mean, x, 2, n.rows):
	case less.powers != nil:
		if f.isMean(monomial{math.Sqrt(less.number), []power{{less.only(2), 1}}}, x, 1, n.rows) {
			n.x, n.centred = x, true
		}
	case squares.is(variance):
		if n.x, n.centred = f.uncentred(x, n.rows), true; !n.x.found() {
			n.x, n.centred = x, false
		}
	}
}

// uncentred returns x for x - mean, and otherwise nothing.
func (f *finder) uncentred(r reading, in rows) reading {
	if x, mean := difference(r); f.isMean(mean, x, 1, in) {
		return x
	}
	return nothing
}

func (n *foundNorm) match() *match {
	found := &match{name: "rms_norm", operands: present(n.x, n.weight, n.bias, n.epsilon)}
	if n.centred {
		found.name = "layer_norm"
	}
	found.build = func(c *composer) part {
		optional := func(r reading, shape ...int) part {
			if !r.found() {
				return c.zero(n.of)
			}
			return c.read(whole(r.term), shape...)
		}
		x := c.read(n.x, n.count, n.length)
		rule := lower.LayerNorm{Rows: n.count, Length: n.length, Centred: n.centred}
		return c.apply(rule, x.Spec, x, optional(n.weight, n.length), optional(n.bias, n.length), optional(n.epsilon))
	}
	return found
}

// present returns the terms of the readings that were found.
func present(readings ...reading) (terms []*term) {
	for _, r := range readings {
		if r.found() {
			terms = append(terms, r.term)
		}
	}
	return terms
}
