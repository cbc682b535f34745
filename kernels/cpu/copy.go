package cpu

import (
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// Update is Run for a destination that has values of its own. Operands that overlap dst behave as if copied first,
// and an error leaves dst untouched.
func (k *Map) Update(dst *array.Array, operands []array.Array) error {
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
	return Convert(a, a.Type)
}

// Convert returns a packed copy of a with the given type, which must not be of a lower category.
func Convert(a *array.Array, to dtype.Type) (array.Array, error) {
	out, err := array.New(array.Spec{Type: to, Shape: a.Shape})
	switch {
	case err != nil:
		return out, err
	case to == a.Type:
		return out, Copy(&out, a)
	}
	return out, Compile(expr.Convert(a.Type, to)).Run(&out, []array.Array{*a})
}

var copiers = sync.OnceValue(func() (k [dtype.Count]*Map) {
	for t := range k {
		k[t] = Compile(expr.Convert(dtype.Type(t), dtype.Type(t)))
	}
	return k
})

// Zero clears dst's elements, and nothing between them.
func Zero(dst *array.Array) error { return Compile(expr.Zero(dst.Type)).Run(dst, nil) }
