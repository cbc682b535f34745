package node

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/upstream"
	"github.com/gorgems/gorgems/kernels"
)

// chain computes one operand's gradient. SymDiff turns it into nodes, and DoDiff runs it.
type chain struct {
	// reads picks the first op's operands from the node's operands, then its result, then the result's gradient.
	reads []int
	// Each op after the first reads the one before. With no ops, the gradient is the one value that reads picks.
	ops []*Op
}

func follow[T any](c chain, sources []T, apply func(*Op, []T) (T, error)) (result T, err error) {
	args := make([]T, len(c.reads))
	for i, r := range c.reads {
		args[i] = sources[r]
	}
	for _, op := range c.ops {
		if result, err = apply(op, args); err != nil {
			return result, err
		}
		args = []T{result}
	}
	return args[0], nil
}

func (op *Op) gradientName() Name {
	return Name{"∂" + op.label, "gradient of " + op.traits.Name}
}

func (b *Pointwise) gradient(op *Op, operand int) chain {
	name, want, axes, shape := op.gradientName(), op.in[operand], b.Axes[operand], op.out.Shape
	summed := make([]bool, len(shape))
	for i, d := range shape {
		summed[i] = axes[i] == array.Repeated && d != 1
	}
	final := slices.Equal(shape, want.Shape) && axes.InOrder()

	var builder expr.Builder
	v := builder.Gradient(b.Program, operand)
	if final {
		v = builder.Cast(v, want.Type)
	}
	p, used := builder.Finish(v)
	if len(used) == 0 || op.out.Count() == 0 {
		return chain{[]int{operand}, []*Op{NewZeros(name, want, want, true)}}
	}
	c, have := chain{reads: used}, array.Spec{Type: p.Type(), Shape: shape}
	if !p.IsCopy() {
		in, reads := make([]array.Spec, len(used)), make([]array.Axes, len(used))
		for i, source := range used {
			if in[i], reads[i] = op.out, array.Aligned(shape, len(shape)); source < len(op.in) {
				in[i], reads[i] = op.in[source], b.Axes[source]
			}
		}
		c.ops = append(c.ops, NewPointwise(name, p, shape, in, reads))
	}
	if slices.Contains(summed, true) {
		rest := Remaining(shape, summed)
		if final = have.Type == want.Type && axes.InOrder(); final {
			rest = want.Shape
		}
		c.ops = append(c.ops, NewSum(Name{"sum", name.Errors}, have, summed, rest))
		have.Shape = rest
	}
	if !final { // the 16-bit floats are narrowed only after the sum
		back := []array.Axes{axes.Inverse(len(want.Shape))}
		c.ops = append(c.ops, NewPointwise(name, expr.Convert(have.Type, want.Type), want.Shape, []array.Spec{have}, back))
	}
	return c
}

func (b *view) gradient(op *Op, _ int) chain {
	return chain{[]int{2}, []*Op{NewView(op.gradientName(), op.out, op.in[0].Shape)}}
}

func (b *sum) gradient(op *Op, _ int) chain {
	in := op.in[0]
	axes, _ := array.Matched(op.out.Shape, Remaining(in.Shape, b.summed))
	spread := NewPointwise(op.gradientName(), expr.Convert(in.Type, in.Type), in.Shape, []array.Spec{op.out}, []array.Axes{axes})
	return chain{[]int{2}, []*Op{spread}}
}

// DiffWRT reports which children have a gradient.
func (op *Op) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	copy(wrt, op.body.differentiable())
	return wrt
}

// SymDiff adds the gradients' nodes.
func (op *Op) SymDiff(inputs G.Nodes, output, grad *G.Node) (G.Nodes, error) {
	// A built-in op may hand over a gradient that is declared with other sizes of 1, or as a scalar.
	fitted, err := Fit(op.gradientName(), grad, op.out)
	if err != nil {
		return nil, errs.In(op.gradientName().Errors, err)
	}
	sources := append(Operands(output), output, fitted)
	grads := make(G.Nodes, len(inputs))
	for i, wanted := range op.body.differentiable() {
		if wanted && upstream.IsConstant(sources[i].Op()) {
			grads[i] = sources[i] // G.Grad needs a node here, but never uses it
		} else if wanted {
			grads[i], _ = follow(op.body.gradient(op, i), sources, func(op *Op, args []*G.Node) (*G.Node, error) {
				return Add(op, args...), nil
			})
		}
	}
	return grads, nil
}

// DoDiff adds the gradients into the operands', for the LispMachine.
func (op *Op) DoDiff(_ G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	return errs.In(op.gradientName().Errors, op.accumulate(inputs, output))
}

func (op *Op) accumulate(inputs G.Nodes, output *G.Node) error {
	grad, err := output.Grad()
	if err != nil {
		return err
	}
	sources := make([]G.Value, 0, len(op.in)+2)
	for _, n := range inputs[:len(op.in)] {
		sources = append(sources, n.Value())
	}
	sources = append(sources, output.Value(), grad)
	for i, wanted := range op.body.differentiable() {
		if !wanted {
			continue
		}
		part, err := follow(op.body.gradient(op, i), sources, func(op *Op, args []G.Value) (G.Value, error) {
			return op.run(nil, args)
		})
		if err != nil {
			return err
		}
		total, err := inputs[i].Grad()
		if err == nil {
			err = addInto(total, part, op.in[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func addInto(total, part G.Value, spec array.Spec) error {
	operands, err := arrays([]G.Value{total, part}, []array.Spec{spec, spec})
	if err != nil {
		return err
	}
	t := dtype.Operand{Type: spec.Type}
	p, err := expr.Binary{Op: expr.Lookup("add"), A: t, B: t}.Program()
	if err != nil {
		return err
	}
	dst := operands[0]
	return kernels.ForCPU(p).Update(&dst, operands)
}
