package backend

import (
	"bytes"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// UploadTotal gives a total of zeros no memory. It borrows each run's gradient, until it has to hold a sum of several.
func (d *Device) UploadTotal(a *array.Array) (*Resident, error) {
	r := d.blank(a.Spec)
	return r, r.do(func(Driver) error {
		if bytes.Count(a.Data, []byte{0}) < len(a.Data) {
			if err := r.upload(a); err != nil {
				return err
			}
		}
		if r.keep(); a.Count() > 0 && a.Packed() {
			r.mirrorIn(a)
		}
		return nil
	})
}

// addition returns the program that adds two values of a type.
func addition(t dtype.Type) (*expr.Program, error) {
	return expr.Binary{Op: expr.Lookup("add"), A: dtype.Operand{Type: t}, B: dtype.Operand{Type: t}}.Program()
}

// Add adds a value of the same Spec that is in the same place.
func (v *Value) Add(part *Value) error {
	if v.Resident != nil {
		return v.Resident.Add(part.Resident)
	}
	p, err := addition(v.Host.Type)
	if err != nil {
		return err
	}
	return cpu.Compile(p).Update(&v.Host, []array.Array{v.Host, part.Host})
}

// Add adds a tensor of as many elements.
func (r *Resident) Add(part *Resident) error {
	if err := (&array.Array{Spec: part.spec}).Conform(r.spec); err != nil {
		return err
	}
	if done, err := r.addIfEitherIsZero(part); done || err != nil {
		return err
	}
	p, err := addition(r.spec.Type)
	if err == nil {
		_, err = r.device.Apply(p, r.spec.Shape, []Value{r.As(r.spec), part.As(r.spec)}, r)
	}
	return err
}
