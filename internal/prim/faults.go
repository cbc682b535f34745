package prim

import (
	"errors"

	"github.com/gorgems/gorgems/internal/errs"
)

// Faults is the flags by which a kernel reports bad operands.
type Faults struct{ zeroDivisor, outOfRange uint32 }

// Err returns the error that the flags stand for, or nil.
func (f Faults) Err() error {
	switch {
	case f.outOfRange != 0:
		return errs.ErrRange
	case f.zeroDivisor != 0:
		return errs.ErrZeroDivisor
	}
	return nil
}

// Report sets the flag for one of those errors, as a kernel would.
func (f *Faults) Report(err error) {
	if errors.Is(err, errs.ErrRange) {
		f.outOfRange = 1
	} else {
		f.zeroDivisor = 1
	}
}
