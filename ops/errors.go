package ops

import (
	"errors"

	"github.com/gorgems/gorgems/internal/errs"
)

// The kinds of error that this module's packages return, for errors.Is.
var (
	// ErrShape is for shapes that do not broadcast, do not fit, overflow or have too many dimensions.
	ErrShape = errs.ErrShape
	// ErrDtype is for a dtype that is not supported, or not for this op or destination.
	ErrDtype = errs.ErrDtype
	// ErrRange is for an index or a probability that is out of range, or a number that does not fit an integer dtype.
	ErrRange = errs.ErrRange
	// ErrZeroDivisor is for an integer divisor of zero.
	ErrZeroDivisor = errs.ErrZeroDivisor
	// ErrArgument is for any other bad argument, such as nil, a masked tensor or nodes of different graphs.
	ErrArgument = errs.ErrArgument
	// ErrDevice is for a failure of the GPU, its driver or the kernel compiler.
	ErrDevice = errs.ErrDevice
	// ErrOutOfMemory is for a value that does not fit on the device, or could never fit on the host.
	ErrOutOfMemory = errs.ErrOutOfMemory
	// ErrReleased is for a freed device tensor, a dropped node, or a value that is no longer on the device.
	ErrReleased = errs.ErrReleased
	// ErrMisbuilt is for a graph that Gorgonia has built wrongly, and that cannot be repaired. See [AsBuilt].
	ErrMisbuilt = errs.ErrMisbuilt
)

// Cause returns the error inside one from a machine's RunAll, whose own wrapper errors.Is cannot see through.
// It returns any other error as it is.
//
//	if errors.Is(ops.Cause(vm.RunAll()), ops.ErrZeroDivisor) { ... }
func Cause(err error) error {
	var wrapper interface {
		Err() error
		InstructionID() int
	}
	if errors.As(err, &wrapper) {
		return wrapper.Err()
	}
	return err
}
