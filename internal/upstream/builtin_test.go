package upstream

import (
	"fmt"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
)

// described checks that a node's op is of a kind, and what its descriptor holds. The subtest has the descriptor's name.
func described[D any](t *testing.T, n *G.Node, kind, want string) {
	t.Run(fmt.Sprintf("%T", *new(D)), func(t *testing.T) {
		d, err := Describe[D](n.Op())
		if got := fmt.Sprint(d); err != nil || Kind(n.Op()) != kind || got != want {
			t.Errorf("got a %s with %s and %v, want a %s with %s", Kind(n.Op()), got, err, kind, want)
		}
	})
}

func TestDescriptors(t *testing.T) {
	g, must := G.NewGraph(), G.Must
	x := G.NewTensor(g, G.Float32, 3, G.WithShape(2, 3, 4), G.WithName("x"))
	row := G.NewTensor(g, G.Float32, 3, G.WithShape(2, 1, 4), G.WithName("row"))
	described[ReductionOp](t, must(G.Sum(x, 1, 2)), Sum, "{[1 2]}")
	described[ReductionOp](t, must(G.Max(x, 1)), Max, "{[1]}")
	described[SizeOp](t, must(G.SizeOf(2, x)), SizeOf, "{2}")
	described[RepeatOp](t, Children(must(G.BroadcastAdd(x, row, nil, []byte{1})))[1], Repeat, "{1}")
	described[TransposeOp](t, must(G.Transpose(x, 2, 0, 1)), Transpose, "{[2 0 1]}")
	described[SoftmaxOp](t, must(G.LogSoftMax(x, 1)), "softmaxOp", "{1 true}")
	described[ProductOp](t, must(G.BatchedMatMul(x, x, false, true)), Product, fmt.Sprint(ProductOp{BatchedProduct, false, true}))
	part := G.S(1, 3)
	described[SliceOp](t, must(G.Slice(x, nil, part)), Slice, fmt.Sprint(SliceOp{1, part}))
}

func TestAMissingFieldIsNamed(t *testing.T) {
	sum := G.Must(G.Sum(G.NewVector(G.NewGraph(), G.Float32, G.WithShape(2), G.WithName("x"))))
	if _, err := Describe[TransposeOp](sum.Op()); err == nil || !strings.Contains(err.Error(), "field pattern of gorgonia.sumOp") {
		t.Error(err)
	}
}
