package graph

import (
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/workloads"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/checkpoint"
)

const patient = time.Minute

// replica is one rank's classifier, with tied, frozen and scalar weights.
type replica struct {
	*testing.T
	weights         G.Nodes
	ids, hidden     *G.Node
	mean            *G.Node
	solver          *ops.Solver
	rerun           func() error
	firstRow, batch int
}

// replicaOptions has the zero value for a model that gives the same on half a batch as on a whole one.
type replicaOptions struct {
	seed       uint64
	extraWidth int
	// random adds a batch norm and a dropout.
	random bool
}

// Gorgonia builds graphs and machines without a lock.
var buildingReplica sync.Mutex

func newReplica(t *testing.T, d device, where ops.Option, firstRow, batch int, o replicaOptions) *replica {
	buildingReplica.Lock()
	defer buildingReplica.Unlock()
	g, width := G.NewGraph(), 32+o.extraWidth
	r := &replica{T: t, firstRow: firstRow, batch: batch, solver: ops.FuseSolver(G.NewAdamW(G.WithLearnRate(0.01)), ops.ClipNorm(1))}
	weight := func(name string, shape ...int) *G.Node {
		values := get(ops.Convert(uniform(100*o.seed+uint64(len(r.weights)), -0.3, 0.3, shape...), tensor.Float32))
		r.weights = append(r.weights, must(ops.Variable(g, values, name)))
		return r.weights[len(r.weights)-1]
	}
	table := weight("table", 20, width)
	r.ids = variable(g, dense(make([]int64, batch)))
	x := must(ops.Embedding(r.ids, table))
	for i := range 4 {
		x = must(ops.Add(x, must(ops.GELU(must(ops.Linear(x, weight(fmt.Sprint("w", i), width, width), weight(fmt.Sprint("b", i), width)))))))
	}
	if o.random {
		r.mean = must(ops.Variable(g, dense(make([]float32, width)), "mean"))
		x = must(ops.BatchNorm(x, r.mean, must(ops.Variable(g, tensor.Ones(tensor.Float32, width), "variance")), nil, nil))
		x = must(ops.Dropout(x, 0.5))
	}
	r.hidden, r.weights = x, append(r.weights, G.NewScalar(g, tensor.Float32, G.WithName("gain"), G.WithValue(1+float32(o.seed))))
	cost := must(ops.CrossEntropy(must(ops.Mul(must(ops.Linear(x, table, nil)), r.weights[len(r.weights)-1])), r.ids))
	ok(t, ops.Freeze(r.weights[2]))
	get(ops.Grad(cost, r.weights...))
	get(ops.Fuse(g, where, ops.Keep(x), ops.Seed(1)))
	d.move(t, r.weights...)
	r.rerun = machine(t, g, G.BindDualValues(r.weights...), ops.ShortTape())
	return r
}

func (r rank) replica(t *testing.T, o replicaOptions) *replica {
	return newReplica(t, r.device(), ops.Across(r.World), 8*r.Rank(), 8, o)
}

// backward takes the replica's own rows of a step's batch.
func (r *replica) backward(step int) error {
	ids := make([]int64, r.batch)
	for i := range ids {
		ids[i] = int64((r.firstRow+i)*(step+3)+step) % 20
	}
	ok(r, G.Let(r.ids, dense(ids)))
	return r.rerun()
}

func (r *replica) train(first, end int) {
	for step := first; step < end; step++ {
		if ok(r, r.backward(step)); step%3 == 2 { // which adds up two batches
			ok(r, r.backward(100+step))
		}
		ok(r, r.solver.Step(G.NodesToValueGrads(r.weights)))
	}
}

func (r *replica) values() (all []float64) {
	for _, w := range r.weights {
		all = append(all, floats(w.Value())...)
	}
	return all
}

// allHave reports whether every rank has the same bits.
func (r rank) allHave(values []float64) bool {
	sum := float64(crc32.ChecksumIEEE(fmt.Append(nil, values)))
	mean := get(r.Average(sum))
	return get(r.Average((mean-sum)*(mean-sum))) < 1e-6
}

func smallBuckets(t *testing.T) {
	was := vm.BucketBytes
	vm.BucketBytes = 4 << 10
	t.Cleanup(func() { vm.BucketBytes = was })
}

func TestRanksFollowOneProcessWithAllTheirBatches(t *testing.T) {
	smallBuckets(t)
	for _, size := range []int{2, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			onRanks(t, size, patient, func(t *testing.T, r rank) {
				part, whole := r.replica(t, replicaOptions{seed: uint64(r.Rank())}), newReplica(t, r.device(), r.device().on(), 0, 8*size, replicaOptions{})
				part.train(0, 12)
				whole.train(0, 12)
				if near(t, dense(part.values()), whole.values(), 1e-5); !r.allHave(part.values()) {
					t.Error("the ranks differ")
				}
			})
		})
	}
}

func TestBucketsAreAveragedInsideTheReplayWhileTheBackwardPassGoesOn(t *testing.T) {
	smallBuckets(t)
	onFakeRanks(t, 2, patient, func(t *testing.T, r rank) {
		m := r.replica(t, replicaOptions{})
		m.train(0, 5)
		before := r.fake.Counts()
		ok(t, m.backward(5))
		const trained, meetings = 4 * (20*32 + 4*32*32 + 3*32 + 1), 2 * 40
		if after := r.fake.Counts(); after.Replays != before.Replays+1 || after.Exchanges < before.Exchanges+2+4 || after.BytesExchanged != before.BytesExchanged+trained+meetings {
			t.Errorf("a run took the device from %+v to %+v", before, after)
		}
		if r.Rank() > 0 {
			ok(t, m.backward(6))
		} else {
			overlapsAverages(t, get(backend.Profile(func() error { return m.backward(6) }))[0].Schedule)
		}
	})
}

// overlapsAverages checks that products follow the first averages in the schedule, and that no kernel waits for any.
func overlapsAverages(t *testing.T, s *sched.Schedule) {
	memory, early, averages := make([]int, len(s.Buffers)), 0, 0
	for buffer := range memory {
		if memory[buffer] = s.SlotOf[buffer]; memory[buffer] == sched.NoSlot {
			memory[buffer] = -1 - buffer
		}
	}
	waits := make([]bool, len(s.Steps))
	for i, turn := range sched.SideBySide(s, s.Steps, memory, func(int) bool { return false }) {
		waits[i] = slices.ContainsFunc(turn.After, func(step int) bool { return waits[step] })
		switch s.Steps[i].Op.(type) {
		case *sched.Average:
			if waits[i] != (averages > 0) {
				t.Errorf("bucket %d does not follow the one before", averages)
			}
			waits[i], averages = true, averages+1
		case *prim.MatMul:
			if early = averages; waits[i] {
				t.Errorf("%v waits for the network", s.Steps[i])
			}
		}
	}
	if early < 3 {
		t.Errorf("only %d buckets start before the last product:\n%v", early, s)
	}
}

func TestRanksDrawTheirOwnMasksAndShareTheirStatistics(t *testing.T) {
	onRanks(t, 2, patient, func(t *testing.T, r rank) {
		m := r.replica(t, replicaOptions{seed: uint64(r.Rank()), random: true})
		m.train(0, 4)
		mask := floats(m.hidden.Value())
		for i, v := range mask {
			mask[i] = min(v*v*1e30, 1)
		}
		if r.allHave(mask) || !r.allHave(slices.Concat(m.values(), floats(m.mean.Value()))) {
			t.Error("the masks are the same, or the weights or the statistics differ")
		}
		path := filepath.Join(t.TempDir(), "file")
		ok(t, checkpoint.Save(path, m.weights, checkpoint.Solver(m.solver)))
		saved, _, err := checkpoint.Read(path)
		if ok(t, err); !r.allHave(floats(saved["gorgems.random"])) {
			t.Error("the ranks' checkpoints differ")
		}
		resumed := r.replica(t, replicaOptions{seed: 7, random: true})
		get(checkpoint.Load(path, resumed.weights, checkpoint.Solver(resumed.solver)))
		m.train(4, 7)
		resumed.train(4, 7)
		equal(t, dense(resumed.values()), m.values()...)
	})
}

func TestRanksMayHaveBatchesOfDifferentShapes(t *testing.T) {
	smallBuckets(t)
	onRanks(t, 2, patient, func(t *testing.T, r rank) {
		m := newReplica(t, r.device(), ops.Across(r.World), 0, 1+299*r.Rank(), replicaOptions{})
		if m.train(0, 4); !r.allHave(m.values()) {
			t.Error("the ranks differ")
		}
	})
}

func TestARunThatFailsOnOneRankFailsOnAll(t *testing.T) {
	onRanks(t, 2, patient, func(t *testing.T, r rank) {
		m, spared := r.replica(t, replicaOptions{}), r.replica(t, replicaOptions{})
		m.train(0, 3)
		if r.Rank() == 0 {
			failsNaming(t, m.backward(3), ops.ErrArgument, "failed on rank 1")
		} else {
			ok(t, G.Let(m.ids, dense(slices.Repeat([]int64{20}, 8))))
			fails(t, m.rerun(), ops.ErrRange)
		}
		m.train(3, 5)
		spared.train(0, 5)
		equal(t, dense(m.values()), spared.values()...)
	})
}

func TestRanksThatDisagreeGetAnError(t *testing.T) {
	onRanks(t, 2, patient, func(t *testing.T, r rank) {
		other := r.replica(t, replicaOptions{seed: uint64(r.Rank()), extraWidth: r.Rank()})
		before := other.values()
		failsNaming(t, other.backward(0), ops.ErrArgument, "do not have one model")
		equal(t, dense(other.values()), before...)
		m := r.replica(t, replicaOptions{})
		if m.train(0, 1); r.Rank() == 0 {
			failsNaming(t, m.backward(1), ops.ErrArgument, "another point")
		} else {
			_, err := r.Average(1)
			failsNaming(t, err, ops.ErrArgument, "another point")
		}
		ok(t, m.solver.Set(G.WithLearnRate(0.01*float64(1+r.Rank()))))
		m.train(1, 2)
		failsNaming(t, m.backward(2), ops.ErrArgument, "differs between the ranks")
	})
}

func TestARankThatGoesLeavesTheOthersTheirWeights(t *testing.T) {
	for name, leave := range map[string]func(*testing.T, rank){
		"dies": func(t *testing.T, r rank) { r.die(t) }, "closes": func(t *testing.T, r rank) { ok(t, r.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			var met sync.WaitGroup // so that the short timeout is not one for building
			met.Add(2)
			onRanks(t, 2, map[bool]time.Duration{false: 3, true: 12}[testing.Short()]*time.Second, func(t *testing.T, r rank) {
				m := r.replica(t, replicaOptions{})
				if r.fake != nil {
					met.Done()
					met.Wait()
				}
				if m.train(0, 4); r.Rank() == 1 {
					leave(t, r)
					return
				}
				before := m.values()
				for range 2 {
					fails(t, m.backward(4), ops.ErrDevice)
				}
				equal(t, dense(m.values()), before...)
				equal(t, get(m.weights[1].Grad()), make([]float64, 32*32)...)
				ok(t, checkpoint.Save(filepath.Join(t.TempDir(), "file"), m.weights, checkpoint.Solver(m.solver)))
			})
		})
	}
}

func TestWhatCannotBeAveragedIsRefused(t *testing.T) {
	onFakeRanks(t, 2, patient, func(t *testing.T, r rank) {
		if r.Rank() > 0 {
			return
		}
		try := func(moves bool, extend func(gradient *G.Node), opts []ops.Option, machine ...G.VMOpt) error {
			g := G.NewGraph()
			w := variable(g, f64(1, 2))
			extend(get(G.Grad(must(G.Sum(must(G.Tanh(w)))), w))[0])
			if get(ops.Fuse(g, append(opts, ops.Across(r.World))...)); moves {
				r.device().move(t, w)
			}
			return tryRun(g, machine...)
		}
		asItIs := func(*G.Node) {}
		failsNaming(t, try(false, asItIs, nil), ops.ErrArgument, "Move it")
		failsNaming(t, try(true, func(gradient *G.Node) { must(G.Square(gradient)) }, nil), ops.ErrArgument, "computes with the gradient")
		failsNaming(t, try(true, func(gradient *G.Node) {
			w := gradient.DerivOf()[0]
			other := variable(w.Graph(), f64(3, 4))
			r.device().move(t, other)
			get(ops.Grad(must(G.Sum(must(G.Square(must(G.HadamardProd(gradient, other)))))), other))
		}, nil), ops.ErrArgument, "computes with the gradient")
		failsNaming(t, try(true, asItIs, []ops.Option{ops.Skip("mul")}), ops.ErrArgument, "not ours")
		failsNaming(t, try(true, asItIs, nil, G.TraceExec()), ops.ErrArgument, "traces")
		m := r.replica(t, replicaOptions{})
		g := m.ids.Graph()
		ok(t, G.Let(m.ids, dense(make([]int64, 8))))
		failsNaming(t, tryRun(g.SubgraphRoots(m.weights[1].Deriv())), ops.ErrArgument, "whole graph")
		if run(t, g.SubgraphRoots(m.hidden)); !raceDetector { // see failingLisp
			g = G.NewGraph()
			must(G.Sum(must(G.Tanh(variable(g, f64(1, 2))))))
			get(ops.Fuse(g, ops.Across(r.World)))
			if err := G.NewLispMachine(g).RunAll(); err == nil || !strings.Contains(err.Error(), "whole graph") {
				t.Errorf("a LispMachine gave %v", err)
			}
		}
		x := variable(G.NewGraph(), f64(1))
		_, err := ops.Compile(G.Nodes{x}, G.Nodes{must(G.Neg(x))}, ops.Across(r.World))
		fails(t, err, ops.ErrArgument)
	})
}

func TestAWorldOfOneIsItsDevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		world := (*cudaops.World)(unsafe.Pointer(d.Device))
		if d.fake == nil {
			world = get(cudaops.Join(t.Context()))
			t.Cleanup(func() { ok(t, world.Close()) })
		}
		joined, alone := rank{World: world}.replica(t, replicaOptions{random: true}), newReplica(t, d, d.on(), 0, 8, replicaOptions{random: true})
		joined.train(0, 4)
		alone.train(0, 4)
		equal(t, dense(joined.values()), alone.values()...)
		equal(t, dense([]float64{float64(world.Rank()), float64(world.Size()), get(world.Average(2.5))}), 0, 1, 2.5)
	})
}

func TestGradientsOfSeveralStagesAreAveraged(t *testing.T) {
	// The bias has the gradient of the sum, which the next stage needs as this rank has it.
	build := func(t *testing.T, d device, seed int, opts ...ops.Option) (gradients func() []float64) {
		buildingReplica.Lock()
		defer buildingReplica.Unlock()
		g := G.NewGraph()
		weights := G.Nodes{variable(g, uniform(1, -1, 1, 3, 3)), variable(g, uniform(2, -1, 1, 3, 3)), variable(g, uniform(3, -1, 1, 3, 3))}
		x := must(G.Tanh(must(G.Mul(variable(g, uniform(uint64(4+seed), -1, 1, 3, 3)), weights[0]))))
		x = must(G.Add(must(G.HadamardProd(must(G.Neg(x)), x)), weights[1]))
		get(G.Grad(must(G.Sum(must(G.Tanh(must(G.Mul(x, weights[2])))))), weights...))
		get(ops.Fuse(g, append(opts, ops.Skip("neg"))...))
		d.move(t, weights...)
		rerun := machine(t, g)
		return func() (all []float64) {
			ok(t, rerun())
			for _, w := range weights {
				all = append(all, floats(get(w.Grad()))...)
			}
			return all
		}
	}
	onRanks(t, 2, patient, func(t *testing.T, r rank) {
		want, averaged := build(t, r.device(), 0, ops.On(r.World))(), build(t, r.device(), r.Rank(), ops.Across(r.World))
		for i, other := range build(t, r.device(), 1, ops.On(r.World))() {
			want[i] = (want[i] + other) / 2
		}
		for range 3 {
			near(t, dense(averaged()), want, 1e-12)
		}
	})
}

func TestRanksTrainTheWorkloadsAsTheyAre(t *testing.T) {
	long(t)
	for _, config := range []workloads.Config{
		workloads.ConvNet{Batch: 2, Side: 8, Channels: 4, Classes: 3, Dropout: 0.25}, workloads.LSTM{Batch: 1, Steps: 3, Features: 4, Width: 5, Classes: 3},
		workloads.Transformer{Batch: 1, Tokens: 4, Width: 8, Heads: 2, Layers: 1, Vocabulary: 5}, workloads.GPT2{Batch: 1, Tokens: 4, Width: 8, Heads: 2, Layers: 2, Vocabulary: 5},
		workloads.ResNet{Batch: 2, Side: 16, Channels: 4, Classes: 3, Blocks: []int{1, 1}},
	} {
		for name, rewrite := range rewriters {
			t.Run(fmt.Sprintf("%T %s", config, name), func(t *testing.T) {
				onFakeRanks(t, 2, patient, func(t *testing.T, r rank) {
					w, trainer := func() (*workloads.Workload, *workloads.Trainer) {
						buildingReplica.Lock()
						defer buildingReplica.Unlock()
						w := get(workloads.New(config))
						w.Batches[0] = w.Batches[r.Rank()]
						r.device().move(t, w.Weights...)
						get(rewrite(w.Graph, ops.Across(r.World)))
						return w, w.Trainer(ops.FuseSolver(G.NewAdamW()))
					}()
					defer trainer.Close()
					for range 3 {
						_, err := trainer.Step()
						ok(t, err)
					}
					if !r.allHave((&replica{weights: w.Weights}).values()) {
						t.Error("the ranks differ")
					}
				})
			})
		}
	}
}
