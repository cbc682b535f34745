package cuda

import (
	"errors"
	"runtime"
	"slices"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/structure"
)

// Constants of cudnn_graph.h: each kind of descriptor, and then its attributes.
const (
	convKind, convSumType, convMode, convDilation, convStride, convAfter, convBefore, convAxes = 1, 100, 101, 102, 103, 104, 105, 106
	engineKind, engineNumericalNotes, engineBehaviorNotes                                      = 2, 1303, 1305
	configKind, configEngine                                                                   = 3, 300
	heuristicKind, heuristicMode, heuristicGraph, heuristicResults                             = 4, 200, 201, 202
	planKind, planHandle, planConfig, planWorkspace                                            = 5, 400, 401, 402
	graphKind, graphHandle, graphOperations                                                    = 15, 800, 801
	packKind, packIDs, packAddresses, packWorkspace                                            = 16, 1000, 1001, 1003
	tensorKind, tensorAlignment, tensorType, tensorSizes, tensorStrides, tensorID              = 17, 900, 901, 902, 903, 906

	crossCorrelation                                                         = 1
	learnedHeuristic, fallbackHeuristic                                      = 1, 2
	tensorCoreNote, narrowsInputsNote, narrowsSumsNote, nondeterministicNote = 0, 1, 2, 4
	compilesNote                                                             = 0
)

var cudnnTypes = [dtype.Count]int32{dtype.Float32: 0, dtype.Float64: 1, dtype.Float16: 2, dtype.BFloat16: 9}

// convCall is one of the three routines as an operation of cuDNN.
type convCall struct {
	prim.Conv
	kind uintptr
	// first is the attribute for α. Those for β, the convolution and the three tensors follow it.
	first uintptr
	// views are those tensors.
	views [3]prim.View
}

func convOf(c *prim.Call) (convCall, bool) {
	switch r := c.Routine.(type) {
	case prim.Conv:
		return convCall{r, 10, 700, [3]prim.View{c.In[1], c.In[0], c.Out[0]}}, true
	case prim.ConvImages:
		return convCall{prim.Conv(r), 12, 706, [3]prim.View{c.In[1], c.Out[0], c.In[0]}}, true
	case prim.ConvFilters:
		return convCall{prim.Conv(r), 11, 712, [3]prim.View{c.Out[0], c.In[0], c.In[1]}}, true
	}
	return convCall{}, false
}

// convPlan serves every call of one shape and layout.
type convPlan struct {
	plan      uintptr
	workspace int
}

const mostPlans = 1024

// planConv returns nil if cuDNN has no engine for a convolution that is deterministic, and as exact as was asked.
func (d *driver) planConv(call *prim.Call) (plan *convPlan, err error) {
	n, err := d.loadDNN()
	if err != nil {
		return nil, err
	}
	c, _ := convOf(call)
	for i := range c.views {
		c.views[i].Buffer, c.views[i].Offset = 0, 0
	}
	key := string(structure.Append(nil, c))
	n.planning.Lock()
	defer n.planning.Unlock()
	if plan, known := n.plans.Cache.Get(key); known {
		return plan, nil
	}
	// cuDNN's heuristic makes captures. A broken one changes its guess, and fails this thread's next convolution.
	captures.Lock()
	defer captures.Unlock()
	err = d.inContext(func() (err error) { plan, err = n.choose(&c); return err })
	if err == nil {
		n.plans.Add(key, plan)
	}
	return plan, err
}

// choose takes cuDNN's first guess that will do. Timing the engines would make two runs of a program differ.
func (n *dnn) choose(c *convCall) (*convPlan, error) {
	const mostGuesses = 32
	shared := &descriptors{dnn: n}
	graph := shared.describe(graphKind, attributeOf(graphHandle, handleType, n.planner), attributeOf(graphOperations, descriptorType, c.operation(shared)))
	for _, mode := range []int32{learnedHeuristic, fallbackHeuristic} {
		guesses := shared.describe(heuristicKind, attributeOf(heuristicGraph, descriptorType, graph), attributeOf(heuristicMode, heuristicModeType, mode))
		configs := make([]uintptr, mostGuesses)
		for i := range configs {
			configs[i] = shared.empty(configKind)
		}
		if plan := c.best(shared, read(shared, guesses, heuristicResults, descriptorType, configs...)); plan != nil {
			runtime.AddCleanup(plan, (*descriptors).destroy, shared)
			return plan, nil
		}
	}
	if shared.destroy(); errors.Is(shared.err, errs.ErrOutOfMemory) {
		return nil, shared.err
	}
	return nil, nil
}

func (c *convCall) operation(d *descriptors) uintptr {
	t, pair := c.views[0].Type, func(n [2]int) []int64 { return []int64{int64(n[0]), int64(n[1])} }
	conv := d.describe(convKind, attributeOf(convSumType, dataType, cudnnTypes[t.Work()]), attributeOf(convMode, convModeType, int32(crossCorrelation)),
		attributeOf(convAxes, int64Type, int64(2)), attributeOf(convDilation, int64Type, pair(c.Dilation)...), attributeOf(convStride, int64Type, pair(c.Stride)...),
		attributeOf(convBefore, int64Type, pair(c.Pad)...), attributeOf(convAfter, int64Type, pair(c.Pad)...))
	attributes := []attribute{attributeOf(c.first, floatType, float32(1)), attributeOf(c.first+1, floatType, float32(0))}
	if t == dtype.Float64 {
		attributes = []attribute{attributeOf(c.first, doubleType, 1.0), attributeOf(c.first+1, doubleType, 0.0)}
	}
	order := prim.InOrder(4)
	if slices.ContainsFunc(c.views[:], prim.View.ChannelsLast) {
		order = prim.ChannelsLast
	}
	for i, v := range c.views {
		attributes = append(attributes, attributeOf(c.first+3+uintptr(i), descriptorType, describeTensor(d, v, order, i)))
	}
	return d.describe(c.kind, append(attributes, attributeOf(c.first+2, descriptorType, conv))...)
}

// describeTensor gives an axis of size 1 the stride of its place too, by which cuDNN tells the layout.
func describeTensor(d *descriptors, v prim.View, order []int, id int) uintptr {
	sizes, strides, step := make([]int64, 4), make([]int64, 4), int64(1)
	for _, axis := range slices.Backward(order) {
		sizes[axis], strides[axis], step = int64(v.Shape[axis]), step, step*int64(v.Shape[axis])
	}
	return d.describe(tensorKind, attributeOf(tensorType, dataType, cudnnTypes[v.Type]), attributeOf(tensorSizes, int64Type, sizes...),
		attributeOf(tensorStrides, int64Type, strides...), attributeOf(tensorID, int64Type, int64(id)), attributeOf(tensorAlignment, int64Type, int64(32)))
}

// best returns the plan of the first engine that will do, or nil.
func (c *convCall) best(shared *descriptors, configs []uintptr) *convPlan {
	const mostNotes = 16
	for _, config := range configs {
		d := &descriptors{dnn: shared.dnn}
		engine := d.empty(engineKind)
		read(d, config, configEngine, descriptorType, engine)
		notes := read(d, engine, engineNumericalNotes, numericalNoteType, make([]int32, mostNotes)...)
		compiles := slices.Contains(read(d, engine, engineBehaviorNotes, behaviorNoteType, make([]int32, mostNotes)...), compilesNote)
		shared.made = append(shared.made, d.made...)
		if d.err != nil || compiles || slices.ContainsFunc(notes, c.refuses) {
			continue
		}
		if plan := c.try(shared, config); plan != nil {
			return plan
		}
	}
	return nil
}

// try returns an engine's plan, or nil if it has none or needs too large a workspace.
func (c *convCall) try(shared *descriptors, config uintptr) *convPlan {
	const anyWorkspace, timesOperands = 256 << 20, 3
	d := &descriptors{dnn: shared.dnn}
	plan := d.describe(planKind, attributeOf(planHandle, handleType, d.planner), attributeOf(planConfig, descriptorType, config))
	workspace := read(d, plan, planWorkspace, int64Type, int64(0))
	if len(workspace) == 0 || int(workspace[0]) > max(anyWorkspace, timesOperands*(c.views[0].Bytes()+c.views[1].Bytes()+c.views[2].Bytes())) {
		d.destroy()
		return nil
	}
	shared.made = append(shared.made, d.made...)
	return &convPlan{plan, int(workspace[0])}
}

func (c *convCall) isExact() bool {
	return c.Precision == prim.Exact && c.views[0].Type == dtype.Float32
}

func (c *convCall) refuses(note int32) bool {
	return note == nondeterministicNote || note == narrowsInputsNote || note == narrowsSumsNote || note == tensorCoreNote && c.isExact()
}

type convKernel struct {
	*dnn
	*convPlan
	views [3]prim.View
}

func (d *driver) compileConv(call *prim.Call) (backend.Kernel, error) {
	c, convolves := convOf(call)
	if !convolves || d.cudnn() == nil {
		return nil, errs.New(errs.ErrDevice, "this GPU cannot run %s", call.Work())
	}
	plan, err := d.planConv(call)
	if plan == nil && err == nil {
		err = errs.New(errs.ErrDevice, "cuDNN no longer has an engine for %s", call.Work())
	}
	return &convKernel{d.dnn, plan, c.views}, err
}

func (k *convKernel) Scratch() int { return k.workspace }

func (k *convKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	defer runtime.KeepAlive(k)
	handle, err := k.handle()
	d, at := &descriptors{dnn: k.dnn, err: err}, func(i int) uint64 { return addressOf(&k.views[i], buffers) }
	defer d.destroy()
	pack := d.describe(packKind, attributeOf[int64](packIDs, int64Type, 0, 1, 2), attributeOf(packAddresses, pointerType, at(0), at(1), at(2)),
		attributeOf(packWorkspace, pointerType, scratch))
	if d.err != nil {
		return d.err
	}
	return k.do(k.Execute, handle, k.plan, pack)
}
