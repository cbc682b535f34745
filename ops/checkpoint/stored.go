package checkpoint

import (
	"bytes"
	"cmp"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/nlpodyssey/safetensors"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// stored is a tensor in a file.
type stored struct {
	name string
	*safetensors.TensorInfo
	file   *os.File
	offset int64
}

// piece is how many elements are converted or compared at a time, and a buffer has room for those of any dtype.
const piece = 1 << 16

type buffer [piece]uint64

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (s *stored) spec() (spec array.Spec, err error) {
	t, supported := dtypes[s.DType]
	if spec.Type = t; !supported {
		return spec, errs.New(errs.ErrDtype, "it is of %v, which gorgems does not support", s.DType)
	}
	for _, size := range s.Shape {
		spec.Shape = append(spec.Shape, int(min(size, math.MaxInt)))
	}
	return spec, array.CheckShape(spec.Shape)
}

// fits reports why the tensor cannot be read as one of some spec.
func (s *stored) fits(want array.Spec) error {
	have, err := s.spec()
	if err != nil {
		return err
	}
	if _, matches := array.Matched(have.Shape, want.Shape); !matches {
		return errs.New(errs.ErrShape, "the file has %v, and the model %v", have, want)
	}
	from, to := have.Type, want.Type
	switch widens := from.IsInt() && to.IsInt() && (from.Size() < to.Size() || from.Size() == to.Size() && from.Size() > 1); {
	case from == to || widens:
		return nil
	case !from.IsFloat() || !to.IsFloat():
		return errs.New(errs.ErrDtype, "the file has %v, and the model %v", have, want)
	case from.Largest() > to.Largest():
		return s.checkRange(have, to)
	}
	return nil
}

// checkRange refuses a finite number that would become an infinity.
func (s *stored) checkRange(have array.Spec, to dtype.Type) error {
	memory := buffers.Get().(*buffer)
	defer buffers.Put(memory)
	return s.eachPiece(have, func(part array.Array, _ int) error {
		wide := array.Over(array.Spec{Type: dtype.Float64, Shape: part.Shape}, bytesOf(memory[:]))
		if err := convert(&wide, &part); err != nil {
			return err
		}
		values := array.Elements[float64](&wide)
		if i := slices.IndexFunc(values, func(v float64) bool { return math.Abs(v) > to.Largest() && !math.IsInf(v, 0) }); i >= 0 {
			return errs.New(errs.ErrRange, "the file has %v, which %v cannot hold", values[i], to)
		}
		return nil
	})
}

func convert(to, from *array.Array) error {
	return cpu.Compile(expr.Conversion(from.Type, to.Type)).Run(to, []array.Array{*from})
}

// eachPiece gives each with the index of its first element. They share their memory.
func (s *stored) eachPiece(have array.Spec, f func(part array.Array, first int) error) (err error) {
	memory := buffers.Get().(*buffer)
	defer buffers.Put(memory)
	for first := 0; first < have.Count() && err == nil; first += piece {
		part := array.Over(array.Spec{Type: have.Type, Shape: []int{min(have.Count()-first, piece)}}, bytesOf(memory[:]))
		if _, err = s.file.ReadAt(part.Data, s.offset+int64(first*have.Type.Size())); err == nil {
			err = f(part, first)
		}
	}
	return err
}

// read returns the tensor in a spec that fits.
func (s *stored) read(as array.Spec) (array.Array, error) {
	a, err := array.New(as)
	if err == nil {
		err = s.readInto(&a)
	}
	return a, err
}

// readInto takes a packed array that fits.
func (s *stored) readInto(to *array.Array) error {
	have, err := s.spec()
	switch {
	case err != nil:
		return err
	case have.Type != to.Type:
		return s.eachPiece(have, func(part array.Array, first int) error {
			return convert(new(array.Over(array.Spec{Type: to.Type, Shape: part.Shape}, to.Data[first*to.Type.Size():])), &part)
		})
	}
	_, err = s.file.ReadAt(to.Data, s.offset)
	for i := 0; to.Type == dtype.Bool && i < len(to.Data); i++ {
		to.Data[i] = min(to.Data[i], 1)
	}
	return err
}

// equals takes a tensor with as many elements.
func (s *stored) equals(other *stored) (bool, error) {
	if s == other || s.DType != other.DType {
		return s == other, nil
	}
	have, err := s.spec()
	memory := buffers.Get().(*buffer)
	defer buffers.Put(memory)
	equal, theirs := true, bytesOf(memory[:])
	err = cmp.Or(err, s.eachPiece(have, func(part array.Array, first int) error {
		_, err := other.file.ReadAt(theirs[:len(part.Data)], other.offset+int64(first*have.Type.Size()))
		equal = equal && bytes.Equal(part.Data, theirs[:len(part.Data)])
		return err
	}))
	return equal, err
}
