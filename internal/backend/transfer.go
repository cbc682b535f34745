package backend

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// upload overwrites the tensor with a host array of any layout, and waits for that.
func (r *Resident) upload(a *array.Array) error {
	packed, err := cpu.Pack(a)
	if err != nil {
		return err
	}
	to, err := r.overwritten()
	if err != nil || len(packed.Data) == 0 {
		return err
	}
	return r.device.waitFor(r.device.driver.Upload(to, packed.Data))
}

// download overwrites a host array through its strides, and waits for that.
func (r *Resident) download(a *array.Array) error {
	if a.Count() > 0 && !a.Packed() {
		packed, err := array.New(a.Spec)
		if err == nil {
			err = r.download(&packed)
		}
		if err != nil {
			return err
		}
		return cpu.Copy(a, &packed)
	}
	if r.zero || len(a.Data) == 0 {
		clear(a.Data)
		return nil
	}
	return r.device.waitFor(r.device.driver.Download(a.Data, r.address()))
}

// Write overwrites the tensor with a host array of its spec.
func (r *Resident) Write(a *array.Array) error {
	if err := Refresh(a); err != nil {
		return err
	}
	if r.successor != nil {
		return r.viaSuccessor(a.Spec, func(to *array.Array) error { return cpu.Copy(to, a) })
	}
	return r.transfer(a, r.upload)
}

// Read overwrites a host array of the tensor's spec, through its strides.
func (r *Resident) Read(a *array.Array) error {
	if err := Refresh(a); err != nil {
		return err
	}
	if r.successor != nil {
		return r.viaSuccessor(a.Spec, func(from *array.Array) error { return cpu.Copy(a, from) })
	}
	return r.transfer(a, r.download)
}

func (r *Resident) transfer(a *array.Array, move func(*array.Array) error) error {
	return r.do(func(Driver) error {
		if err := r.usable(r.device); err != nil {
			return err
		}
		return move(a)
	})
}

// Host returns a copy on the host.
func (r *Resident) Host() (array.Array, error) {
	a, err := array.New(r.spec)
	if err == nil {
		err = r.Read(&a)
	}
	return a, err
}

// CopyFrom overwrites the tensor with another of the same size.
func (r *Resident) CopyFrom(other *Resident) error {
	return r.do(func(driver Driver) error {
		from, err := other.readable(r.device)
		if err != nil || r == other {
			return err
		}
		to, err := r.writable(r.device)
		if err != nil {
			return err
		}
		return driver.Copy(to, from, r.spec.Bytes())
	})
}
