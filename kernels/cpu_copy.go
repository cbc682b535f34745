package kernels

import (
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// Update is Run for a destination that has values of its own. Operands that overlap dst behave as if copied first,
// and an error leaves dst untouched.
func (k *CPU) Update(dst *array.Array, operands []array.Array) error {
	direct := !k.fallible
	for i := range operands {
		o := &operands[i]
		if o.Overlaps(dst) && (o.Ptr() != dst.Ptr() || o.Type.Size() != dst.Type.Size() || !dst.HasStrides(o.Strides)) {
			direct = false
		}
	}
	if direct {
		return k.Run(dst, operands)
	}
	staged, err := array.New(dst.Spec)
	if err == nil {
		err = k.Run(&staged, operands)
	}
	if err != nil {
		return err
	}
	return Copy(dst, &staged)
}

// Copy copies src to dst, which has the same type and shape and does not overlap it.
func Copy(dst, src *array.Array) error {
	return copiers()[dst.Type].Run(dst, []array.Array{*src})
}

// Pack returns a if it is packed, and otherwise a packed copy.
func Pack(a *array.Array) (array.Array, error) {
	if a.Packed() {
		return *a, nil
	}
	packed, err := array.New(a.Spec)
	if err != nil {
		return packed, err
	}
	return packed, Copy(&packed, a)
}

var copiers = sync.OnceValue(func() (k [dtype.Count]*CPU) {
	for t := range k {
		k[t] = ForCPU(expr.Convert(dtype.Type(t), dtype.Type(t)))
	}
	return k
})

// Zero clears dst's elements, and nothing between them.
func Zero(dst *array.Array) error { return ForCPU(expr.Zero(dst.Type)).Run(dst, nil) }
