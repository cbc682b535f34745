package graph

import (
	"bytes"
	"crypto/rand"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
)

// constructors are Gorgonia's or ours.
type constructors struct {
	slice               func(*G.Node, ...tensor.Slice) (*G.Node, error)
	softMax, logSoftMax func(*G.Node, ...int) (*G.Node, error)
	sparsemax           func(*G.Node, ...int) (*G.Node, error)
	dropout             func(*G.Node, float64) (*G.Node, error)
	logSumExp           func(*G.Node, int) (*G.Node, error)
	grad                func(*G.Node, ...*G.Node) (G.Nodes, error)
	uniform             func(*G.ExprGraph, tensor.Dtype, float64, float64, ...int) *G.Node
}

var (
	stockConstructors = constructors{G.Slice, G.SoftMax, G.LogSoftMax, G.Sparsemax, G.Dropout, G.LogSumExp, G.Grad, G.UniformRandomNode}
	ourConstructors   = constructors{ops.Slice, ops.SoftMax, ops.LogSoftMax, ops.Sparsemax, ops.Dropout, ops.LogSumExp, ops.Grad, ops.UniformRandomNode}
)

// faultsOfBuilding has, under its cure, two nodes that must differ. x is (2, 512).
var faultsOfBuilding = map[string]func(c constructors, x *G.Node) (a, b *G.Node){
	"ops.Slice": func(c constructors, x *G.Node) (a, b *G.Node) {
		return must(c.slice(x, nil, G.S(0, 256))), must(c.slice(x, nil, G.S(256, 512)))
	},
	"ops.Grad": func(c constructors, x *G.Node) (a, b *G.Node) {
		left, right := variable(x.Graph(), counting(2, 256)), variable(x.Graph(), counting(2, 256))
		grads := get(c.grad(must(G.Sum(must(G.HadamardProd(must(G.Concat(1, left, right)), x)))), left, right))
		return grads[0], grads[1]
	},
	"ops.LogSoftMax": func(c constructors, x *G.Node) (a, b *G.Node) { return must(c.softMax(x)), must(c.logSoftMax(x)) },
	"ops.SoftMax": func(c constructors, x *G.Node) (a, b *G.Node) {
		chances := must(c.softMax(x))
		return chances, must(G.BinaryXent(chances, x))
	},
	"ops.Sparsemax": func(c constructors, x *G.Node) (a, b *G.Node) {
		return must(c.sparsemax(x, 0)), must(c.sparsemax(x, 1))
	},
	"ops.Dropout": func(c constructors, x *G.Node) (a, b *G.Node) {
		return must(c.dropout(x, 0.5)), must(c.dropout(x, 0.5))
	},
	"ops.UniformRandomNode": func(c constructors, x *G.Node) (a, b *G.Node) {
		return must(G.Add(x, c.uniform(x.Graph(), x.Dtype(), 0, 9, 2, 512))), must(G.Add(x, c.uniform(x.Graph(), x.Dtype(), 0, 1, 2, 512)))
	},
	"ops.LogSumExp": func(c constructors, x *G.Node) (a, b *G.Node) {
		return must(c.logSumExp(must(G.Ravel(x)), 0)), must(G.Sum(x))
	},
}

func TestAFaultOfBuildingGetsAWarningAndHasACure(t *testing.T) {
	for cure, build := range faultsOfBuilding {
		t.Run(cure, func(t *testing.T) {
			g := G.NewGraph()
			build(stockConstructors, variable(g, uniform(1, 0, 1, 2, 512)))
			if report := get(ops.Fuse(g)); len(report.Warnings()) == 0 || !strings.Contains(report.Warnings()[0].Reason, cure) {
				t.Errorf("the report does not name the cure:\n%v", report)
			}

			g = G.NewGraph()
			a, b := build(ourConstructors, variable(g, uniform(1, 0, 1, 2, 512)))
			if report := get(ops.Fuse(g, ops.Keep(a, b))); len(report.Warnings()) > 0 {
				t.Errorf("the cure does not help:\n%v", report)
			}
			if run(t, g); slices.Equal(floats(a.Value()), floats(b.Value())) || math.IsNaN(total(floats(b.Value()))) {
				t.Errorf("got %v and %v", brief(floats(a.Value())), brief(floats(b.Value())))
			}
		})
	}
}

func TestAWarningIsLoggedOnce(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged) // where slog's default handler writes
	defer log.SetOutput(os.Stderr)
	name := "gate" + rand.Text()
	for range 3 {
		g := G.NewGraph()
		gate, _ := faultsOfBuilding["ops.Slice"](stockConstructors, variable(g, counting(2, 512)))
		G.WithName(name)(gate)
		get(ops.Replace(g))
	}
	if text := logged.String(); strings.Count(text, name) != 1 || !strings.Contains(text, "use ops.Slice") {
		t.Errorf("the log is %q", text)
	}
}

func TestGradRefusesWhatHasNoGradient(t *testing.T) {
	g := G.NewGraph()
	x, unused := variable(g, f64(1, 2)), variable(g, f64(3))
	cost := must(G.Sum(x))
	for _, c := range []G.Nodes{{nil, x}, {cost, nil}, {x, x}, {cost, unused}, {cost, variable(G.NewGraph(), f64(1))}} {
		if _, err := ops.Grad(c[0], c[1]); err == nil || !strings.HasPrefix(err.Error(), "ops.Grad: ") {
			t.Errorf("%v gave the error %v", c, err)
		}
	}
	gradient := get(ops.Grad(cost, x))[0]
	run(t, g)
	equal(t, gradient.Value(), 1, 1)
}
