package vm

import (
	"fmt"
	"reflect"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// needsOpsKeep is the placeholder of a node whose value is not kept. Its name is for a failed type assertion to print.
//
// During a run it also stands for a value that is on its way from the device. And a trace that is limited to a watch
// list looks like an ordinary run until it copies a value, which is then computed on the CPU.
type needsOpsKeep struct {
	node *G.Node
	op   G.Op
	// member is nil for a node that has left the graph.
	member *member
}

func isPlaceholder(v G.Value) bool {
	_, is := v.(*needsOpsKeep)
	return is
}

// dropPlaceholder makes way for a trace or a LispMachine, which write to the value that a node has.
func dropPlaceholder(n *G.Node) {
	if isPlaceholder(n.Value()) {
		private.Bind(n, nil)
	}
}

func (v *needsOpsKeep) err() error {
	return errs.New(errs.ErrReleased, "the value of %s (%v) is not kept: pass the node to ops.Keep", private.NameOf(v.node), v.op)
}

func (v *needsOpsKeep) Shape() tensor.Shape        { return v.node.Shape() }
func (v *needsOpsKeep) Size() int                  { return array.Count(v.node.Shape()) }
func (v *needsOpsKeep) Dtype() tensor.Dtype        { return v.node.Dtype() }
func (v *needsOpsKeep) Uintptr() uintptr           { return 0 }
func (v *needsOpsKeep) MemSize() uintptr           { return 0 }
func (v *needsOpsKeep) Format(s fmt.State, _ rune) { fmt.Fprintf(s, "<%v>", v.err()) }

// Data is an error, as that of a device tensor may be. Its type has the message too, for a failed assertion to print.
func (v *needsOpsKeep) Data() any {
	err := &wrapped{v.err()}
	field := reflect.StructField{Name: "Err", Anonymous: true, Type: reflect.TypeOf(err), Tag: reflect.StructTag(err.Error())}
	data := reflect.New(reflect.StructOf([]reflect.StructField{field})).Elem()
	data.Field(0).Set(reflect.ValueOf(err))
	return data.Interface()
}

// wrapped is a pointer to embed: reflect promotes the methods of no interface.
type wrapped struct{ error }

func (w *wrapped) Unwrap() error { return w.error }

// Clone implements G.Cloner. It cannot fail, or cloning a subgraph would panic.
func (v *needsOpsKeep) Clone() any {
	if fetched, err := v.fetch(); err == nil {
		return fetched
	}
	return &needsOpsKeep{node: v.node, op: v.op}
}

// ZeroValue implements G.ZeroValuer, for the gradient that a LispMachine gives the node.
func (v *needsOpsKeep) ZeroValue() G.Value {
	spec, _ := private.Spec(v.node) // our op was built for it
	zeros := array.Over(spec, make([]byte, spec.Bytes()))
	return private.Value(&zeros, 0)
}

// CopyTo implements G.CopierTo.
func (v *needsOpsKeep) CopyTo(dest any) error {
	fetched, err := v.fetch()
	if err != nil {
		return err
	}
	return value.Assign(dest, fetched, v.member.op.Out)
}

// fetch returns a value of the caller's own.
func (v *needsOpsKeep) fetch() (G.Value, error) {
	switch m := v.member; {
	case m == nil || m.plan.tape == nil || m.handedIn != m.plan.run:
		return nil, v.err()
	case m.value == nil:
		return m.recompute()
	case m.plan.await() != nil:
		return nil, m.plan.failure
	default:
		return G.CloneValue(m.value)
	}
}
