package node

import (
	"fmt"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels"
)

// window is a slice of consecutive indices along one axis, or with pad set its gradient: zeros around the operand.
type window struct {
	array.Window
	pad bool
}

// NewWindow returns the op that cuts w out of its operand, or that pads its operand to the whole.
func NewWindow(name Name, w array.Window, pad bool, in array.Spec, shape []int) *Op {
	return newOp(name, &window{Window: w, pad: pad}, array.Spec{Type: in.Type, Shape: shape}, in)
}

func (b *window) String() string { return fmt.Sprint("window ", b.Window, b.pad) }

func (b *window) differentiable() []bool { return []bool{true} }

func (b *window) gradient(op *Op, _ int) chain {
	return chain{[]int{2}, []*Op{NewWindow(op.gradientName(), b.Window, !b.pad, op.out, op.in[0].Shape)}}
}

func (b *window) compute(dst *array.Array, operands []array.Array) error {
	src, err := kernels.Pack(&operands[0])
	if err != nil {
		return err
	}
	spec := array.Spec{Type: dst.Type, Shape: []int{b.Rows, b.Width}}
	within := func(whole []byte) array.Array {
		return array.Array{Spec: spec, Strides: array.Strides{b.Pitch, 1}, Data: whole[b.Start*spec.Type.Size():]}
	}
	to, from := array.Over(spec, dst.Data), array.Over(spec, src.Data)
	if b.pad {
		clear(dst.Data)
		to = within(dst.Data)
	} else {
		from = within(src.Data)
	}
	return kernels.Copy(&to, &from)
}
