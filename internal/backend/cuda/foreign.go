package cuda

import (
	"cmp"

	"github.com/gorgems/gorgems/internal/backend"
)

// RunForeign calls CUDA code that works on the default stream, such as Gorgonia's own, in its turn among our work.
// It must be called inside Device.Do, with that call's driver.
func RunForeign(on backend.Driver, f func() error) error {
	d := on.(*driver)
	if err := d.Wait(); err != nil {
		return err
	}
	return cmp.Or(f(), d.do(d.StreamSynchronize, 0))
}

// FreeForeign frees memory that other code has got from cuMemAlloc. It must be called as RunForeign is.
func FreeForeign(on backend.Driver, address uintptr) error {
	d := on.(*driver)
	return d.do(d.MemFree, address)
}
