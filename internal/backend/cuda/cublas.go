package cuda

import (
	"math"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// cublasAPI is the part of cublas_api.h that is used.
type cublasAPI struct {
	Create          function `c:"cublasCreate_v2"`
	SetStream       function `c:"cublasSetStream_v2"`
	SetWorkspace    function `c:"cublasSetWorkspace_v2"`
	GetStatusString function `c:"cublasGetStatusString"`
	Gemm            function `c:"cublasGemmStridedBatchedEx"`
}

const (
	cublasAllocFailed                 = 3
	compute32, compute64, computeTF32 = 68, 70, 77
	defaultAlgorithm                  = math.MaxUint32 // -1
	// workspaceBytes is what NVIDIA recommends for the largest cards. Without its own, cuBLAS would allocate in a capture.
	workspaceBytes = 32 << 20
)

// blas is a cuBLAS handle on the driver's stream.
type blas struct {
	*cublasAPI
	handle uintptr
}

//go:uintptrescapes
func (b *blas) do(f function, args ...uintptr) error {
	status, kind := int32(f.call(args...)), errs.ErrDevice
	switch status {
	case 0:
		return nil
	case cublasAllocFailed:
		kind = errs.ErrOutOfMemory
	}
	return errs.New(kind, "cuBLAS: %s", returnedString(b.GetStatusString.call(uintptr(status))))
}

func (d *driver) loadBLAS() (*blas, error) {
	d.startingBLAS.Lock()
	defer d.startingBLAS.Unlock()
	if d.blas != nil {
		return d.blas, nil
	}
	api, err := load(cublasLibrary, d.majors, bind[cublasAPI])
	if err != nil {
		return nil, err
	}
	b := &blas{cublasAPI: api}
	if err = d.inContext(func() error { return d.startBLAS(b) }); err == nil {
		d.blas = b
	}
	return d.blas, err
}

func (d *driver) startBLAS(b *blas) error {
	if err := b.do(b.Create, uintptr(unsafe.Pointer(&b.handle))); err != nil {
		return err
	}
	return b.do(b.SetStream, b.handle, d.stream)
}

type matMulKernel struct {
	*blas
	sizes     prim.Gemm
	op        *prim.MatMul
	compute   uintptr
	one, zero unsafe.Pointer
}

func (d *driver) compileMatMul(op *prim.MatMul) (backend.Kernel, error) {
	g, ok := op.AsGemm()
	if !ok || max(g.Batch, g.M, g.N, g.K) > math.MaxInt32 {
		return nil, errs.New(errs.ErrShape, "cuBLAS cannot run %v: each size must be below 2^31", op)
	}
	b, err := d.loadBLAS()
	if err != nil {
		return nil, err
	}
	k := &matMulKernel{blas: b, sizes: g, op: op, compute: compute32}
	if k.one, k.zero = factors(op.Out.Type); op.Out.Type == dtype.Float64 {
		k.compute = compute64
	} else if op.Precision != prim.Exact && op.A.Type == dtype.Float32 {
		k.compute = computeTF32
	}
	return k, nil
}

// factors returns the α and β that make a library store its result as it is.
func factors(t dtype.Type) (one, zero unsafe.Pointer) {
	if t == dtype.Float64 {
		return unsafe.Pointer(new(1.0)), unsafe.Pointer(new(0.0))
	}
	return unsafe.Pointer(new(float32(1))), unsafe.Pointer(new(float32(0)))
}

// dataTypes has the values of cudaDataType.
var dataTypes = [dtype.Count]uintptr{dtype.Float32: 0, dtype.Float64: 1, dtype.BFloat16: 14}

// Scratch has room for a product that is cut along its depth.
func (k *matMulKernel) Scratch() int { return min(workspaceBytes, max(1<<20, 64*k.op.Out.Bytes())) }

// Launch asks for the transposed product, Cᵀ = BᵀAᵀ, because cuBLAS is column-major.
func (k *matMulKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	if err := k.do(k.SetWorkspace, k.handle, uintptr(scratch), uintptr(k.Scratch())); err != nil {
		return err
	}
	g, a, b, c := &k.sizes, &k.op.A, &k.op.B, &k.op.Out
	transA, pitchA := operation(g.TransA, g.M, g.K)
	transB, pitchB := operation(g.TransB, g.K, g.N)
	return k.do(k.Gemm, k.handle, transB, transA, uintptr(g.N), uintptr(g.M), uintptr(g.K), uintptr(k.one),
		uintptr(addressOf(b, buffers)), dataTypes[b.Type], pitchB, uintptr(g.K*g.N),
		uintptr(addressOf(a, buffers)), dataTypes[a.Type], pitchA, uintptr(g.M*g.K), uintptr(k.zero),
		uintptr(addressOf(c, buffers)), dataTypes[c.Type], uintptr(g.N), uintptr(g.M*g.N), uintptr(g.Batch), k.compute, defaultAlgorithm)
}

// operation returns the cublasOperation_t and the leading dimension of a (rows, cols) operand.
func operation(transposed bool, rows, cols int) (op, pitch uintptr) {
	if transposed {
		return 1, uintptr(rows)
	}
	return 0, uintptr(cols)
}
