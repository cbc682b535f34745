package value

import (
	"fmt"
	"io"
	"runtime"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
)

// Handle is a Resident as a G.Value and a tensor.Tensor. What only reads the elements works on a host copy. What would
// make a view or rearrange them gives an error.
type Handle struct {
	array.Remote
	sealed
	of *backend.Resident
}

// sealed lends a Handle the unexported methods of tensor.Tensor. Every exported one is written below.
type sealed = tensor.Tensor

var nowhere = func() *tensor.Dense {
	t := tensor.New(tensor.Of(tensor.Bool), tensor.WithShape(1))
	tensor.WithEngine(deviceEngine{})(t)
	return t
}()

// Wrap makes the value that users see of a Handle. Package cudaops sets it, so that they see its Tensor.
var Wrap = func(h Handle) tensor.Tensor { return &h }

// HandleOf returns a new handle on r.
func HandleOf(r *backend.Resident) Handle { return Handle{sealed: nowhere, of: r} }

// Wrapped returns a new value that users can hold.
func Wrapped(r *backend.Resident) tensor.Tensor { return Wrap(HandleOf(r)) }

func (h *Handle) resident() *backend.Resident {
	if h.of == nil {
		return backend.Freed()
	}
	return h.of
}

func (h *Handle) spec() array.Spec { return h.resident().Spec() }

// viaHost calls f on a host copy.
func viaHost[T any](h *Handle, f func(*tensor.Dense) (T, error)) (result T, err error) {
	a, err := h.resident().Host()
	if err != nil {
		return result, err
	}
	return f(a.Dense(0))
}

// edit lets f change a host copy, and uploads that.
func (h *Handle) edit(f func(*tensor.Dense) error) error {
	_, err := viaHost(h, func(t *tensor.Dense) (*tensor.Dense, error) {
		if err := f(t); err != nil {
			return nil, err
		}
		return t, Assign(h, t, h.spec())
	})
	return err
}

// Shape returns a copy of the shape. Shape.Clone would first search an empty pool of each thread.
func (h *Handle) Shape() tensor.Shape { return append(tensor.Shape{}, h.spec().Shape...) }

// Strides returns those of a packed row-major tensor.
func (h *Handle) Strides() []int { return h.Shape().CalcStrides() }

// Dtype returns the element type.
func (h *Handle) Dtype() tensor.Dtype { return h.spec().Type.Dtype() }

// Dims returns the rank.
func (h *Handle) Dims() int { return len(h.spec().Shape) }

// Size returns the number of elements.
func (h *Handle) Size() int { return h.spec().Count() }

// DataSize returns the number of elements.
func (h *Handle) DataSize() int { return h.Size() }

// MemSize returns the size in bytes.
func (h *Handle) MemSize() uintptr { return uintptr(h.spec().Bytes()) }

// Uintptr returns 0, because the host cannot read the memory.
func (h *Handle) Uintptr() uintptr { return 0 }

// IsScalar reports whether the rank is 0.
func (h *Handle) IsScalar() bool { return h.Dims() == 0 }

// RequiresIterator is false.
func (h *Handle) RequiresIterator() bool { return false }

// Iterator walks the indices in row-major order.
func (h *Handle) Iterator() tensor.Iterator {
	return tensor.NewIterator(new(tensor.MakeAP(h.Shape(), h.Strides(), 0, tensor.NotTriangle)))
}

// DataOrder is row-major.
func (h *Handle) DataOrder() tensor.DataOrder { return 0 }

// Engine returns one that refuses the tensor package's ops.
func (h *Handle) Engine() tensor.Engine { return deviceEngine{} }

// IsNativelyAccessible is false.
func (h *Handle) IsNativelyAccessible() bool { return false }

// IsManuallyManaged is true.
func (h *Handle) IsManuallyManaged() bool { return true }

// Data returns the elements in the tensor's mirror, or the error that prevents it.
func (h *Handle) Data() any {
	fetch := h.resident().Mirror
	if h.IsScalar() { // whose Data is a plain number
		fetch = h.resident().Host
	}
	a, err := fetch()
	defer runtime.KeepAlive(a.Data) // the tensor package makes its slice from a bare address
	switch {
	case err != nil:
		return err
	case len(a.Data) == 0:
		return a.Empty()
	}
	return a.Dense(0).Data()
}

// ScalarValue is Data.
func (h *Handle) ScalarValue() any { return h.Data() }

// At returns one element.
func (h *Handle) At(at ...int) (any, error) {
	return viaHost(h, func(t *tensor.Dense) (any, error) { return t.At(at...) })
}

// SetAt sets one element.
func (h *Handle) SetAt(v any, at ...int) error {
	return h.edit(func(t *tensor.Dense) error { return t.SetAt(v, at...) })
}

// Memset sets all elements.
func (h *Handle) Memset(v any) error {
	return h.edit(func(t *tensor.Dense) error { return t.Memset(v) })
}

// Zero sets all elements to zero. If the tensor cannot be used, its next use says so.
func (h *Handle) Zero() { _ = h.resident().SetZero() }

// Eq reports whether a host copy equals the other tensor, or that one's host copy.
func (h *Handle) Eq(other any) bool {
	if r := ResidentOf(other); r != nil {
		other = new(HandleOf(r)).hostClone()
	}
	equal, _ := viaHost(h, func(t *tensor.Dense) (bool, error) { return t.Eq(other), nil })
	return equal
}

// Reshape gives the elements another shape.
func (h *Handle) Reshape(shape ...int) error {
	shape, err := array.ViewShape(h.spec().Shape, shape)
	if err != nil {
		return err
	}
	return h.resident().Reshape(shape)
}

// Slice gives an error.
func (h *Handle) Slice(...tensor.Slice) (tensor.View, error) { return nil, errOnDevice }

// T gives an error.
func (h *Handle) T(...int) error { return errOnDevice }

// UT has nothing to undo.
func (h *Handle) UT() {}

// Transpose has nothing to move.
func (h *Handle) Transpose() error { return nil }

// Apply gives an error.
func (h *Handle) Apply(any, ...tensor.FuncOpt) (tensor.Tensor, error) { return nil, errOnDevice }

// Format prints a host copy.
func (h *Handle) Format(s fmt.State, verb rune) {
	switch a, err := h.resident().Host(); {
	case err != nil:
		fmt.Fprintf(s, "<%v>", err)
	case len(a.Data) == 0:
		fmt.Fprint(s, "[]")
	default:
		a.Dense(0).Format(s, verb)
	}
}

func (h *Handle) String() string { return fmt.Sprintf("%v", h) }

// WriteNpy writes a host copy.
func (h *Handle) WriteNpy(w io.Writer) error {
	_, err := viaHost(h, func(t *tensor.Dense) (*tensor.Dense, error) { return t, t.WriteNpy(w) })
	return err
}

// ReadNpy reads a tensor of the same dtype and shape.
func (h *Handle) ReadNpy(r io.Reader) error {
	return h.edit(func(t *tensor.Dense) error { return t.ReadNpy(r) })
}

// GobEncode encodes a host copy, which a *tensor.Dense decodes.
func (h *Handle) GobEncode() ([]byte, error) { return viaHost(h, (*tensor.Dense).GobEncode) }

// GobDecode decodes a tensor of the same dtype and shape.
func (h *Handle) GobDecode(data []byte) error {
	return h.edit(func(t *tensor.Dense) error { return t.GobDecode(data) })
}

// Clone returns a host copy, as a *tensor.Dense.
func (h *Handle) Clone() any { return h.hostClone() }

// hostClone gives a tensor that nothing can read if there are no elements to copy. Cloning a graph must not fail.
func (h *Handle) hostClone() *tensor.Dense {
	a, err := h.resident().Host()
	if err != nil {
		t := (&array.Array{Spec: h.spec(), Data: make([]byte, 16)[:0]}).Dense(0)
		tensor.WithEngine(deviceEngine{})(t)
		return t
	}
	t := a.Dense(0)
	speedUpAdding(t) // the machine makes the total of a gradient from a clone of the weight
	return t
}
