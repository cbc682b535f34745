package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// monomial is a number times powers of terms, however the products and quotients were bracketed.
type monomial struct {
	number float64
	powers []power
}

type power struct {
	reading
	exponent float64
}

// deepest bounds the steps that are opened below one, and so the time that a match takes.
const deepest = 6

var exponents = map[string]float64{"square": 2, "inverse": -1, "sqrt": 0.5, "inverse_sqrt": -0.5}

// monomialOf does not open the atoms.
func monomialOf(r reading, atoms ...reading) monomial {
	m := monomial{number: 1}
	m.multiply(power{r, 1}, atoms, deepest)
	return m
}

// shallowest returns the monomial that opens the fewest steps and fits, or one without powers.
func shallowest(r reading, fits func(monomial) bool) monomial {
	for depth := range deepest {
		m := monomial{number: 1}
		if m.multiply(power{r, 1}, nil, depth); fits(m) {
			return m
		}
	}
	return monomial{}
}

func (m *monomial) multiply(p power, atoms []reading, depth int) {
	by := func(arg int, exponent float64) { m.multiply(power{p.arg(arg), exponent * p.exponent}, atoms, depth-1) }
	switch {
	case !math.IsNaN(p.number):
		m.number *= math.Pow(p.number, p.exponent)
	case depth == 0 || slices.ContainsFunc(atoms, p.is) || p.exponent != math.Trunc(p.exponent): // a root hides the signs
		m.take(p)
	case p.step == "mul":
		by(0, 1)
		by(1, 1)
	case p.step == "div":
		by(0, 1)
		by(1, -1)
	case p.step == "neg":
		m.number *= math.Pow(-1, p.exponent)
		by(0, 1)
	case exponents[p.step] != 0:
		by(0, exponents[p.step])
	case p.step == "pow" && !math.IsNaN(p.args[1].number):
		by(0, p.args[1].number)
	default:
		m.take(p)
	}
}

// take cancels nothing, since a quotient of zeros is not 1.
func (m *monomial) take(p power) {
	if i := slices.IndexFunc(m.powers, func(q power) bool { return q.is(p.reading) && q.exponent*p.exponent > 0 }); i >= 0 {
		m.powers[i].exponent += p.exponent
	} else {
		m.powers = append(m.powers, p)
	}
}

// only returns the one term, if it has that exponent, and otherwise nothing.
func (m monomial) only(exponent float64) reading {
	if len(m.powers) != 1 || m.powers[0].exponent != exponent {
		return nothing
	}
	return m.powers[0].reading
}

// difference returns a and b for a - b or a + -b, and otherwise nothing.
func difference(r reading) (a reading, b monomial) {
	for i := 0; i < 2 && (r.step == "add" || r.step == "sub" && i == 0); i++ {
		if b = monomialOf(r.arg(1 - i)); r.step == "add" {
			b.number = -b.number
		}
		if b.number > 0 {
			return r.arg(i), b
		}
	}
	return nothing, monomial{}
}

// rows is how a pattern sees the elements of its root.
type rows struct {
	count, length int
	of            dtype.Type
}

// isAbout allows for the rounding of a constant such as a third.
func (r rows) isAbout(number, want float64) bool {
	return math.Abs(number/want-1) <= map[dtype.Type]float64{dtype.Float32: 0x1p-22, dtype.Float64: 0x1p-51}[r.of]
}

// isRow reports whether all rows read one that is the whole of a term.
func (r rows) isRow(v reading) bool {
	return slices.Equal(v.walk, prim.WalkOf(prim.Run{Size: r.length, Stride: 1}, prim.Run{Size: r.count}))
}

// isColumn reports whether each row reads its own element of a term.
func (r rows) isColumn(v reading) bool {
	return slices.Equal(v.walk, prim.WalkOf(prim.Run{Size: r.length}, prim.Run{Size: r.count, Stride: 1}))
}

// lengthOfRows returns that of the rows of a shape, if the marked axes are its last, and otherwise 0.
func lengthOfRows(shape []int, along []bool) int {
	length := 1
	for axis, size := range shape {
		if along[axis] {
			length *= size
		} else if size > 1 && length > 1 {
			return 0
		}
	}
	return length
}

// reduced returns what a reduction takes, if each element reads that of its own row, and otherwise nothing.
func (f *finder) reduced(kind prim.Reduction, r reading, in rows) reading {
	rule, reduces := ruleOf[*lower.Reduction](r.item)
	if !reduces || rule.Kind != kind || !in.isColumn(r) || lengthOfRows(r.item.operands[0].spec.Shape, rule.Along) != in.length {
		return nothing
	}
	return f.of(r.item.operands[0])
}

// isMean reports whether a monomial is the mean of a power of x over each element's row.
func (f *finder) isMean(m monomial, x reading, exponent float64, in rows) bool {
	terms := monomialOf(f.reduced(prim.Sum, m.only(1), in), x)
	return terms.only(exponent).is(x) && in.isAbout(m.number*terms.number*float64(in.length), 1)
}
