// Package lower writes ops in primitives. Each family of ops has one file, which says how to recognise Gorgonia's
// built-in form, what the primitives are, and what the gradient is.
package lower

import (
	"crypto/sha256"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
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

// Rule is what a family of ops does.
type Rule interface {
	// String tells rules apart exactly.
	fmt.Stringer
	// lower adds the primitives. It returns the result, whose shape may differ from op.Out's if the count does not.
	lower(b *prim.Builder, op *Op, in []prim.View) prim.View
	// gradient returns how to compute one operand's gradient, or nil if none reaches it.
	gradient(op *Op, operand int) *Chain
}

// Lower adds the op's primitives, and returns its result.
func (op *Op) Lower(b *prim.Builder, in []prim.View) prim.View {
	return b.Reshape(op.Rule.lower(b, op, in), op.Out.Shape)
}

// Fingerprint is the same for ops that compute the same from operands of the same specs.
func (op *Op) Fingerprint() [sha256.Size]byte {
	text := append(make([]byte, 0, 256), byte(len(op.In)))
	for _, in := range op.In {
		text = in.Append(text)
	}
	return sha256.Sum256(append(op.Out.Append(text), op.Rule.String()...))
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

func chain(op *Op, reads ...int) *Chain { return &Chain{reads, []*Op{op}} }

// Builtin is a node that has one of Gorgonia's own ops.
type Builtin struct {
	Op  G.Op
	In  []array.Spec
	Out array.Spec
	// Computed says, for each operand, that it is neither a variable nor a constant.
	Computed []bool
	// FirstOperandOp is the op that the first operand had.
	FirstOperandOp G.Op

	feed      Feed // see Swap
	feedOwner *bool
}

// Swap is the op that takes a built-in one's place.
type Swap struct {
	*Op
	// Reads picks its operands from the built-in op's.
	Reads []int
	// Feed, if not nil, is one more. Swaps that have the same FeedKey must get the same.
	Feed    Feed
	FeedKey string
}

// family is how to recognise one type of built-in op.
type family struct {
	label string
	// recognise returns the rule and the operands that it reads, or why the node must stay as it is.
	recognise func(n *Builtin) (rule Rule, reads []int, err error)
}

// families is keyed by upstream.Kind. Each family's file adds its own.
var families = map[string]family{}

// Label returns the name in a report of the family that a kind of built-in op belongs to, or "".
func Label(kind string) string { return families[kind].label }

// IsLabel reports whether some family has that name.
func IsLabel(name string) bool {
	for _, f := range families {
		if f.label == name {
			return true
		}
	}
	return false
}

// Recognise returns what takes the place of a node whose op has a Label, or why nothing can.
func Recognise(n *Builtin) (Swap, error) {
	f := families[upstream.Kind(n.Op)]
	rule, reads, err := f.recognise(n)
	if err != nil {
		return Swap{}, err
	}
	op := &Op{Name: Named(f.label), Rule: rule, Out: n.Out}
	for _, i := range reads {
		op.In = append(op.In, n.In[i])
	}
	swap := Swap{Op: op, Reads: reads, Feed: n.feed}
	if n.feed != nil {
		if op.In, swap.FeedKey = append(op.In, n.feed.Spec()), n.feed.String(); n.feedOwner != nil {
			swap.FeedKey = fmt.Sprintf("%p", n.feedOwner)
		}
	}
	return swap, nil
}

func (n *Builtin) misfit() error {
	return errs.New(errs.ErrShape, "operands of %v do not give a result of %v", n.In, n.Out)
}
