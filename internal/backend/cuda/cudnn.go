package cuda

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/memo"
)

// cudnnAPI is the part of cudnn_graph.h that is used.
type cudnnAPI struct {
	Create            function `c:"cudnnCreate"`
	SetStream         function `c:"cudnnSetStream"`
	GetErrorString    function `c:"cudnnGetErrorString"`
	CreateDescriptor  function `c:"cudnnBackendCreateDescriptor"`
	DestroyDescriptor function `c:"cudnnBackendDestroyDescriptor"`
	SetAttribute      function `c:"cudnnBackendSetAttribute"`
	GetAttribute      function `c:"cudnnBackendGetAttribute"`
	Finalize          function `c:"cudnnBackendFinalize"`
	Execute           function `c:"cudnnBackendExecute"`
}

const cudnn8AllocFailed, cudnnHostAllocFailed, cudnnDeviceAllocFailed = 2, 4003, 4004

// The types of attributes.
const (
	handleType, dataType, int64Type, floatType, doubleType, pointerType = 0, 1, 3, 4, 5, 6
	convModeType, heuristicModeType, numericalNoteType, descriptorType  = 7, 8, 11, 15
	behaviorNoteType                                                    = 19
)

// dnn has a handle for each of the driver's streams, and one for planning, which any goroutine may do meanwhile.
type dnn struct {
	*cudnnAPI
	stream  *uintptr // the driver's
	handles map[uintptr]uintptr
	planner uintptr
	// planning guards the planner and the plans.
	planning sync.Mutex
	plans    memo.Memo[string, *convPlan]
}

// handle returns the one for the driver's present stream. The first launch there makes it, and is never captured.
func (n *dnn) handle() (handle uintptr, err error) {
	if handle = n.handles[*n.stream]; handle != 0 {
		return handle, nil
	}
	if err = n.do(n.Create, uintptr(unsafe.Pointer(&handle))); err == nil {
		n.handles[*n.stream], err = handle, n.do(n.SetStream, handle, *n.stream)
	}
	return handle, err
}

//go:uintptrescapes
func (n *dnn) do(f function, args ...uintptr) error {
	status, kind := int32(f.call(args...)), errs.ErrDevice
	switch status {
	case 0:
		return nil
	case cudnn8AllocFailed, cudnnHostAllocFailed, cudnnDeviceAllocFailed:
		kind = errs.ErrOutOfMemory
	}
	return errs.New(kind, "cuDNN: %s", returnedString(n.GetErrorString.call(uintptr(status))))
}

func (d *driver) loadDNN() (*dnn, error) {
	d.startingDNN.Lock()
	defer d.startingDNN.Unlock()
	if d.dnn != nil {
		return d.dnn, nil
	}
	n := &dnn{cudnnAPI: d.cudnn(), stream: &d.stream, handles: map[uintptr]uintptr{}, plans: memo.New[string, *convPlan](mostPlans)}
	err := d.inContext(func() error { return n.do(n.Create, uintptr(unsafe.Pointer(&n.planner))) })
	if err == nil {
		d.dnn = n
	}
	return d.dnn, err
}

// attribute is one of a descriptor's, which has some values of a type.
type attribute struct {
	name, kind, count uintptr
	values            unsafe.Pointer
}

func attributeOf[T any](name, kind uintptr, values ...T) attribute {
	return attribute{name, kind, uintptr(len(values)), unsafe.Pointer(&values[0])}
}

// descriptors makes some that are destroyed together. After a failure it makes no more.
type descriptors struct {
	*dnn
	made []uintptr
	err  error
}

func (d *descriptors) empty(kind uintptr) (made uintptr) {
	if d.err == nil {
		if d.err = d.do(d.CreateDescriptor, kind, uintptr(unsafe.Pointer(&made))); d.err == nil {
			d.made = append(d.made, made)
		}
	}
	return made
}

func (d *descriptors) describe(kind uintptr, attributes ...attribute) uintptr {
	made := d.empty(kind)
	for i := 0; i < len(attributes) && d.err == nil; i++ {
		a := &attributes[i]
		d.err = d.do(d.SetAttribute, made, a.name, a.kind, a.count, uintptr(a.values))
	}
	if d.err == nil {
		d.err = d.do(d.Finalize, made)
	}
	return made
}

// read fills the room with an attribute's values, and returns those.
func read[T any](d *descriptors, of, name, kind uintptr, room ...T) []T {
	var count int64
	if d.err == nil {
		d.err = d.do(d.GetAttribute, of, name, kind, uintptr(len(room)), uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&room[0])))
	}
	return room[:min(int(count), len(room))]
}

func (d *descriptors) destroy() {
	for _, made := range slices.Backward(d.made) {
		d.DestroyDescriptor.call(made)
	}
}
