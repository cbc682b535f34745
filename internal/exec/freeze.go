package exec

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"weak"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/structure"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// constant is a weight as it was when it was frozen, or a value that was computed from such.
type constant struct {
	backend.Constant
	key constantKey
	// given is what a run gives for it, from the time that it is placed.
	given  backend.Value
	placed bool
}

type constantKey = [sha256.Size]byte

// place readies it for runs on a device, or on the host if that is nil.
func (c *constant) place(d *backend.Device) error {
	if c.placed {
		return nil
	}
	if c.given.Host = c.Array; d != nil && len(c.Shape) > 0 {
		r, err := d.Upload(&c.Array)
		if err != nil {
			return err
		}
		c.given = r.As(c.Spec)
	}
	c.placed = true
	return nil
}

// freezer gives the models of one function, whatever their shapes, the same constants. It is not safe for concurrent use.
type freezer struct {
	// snapshots last for as long as the user's tensors, since a later shape must not see what those hold by then.
	snapshots map[string]snapshot
	// derived last for as long as a model has them.
	derived map[constantKey]weak.Pointer[constant]
	taken   uint64
}

type snapshot struct {
	*constant
	alive func() bool
}

func newFreezer() *freezer {
	return &freezer{snapshots: map[string]snapshot{}, derived: map[constantKey]weak.Pointer[constant]{}}
}

// freeze makes constants of a model's weights, and of all that is computed from them alone.
func (f *freezer) freeze(m *Model) error {
	maps.DeleteFunc(f.snapshots, func(_ string, s snapshot) bool { return !s.alive() })
	maps.DeleteFunc(f.derived, func(_ constantKey, c weak.Pointer[constant]) bool { return c.Value() == nil })
	isConstant := make([]bool, len(m.Sources))
	for i, source := range m.Sources {
		if w, isWeight := source.(*Weight); isWeight && !m.isStored(w) {
			c, err := f.take(w)
			if err != nil {
				return errs.In(w.Name, err)
			}
			m.Sources[i], isConstant[i] = c, true
		}
	}
	m.Check = nil
	m.FoldNorms(isConstant)
	return f.fold(m, m.Constants(isConstant))
}

func (f *freezer) take(w *Weight) (*constant, error) {
	v, err := w.Read()
	if err != nil {
		return nil, err
	}
	if w.Anonymous || v.Host.Count() == 0 {
		return f.byElements(&v)
	}
	id, alive := identify(&v)
	if s, taken := f.snapshots[id]; taken {
		return s.constant, nil
	}
	c, err := copyOf(&v)
	if err == nil {
		f.taken++
		c.key, f.snapshots[id] = sha256.Sum256(binary.AppendUvarint(nil, f.taken)), snapshot{c, alive}
	}
	return c, err
}

// identify tells a value from all others for as long as it is alive.
func identify(v *backend.Value) (id string, alive func() bool) {
	if v.Resident != nil {
		identity := v.Resident.Identity()
		return fmt.Sprintf("%p %v", identity, v.Host.Spec), func() bool { return identity.OnDevice() != nil }
	}
	memory := v.Host.Weak()
	return string(structure.Append(nil, []any{uintptr(v.Host.Ptr()), v.Host.Spec, v.Host.Strides})), func() bool {
		_, alive := memory.Array()
		return alive
	}
}

func copyOf(v *backend.Value) (c *constant, err error) {
	c = new(constant)
	if c.Array, err = array.New(v.Host.Clone()); err != nil {
		return nil, err
	}
	if v.Resident != nil {
		return c, v.Resident.Read(&c.Array)
	}
	return c, cpu.Copy(&c.Array, &v.Host)
}

func (f *freezer) byElements(v *backend.Value) (*constant, error) {
	c, err := copyOf(v)
	if err != nil {
		return nil, err
	}
	c.key = sha256.Sum256(append(c.Append([]byte("elements")), c.Data...))
	if known := f.derived[c.key].Value(); known != nil {
		return known, nil
	}
	f.derived[c.key] = weak.Make(c)
	return c, nil
}

// fold cuts the model at the nodes that are constant, and computes those that no other model has.
func (f *freezer) fold(m *Model, isConstant []bool) error {
	cut := slices.Clone(isConstant)
	for i, n := range m.Nodes { // a reshape, which each output is too, would only be a second copy
		cut[i] = cut[i] && n.Rule != lower.Rule(lower.Reshape{})
	}
	rest, values := m.Part(m.Outputs, cut)
	keys, sources := keysOf(m, isConstant), make([]Source, len(values))
	var missing []graph.Output
	var made []*constant
	for i, v := range values {
		if v.IsInput {
			sources[i] = m.Sources[v.Index]
			continue
		}
		c := f.derived[keys[v.Index]].Value()
		if c == nil {
			c = &constant{key: keys[v.Index]}
			missing, made = append(missing, graph.Output{Node: v.Index}), append(made, c)
		}
		sources[i] = c
	}
	if err := compute(m, missing, made); err != nil {
		return err
	}
	for _, c := range made {
		f.derived[c.key] = weak.Make(c)
	}
	m.Graph, m.Sources = rest, sources
	return nil
}

// keysOf returns those of the nodes that are constant.
func keysOf(m *Model, isConstant []bool) []constantKey {
	keys := make([]constantKey, len(m.Nodes))
	for i, n := range m.Nodes {
		if !isConstant[i] {
			continue
		}
		text := slices.Clone(n.Fingerprint[:])
		for _, v := range n.Operands {
			if v.IsInput {
				text = append(text, m.Sources[v.Index].(*constant).key[:]...)
			} else {
				text = append(text, keys[v.Index][:]...)
			}
		}
		keys[i] = sha256.Sum256(text)
	}
	return keys
}

// compute runs the nodes of some constants on the host.
func compute(m *Model, nodes []graph.Output, into []*constant) (err error) {
	if len(nodes) == 0 {
		return nil
	}
	part, values := m.Part(nodes, make([]bool, len(m.Nodes)))
	for i := range part.Nodes {
		part.Nodes[i].Stage = 0
	}
	in, out := make([]backend.Value, len(values)), make([]backend.Value, len(nodes))
	for i, v := range values {
		in[i].Host = m.Sources[v.Index].(*constant).Array
	}
	for i, c := range into {
		if c.Array, err = array.New(m.Nodes[nodes[i].Node].Out); err != nil {
			return err
		}
		out[i].Host = c.Array
	}
	e, err := CompileOnce(part, nil, nil)
	if err != nil {
		return err
	}
	return e.NewSession().Run(0, in, out)
}
