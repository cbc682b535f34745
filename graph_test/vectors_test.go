package graph

import (
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/ops"
)

// vector is a line of testdata/vectors.jsonl.gz, which vectors.py has made with NumPy 2.5 and PyTorch 2.13.
type vector struct {
	Name, Op, Error string
	A, B, Want      stored
	ULP             uint64
}

// stored is a tensor's row-major, little-endian bytes.
type stored struct {
	Dtype, Hex string
	Shape      []int
}

func (s stored) tensor() *tensor.Dense {
	t := dtype.Bool
	for t.String() != s.Dtype {
		t++
	}
	a := get(array.New(array.Spec{Type: t, Shape: s.Shape}))
	copy(a.Data, get(hex.DecodeString(s.Hex)))
	return a.Dense(0)
}

func (v *vector) check(t *testing.T, result any, err error) {
	t.Helper()
	if v.Error != "" {
		fails(t, err, map[string]error{"shape": ops.ErrShape, "dtype": ops.ErrDtype, "range": ops.ErrRange, "zero": ops.ErrZeroDivisor}[v.Error])
		return
	}
	ok(t, err)
	got, want := get(array.From(onHost(result))), get(array.From(v.Want.tensor()))
	if !got.Equal(want.Spec) {
		t.Fatalf("got %v, want %v", got.Spec, want.Spec)
	}
	bits := func(a *array.Array, i int) (b uint64) {
		for j, part := range a.Data[i*a.Type.Size():][:a.Type.Size()] {
			b |= uint64(part) << (8 * j)
		}
		return b
	}
	gotValues, wantValues := floats(result), floats(v.Want.tensor())
	for i, w := range wantValues {
		g, x, y := gotValues[i], bits(&got, i), bits(&want, i)
		if math.IsNaN(g) != math.IsNaN(w) || !math.IsNaN(w) && max(x, y)-min(x, y) > v.ULP {
			t.Fatalf("element %d is %v (%#x), want %v (%#x)", i, g, x, w, y)
		}
	}
}

func TestVectors(t *testing.T) { everywhere(t, checkVectors) }

func checkVectors(t *testing.T, d device) {
	file := get(os.Open("testdata/vectors.jsonl.gz"))
	defer file.Close()
	var all []*vector
	for lines := json.NewDecoder(get(gzip.NewReader(file))); lines.More(); {
		all = append(all, new(vector))
		ok(t, lines.Decode(all[len(all)-1]))
	}
	if len(all) != 1470 {
		t.Fatalf("read %d cases", len(all))
	}
	// Cases that must succeed share a graph, since a machine takes a while to start on the GPU.
	for batch := range slices.Chunk(all, 147) {
		shared, nodes, failures := G.NewGraph(), make(G.Nodes, len(batch)), make([]error, len(batch))
		for i, v := range batch {
			g := shared
			if v.Error != "" {
				g = G.NewGraph()
			}
			nodes[i], failures[i] = binaryOps[v.Op].node(variable(g, v.A.tensor()), variable(g, v.B.tensor()))
			if g != shared && failures[i] == nil {
				get(ops.Replace(g, d.on()))
				failures[i] = tryRun(g)
			}
		}
		get(ops.Replace(shared, d.on()))
		run(t, shared)
		for i, v := range batch {
			t.Run(fmt.Sprint(v.Op, " ", v.Name, " ", v.A.Dtype, v.A.Shape, " ", v.B.Dtype, v.B.Shape), func(t *testing.T) {
				var a, b tensor.Tensor = v.A.tensor(), v.B.tensor()
				if d.Device != nil {
					a, b = d.upload(a), d.upload(b)
				}
				result, err := binaryOps[v.Op].eager(a, b)
				if v.check(t, result, err); failures[i] != nil {
					v.check(t, nil, failures[i])
				} else {
					v.check(t, nodes[i].Value(), nil)
				}
			})
		}
	}
}
