package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"os"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"github.com/gorgems/gorgems/internal/errs"
)

// The library checks a header only beside all of the file in memory, so here it just parses it.

// lengthBytes is the size of the header's length, with which a file starts.
const lengthBytes = 8

func readHeader(file *os.File, size int64) (map[string]*stored, map[string]string, error) {
	start := make([]byte, 64)
	if _, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	length := binary.LittleEndian.Uint64(start)
	if err := checkStart(start, length, size); err != nil {
		return nil, nil, err
	}
	text := make([]byte, length)
	if _, err := file.ReadAt(text, lengthBytes); err != nil {
		return nil, nil, err
	}
	var header safetensors.Metadata
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, nil, errs.New(errs.ErrArgument, "its header cannot be read: %.300v", err)
	}
	tensors, data := map[string]*stored{}, lengthBytes+int64(length)
	for name, info := range header.Tensors() {
		tensors[name] = &stored{name, info, file, data + int64(info.DataOffsets[0])}
	}
	return tensors, header.Metadata(), cmp.Or(checkVersion(header.Metadata()), checkExtents(tensors, uint64(size-data)))
}

func checkStart(start []byte, length uint64, size int64) error {
	const pickleOpcode, newestPickle = 0x80, 5
	switch isJSON := start[lengthBytes] == '{'; {
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return errs.New(errs.ErrArgument, "it is a Git LFS pointer: fetch the weights with git lfs pull")
	case !isJSON && (bytes.HasPrefix(start, []byte("PK\x03\x04")) || start[0] == pickleOpcode && start[1] <= newestPickle):
		return errs.New(errs.ErrArgument, "it is a pickle or a zip file, as torch.save writes: convert it to safetensors")
	case size <= lengthBytes:
		return errs.New(errs.ErrArgument, "it is cut off: it has only %d bytes", size)
	case !isJSON:
		return errs.New(errs.ErrArgument, "it is not a safetensors file: it starts with %q", start[:min(size, 16)])
	case length > mostHeaderBytes:
		return errs.New(errs.ErrArgument, "its header claims %d bytes, and the limit is %d", length, mostHeaderBytes)
	case int64(length) > size-lengthBytes:
		return errs.New(errs.ErrArgument, "it is cut off inside its header of %d bytes", length)
	}
	return nil
}

// checkExtents makes sure that the tensors fill the bytes after the header, with no gap and no overlap.
func checkExtents(tensors map[string]*stored, size uint64) error {
	var end uint64
	for _, s := range slices.SortedFunc(maps.Values(tensors), func(a, b *stored) int { return slices.Compare(a.DataOffsets[:], b.DataOffsets[:]) }) {
		if count, fits := s.bytes(); !fits || s.DataOffsets[0] != end || s.DataOffsets[1] < end || s.DataOffsets[1]-end != count {
			return errs.New(errs.ErrArgument, "its header is wrong: %q, of %v and shape %.100s, cannot lie at the bytes %v", s.name, s.DType,
				fmt.Sprint(s.Shape), s.DataOffsets)
		}
		end = s.DataOffsets[1]
	}
	switch {
	case end > size:
		return errs.New(errs.ErrArgument, "it is cut off: its header has tensors of %d bytes, and %d follow", end, size)
	case end < size:
		return errs.New(errs.ErrArgument, "its header is wrong: it has tensors of %d bytes, and %d follow", end, size)
	}
	return nil
}

func (s *stored) bytes() (count uint64, fits bool) {
	var excess uint64
	count = s.DType.Size()
	for i := 0; i < len(s.Shape) && excess == 0; i++ {
		excess, count = bits.Mul64(count, s.Shape[i])
	}
	return count, excess == 0
}
