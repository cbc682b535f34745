package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

var python = flag.String("python", "", "a Python with PyTorch and safetensors")

// assorted has every dtype and layout, and names that need escapes.
func assorted() tensors {
	counted := func() *tensor.Dense { return dense([]uint8{0, 1, 2, 3, 4, 5}, 2, 3) }
	all := tensors{"bool": dense([]bool{true, false}), "empty": zeros(tensor.Float32, 2, 0), "\"<\\\n> ß": tensor.New(tensor.FromScalar(2.5)), "": counted()}
	for _, dt := range []tensor.Dtype{tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64, ops.Float16, ops.BFloat16, tensor.Float32, tensor.Float64} {
		all[dt.String()] = get(ops.Convert(counted(), dt))
	}
	all["transposed"], all["column"] = counted(), get(counted().Slice(nil, G.S(1))).(*tensor.Dense)
	check(all["transposed"].T())
	return all
}

func TestReadGivesWhatWriteGot(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "any name"), assorted()
	check(checkpoint.Write(path, want, map[string]string{"note": "\"é\"\n"}))
	got, metadata, err := checkpoint.Read(path)
	check(err)
	if len(got) != len(want) || !maps.Equal(metadata, map[string]string{"note": "\"é\"\n", "format": "pt", "gorgems.version": "1"}) {
		t.Fatalf("got %d tensors, and the metadata %q", len(got), metadata)
	}
	for name, w := range want {
		if equal(t, got[name], floats(w)...); got[name].Dtype() != w.Dtype() || !slices.Equal(got[name].Shape(), w.Shape()) {
			t.Errorf("%q is of %v %v", name, got[name].Dtype(), got[name].Shape())
		}
	}
}

func TestPythonReadsOurFiles(t *testing.T) {
	if *python == "" {
		t.Skip("skipped: it needs -python")
	}
	var got map[string][3]json.RawMessage
	check(json.Unmarshal(get(exec.Command(*python, "testdata/published.py", written(t, assorted())).Output()), &got))
	for name, want := range assorted() {
		var shape []int
		var values []float64
		check(json.Unmarshal(got[name][1], &shape))
		check(json.Unmarshal(got[name][2], &values))
		if equal(t, want, values...); !slices.Equal(shape, want.Shape()) {
			t.Errorf("%q has the shape %v", name, shape)
		}
	}
}

func TestWriteRefusesWhatCouldNotBeReadAgain(t *testing.T) {
	one, path := dense([]float32{1}), written(t, tensors{"old": dense([]float32{7})})
	refused(t, checkpoint.Write(path, tensors{"\xff": one}, nil), ops.ErrArgument, `"\xff"`)
	refused(t, checkpoint.Write(path, tensors{"__metadata__": one}, nil), ops.ErrArgument, "__metadata__")
	refused(t, checkpoint.Write(path, tensors{"w": nil}, nil), ops.ErrArgument, `"w"`)
	refused(t, checkpoint.Write(path, tensors{"w": dense([]complex64{1})}, nil), ops.ErrDtype, `"w"`)
	refused(t, checkpoint.Write(path, tensors{"w": one}, map[string]string{"key": "\xff"}), ops.ErrArgument, "UTF-8")
	refused(t, checkpoint.Write(path, tensors{"w": one}, map[string]string{"key": strings.Repeat("x", 16<<20)}), ops.ErrArgument, "limit")
	refused(t, checkpoint.Write(filepath.Join(t.TempDir(), "absent", "file"), tensors{"w": one}, nil), fs.ErrNotExist)
	onlyHas(t, path, 7)
}

// onlyHas checks that a file has one tensor, and that its folder has nothing else.
func onlyHas(t *testing.T, path string, first float64) {
	t.Helper()
	got, _, err := checkpoint.Read(path)
	check(err)
	if entries := get(os.ReadDir(filepath.Dir(path))); len(entries) != 1 || len(got) != 1 || floats(got["old"])[0] != first {
		t.Errorf("the folder has %v, and the file %v", entries, got)
	}
}

func fileOf(header string, data int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, data))
}

func entry(dtype, shape, offsets string) string {
	return `{"dtype":"` + dtype + `","shape":[` + shape + `],"data_offsets":[` + offsets + `]}`
}

func TestABadFileIsRefusedByName(t *testing.T) {
	good := `{"w":` + entry("F32", "2", "0,8") + `}`
	for _, c := range []struct {
		words string
		file  []byte
	}{
		{"Git LFS", []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 548105171\n")},
		{"pickle", []byte("PK\x03\x04\x00\x00\x08\x08\x00\x00archive/data.pkl")},
		{"pickle", []byte("\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.")},
		{"not a safetensors file", []byte("<!DOCTYPE html><title>404</title>")},
		{"cut off", nil},
		{"cut off inside its header", fileOf(good, 0)[:20]},
		{"cut off", fileOf(good, 7)},
		{"header is wrong", fileOf(good, 9)},
		{"the limit is 16777216", []byte("\xff\xff\xff\xff\xff\xff\xff\xff{}")},
		{"the limit is 16777216", []byte("\x01\x00\x00\x01\x00\x00\x00\x00{}")},
		{"cannot be read", fileOf(good[:20], 8)},
		{"cannot be read", fileOf(`{"w":`+strings.Repeat("[", 1<<20), 0)},
		{"F8_E4M3", fileOf(`{"w":`+entry("F8_E4M3", "2", "0,2")+`}`, 2)},
		{"cannot be read", fileOf(`{"w":`+entry("F32", "-2", "0,8")+`}`, 8)},
		{"header is wrong", fileOf(`{"w":`+entry("F32", "3", "0,8")+`}`, 8)},
		{"header is wrong", fileOf(`{"w":`+entry("F32", "2", "8,0")+`}`, 8)},
		{"header is wrong", fileOf(`{"w":`+entry("F32", "2", "0,8")+`,"v":`+entry("F32", "2", "4,12")+`}`, 12)},
		{"header is wrong", fileOf(`{"w":`+entry("F32", "4611686018427387906", "0,8")+`}`, 8)},
		{"cut off", fileOf(`{"w":`+entry("U8", "1099511627776", "0,1099511627776")+`}`, 8)},
		{"format version \"2\"", fileOf(`{"__metadata__":{"gorgems.version":"2"}}`, 0)},
	} {
		path := filepath.Join(t.TempDir(), "model.safetensors")
		check(os.WriteFile(path, c.file, 0o600))
		_, _, err := checkpoint.Read(path)
		refused(t, err, ops.ErrArgument, c.words, path)
		w := dense([]float32{1, 2})
		refused(t, tryLoad(filepath.Dir(path), variables(tensors{"w": w})), ops.ErrArgument, c.words, path)
		equal(t, w, 1, 2)
	}
}

func TestAHeaderThatStartsLikeAPickleIsRead(t *testing.T) {
	path, header := filepath.Join(t.TempDir(), "file"), `{"w":`+entry("BOOL", "2", "0,2")+`,"extra":`+entry("U16", "1", "2,4")+`}`
	file := fileOf(header+strings.Repeat(" ", 0x280-len(header)), 4)
	file[len(file)-4] = 255
	check(os.WriteFile(path, file, 0o600))
	w := dense([]bool{false, true})
	if check(tryLoad(path, variables(tensors{"w": w}))); !bytes.Equal(w.Raw, []byte{1, 0}) {
		t.Errorf("got the bytes %v", w.Raw)
	}
	_, _, err := checkpoint.Read(path)
	refused(t, err, ops.ErrDtype, `"extra"`, "U16")
}

func TestABadFolderIsRefusedByName(t *testing.T) {
	shard, index := string(fileOf(`{"w":`+entry("F32", "", "0,4")+`}`, 4)), "model.safetensors.index.json"
	for words, files := range map[string]map[string]string{
		"no safetensors file":                  {"config.json": "{}"},
		"pytorch_model.bin would be a pickle":  {"pytorch_model.bin": ""},
		"one of a.safetensors, b.safetensors":  {"a.safetensors": shard, "b.safetensors": shard},
		"git-lfs":                              {index: "version https://git-lfs.github.com/spec/v1"},
		"outside its folder":                   {index: `{"weight_map":{"w":"../a.safetensors"}}`},
		`the shard "a.safetensors" lacks "v"`:  {index: `{"weight_map":{"v":"a.safetensors"}}`, "a.safetensors": shard},
		"b.safetensors: it is a Git LFS point": {index: `{"weight_map":{"w":"b.safetensors"}}`, "b.safetensors": "version https://git-lfs"},
		"not a plain file":                     {index: `{"weight_map":{"w":"."}}`},
	} {
		folder := t.TempDir()
		for name, text := range files {
			check(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		}
		_, _, err := checkpoint.Read(folder)
		refused(t, err, ops.ErrArgument, words)
	}
	_, _, err := checkpoint.Read(filepath.Join(t.TempDir(), "absent"))
	refused(t, err, fs.ErrNotExist)
}

func FuzzRead(f *testing.F) {
	f.Add(fileOf(`{"w":`+entry("F32", "2,1", "0,8")+`,"v":`+entry("I8", "0,3", "8,8")+`,"__metadata__":{"u":"w"}}`, 8))
	path := filepath.Join(f.TempDir(), "file")
	f.Fuzz(func(t *testing.T, file []byte) {
		check(os.WriteFile(path, file, 0o600))
		got, _, err := checkpoint.Read(path)
		size := 0
		for _, t := range got {
			size += len(t.Raw)
		}
		if err == nil && lengthOfHeader(file)+size != len(file) {
			t.Errorf("%d bytes gave tensors of %d", len(file), size)
		}
	})
}

func lengthOfHeader(file []byte) int { return 8 + int(binary.LittleEndian.Uint64(file)) }
