package cpu

import (
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/structure"
)

// Constant is a packed array that never changes. Kernels share the forms that they make of it.
type Constant struct {
	array.Array
	mu    sync.Mutex
	forms map[string]any
}

// formOf returns a form of one of the constant's views, and makes it if there is none. Its kind tells it from others.
func formOf[T any, K comparable](c *Constant, v prim.View, kind K, makeForm func(*array.Array) (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v.Buffer = 0
	key := string(structure.Append(structure.Append(nil, kind), &v))
	if form, made := c.forms[key]; made {
		return form.(T), nil
	}
	form, err := makeForm(new(v.In(c.Data)))
	if c.forms == nil {
		c.forms = map[string]any{}
	}
	if err == nil {
		c.forms[key] = form
	}
	return form, err
}

// CompileAll prepares primitives that run in this order. It also returns the buffers whose memory they need, which leaves
// out the constants that they have packed.
func CompileAll(steps []prim.Step, constants map[prim.Buffer]*Constant) (all []Kernel, read map[prim.Buffer]bool, err error) {
	all, read = make([]Kernel, len(steps)), map[prim.Buffer]bool{}
	for i, step := range steps {
		all[i] = Compile(step.Op)
		reads := step.Reads()
		if k, ok := all[i].(packer); ok && constants[reads[1].Buffer] != nil {
			packed, err := k.pack(constants[reads[1].Buffer], reads[1])
			if err != nil {
				return nil, nil, err
			}
			if packed {
				reads = slices.Concat(reads[:1], reads[2:])
			}
		}
		for _, v := range reads {
			read[v.Buffer] = true
		}
	}
	shareFactors(steps, all)
	return all, read, nil
}

// packer is a kernel that may keep its second operand, if that is a constant, in a form of its own.
type packer interface {
	pack(c *Constant, v prim.View) (packed bool, err error)
}
