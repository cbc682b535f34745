package backend

import "github.com/gorgems/gorgems/internal/errs"

// CheckApart makes sure that an input which a run changes shares no memory with the others.
func CheckApart(inputs []Value, changed int) error {
	v := &inputs[changed]
	for i := range inputs {
		other := &inputs[i]
		if i != changed && (v.Resident != nil && v.Resident == other.Resident || v.Resident == nil && other.Resident == nil && v.Host.Overlaps(&other.Host)) {
			return errs.New(errs.ErrArgument, "the run updates it in place, so it cannot share memory with another value")
		}
	}
	return nil
}

// CanBeOutput reports whether a run on d, which is nil for the host, can write to an input's own memory.
func (v *Value) CanBeOutput(d *Device) bool {
	if d == nil {
		return v.Resident == nil && v.Host.Packed()
	}
	return v.Resident != nil
}
