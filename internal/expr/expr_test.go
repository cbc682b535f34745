package expr

import (
	"math"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/dtype"
)

// evaluate runs a program on one float64 of each operand. A bool is 0 or 1.
func evaluate(p *Program, operands ...float64) float64 {
	p = p.Expanded()
	values := make([]float64, len(p.Code))
	for i, in := range p.Code {
		a, b := values[in.Args[0]], values[in.Args[1]]
		switch {
		case in.Kind == Input:
			values[i] = operands[in.Bits]
		case in.Kind == Const:
			values[i] = math.Float64frombits(in.Bits)
		case in.Kind == Select:
			values[i] = map[bool]float64{true: b, false: values[in.Args[2]]}[a != 0]
		case in.Kind != Call:
			values[i] = a
		case in.Op.Compares():
			values[i] = map[bool]float64{true: 1}[in.Op.Go.Float64.Compare(a, b)]
		case in.Op.Arity() == 1:
			values[i] = in.Op.Go.Float64.Unary(a)
		default:
			values[i] = in.Op.Go.Float64.Binary(a, b)
		}
	}
	return values[p.Results[0]]
}

func TestEachRowsGradientIsItsSlope(t *testing.T) {
	const step, incoming = 1e-6, 3
	for _, op := range Ops() {
		if op.Deriv == nil || op.Name == "nan_to_num" { // which tests bools
			continue
		}
		p, _ := Formula(dtype.Float64, op.Arity(), func(x []Value) []Value { return []Value{x[0].Do(op.Name, x[1:]...)} })
		for operand, passes := range p.Differentiable() {
			if !passes {
				continue
			}
			at := []float64{1.7, 0.6, 0.8}[:op.Arity()]
			if math.IsNaN(evaluate(p, at...)) {
				at[0] = 0.7
			}
			above, below := slices.Clone(at), slices.Clone(at)
			above[operand], below[operand] = at[operand]+step, at[operand]-step
			var b Builder
			gradient, used := b.Finish(b.Gradient(p, operand))
			sources, operands := slices.Concat(at, []float64{evaluate(p, at...), incoming}), []float64{}
			for _, i := range used {
				operands = append(operands, sources[i])
			}
			got, want := evaluate(gradient, operands...), incoming*(evaluate(p, above...)-evaluate(p, below...))/(2*step)
			if !(math.Abs(got-want) < 1e-6) {
				t.Errorf("%s by operand %d: got %v, want %v", op.Name, operand, got, want)
			}
		}
	}
}

func TestAProgramHasEachValueOnceAndNoneThatIsUnused(t *testing.T) {
	p, used := Formula(dtype.Float64, 3, func(x []Value) []Value {
		x[1].Do("exp")
		return []Value{x[0].Add(x[2]).Mul(x[0].Add(x[2]))}
	})
	if len(p.Code) != 4 || !slices.Equal(used, []int{0, 2}) || evaluate(p, 1, 2) != 9 {
		t.Errorf("got %v of operands %v", p, used)
	}
}

func TestABadTreeIsRefused(t *testing.T) {
	for name, tree := range map[string]*Tree{
		"unknown op": Apply("nothing", Arg(0)), "wrong arity": Apply("add", Arg(0)), "too many operands": Apply("neg", Arg(MaxArgs)),
	} {
		if _, err := tree.Check(); err == nil {
			t.Errorf("%s gave no error", name)
		}
	}
}
