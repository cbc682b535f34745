package graph

import (
	"flag"
	"path/filepath"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

var writeCheckpoint = flag.String("write-checkpoint", "", "write a checkpoint of this release's format version to a file")

// job has all that a checkpoint covers: both kinds of batch norm and of dropout, and weights that are tied, frozen or a scalar.
type job struct {
	*testing.T
	weights G.Nodes
	gain    *G.Node
	cost    *G.Node
	solver  *ops.Solver
	rerun   func() error
}

// newJob gives other weights and random numbers for each seed.
func newJob(t *testing.T, d device, stock G.Solver, seed uint64) *job {
	g, j := G.NewGraph(), &job{T: t, solver: ops.FuseSolver(stock, ops.ClipNorm(0.5), ops.WeightDecay(0.1))}
	holding := func(name string, value *tensor.Dense) *G.Node {
		j.weights = append(j.weights, must(ops.Variable(g, value, name)))
		return j.weights[len(j.weights)-1]
	}
	weight := func(name string, shape ...int) *G.Node {
		return holding(name, uniform(seed+uint64(len(j.weights)), 0.5, 1, shape...))
	}
	mean, variance := must(ops.Variable(g, f64(0, 0, 0), "norm.mean")), must(ops.Variable(g, f64(1, 1, 1), "norm.variance"))
	x, first := variable(g, uniform(99, -1, 1, 8, 3)), weight("first", 3, 3)
	x = must(ops.Dropout(must(ops.BatchNorm(must(ops.Linear(x, first, weight("frozen", 3))), mean, variance, weight("norm.weight", 3), nil)), 0.25))
	x = must(G.Tanh(must(ops.Linear(x, holding("tied", first.Value().(*tensor.Dense)), nil))))
	x, _, _, _, err := G.BatchNorm(must(ops.Reshape(x, 8, 3, 1, 1)), weight("scale", 1, 3, 1, 1), weight("shift", 1, 3, 1, 1), 0.1, 1e-5)
	ok(t, err)
	j.gain, j.weights = variable(g, G.NewF64(1)), append(j.weights, G.NewScalar(g, tensor.Float64, G.WithName("scalar"), G.WithValue(float64(seed))))
	j.cost = must(G.Mul(must(G.Mean(must(G.Cube(must(G.Dropout(x, 0.5)))))), must(G.Mul(j.gain, j.weights[len(j.weights)-1]))))
	get(ops.Grad(j.cost, j.weights...))
	ok(t, ops.Freeze(j.weights[1]))
	get(ops.Fuse(g, d.on(), ops.Seed(seed)))
	d.move(t, append(G.Nodes{mean, variance}, j.weights...)...)
	j.rerun = machine(t, g, G.BindDualValues(j.weights...))
	return j
}

// steps takes one for each gain of the cost, and lowers the rate after a gain of 2.
func (j *job) steps(gains ...float64) {
	for _, gain := range gains {
		ok(j, G.Let(j.gain, gain))
		ok(j, j.rerun())
		if ok(j, j.solver.Step(G.NodesToValueGrads(j.weights))); gain == 2 {
			ok(j, j.solver.Set(G.WithLearnRate(0.03)))
		}
	}
}

func (j *job) save() string {
	path := filepath.Join(j.TempDir(), "job.safetensors")
	ok(j, checkpoint.Save(path, j.weights, checkpoint.Solver(j.solver)))
	return path
}

func (j *job) load(path string) { get(checkpoint.Load(path, j.weights, checkpoint.Solver(j.solver))) }

// agrees compares all that two jobs would save.
func (j *job) agrees(with *job, tolerance float64) {
	j.Helper()
	got, metadata, err := checkpoint.Read(j.save())
	ok(j, err)
	want, wantedMetadata, err := checkpoint.Read(with.save())
	ok(j, err)
	if len(got) != len(want) || metadata["gorgems.skipped"] != wantedMetadata["gorgems.skipped"] {
		j.Fatalf("got %d tensors and %v, want %d and %v", len(got), metadata, len(want), wantedMetadata)
	}
	for name, w := range want {
		near(j, got[name], floats(w), tolerance)
	}
	near(j, j.cost.Value(), floats(with.cost.Value()), tolerance)
}

var (
	gainsBefore = []float64{1, 2, -1, 1e308} // the last step is skipped
	gainsAfter  = []float64{1, 3, 1}
)

func TestAResumedRunGivesTheSameBits(t *testing.T) {
	for name, s := range solvers {
		t.Run(name, func(t *testing.T) {
			whereverWeightsLive(t, func(t *testing.T, d device) {
				whole, stopped, resumed := newJob(t, d, s.create(), 1), newJob(t, d, s.create(), 1), newJob(t, d, s.create(), 2)
				whole.steps(slices.Concat(gainsBefore, gainsAfter)...)
				stopped.steps(gainsBefore...)
				path := stopped.save()
				stopped.steps(gainsAfter...)
				stopped.agrees(whole, 0)
				for _, j := range []*job{resumed, stopped} { // the second goes back
					j.load(path)
					j.steps(gainsAfter...)
					j.agrees(whole, 0)
				}
				if skipped := get(resumed.solver.Skipped()); skipped != 1 {
					t.Errorf("%d steps were skipped, not 1", skipped)
				}
			})
		})
	}
}

func TestARunGoesOnOnAnotherDevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		whole, first := newJob(t, device{}, G.NewAdamW(), 1), newJob(t, device{}, G.NewAdamW(), 1)
		whole.steps(1, 2, 3, 4, 5, 6)
		first.steps(1, 2)
		second, third := newJob(t, d, G.NewAdamW(), 2), newJob(t, device{}, G.NewAdamSolver(), 3)
		second.load(first.save())
		second.steps(3, 4)
		third.load(second.save())
		ok(t, d.Close())
		third.load(second.save())
		third.steps(5, 6)
		third.agrees(whole, 1e-9)
	})
}

func TestACheckpointOfAnotherJobChangesNothing(t *testing.T) {
	saved, untouched := newJob(t, device{}, G.NewAdamW(), 1), newJob(t, device{}, G.NewMomentum(), 2)
	saved.steps(1)
	j := newJob(t, device{}, G.NewMomentum(), 2)
	_, err := checkpoint.Load(saved.save(), j.weights, checkpoint.Solver(j.solver))
	fails(t, err, ops.ErrArgument)
	other := G.NewGraph()
	first := must(ops.Variable(other, j.weights[0].Value().(tensor.Tensor), "first"))
	must(ops.Dropout(first, 0.5))
	_, err = checkpoint.Load(saved.save(), append(G.Nodes{first}, j.weights...), checkpoint.Solver(ops.FuseSolver(G.NewAdamW())))
	fails(t, err, ops.ErrArgument)
	j.steps(1)
	untouched.steps(1)
	j.agrees(untouched, 0)
}

// The files in testdata/checkpoints are never written again.
func TestCheckpointsOfEveryReleaseGoOn(t *testing.T) {
	whole := newJob(t, device{}, G.NewAdamW(), 1)
	if whole.steps(gainsBefore...); *writeCheckpoint != "" {
		ok(t, checkpoint.Save(*writeCheckpoint, whole.weights, checkpoint.Solver(whole.solver)))
	}
	whole.steps(gainsAfter...)
	for _, name := range []string{"version1"} {
		resumed := newJob(t, device{}, G.NewAdamW(), 2)
		resumed.load("testdata/checkpoints/" + name + ".safetensors")
		resumed.steps(gainsAfter...)
		resumed.agrees(whole, 1e-9)
	}
}

func TestAJobCanBeSavedAndGoOnAfterARunHasFailed(t *testing.T) {
	for _, totals := range []bool{false, true} {
		whereverWeightsLive(t, func(t *testing.T, d device) {
			g, ids := G.NewGraph(), []int64{1}
			w := must(ops.Variable(g, allOnes(2, 1), "w"))
			get(ops.Grad(must(ops.Sum(must(ops.Embedding(variable(g, dense(ids)), w)))), w))
			get(ops.Fuse(g, d.on()))
			d.move(t, w)
			rerun, model := machine(t, g, map[bool][]G.VMOpt{true: {G.BindDualValues(w)}}[totals]...), []G.ValueGrad{w}
			solver, path := ops.FuseSolver(G.NewAdamSolver(G.WithLearnRate(0.1))), filepath.Join(t.TempDir(), "file")
			for range 2 {
				ids[0] = 1
				ok(t, rerun())
				ok(t, solver.Step(model))
				ok(t, rerun())
				ids[0] = 2
				fails(t, rerun(), ops.ErrRange)
				ok(t, checkpoint.Save(path, G.Nodes{w}, checkpoint.Solver(solver)))
				get(checkpoint.Load(path, G.Nodes{w}, checkpoint.Solver(solver)))
				ok(t, solver.Discard(model))
			}
			near(t, w.Value(), []float64{1, afterSteps("Adam", 1, 1)}, 1e-12)
		})
	}
}
