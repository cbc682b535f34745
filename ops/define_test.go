package ops_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

func TestADefinedOpBroadcastsAndPromotes(t *testing.T) {
	f, err := ops.Define("standardise", ops.Arg(0).Sub(ops.Arg(1)).Div(ops.Const(0.5)))
	check(err)
	g := G.NewGraph()
	column := G.NodeFromAny(g, tensor.New(tensor.WithShape(2, 1), tensor.WithBacking([]int32{10, 20})), G.WithName("column"))
	row := G.NodeFromAny(g, tensor.New(tensor.WithBacking([]uint8{1, 2})), G.WithName("row"))
	y := G.Must(f.Apply(column, row))
	run(g)
	if got, _ := y.Value().Data().([]float32); !slices.Equal(got, []float32{18, 16, 38, 36}) {
		t.Errorf("got %#v", y.Value().Data())
	}
}
