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
	}
}

// Retired implements private.Retired.
func (*retired) Retired() {}

func (r *retired) Do(inputs ...G.Value) (v G.Value, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = errs.New(errs.ErrArgument, "%v: %s", r.Op, fmt.Sprint(p))
		}
	}()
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
	if v, err = r.Op.Do(operands...); err != nil {
		return nil, err
	}
	return G.CloneValue(v) // a reshape shares its operand's memory
}

// packed returns a value as built-in ops need it to be right: on the host, packed and in its declared shape.
func packed(v G.Value, declared array.Spec) (array.Array, error) {
	a, err := value.HostArray(v, declared)
	if err != nil {
		return a, err
	}
	return cpu.Pack(&a)
}
