package cuda

import (
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/errs"
)

// driverAPI is the part of cuda.h that is used, under the names that its #defines give.
type driverAPI struct {
	Init                    function `c:"cuInit"`
	DriverGetVersion        function `c:"cuDriverGetVersion"`
	GetErrorString          function `c:"cuGetErrorString"`
	DeviceGetCount          function `c:"cuDeviceGetCount"`
	DeviceGet               function `c:"cuDeviceGet"`
	DeviceGetName           function `c:"cuDeviceGetName"`
	DeviceGetAttribute      function `c:"cuDeviceGetAttribute"`
	DevicePrimaryCtxRetain  function `c:"cuDevicePrimaryCtxRetain"`
	CtxSetCurrent           function `c:"cuCtxSetCurrent"`
	StreamCreate            function `c:"cuStreamCreate"`
	StreamWaitEvent         function `c:"cuStreamWaitEvent"`
	StreamSynchronize       function `c:"cuStreamSynchronize"`
	MemAlloc                function `c:"cuMemAlloc_v2"`
	MemFree                 function `c:"cuMemFree_v2"`
	MemPoolCreate           function `c:"cuMemPoolCreate"`
	MemPoolSetAttribute     function `c:"cuMemPoolSetAttribute"`
	MemPoolTrimTo           function `c:"cuMemPoolTrimTo"`
	MemAllocFromPoolAsync   function `c:"cuMemAllocFromPoolAsync"`
	MemFreeAsync            function `c:"cuMemFreeAsync"`
	MemGetInfo              function `c:"cuMemGetInfo_v2"`
	MemHostRegister         function `c:"cuMemHostRegister_v2"`
	MemHostUnregister       function `c:"cuMemHostUnregister"`
	MemHostGetDevicePointer function `c:"cuMemHostGetDevicePointer_v2"`
	MemcpyHtoDAsync         function `c:"cuMemcpyHtoDAsync_v2"`
	MemcpyDtoHAsync         function `c:"cuMemcpyDtoHAsync_v2"`
	MemcpyDtoDAsync         function `c:"cuMemcpyDtoDAsync_v2"`
	MemsetD8Async           function `c:"cuMemsetD8Async"`
	ModuleLoadData          function `c:"cuModuleLoadData"`
	ModuleUnload            function `c:"cuModuleUnload"`
	ModuleGetFunction       function `c:"cuModuleGetFunction"`
	FuncSetAttribute        function `c:"cuFuncSetAttribute"`
	LaunchKernelEx          function `c:"cuLaunchKernelEx"`
	EventCreate             function `c:"cuEventCreate"`
	EventRecordWithFlags    function `c:"cuEventRecordWithFlags"`
	EventSynchronize        function `c:"cuEventSynchronize"`
	EventElapsedTime        function `c:"cuEventElapsedTime"`
	EventDestroy            function `c:"cuEventDestroy_v2"`
	StreamBeginCapture      function `c:"cuStreamBeginCapture_v2"`
	// CUDA 13's header names later forms of these two, which the drivers of CUDA 12.0 to 12.2 lack.
	StreamGetCaptureInfo            function `c:"cuStreamGetCaptureInfo_v2"`
	StreamUpdateCaptureDependencies function `c:"cuStreamUpdateCaptureDependencies"`
	StreamEndCapture                function `c:"cuStreamEndCapture"`
	GraphInstantiateWithFlags       function `c:"cuGraphInstantiateWithFlags"`
	GraphLaunch                     function `c:"cuGraphLaunch"`
	GraphDestroy                    function `c:"cuGraphDestroy"`
	GraphExecDestroy                function `c:"cuGraphExecDestroy"`
}

// Constants of cuda.h.
const (
	errorOutOfMemory          = 2
	attributeCapabilityMajor  = 75
	attributeCapabilityMinor  = 76
	attributeSharedBytes      = 97
	functionSharedBytes       = 8
	attributeMemoryPools      = 115
	streamNonBlocking         = 1
	captureModeThreadLocal    = 1
	setCaptureDependencies    = 1
	eventDisableTiming        = 2
	eventRecordExternal       = 1
	hostRegisterPortable      = 1
	hostRegisterDeviceMap     = 2
	allocationTypePinned      = 1 // that is, plain device memory
	locationTypeDevice        = 1
	poolReleaseThreshold      = 4
	programmaticSerialization = 6
)

// poolProps is CUmemPoolProps.
type poolProps struct {
	allocType, _, locationType, locationID int32
	_                                      [72]byte
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block    [3]uint32
	sharedBytes    uint32
	stream         uintptr
	attributes     *launchAttribute
	attributeCount uint32
}

// launchAttribute is CUlaunchAttribute, for a value that is an int.
type launchAttribute struct {
	id, _, value int32
	_            [60]byte
}

// lastingErrors spoil the card's context until the process ends. Most come from a kernel that has crashed.
var lastingErrors = []int32{214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

// do calls a function of the driver.
//
//go:uintptrescapes
func (d *driver) do(f function, args ...uintptr) error {
	status := int32(f.call(args...))
	if status == 0 {
		return nil
	}
	var text *byte
	d.GetErrorString.call(uintptr(status), uintptr(unsafe.Pointer(&text)))
	switch {
	case status == errorOutOfMemory:
		return errs.New(errs.ErrOutOfMemory, "CUDA: %s", goString(text))
	case slices.Contains(lastingErrors, status):
		d.lost.CompareAndSwap(nil, new(errs.New(errs.ErrDevice, "CUDA error %d: %s. The GPU has lost its tensors, and cannot be "+
			"used again until the program is restarted", status, goString(text))))
		return *d.lost.Load()
	}
	return errs.New(errs.ErrDevice, "CUDA error %d: %s", status, goString(text))
}
