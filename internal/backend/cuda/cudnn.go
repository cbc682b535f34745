package cuda

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// cudnnAPI is the part of cudnn_cnn.h and cudnn_ops.h that is used.
type cudnnAPI struct {
	Create           function `c:"cudnnCreate"`
	SetStream        function `c:"cudnnSetStream"`
	GetErrorString   function `c:"cudnnGetErrorString"`
	CreateTensor     function `c:"cudnnCreateTensorDescriptor"`
	SetTensor        function `c:"cudnnSetTensor4dDescriptor"`
	DestroyTensor    function `c:"cudnnDestroyTensorDescriptor"`
	CreateFilter     function `c:"cudnnCreateFilterDescriptor"`
	SetFilter        function `c:"cudnnSetFilter4dDescriptor"`
	DestroyFilter    function `c:"cudnnDestroyFilterDescriptor"`
	CreateConv       function `c:"cudnnCreateConvolutionDescriptor"`
	SetConv          function `c:"cudnnSetConvolution2dDescriptor"`
	SetMathType      function `c:"cudnnSetConvolutionMathType"`
	DestroyConv      function `c:"cudnnDestroyConvolutionDescriptor"`
	RankForward      function `c:"cudnnGetConvolutionForwardAlgorithm_v7"`
	RankData         function `c:"cudnnGetConvolutionBackwardDataAlgorithm_v7"`
	RankFilter       function `c:"cudnnGetConvolutionBackwardFilterAlgorithm_v7"`
	ForwardWorkspace function `c:"cudnnGetConvolutionForwardWorkspaceSize"`
	DataWorkspace    function `c:"cudnnGetConvolutionBackwardDataWorkspaceSize"`
	FilterWorkspace  function `c:"cudnnGetConvolutionBackwardFilterWorkspaceSize"`
	Forward          function `c:"cudnnConvolutionForward"`
	BackwardData     function `c:"cudnnConvolutionBackwardData"`
	BackwardFilter   function `c:"cudnnConvolutionBackwardFilter"`
}

// Constants of cuDNN's headers.
const (
	cudnnFloat, cudnnDouble = 0, 1
	cudnnNCHW               = 0
	cudnnCrossCorrelation   = 1
	cudnnDefaultMath        = 0 // which allows TF32
	cudnnFMAMath            = 3
	cudnnDeterministic      = 1

	cudnn8AllocFailed, cudnnHostAllocFailed, cudnnDeviceAllocFailed = 2, 4003, 4004
)

const mostConvWorkspace = 256 << 20

// ranked is cudnnConvolutionFwdAlgoPerf_t, and its twins for the gradients.
type ranked struct {
	algorithm, status int32
	_                 float32
	_                 uintptr
	determinism       int32
	_                 [4]int32
}

// dnn has a handle for each of the driver's streams, and one for planning, which any goroutine may do meanwhile.
type dnn struct {
	*cudnnAPI
	stream   *uintptr // the driver's
	handles  map[uintptr]uintptr
	planner  uintptr
	planning sync.Mutex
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
	n := &dnn{cudnnAPI: d.cudnn(), stream: &d.stream, handles: map[uintptr]uintptr{}}
	err := d.inContext(func() error { return n.do(n.Create, uintptr(unsafe.Pointer(&n.planner))) })
	if err == nil {
		d.dnn = n
	}
	return d.dnn, err
}

// convKernel is one of cuDNN's three calls, all of which take two operands and give a result.
type convKernel struct {
	*dnn
	rank, workspace, run function
	views                [3]prim.View
	filters              int // which of the views they are
	descriptors          [4]uintptr
	algorithm, scratch   uintptr
	one, zero            unsafe.Pointer
}

func (d *driver) compileConv(op *prim.Call, conv prim.Conv) (backend.Kernel, error) {
	n, err := d.loadDNN()
	if err != nil {
		return nil, err
	}
	k := &convKernel{dnn: n, views: [3]prim.View{op.In[0], op.In[1], op.Out[0]}}
	switch op.Routine.(type) {
	case prim.Conv:
		k.rank, k.workspace, k.run, k.filters = n.RankForward, n.ForwardWorkspace, n.Forward, 1
	case prim.ConvImages:
		k.rank, k.workspace, k.run, k.filters = n.RankData, n.DataWorkspace, n.BackwardData, 0
		k.views[0], k.views[1] = op.In[1], op.In[0]
	default:
		k.rank, k.workspace, k.run, k.filters = n.RankFilter, n.FilterWorkspace, n.BackwardFilter, 2
	}
	if slices.ContainsFunc(k.views[:], func(v prim.View) bool { return v.Count() > math.MaxInt32 }) {
		return nil, errs.New(errs.ErrShape, "cuDNN cannot run %s: each tensor must have fewer than 2^31 elements", op.Work())
	}
	k.one, k.zero = factors(op.Out[0].Type)
	return k, d.inContext(func() error { return cmp.Or(k.describe(conv), k.chooseAlgorithm()) })
}

func (k *convKernel) describe(c prim.Conv) (err error) {
	t, mode, n := uintptr(cudnnFloat), uintptr(cudnnFMAMath), k.dnn
	if k.views[0].Type == dtype.Float64 {
		t, mode = cudnnDouble, cudnnDefaultMath
	} else if c.Precision != prim.Exact {
		mode = cudnnDefaultMath
	}
	create := func(i int, create, destroy function) uintptr {
		err = cmp.Or(err, k.do(create, uintptr(unsafe.Pointer(&k.descriptors[i]))))
		destroyWith(k, destroy, k.descriptors[i])
		return k.descriptors[i]
	}
	for i, v := range k.views {
		sizes := []uintptr{uintptr(v.Shape[0]), uintptr(v.Shape[1]), uintptr(v.Shape[2]), uintptr(v.Shape[3])}
		set, args := n.SetTensor, []uintptr{0, cudnnNCHW, t}
		if i == k.filters {
			set, args = n.SetFilter, []uintptr{create(i, n.CreateFilter, n.DestroyFilter), t, cudnnNCHW}
		} else {
			args[0] = create(i, n.CreateTensor, n.DestroyTensor)
		}
		err = cmp.Or(err, k.do(set, append(args, sizes...)...))
	}
	conv := create(3, n.CreateConv, n.DestroyConv)
	return cmp.Or(err, k.do(k.SetConv, conv, uintptr(c.Pad[0]), uintptr(c.Pad[1]), uintptr(c.Stride[0]), uintptr(c.Stride[1]),
		uintptr(c.Dilation[0]), uintptr(c.Dilation[1]), cudnnCrossCorrelation, t), k.do(k.SetMathType, conv, mode))
}

// chooseAlgorithm takes cuDNN's first guess among those that are deterministic. Timing them would make two runs of a
// program differ.
func (k *convKernel) chooseAlgorithm() error {
	k.planning.Lock()
	defer k.planning.Unlock()
	var guesses [16]ranked
	var count int32
	d := &k.descriptors
	if err := k.do(k.rank, k.planner, d[0], d[1], d[3], d[2], uintptr(len(guesses)),
		uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&guesses))); err != nil {
		return err
	}
	for _, guess := range guesses[:count] {
		if k.algorithm = uintptr(guess.algorithm); guess.status == 0 && guess.determinism == cudnnDeterministic &&
			k.do(k.workspace, k.planner, d[0], d[1], d[3], d[2], k.algorithm, uintptr(unsafe.Pointer(&k.scratch))) == nil &&
			k.scratch <= mostConvWorkspace {
			return nil
		}
	}
	return errs.New(errs.ErrDevice, "cuDNN has no algorithm for this convolution that is deterministic: set GORGEMS_CUDNN=off")
}

func (k *convKernel) Scratch() int { return int(k.scratch) }

func (k *convKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	defer runtime.KeepAlive(k)
	handle, err := k.handle()
	if err != nil {
		return err
	}
	d, at := &k.descriptors, func(i int) uintptr { return uintptr(addressOf(&k.views[i], buffers)) }
	return k.do(k.run, handle, uintptr(k.one), d[0], at(0), d[1], at(1), d[3], k.algorithm, uintptr(scratch), k.scratch,
		uintptr(k.zero), d[2], at(2))
}
