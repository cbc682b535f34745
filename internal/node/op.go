// Package node holds the G.Op that every node of ours has, and adds such nodes to graphs.
package node

import (
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gpu"
	"github.com/gorgems/gorgems/internal/upstream"
)

// body is what an Op computes.
type body interface {
	// String tells bodies apart exactly.
	fmt.Stringer
	// compute fills the packed dst from operands that have their declared shapes.
	compute(dst *array.Array, operands []array.Array) error
	// differentiable reports, for each operand, whether a gradient reaches it.
	differentiable() []bool
	// gradient returns the ops that give one differentiable operand's gradient.
	gradient(op *Op, operand int) chain
	deviceBody
}

// Op is immutable, because clones of a graph share it.
type Op struct {
	label  string // what the node prints as
	body   body
	in     []array.Spec
	out    array.Spec
	traits gpu.Traits
	// overwrites is the operand that an in-place op was built on.
	overwrites *G.Node
	// store, if set, keeps the result's memory between runs. The node then has one more child, the token.
	store *store
}

var (
	_ G.SDOp            = (*Op)(nil)
	_ G.ADOp            = (*Op)(nil)
	_ G.CUDADoer        = (*Op)(nil)
	_ G.UsePreallocDoer = (*Op)(nil)
)

// Spec returns the result's type and shape.
func (op *Op) Spec() array.Spec { return op.out }

// Traits returns what the op asks of the GPU tape.
func (op *Op) Traits() gpu.Traits { return op.traits }

// Kept returns a copy of op whose value the user reads.
func (op *Op) Kept() *Op {
	c := *op
	c.traits.Kept = true
	return &c
}

// Pinned returns a copy of op whose host value is in page-locked memory.
func (op *Op) Pinned() *Op {
	c := *op
	c.traits.Pinned = true
	return &c
}

// Into returns a copy of op whose value goes to dst.
func (op *Op) Into(dst G.Value) *Op {
	c := *op
	c.traits.Into = dst
	return &c
}

// Succeeding returns a copy of op that delivers its value as old did, so that it can take old's place.
func (op *Op) Succeeding(old *Op) *Op {
	c := *op
	c.traits.Kept, c.traits.Pinned, c.traits.Into = old.traits.Kept, old.traits.Pinned, old.traits.Into
	return &c
}

// Name returns what the op is called.
func (op *Op) Name() Name { return Name{op.label, op.traits.Name} }

// Arity returns the number of operands.
func (op *Op) Arity() int { return len(op.in) }

// Type is built anew on every call, because Gorgonia wipes a function type after one use.
func (op *Op) Type() hm.Type {
	types := make([]hm.Type, 0, len(op.in)+1)
	for _, s := range append(slices.Clip(op.in), op.out) {
		types = append(types, upstream.Type(s))
	}
	return hm.NewFnType(types...)
}

// InferShape accepts only the shapes that the op was built for.
func (op *Op) InferShape(inputs ...G.DimSizer) (tensor.Shape, error) {
	if !slices.EqualFunc(inputs, op.in, func(d G.DimSizer, want array.Spec) bool {
		shape, ok := d.(tensor.Shape)
		return ok && slices.Equal(shape, want.Shape)
	}) {
		return nil, errs.New(errs.ErrShape, "%s was built for operands %v, not %v", op.traits.Name, op.in, inputs)
	}
	return slices.Clone(op.out.Shape), nil
}

// ReturnsPtr is true.
func (op *Op) ReturnsPtr() bool { return true }

// CallsExtern is false, or the machine would allocate and zero a result that is never used.
func (op *Op) CallsExtern() bool { return false }

// OverwritesInput offers an in-place op's operand to the register allocator. That knows no aliases, so the operand
// must have no other reader, not even a finished Reshape, and must come from an op that gives memory of its own.
func (op *Op) OverwritesInput() int {
	x := op.overwrites
	if x == nil || G.CUDA || len(upstream.Readers(x)) != 1 {
		return -1
	}
	producer, ours := x.Op().(*Op)
	_, pointwise := upstream.Pointwise(x.Op())
	if ours && !producer.traits.Kept || pointwise || upstream.Kind(x.Op()) == upstream.Product {
		return 0
	}
	return -1
}

// WriteHash writes everything that tells ops apart.
func (op *Op) WriteHash(h hash.Hash) {
	fmt.Fprint(h, "gorgems ", op.label, op.in, op.out, op.traits.InPlace, op.traits.Pinned)
	_, _ = io.WriteString(h, op.body.String())
}

// Hashcode hashes what WriteHash writes.
func (op *Op) Hashcode() uint32 { return upstream.Hashcode(op) }

func (op *Op) String() string { return op.label }

// Do computes the result on the CPU.
func (op *Op) Do(inputs ...G.Value) (G.Value, error) { return op.UsePreallocDo(nil, inputs...) }

// UsePreallocDo writes to prealloc only where the machine hands an in-place op its own operand.
func (op *Op) UsePreallocDo(prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	v, err := op.run(prealloc, inputs)
	return v, errs.In(op.traits.Name, err)
}

func (op *Op) run(prealloc G.Value, inputs []G.Value) (G.Value, error) {
	recycling := op.store != nil && len(inputs) == len(op.in)+1
	if len(inputs) != len(op.in) && !recycling {
		return nil, errs.New(errs.ErrArgument, "got %d operands, not %d", len(inputs), len(op.in))
	}
	operands, err := arrays(inputs, op.in)
	if err != nil {
		return nil, err
	}
	var data []byte
	switch {
	case op.traits.InPlace && prealloc == inputs[0] && operands[0].Packed():
		data = operands[0].Data
	case op.traits.Pinned:
		data, err = gpu.AllocPinned(op.out.Bytes())
	case recycling:
		data, err = op.store.take(inputs[len(op.in)], op.out.Bytes())
	default:
		data, err = array.Alloc(op.out.Bytes())
	}
	if err != nil {
		return nil, errs.In(op.out.String(), err)
	}
	dst := array.Over(op.out, data)
	if err := op.body.compute(&dst, operands); err != nil {
		return nil, err
	}
	// The header is always new: UnbindAll wipes the old one.
	return upstream.Value(&dst, op.order(inputs[0])), nil
}

// arrays views values with the shapes that they were declared with.
func arrays(values []G.Value, declared []array.Spec) ([]array.Array, error) {
	views := make([]array.Array, len(declared))
	for i, spec := range declared {
		var err error
		if views[i], err = array.Declared(values[i], spec); err != nil {
			return nil, err
		}
	}
	return views, nil
}
