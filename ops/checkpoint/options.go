package checkpoint

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/solver"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/option"
	"github.com/gorgems/gorgems/ops"
)

// Option is an option of [Save] or [Load].
type Option func(*settings)

type settings struct {
	loads    bool
	solver   *solver.Fused
	kind     lower.SolverKind
	metadata map[string]string
	rename   func(string) string
	except   func(string) bool
	err      error
}

func parse(s settings, opts []Option) (settings, error) {
	s.except = func(string) bool { return false }
	err := option.Apply(&s, opts)
	return s, cmp.Or(s.err, err)
}

// checked makes an Option of a function that may refuse it.
func checked(set func(*settings) error) Option {
	return func(s *settings) { s.err = cmp.Or(s.err, set(s)) }
}

// Solver adds what a training run needs to go on with the same bits: the solver's state, its learning rate, its count of skipped
// steps, and the counters of the graphs' random ops. Save after a step, since gradients are not stored, and Load after ops.Fuse.
func Solver(s *ops.Solver) Option {
	return checked(func(to *settings) (err error) {
		if to.solver, err = (*solver.Handle)(s).Fused(); err == nil {
			to.kind, err = to.solver.Kind()
		}
		return err
	})
}

// Metadata has [Save] store some text of yours, such as the number of the step. No key may start with "gorgems.".
func Metadata(metadata map[string]string) Option {
	return checked(func(s *settings) error {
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
	})
}

// Rename has [Load] turn each name in the file into that of its variable.
func Rename(f func(nameInFile string) string) Option {
	return checked(func(s *settings) error {
		if s.rename = f; f == nil || !s.loads {
			return errs.New(errs.ErrArgument, "checkpoint.Rename is for Load, and needs a function")
		}
		return nil
	})
}

// Except leaves out the variables and the statistics whose names f accepts, such as those of a new last layer.
func Except(f func(name string) bool) Option {
	return checked(func(s *settings) error {
		if s.except = f; f == nil {
			return errs.New(errs.ErrArgument, "checkpoint.Except needs a function")
		}
		return nil
	})
}
