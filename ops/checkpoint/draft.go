package checkpoint

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/nlpodyssey/safetensors"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
)

// draft is a file that is about to be written.
type draft struct {
	tensors  map[string]pending
	metadata map[string]string
	scratch  scratch
	// The library takes no error from a tensor, so the writer reports it.
	failure error
}

func newDraft(metadata map[string]string) *draft {
	d := &draft{tensors: map[string]pending{}, metadata: map[string]string{"format": "pt"}} // which transformers asks for
	maps.Copy(d.metadata, metadata)
	d.metadata[versionKey] = strconv.Itoa(version)
	return d
}

func (d *draft) add(name string, v backend.Value) { d.tensors[name] = pending{d, name, v} }

func (d *draft) addValue(name string, v any, spec array.Spec) error {
	found, err := value.Where(v, spec)
	d.add(name, found)
	return err
}

func (d *draft) write(path string) error {
	for name := range d.tensors {
		if !utf8.ValidString(name) || name == "__metadata__" {
			return errs.New(errs.ErrArgument, "a safetensors file cannot have the name %q", name)
		}
	}
	for key, text := range d.metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(text) {
			return errs.New(errs.ErrArgument, "the metadata %q is not UTF-8", key)
		}
	}
	if _, err := sizeOf(path); errors.Is(err, errs.ErrArgument) { // such as /dev/null
		return err
	}
	return replace(path, func(file io.Writer) error {
		return safetensors.SerializeToWriter(d.tensors, d.metadata, &checkedWriter{file: file, draft: d})
	})
}

// checkedWriter stops at a tensor that has failed, and at a header that could not be read again.
type checkedWriter struct {
	file    io.Writer
	draft   *draft
	started bool
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	err := w.draft.failure
	if !w.started && binary.LittleEndian.Uint64(data) > mostHeaderBytes {
		err = errs.New(errs.ErrArgument, "the names and the metadata take more than the limit of %d bytes", mostHeaderBytes)
	}
	if w.started = true; err != nil {
		return 0, err
	}
	return w.file.Write(data)
}

// pending is a safetensors.View that is packed or downloaded when its turn comes.
type pending struct {
	draft *draft
	name  string
	value backend.Value
}

func (p pending) DType() safetensors.DType { return dtypeInFile(p.value.Host.Type) }

func (p pending) DataLen() uint64 { return uint64(p.value.Host.Bytes()) }

func (p pending) Shape() []uint64 {
	shape := make([]uint64, len(p.value.Host.Shape))
	for i, size := range p.value.Host.Shape {
		shape[i] = uint64(size)
	}
	return shape
}

func (p pending) Data() []byte {
	if isPlain(&p.value) {
		return p.value.Host.Data[:p.DataLen()]
	}
	packed, err := p.draft.scratch.value(p.value.Host.Spec)
	if err == nil {
		err = packed.Set(&p.value)
	}
	p.draft.failure = cmp.Or(p.draft.failure, named(p.name, err))
	return packed.Host.Data
}

// isPlain reports whether a value's memory is as a file has it.
func isPlain(v *backend.Value) bool {
	return v.Host.Count() == 0 || v.Resident == nil && v.Host.Packed()
}

// scratch is memory for one tensor at a time.
type scratch []byte

func (s *scratch) value(spec array.Spec) (_ backend.Value, err error) {
	if len(*s) < spec.Bytes() {
		if *s, err = array.Alloc(spec.Bytes()); err != nil {
			return backend.Value{}, err
		}
	}
	return backend.Value{Host: array.Over(spec, *s)}, nil
}

func bytesOf[T uint64 | int64](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 8*len(values))
}
