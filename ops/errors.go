package ops

import (
	"errors"

	"github.com/gorgems/gorgems/internal/errs"
)

// The kinds of error that this module's packages return, for errors.Is.
var (
	// ErrShape is for shapes that do not broadcast, do not fit, overflow or have too many dimensions.
	ErrShape = errs.Shape
	// ErrDtype is for a dtype that is not supported, or not for this op or destination.
	ErrDtype = errs.Dtype
	// ErrRange is for an integer scalar that does not fit the dtype of integer arithmetic.
	ErrRange = errs.Range
	// ErrZeroDivisor is for an integer divisor of zero.
	ErrZeroDivisor = errs.ZeroDivisor
	// ErrArgument is for any other bad argument, such as nil, a masked tensor or nodes of different graphs.
	ErrArgument = errs.Argument
	// ErrDevice is for a failure of the GPU, its driver or the kernel compiler.
	ErrDevice = errs.Device
	// ErrOutOfMemory is for a value that does not fit on the device, or could never fit on the host.
	ErrOutOfMemory = errs.OutOfMemory
	// ErrReleased is for a freed device tensor, a dropped node, or a value that is no longer on the device.
	ErrReleased = errs.Released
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
