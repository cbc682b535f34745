// Package errs holds the kinds of error that every layer reports. Package ops exports them.
package errs

import (
	"errors"
	"fmt"
)

// The kinds of error, for errors.Is.
var (
	ErrShape       = errors.New("bad shape")
	ErrDtype       = errors.New("bad dtype")
	ErrRange       = errors.New("an index or a number is out of range")
	ErrZeroDivisor = errors.New("integer division by zero")
	ErrArgument    = errors.New("bad argument")
	ErrDevice      = errors.New("GPU failure")
	ErrOutOfMemory = errors.New("out of memory")
	ErrReleased    = errors.New("value is no longer available")
	ErrMisbuilt    = errors.New("misbuilt graph")
)

type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

// New returns an error of the given kind whose text is the formatted message alone.
func New(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

// In puts the name of the failed operation before err, unless that is empty. It returns nil for nil.
func In(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}
