package eager

import (
	"slices"
	"sync/atomic"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// function is a binary op, with its kernel for two tensors of each type once a call has needed that.
type function struct {
	row     *expr.Op
	kernels [dtype.Count]atomic.Pointer[cpu.Map]
}

func newFunction(row string) *function { return &function{row: expr.Lookup(row)} }

// kernel returns nil if the op refuses the type.
func (f *function) kernel(t dtype.Type) *cpu.Map {
	k := f.kernels[t].Load()
	if k == nil {
		operand := array.Spec{Type: t, Shape: []int{1}}.Operand()
		if p, err := (expr.Binary{Op: f.row, A: operand, B: operand}).Program(); err == nil {
			k = cpu.Compile(p)
			f.kernels[t].Store(k)
		}
	}
	return k
}

// shortcut does the commonest call without planning it: that on small packed tensors of one type and shape. For any
// other it returns nil.
func (f *function) shortcut(a, b any, given *tensor.OpOpt) *tensor.Dense {
	x, _ := a.(*tensor.Dense)
	y, _ := b.(*tensor.Dense)
	t, first := array.PackedBytes(x)
	other, second := array.PackedBytes(y)
	if first == nil || second == nil || other != t || given.Same() || !slices.Equal(x.Shape(), y.Shape()) {
		return nil
	}
	k, count := f.kernel(t), len(first)/t.Size()
	if k == nil || !k.IsShort(count) {
		return nil
	}
	out := shortDestination(x, k.Type(), given)
	t, result := array.PackedBytes(out)
	if result == nil || t != k.Type() || !slices.Equal(x.Shape(), out.Shape()) || !sameOrApart(result, first) || !sameOrApart(result, second) {
		return nil
	}
	k.RunShort(result, first, second, count)
	return out
}

func shortDestination(first *tensor.Dense, t dtype.Type, given *tensor.OpOpt) (out *tensor.Dense) {
	if given.Reuse() != nil {
		out, _ = given.Reuse().(*tensor.Dense)
	} else if !given.Safe() {
		out = first
	} else if a, err := array.New(array.Spec{Type: t, Shape: first.Shape()}); err == nil {
		out = a.Dense(0)
	}
	return out
}

func sameOrApart(a, b []byte) bool { return &a[0] == &b[0] && len(a) == len(b) || !array.Overlap(a, b) }
