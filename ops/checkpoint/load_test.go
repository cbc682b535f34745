package checkpoint_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

func TestFilesLoadAsTheyArePublished(t *testing.T) {
	var expected map[string]map[string]struct {
		Shape  []int
		Values []float64
	}
	check(json.Unmarshal(get(os.ReadFile("testdata/expected.json")), &expected))
	for folder, want := range expected {
		for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			model := tensors{}
			for name, w := range want {
				model[name] = zeros(map[bool]tensor.Dtype{false: dt, true: tensor.Int}[len(w.Shape) == 0], w.Shape...)
			}
			if folder == "half" || folder == "sharded" { // only safetensors itself notes the names that it leaves out
				model["lm_head.weight"] = model["transformer.wte.weight"]
			}
			check(tryLoad(filepath.Join("testdata", folder), variables(model)))
			for name, w := range want {
				equal(t, model[name], w.Values...)
			}
		}
	}
}

func TestAllFaultsAreListedAndNothingChanges(t *testing.T) {
	path := written(t, tensors{
		"fits": dense([]float32{5, 6}), "net.absent": dense([]float32{1}), "shape": zeros(tensor.Float32, 3, 2), "dtype": dense([]int32{1}),
		"wide": dense([]int64{1}), "signed": dense([]int8{1}), "huge": dense([]float64{1, math.Inf(1), -1e300}), "a": dense([]float32{1}), "b": dense([]float32{2}),
	})
	fits, tied := dense([]float32{1, 2}), zeros(tensor.Float32, 1)
	model := variables(tensors{
		"fits": fits, "absent": zeros(tensor.Float32, 1), "gone": zeros(tensor.Float32, 1), "shape": zeros(tensor.Float32, 2, 3), "dtype": zeros(tensor.Float32, 1),
		"wide": zeros(tensor.Int32, 1), "signed": zeros(tensor.Uint8, 1), "huge": zeros(tensor.Float32, 3), "a": tied, "b": tied,
	})
	err := tryLoad(path, model)
	refused(t, err, ops.ErrArgument, `"absent": it is missing, but there is "net.absent"`, `"gone": it is missing`, `"a" and "b", which differ`)
	refused(t, err, ops.ErrShape, `"shape": the file has float32 (3, 2), and the model float32 (2, 3)`)
	refused(t, err, ops.ErrDtype, `"dtype"`, `"wide"`, `"signed"`)
	refused(t, err, ops.ErrRange, `"huge": the file has -1e+300`)
	equal(t, fits, 1, 2)
	check(tryLoad(path, model, checkpoint.Rename(func(name string) string { return strings.TrimPrefix(name, "net.") }),
		checkpoint.Except(func(name string) bool { return name != "fits" && name != "absent" })))
	equal(t, fits, 5, 6)
}

func TestAnyVariableTakesItsValue(t *testing.T) {
	counted := []float64{1, 2, 3, 4, 5, 6}
	path := written(t, tensors{"transposed": dense(counted, 2, 3), "unbound": dense(counted), "row": dense(counted), "scalar": dense([]float32{7}), "narrow": dense([]float64{1.001})})
	transposed, other := zeros(tensor.Float32, 3, 2), G.NewGraph()
	check(transposed.T())
	model := variables(tensors{"narrow": zeros(ops.BFloat16, 1), "row": zeros(tensor.Float64, 1, 6), "transposed": transposed})
	for _, g := range []*G.ExprGraph{model[0].Graph(), other} {
		model = append(model, G.NewVector(g, tensor.Float32, G.WithShape(6), G.WithName("unbound")))
	}
	model = append(model, G.NewScalar(other, tensor.Float64, G.WithName("scalar"), G.WithValue(0.0)))
	check(tryLoad(path, model))
	for i, want := range [][]float64{{1}, counted, counted, counted, counted, {7}} {
		equal(t, model[i].Value(), want...)
	}
	if equal(t, transposed, counted...); model[3].Value().Uintptr() != model[4].Value().Uintptr() {
		t.Error("variables of one name do not share a tensor")
	}
}

func TestTiedWeightsAreStoredOnce(t *testing.T) {
	path, tied := filepath.Join(t.TempDir(), "file"), dense([]float32{1, 2})
	check(checkpoint.Save(path, append(variables(tensors{"a": tied, "b": tied}), variables(tensors{"a": tied})...), checkpoint.Metadata(map[string]string{"step": "3"})))
	stored, _, err := checkpoint.Read(path)
	check(err)
	untied := zeros(tensor.Float32, 2)
	metadata := get(checkpoint.Load(path, variables(tensors{"b": untied})))
	if equal(t, untied, 1, 2); len(stored) != 1 || metadata["step"] != "3" {
		t.Errorf("the file has %v, and the metadata %v", stored, metadata)
	}
	check(checkpoint.Save(path, variables(tensors{"a": tied, "b": tied}), checkpoint.Metadata(metadata)))
}

func TestABadModelOrOptionIsAnError(t *testing.T) {
	one := func() *tensor.Dense { return dense([]float32{1}) }
	path, good := written(t, tensors{"old": dense([]float32{7})}), variables(tensors{"old": one()})
	for words, weights := range map[string]G.Nodes{
		"no weights": nil, "not a variable": {good[0], nil}, "weight 0": {get(G.Neg(good[0]))}, "no name": {G.NodeFromAny(G.NewGraph(), one())},
		"reserved": variables(tensors{"gorgems.random": one()}), "two different tensors": append(variables(tensors{"old": one()}), good...),
	} {
		refused(t, checkpoint.Save(path, weights), ops.ErrArgument, words)
		refused(t, tryLoad(path, weights), ops.ErrArgument, words)
	}
	for _, opt := range []checkpoint.Option{
		nil, checkpoint.Solver(nil), checkpoint.Solver(ops.FuseSolver(G.NewBarzilaiBorweinSolver())), checkpoint.Rename(nil), checkpoint.Except(nil),
		checkpoint.Metadata(map[string]string{"gorgems.version": "9"}),
	} {
		refused(t, checkpoint.Save(path, good, opt), ops.ErrArgument)
		refused(t, tryLoad(path, good, opt), ops.ErrArgument)
	}
	refused(t, checkpoint.Save(path, G.Nodes{G.NewVector(G.NewGraph(), tensor.Float32, G.WithShape(1), G.WithName("w"))}), ops.ErrArgument, "no value")
	refused(t, tryLoad(path, good, checkpoint.Solver(ops.FuseSolver(G.NewAdamW()))), ops.ErrArgument, "no solver's state")
	onlyHas(t, path, 7)
	equal(t, good[0].Value(), 1)
}

func large(dt tensor.Dtype, tensorCount, elements int) tensors {
	all := tensors{}
	for i := range tensorCount {
		all[strconv.Itoa(i)] = zeros(dt, elements)
	}
	return all
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestSavingAndLoadingNeedLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: -short is for the race detector, under which pools drop their memory")
	}
	const count, elements, most = 64, 1 << 17, 3 << 20
	path := filepath.Join(t.TempDir(), "file")
	saved := variables(large(tensor.Float32, count, elements))
	if bytes := allocatedBy(func() { check(checkpoint.Save(path, saved)) }); bytes > most {
		t.Errorf("saving took %d bytes", bytes)
	}
	for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64, ops.Float16} {
		model := variables(large(dt, count, elements))
		if bytes := allocatedBy(func() { check(tryLoad(path, model)) }); bytes > most {
			t.Errorf("loading into %v took %d bytes", dt, bytes)
		}
	}
}

// BenchmarkLoad loads into float32, from the page cache.
func BenchmarkLoad(b *testing.B) {
	const elements = 2_500_000
	for _, megabytes := range []int{100, 1000} {
		model := variables(large(tensor.Float32, megabytes/10, elements))
		for _, dt := range []tensor.Dtype{tensor.Float32, ops.BFloat16} {
			path := filepath.Join(b.TempDir(), "file")
			check(checkpoint.Write(path, large(dt, len(model), elements), nil))
			b.Run(strconv.Itoa(megabytes)+"MB from "+dt.Name(), func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					check(tryLoad(path, model))
				}
			})
		}
	}
}
