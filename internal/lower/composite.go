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

// results returns a function that gives the view of any part.
func (r Composite) results(b *prim.Builder, in []prim.View) func(Part) prim.View {
	var results []prim.View
	view := func(p Part) prim.View {
		if p.IsOperand {
			return in[p.Index]
		}
		return results[p.Index]
	}
	results = b.Once(func() []prim.View {
		for _, s := range r {
			results = append(results, s.Lower(b, s.operands(view)))
		}
		return results
	}, r, in)
	return view
}

func (s Step) operands(view func(Part) prim.View) (views []prim.View) {
	for _, p := range s.Reads {
		views = append(views, view(p))
	}
	return views
}

func (r Composite) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return r.results(b, in)(Part{Index: len(r) - 1})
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

// reached returns the operands that get a gradient from a part.
func (r Composite) reached(p Part) (operands []int) {
	if p.IsOperand {
		return []int{p.Index}
	}
	for i, read := range r[p.Index].Reads {
		if r[p.Index].Gradient(i) != nil {
			operands = append(operands, r.reached(read)...)
		}
	}
	return operands
}

func (r Composite) gradient(op *Op, operand int) *Chain {
	if !slices.Contains(r.reached(Part{Index: len(r) - 1}), operand) {
		return nil
	}
	return op.fromAll(compositeGradient{r, operand}, operand)
}

// compositeGradient takes the operands of a Composite, and the gradient of its result.
type compositeGradient struct {
	of      Composite
	operand int
}

func (r compositeGradient) inMode(training bool) Rule {
	return compositeGradient{r.of.inMode(training).(Composite), r.operand}
}

func (r compositeGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	last := len(r.of) - 1
	view := r.of.results(b, in[:len(in)-1])
	sums := map[Part]prim.View{{Index: last}: b.Unmerged(in[len(in)-1], r.of[last].Out.Shape)}
	for at, s := range slices.Backward(r.of) {
		g, isReached := sums[Part{Index: at}]
		for i, read := range s.Reads {
			if reached := r.of.reached(read); isReached && s.Gradient(i) != nil && slices.Contains(reached, r.operand) {
				term := s.term(b, i, append(s.operands(view), view(Part{Index: at}), g), len(reached) > 1)
				if sum, started := sums[read]; started {
					term = plus(b, sum, term)
				}
				sums[read] = term
			}
		}
	}
	return sums[Part{true, r.operand}]
}

// term returns the gradient of one of a step's operands. It is computed once if the gradients of several others need it.
func (s Step) term(b *prim.Builder, operand int, sources []prim.View, isShared bool) prim.View {
	chain := s.Gradient(operand)
	follow := func() []prim.View {
		term, _ := Follow(chain, sources, func(step int, in []prim.View) (prim.View, error) { return chain.Ops[step].Lower(b, in), nil })
		return []prim.View{term}
	}
	if isShared {
		return b.Once(follow, s.Op, operand, sources)[0]
	}
	return follow()[0]
}

func (compositeGradient) gradient(*Op, int) *Chain { return Unsupported }
