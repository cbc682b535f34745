package cuda

import (
	"cmp"
	"context"
	"math"
	"os"
	"strconv"
	"time"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/launcher"
)

// ncclAPI is the part of nccl.h that is used.
type ncclAPI struct {
	GetErrorString function `c:"ncclGetErrorString"`
	GetLastError   function `c:"ncclGetLastError"`
	GetUniqueID    function `c:"ncclGetUniqueId"`
	// The older form takes the id by value, which purego cannot pass. This one came with 2.23.
	CommInitRank      function `c:"ncclCommInitRankScalable"`
	CommGetAsyncError function `c:"ncclCommGetAsyncError"`
	CommAbort         function `c:"ncclCommAbort"`
	CommDestroy       function `c:"ncclCommDestroy"`
	GroupStart        function `c:"ncclGroupStart"`
	GroupEnd          function `c:"ncclGroupEnd"`
	AllReduce         function `c:"ncclAllReduce"`
	Broadcast         function `c:"ncclBroadcast"`
}

// Constants of nccl.h.
const (
	ncclUniqueIDBytes = 128
	ncclUint8         = 1
)

var (
	ncclTypes      = map[dtype.Type]uintptr{dtype.Int64: 4, dtype.Float16: 6, dtype.Float32: 7, dtype.Float64: 8, dtype.BFloat16: 9}
	ncclReductions = map[backend.Combination]uintptr{backend.Greatest: 2, backend.Mean: 4}
)

// communicator is a backend.Communicator.
type communicator struct {
	*ncclAPI
	driver  *driver
	handle  uintptr
	timeout time.Duration
}

// Join opens a process's card, and connects it to those of the other ranks. A process that sees only one card takes that.
func Join(ctx context.Context, p launcher.Place, timeout time.Duration) (*backend.Device, error) {
	d, err := openFor(p.LocalRank)
	if err != nil {
		return nil, err
	}
	device := d.card.Open()
	if p.Size == 1 {
		return device, nil
	}
	c := &communicator{driver: d, timeout: timeout}
	if c.ncclAPI, err = load(ncclLibrary, []int{2}, bind[ncclAPI]); err != nil {
		return nil, err
	}
	if err := cmp.Or(configureNCCL(p, timeout), c.connect(ctx, p)); err != nil {
		return nil, err
	}
	device.Join(c, p.Rank, p.Size, timeout)
	return device, nil
}

func openFor(localRank int) (*driver, error) {
	var count int32
	d := new(driver)
	if err := d.loadDriver(); err != nil {
		return nil, err
	}
	if err := d.do(d.DeviceGetCount, uintptr(unsafe.Pointer(&count))); err != nil || count == 1 {
		return open(0)
	}
	return open(localRank)
}

// configureNCCL sets the variables that NCCL reads. With the first, its own bootstrap brings the ranks together.
func configureNCCL(p launcher.Place, timeout time.Duration) (err error) {
	const retriesSquaredPerSecond = 20 // a rank waits 100 ms longer after each try to reach rank 0
	settings := map[string]string{
		"NCCL_COMM_ID":          p.Address,
		"NCCL_SOCKET_RETRY_CNT": cmp.Or(os.Getenv("NCCL_SOCKET_RETRY_CNT"), strconv.Itoa(1+int(math.Sqrt(retriesSquaredPerSecond*timeout.Seconds())))),
		"NCCL_GRAPH_REGISTER":   "0", // since one rank may replay a run that another queues
	}
	if p.OnOneMachine {
		settings["NCCL_SOCKET_IFNAME"] = "lo"
	}
	for name, value := range settings {
		err = cmp.Or(err, os.Setenv(name, value))
	}
	return err
}

// connect leaves a call that it has given up on to end by itself.
func (c *communicator) connect(ctx context.Context, p launcher.Place) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, errs.New(errs.ErrDevice, "not all of the %d ranks have come within %v", p.Size, c.timeout))
	defer cancel()
	outcome := make(chan error)
	go func() {
		err := c.driver.inContext(func() error { return c.initialise(p) })
		select {
		case outcome <- err:
		case <-ctx.Done():
			if err == nil {
				c.Abort()
			}
		}
	}()
	select {
	case err := <-outcome:
		return errs.In("meeting at "+p.Address, err)
	case <-ctx.Done():
		return errs.In("meeting at "+p.Address, context.Cause(ctx))
	}
}

func (c *communicator) initialise(p launcher.Place) error {
	var id [ncclUniqueIDBytes / 8]uint64
	if err := c.do(c.GetUniqueID, uintptr(unsafe.Pointer(&id))); err != nil {
		return err
	}
	return c.do(c.CommInitRank, uintptr(unsafe.Pointer(&c.handle)), uintptr(p.Size), uintptr(p.Rank), 1, uintptr(unsafe.Pointer(&id)), 0)
}

//go:uintptrescapes
func (c *communicator) do(f function, args ...uintptr) error {
	return c.errorOf(int32(f.call(args...)))
}

func (c *communicator) errorOf(status int32) error {
	if status == 0 {
		return nil
	}
	return errs.New(errs.ErrDevice, "NCCL: %s. %s", returnedString(c.GetErrorString.call(uintptr(status))), returnedString(c.GetLastError.call(0)))
}

func (c *communicator) Combine(how backend.Combination, spans []backend.Span) error {
	if err := c.do(c.GroupStart); err != nil {
		return err
	}
	var err error
	for i := 0; i < len(spans) && err == nil; i++ {
		s, at := spans[i], uintptr(spans[i].At)
		if how == backend.OfRankZero {
			err = c.do(c.Broadcast, at, at, uintptr(s.Bytes()), ncclUint8, 0, c.handle, c.driver.stream)
		} else {
			err = c.do(c.AllReduce, at, at, uintptr(s.Count()), ncclTypes[s.Type], ncclReductions[how], c.handle, c.driver.stream)
		}
	}
	return cmp.Or(err, c.do(c.GroupEnd))
}

func (c *communicator) Failure() error {
	var status int32
	err := c.do(c.CommGetAsyncError, c.handle, uintptr(unsafe.Pointer(&status)))
	return errs.In("the connection to another rank has broken", cmp.Or(err, c.errorOf(status)))
}

// Abort does not wait. NCCL stops its kernels at once, but returns only when no recording has them any more.
func (c *communicator) Abort() { c.end(c.CommAbort) }

func (c *communicator) Close() {
	select {
	case <-c.end(c.CommDestroy):
	case <-time.After(c.timeout):
	}
}

func (c *communicator) end(f function) <-chan error {
	done := make(chan error, 1)
	go func() { done <- c.driver.inContext(func() error { return c.do(f, c.handle) }) }()
	return done
}
