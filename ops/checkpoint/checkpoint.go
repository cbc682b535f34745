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
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/ops"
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

// Option is an option of [Save] or [Load].
type Option func(*settings) error

type settings struct {
	loads    bool
	solver   *solver.Fused
	kind     lower.SolverKind
	metadata map[string]string
	rename   func(string) string
	except   func(string) bool
}

func parse(s settings, opts []Option) (settings, error) {
	s.except = func(string) bool { return false }
	for _, opt := range opts {
		if opt == nil {
			return s, errs.New(errs.ErrArgument, "an option is nil")
		}
		if err := opt(&s); err != nil {
			return s, err
		}
	}
	return s, nil
}

// Solver adds what a training run needs to go on with the same bits: the solver's state, its learning rate, its count of skipped
// steps, and the counters of the graphs' random ops. Save after a step, since gradients are not stored, and Load after ops.Fuse.
func Solver(s *ops.Solver) Option {
	return func(to *settings) (err error) {
		if to.solver, err = (*solver.Handle)(s).Fused(); err == nil {
			to.kind, err = to.solver.Kind()
		}
		return err
	}
}

// Metadata has [Save] store some text of yours, such as the number of the step. No key may start with "gorgems.".
func Metadata(metadata map[string]string) Option {
	return func(s *settings) error {
		if s.loads {
			return errs.New(errs.ErrArgument, "checkpoint.Metadata is for Save: Load returns the file's")
		}
		for key := range metadata {
			if isOurs(key) {
				return errs.New(errs.ErrArgument, "the key %q of the metadata is reserved", key)
			}
		}
		s.metadata = metadata
		return nil
	}
}

// Rename has [Load] turn each name in the file into that of its variable.
func Rename(f func(nameInFile string) string) Option {
	return func(s *settings) error {
		if s.rename = f; f == nil || !s.loads {
			return errs.New(errs.ErrArgument, "checkpoint.Rename is for Load, and needs a function")
		}
		return nil
	}
}

// Except leaves out the variables and the statistics whose names f accepts, such as those of a new last layer.
func Except(f func(name string) bool) Option {
	return func(s *settings) error {
		if s.except = f; f == nil {
			return errs.New(errs.ErrArgument, "checkpoint.Except needs a function")
		}
		return nil
	}
}

// isOurs reports whether a name or a key is of those that this package reserves.
func isOurs(name string) bool { return strings.HasPrefix(name, "gorgems.") }

func withoutOurs(metadata map[string]string) map[string]string {
	maps.DeleteFunc(metadata, func(key, _ string) bool { return isOurs(key) })
	return metadata
}
