package vm

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// retired is the op of a node that a rewrite has taken out of its graph. The user may still hold the node, and read it,
// build on it or make it the root of a subgraph. It then runs on the host, and a later rewrite takes it back.
type retired struct {
	private.Stub
	Draft
}

// Retire gives a node that has left its graph what it needs to run by itself.
func Retire(d Draft) {
	if len(d.Operands) > 0 { // a constant needs nothing
		private.SetOp(d.Node, &retired{"dropped", d})
		private.SetChildren(d.Node, d.Operands)
		private.Bind(d.Node, &needsOpsKeep{node: d.Node, op: d.Op})
	}
}

// SetTraining is called for a machine that will give the node a value.
func (r *retired) SetTraining(bool) error {
	dropPlaceholder(r.Node)
	return nil
}

// Retired implements private.Retired.
func (*retired) Retired() {}

func (r *retired) Do(inputs ...G.Value) (G.Value, error) {
	operands := make([]G.Value, len(inputs))
	for i, o := range r.Operands {
		spec, err := private.Spec(o)
		if err != nil {
			return nil, err
		}
		a, err := packed(inputs[i], spec)
		if err != nil {
			return nil, err
		}
		operands[i] = private.Value(&a, 0)
	}
	return guardedDo(r.Op, operands)
}

// RunOpaque runs an op that is not ours on copies of packed operands, since it may keep or overwrite them.
func RunOpaque(op G.Op, operands []array.Array, result array.Spec) (array.Array, error) {
	values := make([]G.Value, len(operands))
	for i := range operands {
		own, err := cpu.Convert(&operands[i], operands[i].Type)
		if err != nil {
			return own, err
		}
		values[i] = private.Value(&own, 0)
	}
	v, err := guardedDo(op, values)
	if err != nil {
		return array.Array{}, err
	}
	return array.Declared(v, result)
}

// guardedDo turns an op's panic into an error. The result has memory of its own, which that of a reshape would not.
func guardedDo(op G.Op, operands []G.Value) (v G.Value, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = errs.New(errs.ErrArgument, "%v: %s", op, fmt.Sprint(p))
		}
	}()
	if v, err = op.Do(operands...); err != nil {
		return nil, err
	}
	return G.CloneValue(v)
}

// packed returns a value as built-in ops need it to be right: on the host, packed and in its declared shape.
func packed(v G.Value, declared array.Spec) (array.Array, error) {
	a, err := value.HostArray(v, declared)
	if err != nil {
		return a, err
	}
	return cpu.Pack(&a)
}
