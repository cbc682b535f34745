package vm

import (
	"crypto/sha256"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/memo"
)

// Chain is a lower.Chain whose ops are ready for nodes.
type Chain struct {
	*lower.Chain
	ops []*Op
	// adding is the chain whose last op takes one more operand, and adds its result to that.
	adding func() *Chain
}

type chainKey struct {
	fingerprint [sha256.Size]byte
	name        lower.Name
	operand     int
}

// mostOps bounds the executables of single ops, and their gradients.
const mostOps = 1024

var chains = memo.New[chainKey, *Chain](mostOps)

// Backward returns how to compute an operand's gradient, or nil if none reaches it.
func (op *Op) Backward(operand int) *Chain {
	build := func() *Chain {
		c := &Chain{Chain: op.Gradient(operand)}
		if c.Chain == nil {
			return nil
		}
		for _, step := range c.Ops {
			ours := New(step)
			if op.Live != nil && op.Live.governs(step) {
				ours.Live, ours.modes = op.Live, op.modes
			}
			c.ops = append(c.ops, ours)
		}
		c.adding = sync.OnceValue(func() *Chain {
			last := len(c.ops) - 1
			return &Chain{Chain: c.Chain, ops: append(slices.Clone(c.ops[:last]), New(c.Ops[last].Adding()))}
		})
		return c
	}
	if op.Live != nil { // its gradient follows the same built-in op
		return build()
	}
	return chains.Get(chainKey{op.Fingerprint, op.Name, operand}, build)
}

// LacksGradient reports whether an operand has one that no rule computes.
func (op *Op) LacksGradient(operand int) bool {
	c := op.Backward(operand)
	return c != nil && c.Chain == lower.Unsupported
}

// Follow is lower.Follow: for nodes in SymDiff, and for values in DoDiff.
func Follow[T any](c *Chain, sources []T, apply func(*Op, []T) (T, error)) (T, error) {
	return lower.Follow(c.Chain, sources, func(step int, operands []T) (T, error) { return apply(c.ops[step], operands) })
}

// DiffWRT reports which children have a gradient.
func (op *Op) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range min(inputs, len(op.In)) {
		wrt[i] = op.Backward(i) != nil
	}
	return wrt
}

// SymDiff adds the gradients' nodes.
func (op *Op) SymDiff(inputs G.Nodes, output, grad *G.Node) (G.Nodes, error) {
	return Differentiate(op, output, grad, op.DiffWRT(len(inputs)))
}

// Differentiate adds the nodes of the wanted operands' gradients, for a node that stands for any G.SDOp.
func Differentiate(of G.Op, output, grad *G.Node, wanted []bool) (G.Nodes, error) {
	op, ours := of.(*Op)
	switch {
	case !slices.Contains(wanted, true):
		return make(G.Nodes, len(wanted)), nil
	case !ours:
		return of.(G.SDOp).SymDiff(private.Children(output), output, grad)
	}
	// A built-in op may hand over a gradient that is declared with other sizes of 1, or as a scalar.
	name := op.Name.Gradient()
	fitted, err := fit(name, grad, op.Out)
	sources, grads := append(Operands(output), output, fitted), make(G.Nodes, len(wanted))
	for i := 0; i < len(op.In) && err == nil; i++ {
		switch {
		case !wanted[i]:
		case private.IsConstant(sources[i].Op()):
			grads[i] = sources[i] // G.Grad needs a node here, but never uses it
		default:
			grads[i], err = addTerm(op.Backward(i), sources, sources[i])
		}
	}
	return grads, errs.In(name.Errors, err)
}

// addTerm adds the nodes of an operand's gradient. A variable gets none that was there before.
func addTerm(c *Chain, sources G.Nodes, operand *G.Node) (*G.Node, error) {
	g := sources[len(sources)-1].Graph()
	before := len(g.AllNodes())
	term, err := Follow(c, sources, func(op *Op, args []*G.Node) (*G.Node, error) { return Add(op, args...), nil })
	if err != nil || !operand.IsVar() || len(g.AllNodes()) > before {
		return term, err
	}
	return OwnCopy(term, operand), nil
}

// OwnCopy returns a copy of a gradient that is the variable's alone. A solver writes to it, which would otherwise change
// another weight's gradient, or a constant that all graphs share.
func OwnCopy(gradient, variable *G.Node) *G.Node {
	spec, _ := private.Spec(gradient) // our op has read or made it
	of, _ := private.Spec(variable)
	return Add(New(lower.NewOwnCopy(spec, of)), gradient, variable)
}

// Accumulate returns the sum of a gradient so far, which may be nil, and another term of it.
func Accumulate(sum, term *G.Node, spec array.Spec) (*G.Node, error) {
	term, err := fit(lower.Named("add"), term, spec)
	if err != nil {
		return nil, err
	}
	if private.MarkGradient(term); sum == nil {
		return term, nil
	}
	sum = Add(NewSum(spec), sum, term)
	private.MarkGradient(sum)
	return sum, nil
}

// NewSum returns the op that adds two terms of a gradient.
func NewSum(spec array.Spec) *Op {
	p, _ := expr.Binary{Op: expr.Lookup("add"), A: spec.Operand(), B: spec.Operand()}.Program() // which takes all floats
	axes := array.Aligned(spec.Shape, len(spec.Shape))
	return New(lower.NewPointwise(lower.Named("add"), p, spec.Shape, []array.Spec{spec, spec}, []array.Axes{axes, axes}))
}

// fit returns n, or a node with n's elements and the wanted spec.
func fit(name lower.Name, n *G.Node, want array.Spec) (*G.Node, error) {
	have, err := private.Spec(n)
	if err != nil || have.Equal(want) {
		return n, err
	}
	axes, ok := array.Loosely(have.Shape, want.Shape)
	if !ok || !want.Type.Holds(have.Type) {
		return nil, errs.New(errs.ErrShape, "got %v where %v is needed", have, want)
	}
	return Add(New(lower.NewConversion(name, have, want, axes)), n), nil
}

// DoDiff adds the gradients into the operands', for the LispMachine.
func (op *Op) DoDiff(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	if op.isInWorld() {
		return errAlone
	}
	grad, err := output.Grad()
	sources := make([]G.Value, 0, len(op.In)+2)
	for _, n := range inputs[:len(op.In)] {
		sources = append(sources, n.Value())
	}
	sources = append(sources, output.Value(), grad)
	for i := 0; i < len(op.In) && err == nil; i++ {
		if c := op.Backward(i); c != nil {
			err = accumulate(inputs[i], op.In[i], c, sources)
		}
	}
	if err != nil {
		return errs.In(op.Name.Gradient().Errors, err)
	}
	return nil
}

// accumulate adds to a total in the pass that computes the gradient, if it can.
func accumulate(operand *G.Node, spec array.Spec, c *Chain, sources []G.Value) error {
	total, err := operand.Grad()
	if err != nil {
		return err
	}
	sum, err := array.Declared(total, spec)
	direct := err == nil && sum.Packed() && len(c.ops) > 0 && spec.Type >= dtype.Float32 && c.ops[len(c.ops)-1].Live == nil
	if direct {
		c = c.adding()
	}
	part, err := Follow(c, sources, func(op *Op, args []G.Value) (G.Value, error) {
		if direct && op == c.ops[len(c.ops)-1] {
			return nil, op.runInto(&sum, append(args, total))
		}
		return op.runAlone(nil, args)
	})
	if err != nil || direct {
		return err
	}
	return value.AddInto(total, part, spec)
}

func addToGradient(operand *G.Node, part G.Value, spec array.Spec) error {
	total, err := operand.Grad()
	if err != nil {
		return err
	}
	return value.AddInto(total, part, spec)
}
