package ops

import (
	"math"
	"regexp"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
)

// Einsum multiplies floats of one dtype, whose axes an equation such as "bij,bjk->bik" names by letters, and sums along those that
// the result lacks. "..." stands for any axes, which broadcast, as does a size of 1. Without "->" the result has those, and then the
// letters that come once, in alphabetical order. Of several operands it first multiplies the two that give the smallest result.
func Einsum(equation string, operands ...*G.Node) (*G.Node, error) {
	if len(operands) == 0 {
		return nil, errs.New(errs.ErrArgument, "ops.Einsum: there are no operands")
	}
	return write("Einsum", func(x []term) term {
		lower.Check(lower.Floats(x[0].Spec))
		sameType(x[0], x[:len(operands)]...)
		e := parseEquation(equation, x[:len(operands)])
		for len(e.factors) > 1 {
			e.contract(e.cheapestPair())
		}
		return e.factors[0].summed(e.result).inOrder(e.result).Cast(x[0].Type).Reshape(e.shape(e.result)...)
	}, operands...)
}

// einsum has a letter for each axis whose size is not 1. Those of "..." are digits, which count from the last.
type einsum struct {
	factors []factor
	result  string
	sizes   map[rune]int
}

type factor struct {
	term
	letters string
}

const (
	ellipsis        = "..."
	ellipsisLetters = "76543210"
)

var subscripts = regexp.MustCompile(`^[A-Za-z]*(\.\.\.)?[A-Za-z]*$`)

func parseEquation(equation string, operands []term) *einsum {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	inputs, e, widest := strings.Split(left, ","), &einsum{sizes: map[rune]int{}}, 0
	need(len(inputs) == len(operands) && !slices.ContainsFunc(append(inputs, right), func(s string) bool { return !subscripts.MatchString(s) }),
		errs.ErrArgument, "%q is no equation for %d operands", equation, len(operands))
	spell := func(subscript string, axes int) string {
		return strings.Replace(subscript, ellipsis, ellipsisLetters[len(ellipsisLetters)-axes:], 1)
	}
	for i, x := range operands {
		spare := len(x.Shape) - len(spell(inputs[i], 0))
		need(spare == 0 || spare > 0 && strings.Contains(inputs[i], ellipsis), errs.ErrShape, "%q does not fit %v", inputs[i], x.Spec)
		widest = max(widest, spare)
		e.add(factor{x, spell(inputs[i], spare)})
	}
	if !explicit {
		right = ellipsis + keep(string(slices.Sorted(slices.Values([]rune(left)))), func(r rune) bool { return r > '9' && strings.Count(left, string(r)) == 1 })
	}
	e.result = spell(right, widest)
	for _, r := range e.result {
		_, known := e.sizes[r]
		need(known && strings.Count(e.result, string(r)) == 1, errs.ErrArgument, "%q has %q twice in its result, or in no operand", equation, r)
	}
	return e
}

func keep(letters string, kept func(rune) bool) string {
	return string(slices.DeleteFunc([]rune(letters), func(r rune) bool { return !kept(r) }))
}

func among(letters string) func(rune) bool {
	return func(r rune) bool { return strings.ContainsRune(letters, r) }
}

func outside(letters string) func(rune) bool {
	return func(r rune) bool { return !strings.ContainsRune(letters, r) }
}

// add takes the diagonal where an operand has a letter twice, and drops its axes of size 1.
func (e *einsum) add(f factor) {
	for i, r := range f.letters {
		if j := strings.LastIndexByte(f.letters, byte(r)); j > i {
			need(f.Shape[i] == f.Shape[j], errs.ErrShape, "%q is for axes of two sizes in one operand", r)
			e.add(factor{f.Diagonal(i, j), f.letters[:i] + f.letters[i+1:j] + f.letters[j+1:] + string(r)})
			return
		}
	}
	for i, r := range f.letters {
		size, known := e.sizes[r]
		need(!known || size == f.Shape[i] || min(size, 2) == 1 || f.Shape[i] == 1, errs.ErrShape, "%q is for axes of sizes %d and %d", r, size, f.Shape[i])
		if !known || size == 1 {
			e.sizes[r] = f.Shape[i]
		}
	}
	letters := keep(f.letters, func(r rune) bool { return f.Shape[strings.IndexRune(f.letters, r)] != 1 })
	e.factors = append(e.factors, factor{f.Reshape(e.shape(letters)...), letters})
}

func (e *einsum) shape(letters string) (shape []int) {
	for _, r := range letters {
		shape = append(shape, e.sizes[r])
	}
	return shape
}

func (f factor) axes(letters string) (axes []int) {
	for _, r := range keep(letters, among(f.letters)) {
		axes = append(axes, strings.IndexRune(f.letters, r))
	}
	return axes
}

// inOrder takes letters among which are all of the factor's.
func (f factor) inOrder(letters string) term { return f.Permute(f.axes(letters)...) }

// summed returns the factor without the letters that are not needed.
func (f factor) summed(needed string) factor {
	lone := f.axes(keep(f.letters, outside(needed)))
	if len(lone) == 0 {
		return f
	}
	left := factor{f.Widen().Sum(lone...).Cast(f.Type), keep(f.letters, among(needed))}
	var shape []int
	for _, axis := range f.axes(left.letters) {
		shape = append(shape, f.Shape[axis])
	}
	return factor{left.Reshape(shape...), left.letters}
}

// neededAfter returns the letters of the result, and of all factors but two.
func (e *einsum) neededAfter(i, j int) string {
	needed := e.result
	for k, f := range e.factors {
		if k != i && k != j {
			needed += f.letters
		}
	}
	return needed
}

func (e *einsum) cheapestPair() (first, second int) {
	least := math.Inf(1)
	for j, b := range e.factors {
		for i, a := range e.factors[:j] {
			count := 1.0
			for _, size := range e.shape(keep(a.letters+keep(b.letters, outside(a.letters)), among(e.neededAfter(i, j)))) {
				count *= float64(size)
			}
			if count < least {
				least, first, second = count, i, j
			}
		}
	}
	return first, second
}

// contract puts the product of two factors in their place.
func (e *einsum) contract(i, j int) {
	needed := e.neededAfter(i, j)
	a, b := e.factors[i].summed(needed+e.factors[j].letters), e.factors[j].summed(needed+e.factors[i].letters)
	shared, rows, cols := keep(a.letters, among(b.letters)), keep(a.letters, outside(b.letters)), keep(b.letters, outside(a.letters))
	batch, depth := keep(shared, among(needed)), keep(shared, outside(needed))
	var product term
	if depth == "" {
		product = e.matrices(a, batch, rows, "").Mul(e.matrices(b, batch, "", cols))
	} else {
		transA, transB := a.letters == batch+depth+rows && rows != "", b.letters == batch+cols+depth && cols != ""
		stored := func(f factor, rows, cols string, transposed bool) term {
			if transposed {
				rows, cols = cols, rows
			}
			return e.matrices(f, batch, rows, cols)
		}
		product = lower.MatMul(stored(a, rows, depth, transA), stored(b, depth, cols, transB), transA, transB)
	}
	e.factors[i] = factor{product.Reshape(e.shape(batch + rows + cols)...), batch + rows + cols}
	e.factors = slices.Delete(e.factors, j, j+1)
}

func (e *einsum) matrices(f factor, batch, rows, cols string) term {
	return f.inOrder(batch+rows+cols).Reshape(array.Count(e.shape(batch)), array.Count(e.shape(rows)), array.Count(e.shape(cols)))
}
