package lower

import "github.com/gorgems/gorgems/internal/prim"

// Joint is a rule with several results, which are computed once however many ops ask for one. So an op can save values
// for its backward pass, and the gradients of all its operands can come from one pass.
type Joint interface {
	results(b *prim.Builder, in []prim.View) []prim.View
	// gradientOf is Rule.gradient for an op that gives one of the results.
	gradientOf(result int, op *Op, operand int) *Chain
}

// Result is the Rule that gives one result of a Joint.
type Result struct {
	Of    Joint
	Index int
}

func (r Result) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return resultsOf(b, r.Of, in...)[r.Index]
}

func (r Result) gradient(op *Op, operand int) *Chain { return r.Of.gradientOf(r.Index, op, operand) }

func resultsOf(b *prim.Builder, r Joint, in ...prim.View) []prim.View {
	return b.Once(func() []prim.View { return r.results(b, in) }, r, in)
}
