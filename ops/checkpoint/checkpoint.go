// Package checkpoint saves and loads models and training runs as safetensors files, and loads the weights that others publish.
//
// [Save] and [Load] work on a graph's variables, wherever those live. [Read] and [Write] work on plain tensors.
package checkpoint

import (
	"maps"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// Save stores variables under their names, with the statistics of all batch norms in their graphs. A tensor that several
// variables hold is stored once. A file at the path is replaced only when the new one is whole and on disk.
//
// No graph or solver may work on the variables meanwhile.
func Save(path string, weights G.Nodes, opts ...Option) error {
	return errs.In("checkpoint.Save", save(path, weights, opts))
}

// Load gives variables the values of their names, and the batch norms in their graphs their statistics. It returns the file's metadata.
// The path is as for [Read]. It writes into the tensors that the variables hold, and binds a new one to any that holds none.
//
// Floats are converted to the variable's dtype, shapes may differ in sizes of 1, and other tensors in the file are ignored.
// If anything is missing or does not fit, the error lists it all, and nothing has changed.
func Load(path string, weights G.Nodes, opts ...Option) (metadata map[string]string, err error) {
	metadata, err = load(path, weights, opts)
	return metadata, errs.In("checkpoint.Load", err)
}

// Write stores tensors, which may be on a GPU. It replaces a file as [Save] does.
func Write[T tensor.Tensor](path string, tensors map[string]T, metadata map[string]string) error {
	d := newDraft(metadata)
	for name, t := range tensors {
		spec, err := value.SpecOf(t)
		if err == nil {
			err = d.addValue(name, t, spec)
		}
		if err != nil {
			return errs.In("checkpoint.Write", named(name, err))
		}
	}
	return errs.In("checkpoint.Write", d.write(path))
}

// Read returns all tensors and the metadata of a file. The path may also be the index of a sharded one, or a folder that has either.
func Read(path string) (tensors map[string]*tensor.Dense, metadata map[string]string, err error) {
	a, err := open(path)
	if err != nil {
		return nil, nil, errs.In("checkpoint.Read", err)
	}
	defer a.close()
	tensors = make(map[string]*tensor.Dense, len(a.tensors))
	for name, s := range a.tensors {
		var t array.Array
		spec, err := s.spec()
		if err == nil {
			t, err = s.read(spec)
		}
		if err != nil {
			return nil, nil, errs.In("checkpoint.Read", errs.In(path, named(name, err)))
		}
		tensors[name] = t.Dense(0)
	}
	return tensors, a.metadata, nil
}

// isOurs reports whether a name or a key is of those that this package reserves.
func isOurs(name string) bool { return strings.HasPrefix(name, "gorgems.") }

func withoutOurs(metadata map[string]string) map[string]string {
	maps.DeleteFunc(metadata, func(key, _ string) bool { return isOurs(key) })
	return metadata
}
