package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/prim"
)

// Composite is several ops as one, where one node has to stand for them all. Its result is the last one's.
type Composite []Step

// Step is an op of a Composite.
type Step struct {
	*Op
	Reads []Part
}

// Part is one of a Composite's operands, or the result of one of its steps.
type Part struct {
	IsOperand bool
	Index     int
}

// lower computes a step only once, however many Composites have it. So a gradient can repeat the steps that it needs.
func (r Composite) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	results := make([]prim.View, len(r))
	for i, s := range r {
		operands := read(s.Reads, in, results)
		results[i] = b.Once(func() []prim.View { return []prim.View{s.Lower(b, operands)} }, s.Rule, s.Out, operands)[0]
	}
	return results[len(r)-1]
}

// read returns what stands for some parts.
func read[T any](parts []Part, operands, results []T) []T {
	values := make([]T, len(parts))
	for i, p := range parts {
		if p.IsOperand {
			values[i] = operands[p.Index]
		} else {
			values[i] = results[p.Index]
		}
	}
	return values
}

func (r Composite) inMode(training bool) Rule {
	r = slices.Clone(r)
	for i, s := range r {
		if s.HasMode() {
			r[i].Op = s.InMode(training)
		}
	}
	return r
}

// role is that of the layer among the steps, if there is one.
func (r Composite) role() Role {
	for _, s := range r {
		if role := s.Role(); role >= Normalises {
			return role
		}
	}
	return Computes
}

func (r Composite) gradient(op *Op, operand int) *Chain {
	return op.as(operand, func(x []Value) Value {
		results := make([]Value, len(r))
		for i, s := range r {
			results[i] = x[0].script.add(s.Op, read(s.Reads, x, results))
		}
		return results[len(r)-1]
	})
}
