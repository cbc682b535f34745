//go:build cuda

package gpu

/*
#cgo LDFLAGS: -lcuda -lcublas
#include <cuda.h>
#include <cublas_v2.h>

// Everything runs in GPU 0's primary context, on its default stream. Each call makes that context current itself,
// so it does not matter which thread a goroutine is on.
static CUcontext context;
static int overlaps;

#define IN_CONTEXT(call) { CUresult status = cuCtxSetCurrent(context); return status ? status : (call); }

static CUresult gg_open(int *major, int *minor) {
	CUdevice device;
	CUresult status = cuDeviceGet(&device, 0);
	if (!status) status = cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
	if (!status) status = cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
	overlaps = *major >= 9;
	return status ? status : cuDevicePrimaryCtxRetain(&context, device);
}

static CUresult gg_alloc(CUdeviceptr *p, size_t n) IN_CONTEXT(cuMemAlloc(p, n))
static CUresult gg_free(CUdeviceptr p) IN_CONTEXT(cuMemFree(p))
static CUresult gg_memory(size_t *available, size_t *total) IN_CONTEXT(cuMemGetInfo(available, total))
static CUresult gg_zero(CUdeviceptr p, size_t n) IN_CONTEXT(cuMemsetD8Async(p, 0, n, 0))
static CUresult gg_upload(CUdeviceptr to, void *from, size_t n) IN_CONTEXT(cuMemcpyHtoD(to, from, n))
static CUresult gg_post(CUdeviceptr to, void *from, size_t n) IN_CONTEXT(cuMemcpyHtoDAsync(to, from, n, 0))
static CUresult gg_download(void *to, CUdeviceptr from, size_t n) IN_CONTEXT(cuMemcpyDtoH(to, from, n))
static CUresult gg_copy(CUdeviceptr to, CUdeviceptr from, size_t n) IN_CONTEXT(cuMemcpyDtoDAsync(to, from, n, 0))
static CUresult gg_wait(void) IN_CONTEXT(cuStreamSynchronize(0))
static CUresult gg_pin(void *p, size_t n) IN_CONTEXT(cuMemHostRegister(p, n, CU_MEMHOSTREGISTER_DEVICEMAP))
static CUresult gg_mapped(CUdeviceptr *to, void *p) IN_CONTEXT(cuMemHostGetDevicePointer(to, p, 0))
static CUresult gg_unpin(void *p) IN_CONTEXT(cuMemHostUnregister(p))
static CUresult gg_module(CUmodule *module, void *image) IN_CONTEXT(cuModuleLoadData(module, image))
static CUresult gg_function(CUfunction *f, CUmodule module) IN_CONTEXT(cuModuleGetFunction(f, module, "run"))

static CUresult gg_rows(CUdeviceptr to, size_t toPitch, CUdeviceptr from, size_t fromPitch, size_t width, size_t rows) {
	const CUDA_MEMCPY2D copy = {
		.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = from, .srcPitch = fromPitch,
		.dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = to, .dstPitch = toPitch, .WidthInBytes = width, .Height = rows,
	};
	IN_CONTEXT(cuMemcpy2DUnaligned(&copy))
}

// From compute capability 9 a kernel can start while the one before it ends: see await_predecessor.
static CUresult gg_launch(CUfunction f, unsigned blocks, unsigned threads, void *args) {
	CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
	overlap.value.programmaticStreamSerializationAllowed = 1;
	const CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, 0, 0, &overlap, overlaps};
	IN_CONTEXT(cuLaunchKernelEx(&config, f, &args, 0))
}

// cuBLAS is column-major, so it is asked for the transposed product: C' = B' A'.
static cublasStatus_t gg_gemm(int wide, int batch, int m, int n, int k, int transA, int transB,
		CUdeviceptr a, CUdeviceptr b, CUdeviceptr c) {
	static cublasHandle_t handle;
	cuCtxSetCurrent(context);
	cublasStatus_t status = handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(&handle);
	if (status) return status;
#define GEMM(f, T) { \
		const T one = 1, zero = 0; \
		return f(handle, transB, transA, n, m, k, &one, (T *)b, transB ? k : n, 1ll * k * n, \
			(T *)a, transA ? m : k, 1ll * m * k, &zero, (T *)c, n, 1ll * m * n, batch); \
	}
	if (wide) GEMM(cublasDgemmStridedBatched, double)
	GEMM(cublasSgemmStridedBatched, float)
}
*/
import "C"

import (
	"sync"
	"unsafe"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/upstream"
)

// address is a place in device memory.
type address uint64

// function is a loaded kernel.
type function = C.CUfunction

func check(status C.CUresult) error {
	if status == C.CUDA_SUCCESS {
		return nil
	}
	var text *C.char
	C.cuGetErrorString(status, &text)
	if status == C.CUDA_ERROR_OUT_OF_MEMORY {
		return errs.New(errs.ErrOutOfMemory, "CUDA: %s", C.GoString(text))
	}
	return errs.New(errs.ErrDevice, "CUDA error %d: %s", int(status), C.GoString(text))
}

// open must succeed before any other call. It returns the device's compute capability.
var open = sync.OnceValues(func() (int, error) {
	var major, minor C.int
	err := check(C.gg_open(&major, &minor))
	return int(10*major + minor), err
})

// Memory returns the free and total bytes of device memory.
func Memory() (free, total int, err error) {
	var available, all C.size_t
	if _, err = open(); err == nil {
		err = check(C.gg_memory(&available, &all))
	}
	return int(available), int(all), err
}

func deviceAlloc(n int) (address, error) {
	var p C.CUdeviceptr
	err := check(C.gg_alloc(&p, C.size_t(n)))
	return address(p), err
}

func first(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

func (p address) free() error      { return check(C.gg_free(C.CUdeviceptr(p))) }
func (p address) zero(n int) error { return check(C.gg_zero(C.CUdeviceptr(p), C.size_t(n))) }

func (p address) copyFrom(from address, n int) error {
	return check(C.gg_copy(C.CUdeviceptr(p), C.CUdeviceptr(from), C.size_t(n)))
}

func copyRows(to address, toPitch int, from address, fromPitch, width, rows int) error {
	return check(C.gg_rows(C.CUdeviceptr(to), C.size_t(toPitch), C.CUdeviceptr(from), C.size_t(fromPitch),
		C.size_t(width), C.size_t(rows)))
}

// smallUploads holds pageable buffers. The driver takes a small one's bytes at once, without waiting for the device.
var smallUploads = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// upload returns when data may be changed again.
func (p address) upload(data []byte) error {
	small := smallUploads.Get().(*[32 << 10]byte)
	defer smallUploads.Put(small)
	if len(data) > len(small) {
		return check(C.gg_upload(C.CUdeviceptr(p), first(data), C.size_t(len(data))))
	}
	return check(C.gg_post(C.CUdeviceptr(p), first(small[:]), C.size_t(copy(small[:], data))))
}

// download waits for all earlier work.
func (p address) download(data []byte) error {
	return check(C.gg_download(first(data), C.CUdeviceptr(p), C.size_t(len(data))))
}

// Wait returns when the device has done all queued work.
func Wait() error {
	if _, err := open(); err != nil {
		return err
	}
	return check(C.gg_wait())
}

func pin(p unsafe.Pointer, n int) error { return check(C.gg_pin(p, C.size_t(n))) }
func unpin(p unsafe.Pointer) error      { return check(C.gg_unpin(p)) }

// mapped returns the address at which kernels reach pinned host memory.
func mapped(data []byte) (address, error) {
	var p C.CUdeviceptr
	err := check(C.gg_mapped(&p, first(data)))
	return address(p), err
}

func load(image []byte) (function, error) {
	var module C.CUmodule
	if err := check(C.gg_module(&module, first(image))); err != nil {
		return nil, err
	}
	var f C.CUfunction
	err := check(C.gg_function(&f, module))
	return f, err
}

// launch goes straight to the driver. Gorgonia's queue of calls races once it nears 64 of them.
func launch(f function, blocks, threads int, args []uint64) error {
	return check(C.gg_launch(f, C.uint(blocks), C.uint(threads), unsafe.Pointer(&args[0])))
}

var blas sync.Mutex

func gemm(t dtype.Type, g upstream.Gemm, a, b, c address) error {
	flag := func(set bool) C.int {
		if set {
			return 1
		}
		return 0
	}
	blas.Lock()
	defer blas.Unlock()
	status := C.gg_gemm(flag(t == dtype.Float64), C.int(g.Batch), C.int(g.M), C.int(g.N), C.int(g.K),
		flag(g.TransA), flag(g.TransB), C.CUdeviceptr(a), C.CUdeviceptr(b), C.CUdeviceptr(c))
	if status != C.CUBLAS_STATUS_SUCCESS {
		return errs.New(errs.ErrDevice, "cuBLAS: %s", C.GoString(C.cublasGetStatusString(status)))
	}
	return nil
}
