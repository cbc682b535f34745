package backend

import (
	"runtime"
	"sync"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/sched"
)

// deviceCode is a schedule with its kernels on a device. Sessions share those, since they launch them one at a time.
type deviceCode struct {
	*sched.Schedule
	device  *Device
	kernels []Kernel // of the steps that are primitives
}

// newDeviceCode compiles the kernels side by side.
func newDeviceCode(d *Device, s *sched.Schedule) (Code, error) {
	c := &deviceCode{s, d, make([]Kernel, len(s.Steps))}
	var wg sync.WaitGroup
	threads, failures := make(chan struct{}, runtime.GOMAXPROCS(0)), make(chan error, len(s.Steps))
	for i, step := range s.Steps {
		switch step.Op.(type) {
		case *sched.Upload, *sched.Download, *sched.Average, sched.Signal:
		default:
			threads <- struct{}{}
			wg.Go(func() {
				var err error
				if c.kernels[i], err = d.driver.Compile(step.Op); err != nil {
					failures <- errs.In(s.Name(step), err)
				}
				<-threads
			})
		}
	}
	wg.Wait()
	close(failures)
	return c, <-failures
}

func (*deviceCode) Holds(int) bool { return false }
