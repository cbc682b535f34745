package cuda

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"unsafe"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
)

// cublasAPI is the part of cublasLt.h that is used.
type cublasAPI struct {
	Create            function `c:"cublasLtCreate"`
	CUDAVersion       function `c:"cublasLtGetCudartVersion"`
	GetCapability     function `c:"cublasLtMatmulAlgoCapGetAttribute"`
	GetStatusString   function `c:"cublasLtGetStatusString"`
	CreateProduct     function `c:"cublasLtMatmulDescCreate"`
	SetProduct        function `c:"cublasLtMatmulDescSetAttribute"`
	DestroyProduct    function `c:"cublasLtMatmulDescDestroy"`
	CreateLayout      function `c:"cublasLtMatrixLayoutCreate"`
	SetLayout         function `c:"cublasLtMatrixLayoutSetAttribute"`
	DestroyLayout     function `c:"cublasLtMatrixLayoutDestroy"`
	CreatePreference  function `c:"cublasLtMatmulPreferenceCreate"`
	SetPreference     function `c:"cublasLtMatmulPreferenceSetAttribute"`
	DestroyPreference function `c:"cublasLtMatmulPreferenceDestroy"`
	Guess             function `c:"cublasLtMatmulAlgoGetHeuristic"`
	Check             function `c:"cublasLtMatmulAlgoCheck"`
	Matmul            function `c:"cublasLtMatmul"`
}

// Constants of cuBLAS's headers.
const (
	cublasAllocFailed, cublasArchMismatch, cublasNotSupported = 3, 8, 15
	resultApartFromAddend                                     = 4
	compute32, compute64, computeTF32                         = 68, 70, 77
	firstTransposed, secondTransposed                         = 3, 4
	productEpilogue, productBias                              = 7, 8
	plainEpilogue, biasEpilogue                               = 1, 4
	layoutBatches, layoutBatchStride                          = 5, 6
	preferredWorkspace, preferredSums, sumInWorkspace         = 1, 3, 2
)

// anyAlignedAddress stands for that of a bias until a launch knows it.
const anyAlignedAddress = 256

// workspaceBytes is what NVIDIA recommends for the largest cards.
const workspaceBytes = 32 << 20

// dataTypes has the values of cudaDataType.
var dataTypes = [dtype.Count]uintptr{dtype.Float32: 0, dtype.Float64: 1, dtype.Float16: 2, dtype.BFloat16: 14}

// errUnsupported is the one refusal after which our own kernels take over. Any other is a failure.
var errUnsupported = errs.New(errs.ErrDevice, "cuBLAS: the product is not supported")

// blas is a cuBLASLt handle, which any goroutine may use.
type blas struct {
	*cublasAPI
	handle uintptr
	// stream is the driver's.
	stream *uintptr
}

//go:uintptrescapes
func (b *blas) do(f function, args ...uintptr) error {
	status, kind := int32(f.call(args...)), errs.ErrDevice
	switch status {
	case 0:
		return nil
	case cublasNotSupported, cublasArchMismatch:
		return errUnsupported
	case cublasAllocFailed:
		kind = errs.ErrOutOfMemory
	}
	return errs.New(kind, "cuBLAS: %s", returnedString(b.GetStatusString.call(uintptr(status))))
}

func setAttribute[T int32 | uint64](b *blas, set function, descriptor, attribute uintptr, value T) error {
	return b.do(set, descriptor, attribute, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value))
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
	// On these cards its products can be wrong while another kernel uses tensor memory: NVIDIA's issue 5807900.
	version, generation := api.CUDAVersion.call(), d.capability/10
	d.serial.Store((generation == 10 || generation == 11) && version >= 12080 && version < 13020)
	b := &blas{cublasAPI: api, stream: &d.stream}
	if err = d.inContext(func() error { return b.do(b.Create, uintptr(unsafe.Pointer(&b.handle))) }); err == nil {
		d.blas = b
	}
	return d.blas, err
}

// choice is cublasLtMatmulHeuristicResult_t.
type choice struct {
	algorithm [8]uint64
	workspace uintptr
	_         [6]int32
}

// blasKernel asks for the transposed product, Cᵀ = BᵀAᵀ, because cuBLAS is column-major.
type blasKernel struct {
	*blas
	choice
	product   uintptr
	layouts   [3]uintptr
	views     [3]prim.View // B, A and the result
	one, zero unsafe.Pointer
	// At most one of these is added: a row, or a whole matrix.
	bias, addend *prim.View
}

// newBLASKernel returns nil if cuBLAS has no algorithm for the product.
func (d *driver) newBLASKernel(g prim.Gemm, op *prim.MatMul, out prim.View) (*blasKernel, error) {
	if max(g.Batch, g.M, g.N, g.K) > math.MaxInt32 {
		return nil, nil
	}
	b, err := d.loadBLAS()
	if err != nil {
		return nil, err
	}
	k, found := &blasKernel{blas: b, views: [3]prim.View{op.B, op.A, out}}, false
	k.one, k.zero = factors(out.Type)
	if err = k.describe(g, op.Precision); err == nil && op.Bias != nil {
		k.bias, err = &op.Bias[0], k.setEpilogue(biasEpilogue, anyAlignedAddress)
	}
	if err == nil {
		err = d.inContext(func() (err error) { found, err = k.chooseAlgorithm(); return err })
	}
	if !found {
		return nil, err
	}
	return k, err
}

// factors returns the α and β that make a library store its result as it is.
func factors(t dtype.Type) (one, zero unsafe.Pointer) {
	if t == dtype.Float64 {
		return unsafe.Pointer(new(1.0)), unsafe.Pointer(new(0.0))
	}
	return unsafe.Pointer(new(float32(1))), unsafe.Pointer(new(float32(0)))
}

func (k *blasKernel) describe(g prim.Gemm, precision prim.Precision) error {
	compute := uintptr(compute32)
	if t := k.views[0].Type; t == dtype.Float64 {
		compute = compute64
	} else if precision != prim.Exact && t == dtype.Float32 {
		compute = computeTF32
	}
	if err := k.do(k.CreateProduct, uintptr(unsafe.Pointer(&k.product)), compute, dataTypes[k.views[2].Type.Work()]); err != nil {
		return err
	}
	destroyWith(k, k.DestroyProduct, k.product)
	return cmp.Or(k.describeMatrix(0, g.Batch, g.N, g.K, g.TransB), k.describeMatrix(1, g.Batch, g.K, g.M, g.TransA),
		k.describeMatrix(2, g.Batch, g.N, g.M, false))
}

func (k *blasKernel) describeMatrix(i, batch, rows, cols int, transposed bool) (err error) {
	if transposed {
		rows, cols = cols, rows
		err = setAttribute(k.blas, k.SetProduct, k.product, []uintptr{firstTransposed, secondTransposed}[i], int32(1))
	}
	layout := &k.layouts[i]
	if err = cmp.Or(err, k.do(k.CreateLayout, uintptr(unsafe.Pointer(layout)), dataTypes[k.views[i].Type],
		uintptr(rows), uintptr(cols), uintptr(rows))); err != nil {
		return err
	}
	if destroyWith(k, k.DestroyLayout, *layout); batch == 1 {
		return nil
	}
	return cmp.Or(setAttribute(k.blas, k.SetLayout, *layout, layoutBatches, int32(batch)),
		setAttribute(k.blas, k.SetLayout, *layout, layoutBatchStride, uint64(rows*cols)))
}

// chooseAlgorithm takes cuBLAS's first guess among those that finish the product before they add anything to it.
func (k *blasKernel) chooseAlgorithm() (found bool, err error) {
	var preference uintptr
	if err := k.do(k.CreatePreference, uintptr(unsafe.Pointer(&preference))); err != nil {
		return false, err
	}
	defer k.DestroyPreference.call(preference)
	if err := cmp.Or(setAttribute(k.blas, k.SetPreference, preference, preferredWorkspace, uint64(workspaceBytes)),
		setAttribute(k.blas, k.SetPreference, preference, preferredSums, int32(sumInWorkspace))); err != nil {
		return false, err
	}
	var count int32
	l := &k.layouts
	err = k.do(k.Guess, k.handle, k.product, l[0], l[1], l[2], l[2], preference, 1, uintptr(unsafe.Pointer(&k.choice)), uintptr(unsafe.Pointer(&count)))
	if errors.Is(err, errUnsupported) {
		return false, nil
	}
	return err == nil && count > 0, err
}

// add makes the kernel add v to the product, or fails if its algorithm cannot. Another algorithm might, but the product's
// bits must not depend on what follows it.
func (k *blasKernel) add(v prim.View) error {
	if v.Contiguous() {
		var able int32
		var written uintptr
		if err := k.do(k.GetCapability, uintptr(unsafe.Pointer(&k.algorithm)), resultApartFromAddend,
			uintptr(unsafe.Pointer(&able)), unsafe.Sizeof(able), uintptr(unsafe.Pointer(&written))); err != nil || able == 0 {
			return cmp.Or(err, errUnsupported)
		}
		k.addend = &v
		return nil
	}
	var checked choice
	l := &k.layouts
	if err := cmp.Or(k.setEpilogue(biasEpilogue, anyAlignedAddress), k.do(k.Check, k.handle, k.product, l[0], l[1], l[2], l[2],
		uintptr(unsafe.Pointer(&k.algorithm)), uintptr(unsafe.Pointer(&checked)))); err != nil {
		return cmp.Or(err, k.setEpilogue(plainEpilogue, 0))
	}
	k.bias, k.workspace = &v, max(k.workspace, checked.workspace)
	return nil
}

func (k *blasKernel) setEpilogue(epilogue int32, bias uint64) error {
	return cmp.Or(setAttribute(k.blas, k.SetProduct, k.product, productEpilogue, epilogue), setAttribute(k.blas, k.SetProduct, k.product, productBias, bias))
}

func (k *blasKernel) Scratch() int { return int(k.workspace) }

func (k *blasKernel) Launch(buffers []backend.Address, scratch, _ backend.Address) error {
	defer runtime.KeepAlive(k)
	at, l := func(v *prim.View) uintptr { return uintptr(addressOf(v, buffers)) }, &k.layouts
	addend, factor := &k.views[2], k.zero
	if k.addend != nil {
		addend, factor = k.addend, k.one
	} else if k.bias != nil {
		if err := k.setEpilogue(biasEpilogue, addressOf(k.bias, buffers)); err != nil {
			return err
		}
	}
	return k.do(k.Matmul, k.handle, k.product, uintptr(k.one), at(&k.views[0]), l[0], at(&k.views[1]), l[1], uintptr(factor), at(addend), l[2],
		at(&k.views[2]), l[2], uintptr(unsafe.Pointer(&k.algorithm)), uintptr(scratch), k.workspace, *k.stream)
}
