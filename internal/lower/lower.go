// Package lower holds the rules: for each family of ops, in one file, its primitives and its gradient. A rule is
// mathematics alone. It is plain data, and holds no state.
package lower

import (
	"crypto/sha256"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/structure"
)

// Name is what an op is called: Label in a graph and a report, and Errors at the start of its errors.
type Name struct{ Label, Errors string }

// Named returns the name of an op that has no constructor of ours.
func Named(label string) Name { return Name{label, label} }

// Gradient returns the name of the op's gradient.
func (n Name) Gradient() Name { return Name{"∂" + n.Label, "gradient of " + n.Errors} }

// Op is a rule with the types and shapes that it was made for. It is immutable.
type Op struct {
	Name Name
	Rule Rule
	In   []array.Spec
	Out  array.Spec
}

// Rule is what a family of ops does. Two rules with equal fields are the same.
type Rule interface {
	// lower adds the primitives. It returns the result, whose shape may differ from op.Out's if the count does not.
	// It may leave a result of 16-bit floats in float32.
	lower(b *prim.Builder, op *Op, in []prim.View) prim.View
	// gradient returns how to compute one operand's gradient, or nil if none reaches it.
	gradient(op *Op, operand int) *Chain
}

// Lower adds the op's primitives, and returns its result. In mixed precision that and the operands may be in bfloat16
// where the op has float32.
func (op *Op) Lower(b *prim.Builder, in []prim.View) prim.View {
	result := b.Reshape(op.Rule.lower(b, op, in), op.Out.Shape)
	if op.Out.Type.IsHalf() {
		return b.Convert(result, op.Out.Type)
	}
	return result
}

// Fingerprint is the same for ops that compute the same from operands of the same specs.
func (op *Op) Fingerprint() [sha256.Size]byte {
	text := append(make([]byte, 0, 256), byte(len(op.In)))
	for _, in := range op.In {
		text = in.Append(text)
	}
	return sha256.Sum256(structure.Append(op.Out.Append(text), op.Rule))
}

// Gradient returns how to compute one operand's gradient, or nil if none reaches it.
func (op *Op) Gradient(operand int) *Chain { return op.Rule.gradient(op, operand) }

// Chain computes a gradient by ops, so it fuses as anything else does.
type Chain struct {
	// Reads picks the first op's operands from the node's operands, then its result, then the result's gradient.
	Reads []int
	// Each op after the first reads the one before. With no ops, the gradient is the one value that Reads picks.
	Ops []*Op
}

// Unsupported stands for a gradient that exists, but that no rule computes.
var Unsupported = new(Chain)

// The indices in Chain.Reads of the result and of its gradient.
func (op *Op) result() int         { return len(op.In) }
func (op *Op) resultGradient() int { return len(op.In) + 1 }

// from returns the gradient of an operand by one rule, which reads some of the operands, the result and its gradient.
func (op *Op) from(r Rule, operand int, reads ...int) *Chain {
	back := &Op{Name: op.Name.Gradient(), Rule: r, Out: op.In[operand]}
	for _, read := range reads {
		if read < len(op.In) {
			back.In = append(back.In, op.In[read])
		} else {
			back.In = append(back.In, op.Out)
		}
	}
	return chain(back, reads...)
}

// fromAll is from for a rule that takes all operands, and the result's gradient.
func (op *Op) fromAll(r Rule, operand int) *Chain {
	return op.from(r, operand, append(prim.InOrder(len(op.In)), op.resultGradient())...)
}

func chain(op *Op, reads ...int) *Chain { return &Chain{reads, []*Op{op}} }

// Follow computes a gradient from an op's operands, its result and the result's gradient, whatever stands for those.
// apply is given the index of each of the chain's ops in turn.
func Follow[T any](c *Chain, sources []T, apply func(step int, operands []T) (T, error)) (result T, err error) {
	if c == Unsupported {
		return result, errs.New(errs.ErrArgument, "the op has no gradient")
	}
	operands := make([]T, len(c.Reads))
	for i, r := range c.Reads {
		operands[i] = sources[r]
	}
	for step := range c.Ops {
		if result, err = apply(step, operands); err != nil {
			return result, err
		}
		operands = []T{result}
	}
	return operands[0], nil
}

// with returns op with another rule.
func (op *Op) with(r Rule) *Op { return &Op{op.Name, r, op.In, op.Out} }

// gradientless is part of a rule that passes no gradient on.
type gradientless struct{}

func (gradientless) gradient(*Op, int) *Chain { return nil }
