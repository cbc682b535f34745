// Package option applies functional options.
package option

import "github.com/gorgems/gorgems/internal/errs"

// Apply calls each on the settings, and stops at one that is nil.
func Apply[S any, O ~func(S)](settings S, opts []O) error {
	for _, opt := range opts {
		if opt == nil {
			return errs.New(errs.ErrArgument, "an option is nil")
		}
		opt(settings)
	}
	return nil
}
