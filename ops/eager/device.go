package eager

import (
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// operand is a tensor or a number, wherever it is.
type operand = backend.Value

func operandOf(v any) (o operand, err error) {
	if o.Resident = value.ResidentOf(v); o.Resident == nil {
		o.Host, err = array.From(v)
	} else if o.Host.Spec = o.Resident.Spec(); o.Resident.Device() == nil {
		err = o.Resident.Check()
	}
	return o, err
}

var errMixed = errs.New(errs.ErrArgument, "one tensor is on the GPU and another on the host: upload or download one")

// deviceOf returns where a call runs, or nil for the CPU. As in PyTorch, only a scalar goes from the host to a device
// unasked. A destination must be where the call runs.
func deviceOf(operands []operand, dst *operand) (d *backend.Device, err error) {
	onHost := dst != nil && dst.Resident == nil
	if dst != nil && !onHost {
		d = dst.Resident.Device()
	}
	for i := range operands {
		if r := operands[i].Resident; r != nil {
			d = r.Device()
		} else {
			onHost = onHost || len(operands[i].Host.Shape) > 0
		}
	}
	if d != nil && onHost {
		return nil, errMixed
	}
	return d, nil
}

// result returns the destination if there is one, and otherwise the new tensor.
func (o *options) result(made *backend.Resident, err error) (tensor.Tensor, error) {
	if o.out != nil || err != nil {
		return o.out, err
	}
	return value.Wrapped(made), nil
}
