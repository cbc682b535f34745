package cuda

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/sched"
)

// driver is a backend.Driver whose queues are streams.
type driver struct {
	*driverAPI
	name        string
	capability  int   // such as 90
	sharedBytes int   // that a block can have
	majors      []int // the versions of CUDA that can serve the card, newest first
	context     uintptr
	// stream is the one that work goes to now: the first of streams, except during OnStream.
	stream  uintptr
	streams []uintptr
	// forked marks where another stream leaves the main one.
	forked uintptr
	// pool is 0 on a card that has none, such as a virtual one.
	pool uintptr
	// lost is the error that has spoilt the context, if any.
	lost atomic.Pointer[error]
	// sideStream is for uploads that go ahead, and uploaded marks the end of the last.
	sideStream, uploaded uintptr
	capturing            bool
	card                 *backend.Card
	byDefault            *backend.Device

	compiler *compiler
	cudnn    func() *cudnnAPI
	// serial is for a cuBLAS whose kernels go wrong beside others.
	serial atomic.Bool
	// Each of these guards the field after it.
	compiling    sync.Mutex
	functions    memo.Memo[string, *loadedKernel]
	startingBLAS sync.Mutex
	blas         *blas
	startingDNN  sync.Mutex
	dnn          *dnn
}

func (d *driver) Name() string { return d.name }

func (d *driver) Traits() backend.Traits {
	return backend.Traits{NoTensorCores: d.capability < 80, Serial: d.serial.Load()}
}

// Enter sets the context every time, since a goroutine may be on any thread.
func (d *driver) Enter() error {
	runtime.LockOSThread()
	err := d.do(d.CtxSetCurrent, d.context)
	if err != nil {
		runtime.UnlockOSThread()
	}
	return err
}

func (d *driver) Leave() { runtime.UnlockOSThread() }

// inContext is for the calls that need no turn at the queue.
func (d *driver) inContext(f func() error) error {
	if err := d.Enter(); err != nil {
		return err
	}
	defer d.Leave()
	return f()
}

func (d *driver) Alloc(bytes int) (at backend.Address, err error) {
	if d.pool == 0 {
		err = d.do(d.MemAlloc, uintptr(unsafe.Pointer(&at)), uintptr(bytes))
	} else {
		err = d.do(d.MemAllocFromPoolAsync, uintptr(unsafe.Pointer(&at)), uintptr(bytes), d.pool, d.stream)
	}
	return at, err
}

func (d *driver) Free(at backend.Address) error {
	if d.pool == 0 {
		return cmp.Or(d.Wait(), d.do(d.MemFree, uintptr(at)))
	}
	return d.do(d.MemFreeAsync, uintptr(at), d.stream)
}

func (d *driver) Memory() (free, total int, err error) {
	if err = d.Wait(); d.pool != 0 {
		err = cmp.Or(err, d.do(d.MemPoolTrimTo, d.pool, 0))
	}
	err = cmp.Or(err, d.do(d.MemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))))
	return free, total, err
}

func (d *driver) Pin(data []byte) (at backend.Address, err error) {
	err = d.do(d.MemHostRegister, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), hostRegisterPortable|hostRegisterDeviceMap)
	if err == nil {
		err = d.do(d.MemHostGetDevicePointer, uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&data[0])), 0)
	}
	return at, err
}

func (d *driver) Unpin(data []byte) error {
	return d.do(d.MemHostUnregister, uintptr(unsafe.Pointer(&data[0])))
}

func (d *driver) Upload(to backend.Address, from []byte) error {
	return d.do(d.MemcpyHtoDAsync, uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), d.stream)
}

func (d *driver) UploadAhead(to backend.Address, from []byte) error {
	return cmp.Or(d.do(d.MemcpyHtoDAsync, uintptr(to), uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), d.sideStream),
		d.do(d.EventRecordWithFlags, d.uploaded, d.sideStream, 0), d.do(d.StreamWaitEvent, d.stream, d.uploaded, 0))
}

func (d *driver) Download(to []byte, from backend.Address) error {
	return d.do(d.MemcpyDtoHAsync, uintptr(unsafe.Pointer(&to[0])), uintptr(from), uintptr(len(to)), d.stream)
}

func (d *driver) Copy(to, from backend.Address, bytes int) error {
	return d.do(d.MemcpyDtoDAsync, uintptr(to), uintptr(from), uintptr(bytes), d.stream)
}

func (d *driver) Zero(to backend.Address, bytes int) error {
	return d.do(d.MemsetD8Async, uintptr(to), 0, uintptr(bytes), d.stream)
}

func (d *driver) Wait() (err error) {
	for _, stream := range d.streams {
		err = cmp.Or(err, d.do(d.StreamSynchronize, stream))
	}
	return err
}

func (d *driver) addStream() error {
	var stream uintptr
	err := d.do(d.StreamCreate, uintptr(unsafe.Pointer(&stream)), streamNonBlocking)
	if err == nil {
		d.streams = append(d.streams, stream)
	}
	return err
}

func (d *driver) OnStream(number int, queue func() error) error {
	for len(d.streams) <= number {
		if err := d.addStream(); err != nil {
			return err
		}
	}
	if err := cmp.Or(d.do(d.EventRecordWithFlags, d.forked, d.stream, 0), d.do(d.StreamWaitEvent, d.streams[number], d.forked, 0)); err != nil {
		return err
	}
	d.stream = d.streams[number]
	defer func() { d.stream = d.streams[0] }()
	return queue()
}

type event struct {
	*driver
	handle uintptr
}

func (d *driver) NewEvent(timed bool) (backend.Event, error) {
	e, flags := &event{driver: d}, uintptr(eventDisableTiming)
	if timed {
		flags = 0
	}
	return e, d.do(d.EventCreate, uintptr(unsafe.Pointer(&e.handle)), flags)
}

func (e *event) Since(earlier backend.Event) (time.Duration, error) {
	var millis float32
	err := e.do(e.EventElapsedTime, uintptr(unsafe.Pointer(&millis)), earlier.(*event).handle, e.handle)
	return time.Duration(float64(millis) * float64(time.Millisecond)), err
}

// Record marks a captured event as external. It would otherwise only order the capture, and the host could not wait for it.
func (e *event) Record() error {
	var flags uintptr
	if e.capturing {
		flags = eventRecordExternal
	}
	return e.do(e.EventRecordWithFlags, e.handle, e.stream, flags)
}

func (e *event) Wait() error {
	return e.inContext(func() error { return e.do(e.EventSynchronize, e.handle) })
}

func (e *event) Free() error { return e.do(e.EventDestroy, e.handle) }

// recording is an executable CUDA graph.
type recording struct {
	*driver
	handle uintptr
}

// captures keeps them apart from any wait for a whole context, which breaks a capture and can crash the driver.
var captures sync.RWMutex

// Capture is in thread-local mode, because in global mode another thread's allocation would break it.
func (d *driver) Capture(turns []sched.Turn, queue func(turn int) error) (backend.Recording, error) {
	captures.Lock()
	defer captures.Unlock()
	if err := d.do(d.StreamBeginCapture, d.stream, captureModeThreadLocal); err != nil {
		return nil, err
	}
	d.capturing = true
	queued := d.captureTurns(turns, queue)
	d.capturing = false
	var graph uintptr
	if err := d.do(d.StreamEndCapture, d.stream, uintptr(unsafe.Pointer(&graph))); err != nil {
		return nil, cmp.Or(queued, err)
	}
	defer d.GraphDestroy.call(graph)
	if queued != nil {
		return nil, queued
	}
	r := &recording{driver: d}
	if err := d.do(d.GraphInstantiateWithFlags, uintptr(unsafe.Pointer(&r.handle)), graph, 0); err != nil {
		return nil, err
	}
	return r, nil
}

// captureTurns makes a graph with branches from one stream, by saying before each turn which nodes it follows.
func (d *driver) captureTurns(turns []sched.Turn, queue func(turn int) error) (err error) {
	ends, followed := make([][]uintptr, len(turns)), make([]bool, len(turns))
	follow := func(nodes []uintptr) error {
		return d.do(d.StreamUpdateCaptureDependencies, d.stream, uintptr(unsafe.Pointer(unsafe.SliceData(nodes))),
			uintptr(len(nodes)), setCaptureDependencies)
	}
	for i, turn := range turns {
		var after []uintptr
		for _, earlier := range turn.After {
			after, followed[earlier] = append(after, ends[earlier]...), true
		}
		if err = cmp.Or(follow(after), queue(i)); err != nil {
			return err
		}
		if ends[i], err = d.lastCaptured(); err != nil {
			return err
		}
	}
	var loose []uintptr // a capture can end only after all its nodes
	for i, nodes := range ends {
		if !followed[i] {
			loose = append(loose, nodes...)
		}
	}
	return follow(loose)
}

func (d *driver) lastCaptured() ([]uintptr, error) {
	var status int32
	var nodes *uintptr
	var count uintptr
	err := d.do(d.StreamGetCaptureInfo, d.stream, uintptr(unsafe.Pointer(&status)), 0, 0,
		uintptr(unsafe.Pointer(&nodes)), uintptr(unsafe.Pointer(&count)))
	return slices.Clone(unsafe.Slice(nodes, count)), err
}

func (r *recording) Replay() error { return r.do(r.GraphLaunch, r.handle, r.stream) }
func (r *recording) Free() error   { return r.do(r.GraphExecDestroy, r.handle) }
