//go:build !cuda

package graph

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/ops"

	"gorgonia.org/tensor"
)

var updateSchedules = flag.Bool("update-schedules", false, "write the schedules to testdata")

func scheduleOf(g *G.ExprGraph, opts ...ops.Option) *sched.Schedule {
	get(ops.Fuse(g, opts...))
	return get(vm.Schedule(g, get(private.Sorted(g))))
}

func TestSchedulesAreTheCommittedOnes(t *testing.T) {
	tiny := workloads.MLP{Batch: 8, Widths: []int{4, 6, 3}}
	for name, d := range map[string]device{"mlp-cpu": {}, "mlp-device": fakeDevice(t, 1<<20)} {
		got, path := scheduleOf(get(workloads.New(tiny)).Graph, d.on()).String(), "testdata/schedules/"+name+".txt"
		if *updateSchedules {
			ok(t, os.WriteFile(path, []byte(got), 0o644))
		}
		if got != strings.ReplaceAll(string(get(os.ReadFile(path))), "\r", "") {
			t.Errorf("%s has changed; to accept that, run go test ./graph_test -run Schedules -update-schedules:\n%s", path, got)
		}
	}
}

func TestWhatBecomesOneStep(t *testing.T) {
	for _, c := range []struct {
		want  string
		build func(x, y, row *G.Node)
	}{
		{"map{exp add tanh} [4 4]", func(x, y, _ *G.Node) { must(G.Tanh(must(G.Add(must(G.Exp(x)), must(G.Transpose(y)))))) }},
		{"map{exp neg} [4 4]", func(x, _, _ *G.Node) { G.Read(must(G.Exp(x)), new(G.Value)); must(G.Neg(must(G.Exp(x)))) }},
		{"map{exp} [1 4]; map{add} [4 4]", func(x, _, row *G.Node) { must(G.BroadcastAdd(x, must(G.Exp(row)), nil, []byte{0})) }},
		{"map{tanh exp} [4 2]", func(x, _, _ *G.Node) {
			must(G.Tanh(must(ops.Slice(x, nil, G.S(0, 2)))))
			must(G.Exp(must(ops.Slice(x, nil, G.S(2, 4)))))
		}},
		{"matmul [4 4]ᵀ×[4 4] then add tanh", func(x, y, row *G.Node) {
			must(G.Tanh(must(G.BroadcastAdd(must(G.Mul(must(G.Transpose(x)), y)), row, nil, []byte{0}))))
		}},
		{"matmul [2 2 4]×[2 4 2] then tanh", func(x, y, _ *G.Node) {
			heads := must(G.BatchedMatMul(must(G.Reshape(x, tensor.Shape{2, 2, 4})), must(G.Reshape(y, tensor.Shape{2, 4, 2}))))
			must(G.Tanh(must(G.Transpose(heads, 1, 0, 2))))
		}},
	} {
		g := G.NewGraph()
		c.build(variable(g, uniform(1, 0, 1, 4, 4)), variable(g, uniform(2, 0, 1, 4, 4)), variable(g, uniform(3, 0, 1, 1, 4)))
		var works []string
		for _, step := range scheduleOf(g).Steps {
			works = append(works, step.Work())
		}
		if got := strings.Join(works, "; "); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestALongChainIsCutIntoBoundedStepsThatShareMemory(t *testing.T) {
	g := G.NewGraph()
	n := variable(g, uniform(1, 0, 1, 100))
	for range 1000 {
		n = must(G.Sin(must(G.Add(n, variable(g, uniform(2, 0, 1, 100))))))
	}
	s := scheduleOf(g)
	for _, step := range s.Steps {
		if m := step.Op.(*prim.Map); len(m.In) > 16 || len(m.Program.Code) > 96 {
			t.Fatalf("a step has %d operands and %d instructions", len(m.In), len(m.Program.Code))
		}
	}
	if len(s.Steps) > 100 || len(s.Slots) != 2 {
		t.Errorf("%d steps and %d slots", len(s.Steps), len(s.Slots))
	}
}

func TestAProfileNamesStepsAndNodes(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		want := stockLosses(t, smallMLP, 6)
		_, trainer, _ := fusedTrainer(t, d, smallMLP)
		losses := train(trainer, 3)
		timings := get(ops.Profile(func() error {
			_, err := ops.Profile(func() error { return nil })
			fails(t, err, ops.ErrArgument)
			losses = append(losses, train(trainer, 3)...)
			return nil
		}))
		near(t, f64(losses...), want, 1e-5)
		for _, part := range []string{"matmul [24 20]×[20 33]", "matmul #3", "the solver", "MiB planned"} {
			if !strings.Contains(timings.String(), part) {
				t.Errorf("%q is not in:\n%v", part, timings)
			}
		}
		for _, step := range timings.Steps {
			if step.Runs == 0 || step.Runs%3 != 0 || timings.Planned == 0 {
				t.Errorf("%+v, with %d bytes planned", step, timings.Planned)
			}
		}
	})
}

func TestAProductIsWrittenStraightIntoAConcatenation(t *testing.T) {
	everywhere(t, func(t *testing.T, d device) {
		build := func(g *G.ExprGraph) *G.Node {
			x, y := variable(g, uniform(1, 0, 1, 8, 8)), variable(g, uniform(2, 0, 1, 8, 8))
			return must(G.Mul(must(ops.Concat(0, must(G.Mul(x, y)), must(G.Mul(y, x)))), x))
		}
		got, want := build(G.NewGraph()), build(G.NewGraph())
		if s := scheduleOf(got.Graph(), d.on()); len(s.Within) != 2 || strings.Contains(s.String(), "copy") {
			t.Error(s)
		}
		run(t, got.Graph())
		run(t, want.Graph())
		near(t, got.Value(), floats(want.Value()), 1e-14)
	})
}

func TestADevicesProductAddsWhatWouldOtherwiseBeAStep(t *testing.T) {
	g := G.NewGraph()
	productAndSums(g, prim.Gemm{Batch: 2, M: 3, N: 4, K: 5}, G.Float32)
	x := variable(g, uniform(1, 0, 1, 4, 4))
	must(G.Tanh(must(G.Add(must(G.Mul(x, x)), x))))
	s := scheduleOf(g, fakeDevice(t, 1<<20).on())
	if strings.Count(s.String(), " then ") != 2 || countSteps(s, "map") != 1 || countSteps(s, "map{add tanh}") != 1 {
		t.Error(s)
	}
}

func TestConvolutionsUseTheRoutinesWhereThereAreAny(t *testing.T) {
	without := fakeDevice(t, 1<<20)
	without.fake.NoRoutines = true
	for d, routines := range map[device]int{{}: 3, fakeDevice(t, 1<<20): 3, without: 0} {
		g, ones := G.NewGraph(), []int{1, 1}
		x, w := variable(g, uniform(1, 0, 1, 2, 3, 5, 5)), variable(g, uniform(2, 0, 1, 4, 3, 3, 3))
		get(G.Grad(must(G.Sum(must(G.Conv2d(x, w, tensor.Shape{3, 3}, ones, ones, ones)))), x, w))
		if s := scheduleOf(g, d.on()); countSteps(s, "conv") != routines || countSteps(s, "matmul") != 3-routines {
			t.Error(s)
		}
	}
}

func countSteps(s *sched.Schedule, prefix string) (count int) {
	for _, step := range s.Steps {
		if strings.HasPrefix(step.Work(), prefix) {
			count++
		}
	}
	return count
}

func TestARecurrentWeightGetsItsGradientFromOneStep(t *testing.T) {
	const steps = 6
	g := G.NewGraph()
	h, w, b := variable(g, uniform(1, 0, 1, 4, 5)), variable(g, uniform(2, 0, 1, 5, 5)), variable(g, uniform(3, 0, 1, 1, 5))
	for range steps {
		h = must(G.Tanh(must(G.BroadcastAdd(must(G.Mul(h, w)), b, nil, []byte{0}))))
	}
	get(G.Grad(must(G.Sum(h)), w, b))
	if s := scheduleOf(g); countSteps(s, "matmul [5 24]ᵀ×[24 5]") != 1 || countSteps(s, "sum 1×[24]×5") != 1 || countSteps(s, "matmul") != 2*steps {
		t.Error(s)
	}
}

func TestIndependentBranchesGetLanesOfTheirOwn(t *testing.T) {
	g := G.NewGraph()
	for i := range 3 {
		x := variable(g, uniform(1, 0, 1, 4+i, 4+i))
		must(G.Mul(must(G.Mul(x, x)), x))
	}
	s := scheduleOf(g, fakeDevice(t, 1<<20).on())
	products, apart := slices.DeleteFunc(slices.Clone(s.Steps), func(step prim.Step) bool { return !strings.HasPrefix(step.Work(), "matmul") }), make([]int, len(s.Buffers))
	for i := range apart {
		apart[i] = i
	}
	want := []sched.Turn{{}, {After: []int{0}}, {Stream: 1}, {Stream: 1, After: []int{2}}, {Stream: 2}, {Stream: 2, After: []int{4}}}
	if got := sched.SideBySide(s, products, apart, func(int) bool { return false }); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
