package private

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/lower"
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
	described[AxisOp](t, must(G.Concat(1, x, row)), "concatOp", "{1}")
	described[AxisOp](t, must(G.Sparsemax(x, 2)), Sparsemax, "{2}")
	described[AtOp](t, must(G.At(x, 1, 2, 3)), "atOp", "{[1 2 3]}")
	described[TensordotOp](t, must(G.Tensordot([]int{0}, []int{0}, x, row)), Tensordot, "{[0] [0]}")
	described[RandomOp](t, G.GaussianRandomNode(g, G.Float32, 3, 4, 2), Random, fmt.Sprint(RandomOp{lower.Gaussian, 3, 4}))

	images := G.NewTensor(g, G.Float32, 4, G.WithShape(1, 2, 40, 40), G.WithName("images"))
	described[Im2ColOp](t, must(G.Im2Col(images, []int{1, 2}, []int{3, 4}, []int{5, 6}, []int{7, 8})), Im2Col, "{1 2 3 4 5 6 7 8}")
	described[PoolOp](t, must(G.MaxPool2D(images, []int{1, 2}, []int{3, 4, 5, 6}, []int{7, 8})), "maxPoolOp", "{1 2 3 4 5 6 7 8}")
	norm := Children(Children(must(G.GroupNorm(images, images, images, 2, 2, 0.5)))[0])[1]
	described[GroupNormOp](t, norm, "GroupNormOp", "{2 0.5}")
}

func TestDescriptorsThatFollowChanges(t *testing.T) {
	x := G.NewMatrix(G.NewGraph(), G.Float32, G.WithShape(4, 3), G.WithName("x"))
	part, dropped := G.Must(G.Slice(x, G.S(0, 2))), G.Must(G.Dropout(x, 0.25))
	_, _, _, op, _ := G.BatchNorm(x, nil, nil, 0.5, 0.125)
	slice, sliceErr := Describe[SliceOp](part.Op())
	dropout, dropoutErr := Describe[DropoutOp](dropped.Op())
	norm, normErr := Describe[BatchNormOp](op)
	if err := errors.Join(sliceErr, dropoutErr, normErr,
		G.UnsafeLet(part, G.S(2, 4)), dropped.Op().(G.TrainModeOp).SetTraining(false), op.SetTraining(false)); err != nil {
		t.Fatal(err)
	}
	mean, variance := op.Stats()
	if (*slice.Range).Start() != 2 || *dropout.Training || dropout.Probability != 0.25 ||
		*norm.Training || norm.Momentum != 0.5 || norm.Epsilon != 0.125 || norm.Mean != mean || norm.Variance != variance {
		t.Errorf("got %+v, %+v and %+v", slice, dropout, norm)
	}
}

func TestAMissingFieldIsNamed(t *testing.T) {
	sum := G.Must(G.Sum(G.NewVector(G.NewGraph(), G.Float32, G.WithShape(2), G.WithName("x"))))
	if _, err := Describe[TransposeOp](sum.Op()); err == nil || !strings.Contains(err.Error(), "field pattern of gorgonia.sumOp") {
		t.Error(err)
	}
}
