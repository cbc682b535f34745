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
	Create              function `c:"cublasCreate_v2"`
	SetStream           function `c:"cublasSetStream_v2"`
	SetWorkspace        function `c:"cublasSetWorkspace_v2"`
	GetStatusString     function `c:"cublasGetStatusString"`
	SgemmStridedBatched function `c:"cublasSgemmStridedBatched"`
	DgemmStridedBatched function `c:"cublasDgemmStridedBatched"`
}

const (
	cublasAllocFailed = 3
	// workspaceBytes is what NVIDIA recommends for the largest cards. Without its own, cuBLAS would allocate in a capture.
	workspaceBytes = 32 << 20
)

// blas is a cuBLAS handle on the driver's stream, in the default math mode, which does not use TF32.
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
	d.compiling.Lock()
	defer d.compiling.Unlock()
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
	prim.Gemm
	op        *prim.MatMul
	gemm      function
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
	if op.Out.Type == dtype.Float64 {
		return &matMulKernel{b, g, op, b.DgemmStridedBatched, unsafe.Pointer(new(1.0)), unsafe.Pointer(new(0.0))}, nil
	}
	return &matMulKernel{b, g, op, b.SgemmStridedBatched, unsafe.Pointer(new(float32(1))), unsafe.Pointer(new(float32(0)))}, nil
}

// Scratch has room for a product that is cut along its depth.
func (k *matMulKernel) Scratch() int { return min(workspaceBytes, max(1<<20, 64*k.op.Out.Bytes())) }

// Launch asks for the transposed product, Cᵀ = BᵀAᵀ, because cuBLAS is column-major.
func (k *matMulKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	if err := k.do(k.SetWorkspace, k.handle, uintptr(scratch), uintptr(k.Scratch())); err != nil {
		return err
	}
	transA, pitchA := operation(k.TransA, k.M, k.K)
	transB, pitchB := operation(k.TransB, k.K, k.N)
	return k.do(k.gemm, k.handle, transB, transA, uintptr(k.N), uintptr(k.M), uintptr(k.K), uintptr(k.one),
		uintptr(buffers[k.op.B.Buffer]), pitchB, uintptr(k.K*k.N), uintptr(buffers[k.op.A.Buffer]), pitchA, uintptr(k.M*k.K),
		uintptr(k.zero), uintptr(buffers[k.op.Out.Buffer]), uintptr(k.N), uintptr(k.M*k.N), uintptr(k.Batch))
}

// operation returns the cublasOperation_t and the leading dimension of a (rows, cols) operand.
func operation(transposed bool, rows, cols int) (op, pitch uintptr) {
	if transposed {
		return 1, uintptr(rows)
	}
	return 0, uintptr(cols)
}
