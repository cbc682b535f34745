// Package vm is how our ops live in Gorgonia's graphs and machines.
//
// Every node of ours has an Op. On its own, an Op runs as a schedule of one node on the CPU. A Plan runs many nodes as
// one schedule, on the CPU or on a device, and their Ops then only hand over the results. In an ordinary build hidden
// nodes drive the Plan (plumbing.go). With -tags cuda a new tape does (link.go). Each tape has its own Ops (site.go).
package vm

import (
	"fmt"
	"hash"
	"slices"
	"strconv"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
)

// Op is immutable, because clones of a graph share it.
type Op struct {
	graph.Op
	Delivery
	// Live is nil for most.
	Live Live
	// Builtin is the op that the node keeps, if this one is a slice that G.UnsafeLet may move.
	Builtin G.Op
	// Assumed are the constants that the op's pattern has matched.
	Assumed []Assumption
	// overwrites is the operand that an in-place op was built on.
	overwrites *G.Node
	// member is set if a Plan computes the op.
	member *member
	alone  *alone
	site   *site
	modes  *modes
	onLoan
}

// Delivery is what the user has asked of a node's value.
type Delivery struct {
	// Kept means that the user reads it.
	Kept bool
	// Predicts means that it is a model's prediction, which the user may read.
	Predicts bool
	// Pinned asks for page-locked memory.
	Pinned bool
	// Into, if not nil, holds it when a run ends.
	Into G.Value
}

var (
	_ G.SDOp            = (*Op)(nil)
	_ G.ADOp            = (*Op)(nil)
	_ G.CUDADoer        = (*Op)(nil)
	_ G.TrainModeOp     = (*Op)(nil)
	_ G.UsePreallocDoer = (*Op)(nil)
)

// New returns the G.Op of a lowered op.
func New(op *lower.Op) *Op { return &Op{Op: graph.NewOp(op), alone: new(alone)} }

// Copy returns one that the caller may change until a node has it.
func (op *Op) Copy() *Op { return new(*op) }

// Delivering returns a copy of op with another Delivery.
func (op *Op) Delivering(d Delivery) *Op {
	c := op.Copy()
	c.Delivery = d
	return c
}

// Alike reports whether both ops compute the same from operands of the same specs.
func (op *Op) Alike(other *Op) bool { return op.Fingerprint == other.Fingerprint }

// AsPointwise returns the rule of a pointwise op of ours, or nil.
func AsPointwise(op G.Op) *lower.Pointwise {
	if op, ok := op.(*Op); ok {
		r, _ := op.Rule.(*lower.Pointwise)
		return r
	}
	return nil
}

// Arity returns the number of operands.
func (op *Op) Arity() int { return len(op.In) }

// Type is built anew on every call, because Gorgonia wipes a function type after one use.
func (op *Op) Type() hm.Type {
	types := make([]hm.Type, 0, len(op.In)+1)
	for _, s := range append(slices.Clip(op.In), op.Out) {
		types = append(types, private.Type(s))
	}
	return hm.NewFnType(types...)
}

// InferShape accepts only the shapes that the op was built for.
func (op *Op) InferShape(inputs ...G.DimSizer) (tensor.Shape, error) {
	if !slices.EqualFunc(inputs, op.In, func(d G.DimSizer, want array.Spec) bool {
		shape, ok := d.(tensor.Shape)
		return ok && slices.Equal(shape, want.Shape)
	}) {
		return nil, errs.New(errs.ErrShape, "%s was built for operands %v, not %v", op.Name.Errors, op.In, inputs)
	}
	return slices.Clone(op.Out.Shape), nil
}

// ReturnsPtr is true.
func (op *Op) ReturnsPtr() bool {
	op.site.onReturnsPtr()
	return true
}

// CallsExtern is false, or the machine would allocate and zero a result that is never used.
func (op *Op) CallsExtern() bool {
	op.site.onCallsExtern(op.tape != nil)
	return false
}

// OverwritesInput offers an in-place op's operand to the register allocator.
func (op *Op) OverwritesInput() int {
	operand := -1
	op.site.locked(func() {
		if op.site.findSets(); op.overwrites != nil && !G.CUDA && op.site.disposable(op.overwrites) {
			operand = 0
		}
	})
	op.site.onOverwritesInput(op.onTape)
	return operand
}

func (op *Op) siteOf() *site { return op.site }

func (op *Op) detached(own *modes) G.Op {
	c := op.Copy()
	c.member, c.site, c.modes = nil, op.site.detached(), own
	return c
}

// attach gives an op that is the caller's own its place in a graph.
func (op *Op) attach(r *registry, n *G.Node) {
	op.site, op.modes, op.onLoan = r.newSite(n), r.untaped, onLoan{}
}

// disposable reports whether a node's reader may write over its value. The register allocator knows no aliases, so the
// node must have no other reader, not even a finished Reshape, and its op must give memory of its own.
func (r *registry) disposable(x *G.Node) bool {
	producer, ours := x.Op().(*Op)
	_, pointwise := private.Pointwise(x.Op())
	return r.scan().count[x] == 1 && (ours && !producer.Kept || pointwise || private.Kind(x.Op()) == private.Product)
}

// WriteHash writes everything that tells ops apart.
func (op *Op) WriteHash(h hash.Hash) {
	text := strconv.AppendBool(strconv.AppendBool(append(op.Fingerprint[:len(op.Fingerprint):len(op.Fingerprint)], op.Name.Label...), op.overwrites != nil), op.Pinned)
	if op.Live != nil { // two that are alike now need not stay so
		text = fmt.Appendf(text, "%p", op.Op.Op)
	}
	_, _ = h.Write(text)
}

// Hashcode hashes what WriteHash writes.
func (op *Op) Hashcode() uint32 { return private.Hashcode(op) }

func (op *Op) String() string { return op.Name.Label }

// Do gives the result.
func (op *Op) Do(inputs ...G.Value) (G.Value, error) { return op.UsePreallocDo(nil, inputs...) }

// UsePreallocDo writes to prealloc only where the machine hands an in-place op its own operand.
func (op *Op) UsePreallocDo(prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	v, err := op.result(prealloc, inputs)
	if err == nil && op.site != nil {
		err = op.site.store(v, inputs)
	}
	return v, err
}

func (op *Op) result(prealloc G.Value, inputs []G.Value) (G.Value, error) {
	m := op.member
	inPlan := m != nil && op.tape != nil && op.tape == m.plan.tape
	if inPlan && m.computed() {
		return m.handOver()
	}
	if op.isInWorld() && len(m.weights) > 0 {
		return nil, errAlone
	}
	if op.tape == nil {
		op.site.ranUntaped()
	} else if op.site.attached() {
		makeWayForCopy(op.site.node)
	}
	inputs, err := op.operands(inputs)
	if err != nil {
		return nil, err
	}
	v, err := op.runAlone(prealloc, inputs)
	if err == nil && inPlan {
		err = m.ranAlone(v)
	}
	return v, errs.In(op.Name.Errors, err)
}

// CUDADo gives the result that the machine's schedule has left on the device.
func (op *Op) CUDADo(G.External, G.Device, G.Value, ...G.Value) (G.Value, error) {
	if !G.CUDA || op.member == nil {
		return nil, errs.New(errs.ErrDevice, "%s: CUDADo is for a tape machine of a build with -tags cuda to call", op.Name.Errors)
	}
	return op.member.handOver()
}

// Assumption is a constant that a rule has built into its op. One that was made from a pointer can change afterwards.
type Assumption struct {
	Rule  string
	Value array.Array
	Bits  uint64
}

// Verify fails if one of the constants has changed.
func Verify(assumed []Assumption) error {
	for i := range assumed {
		if a := &assumed[i]; a.Value.Bits() != a.Bits {
			return errs.New(errs.ErrArgument, "a constant has changed since it became part of %s: pass ops.Skip(%[1]q)", a.Rule)
		}
	}
	return nil
}
