package graph

import (
	"bytes"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/ops"
)

var sequences = flag.Int("sequences", 30, "random sequences of a user's actions")

// network is a graph over some weights.
type network struct {
	cost    *G.Node
	weights G.Nodes
	vm      G.VM
	moves   bool
}

// user holds all that a program does, and notes every number that it sees.
type user struct {
	t *testing.T
	device
	*rand.Rand
	// full and short train the same tensors, on batches of two sizes. target has tensors of its own.
	full, short, target *network
	tensors             []*tensor.Dense
	stock               G.Solver
	slice, slopes       []float64 // from Data, at some earlier time
	seen                []float64
}

func newUser(t *testing.T, d device, seed uint64) *user {
	u := &user{t: t, device: d, Rand: rand.New(rand.NewPCG(seed, 0))}
	u.tensors = []*tensor.Dense{uniform(1, -1, 1, 3, 4), uniform(2, -1, 1, 1, 4)}
	u.stock = solvers[pickOne(u.Rand, slices.Sorted(maps.Keys(solvers)))].create(G.WithLearnRate(0.05))
	u.full, u.short = u.network(5, true, u.tensors...), u.network(2, u.IntN(2) == 0, u.tensors...)
	u.step(u.full)
	u.target = u.network(5, true, uniform(3, -1, 1, 3, 4), uniform(4, -1, 1, 1, 4))
	return u
}

func pickOne[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (u *user) network(batch int, moves bool, tensors ...*tensor.Dense) *network {
	g := G.NewGraph()
	n := &network{weights: G.Nodes{variable(g, tensors[0]), variable(g, tensors[1])}, moves: moves}
	x := variable(g, uniform(u.Uint64(), -1, 1, batch, 3))
	n.cost = must(G.Mean(must(G.Square(must(G.Tanh(must(G.BroadcastAdd(must(G.Mul(x, n.weights[0])), n.weights[1], nil, []byte{0}))))))))
	get(G.Grad(n.cost, n.weights...))
	u.start(n)
	u.run(n)
	return n
}

// start puts a network on the user's device, with a new machine.
func (u *user) start(n *network) {
	get(ops.Fuse(n.cost.Graph(), u.on()))
	if n.moves {
		u.move(u.t, n.weights...)
	}
	vm := G.NewTapeMachine(n.cost.Graph(), G.BindDualValues(n.weights...))
	u.t.Cleanup(func() { ok(u.t, vm.Close()) })
	n.vm = vm
}

func (u *user) see(values ...any) {
	for _, v := range values {
		u.seen = append(u.seen, floats(v)...)
	}
}

func (u *user) run(n *network) {
	runAgain(u.t, n.vm)
	u.see(n.cost.Value())
}

// step wraps the solver anew each time, as a function that is called for each batch would.
func (u *user) step(n *network) {
	ok(u.t, ops.FuseSolver(u.stock).Step(G.NodesToValueGrads(n.weights)))
}

func (u *user) sync() { ok(u.t, ops.FuseSolver(G.NewAdamSolver()).Sync()) }

func (u *user) anyNetwork() *network { return pickOne(u.Rand, []*network{u.full, u.short}) }

func (u *user) weight() tensor.Tensor { return pickOne(u.Rand, u.full.weights).Value().(tensor.Tensor) }

func (u *user) gradient() tensor.Tensor {
	return get(pickOne(u.Rand, u.anyNetwork().weights).Grad()).(tensor.Tensor)
}

func elements(v G.Value) []float64 { return v.Data().([]float64) }

func clip(values []float64, limit float64) {
	for i, v := range values {
		values[i] = max(min(v, limit), -limit)
	}
}

func viaGob(t *testing.T, from, to tensor.Tensor) tensor.Tensor {
	var file bytes.Buffer
	ok(t, errors.Join(gob.NewEncoder(&file).Encode(from), gob.NewDecoder(&file).Decode(to)))
	return to
}

var actions = map[string]func(u *user){
	"run":             func(u *user) { u.run(u.anyNetwork()) },
	"step":            func(u *user) { u.step(u.anyNetwork()) },
	"train":           func(u *user) { n := u.anyNetwork(); u.run(n); u.step(n) },
	"predict":         func(u *user) { u.run(u.target) },
	"collect garbage": func(*user) { runtime.GC() },
	"step one weight": func(u *user) { ok(u.t, ops.FuseSolver(u.stock).Step([]G.ValueGrad{u.full.weights[1]})) },
	"step by hand":    func(u *user) { ok(u.t, ops.FuseSolver(ownRule{}).Step(G.NodesToValueGrads(u.anyNetwork().weights))) },
	"train on a new graph": func(u *user) {
		n := u.network(1+u.IntN(3), u.IntN(2) == 0, u.tensors...)
		u.step(n)
	},
	"make a new machine": func(u *user) { u.start(u.full) },
	"run a clone": func(u *user) {
		clone := u.full.cost.Graph().Clone().(*G.ExprGraph)
		u.see(clone.ByName(u.full.weights[0].Name())[0].Value())
	},

	"read a weight":     func(u *user) { u.see(u.weight(), get(u.weight().At(0, 1))) },
	"clone a weight":    func(u *user) { u.see(get(G.CloneValue(u.weight()))) },
	"read a gradient":   func(u *user) { u.see(u.gradient()) },
	"clip a gradient":   func(u *user) { clip(elements(u.gradient()), 0.01) },
	"clip a weight":     func(u *user) { clip(elements(u.weight()), 0.6) },
	"zero a gradient":   func(u *user) { u.gradient().Zero() },
	"fill a gradient":   func(u *user) { ok(u.t, u.gradient().Memset(0.125)) },
	"set an element":    func(u *user) { ok(u.t, u.weight().SetAt(u.Float64(), 0, 2)) },
	"update the target": func(u *user) { copy(elements(u.target.weights[0].Value()), elements(u.full.weights[0].Value())) },
	"keep slices":       func(u *user) { u.slice, u.slopes = elements(u.weight()), elements(get(u.full.weights[0].Grad())) },
	"read kept slices":  func(u *user) { u.seen = slices.Concat(u.seen, u.slice, u.slopes) },
	"edit kept slices":  func(u *user) { clip(u.slice, 0.4); clip(u.slopes, 0.02) },
	"save a weight":     func(u *user) { u.see(viaGob(u.t, u.weight(), new(tensor.Dense))) },

	"save the old tensor": func(u *user) {
		var file bytes.Buffer
		var back tensor.Dense
		u.sync()
		ok(u.t, errors.Join(u.tensors[0].WriteNpy(&file), back.ReadNpy(&file)))
		u.see(&back, viaGob(u.t, u.tensors[1], new(tensor.Dense)))
	},
	"zero a row of the old tensor": func(u *user) {
		u.sync()
		clear(u.tensors[0].Float64s()[:4])
		u.run(u.full)
	},
	"load into the old tensor": func(u *user) {
		u.sync()
		u.slice = nil // which on the CPU is of the memory that is replaced
		viaGob(u.t, uniform(u.Uint64(), -1, 1, 3, 4), u.tensors[0])
		u.run(u.full)
		u.step(u.full)
	},
	"read through a view": func(u *user) {
		g := G.NewGraph()
		y := must(G.Neg(variable(g, get(u.tensors[0].Slice(nil, G.S(1, 3))))))
		get(ops.Fuse(g, u.on()))
		run(u.t, g)
		u.see(y.Value())
	},
	"read by a built-in op": func(u *user) {
		g := G.NewGraph()
		y := must(G.Cube(variable(g, u.tensors[1])))
		get(ops.Replace(g, ops.Skip("cube")))
		run(u.t, g)
		u.see(y.Value())
	},
	"bind new tensors": func(u *user) {
		u.tensors[0], u.slice = uniform(u.Uint64(), -1, 1, 3, 4), nil
		ok(u.t, errors.Join(G.Let(u.full.weights[0], u.tensors[0]), G.Let(u.short.weights[0], u.tensors[0])))
		u.move(u.t, u.full.weights...)
		u.step(u.full)
	},
	"close the device": func(u *user) {
		u.slice = nil // which on the CPU is of the old tensor
		if u.Device != nil {
			card := get(backend.DeviceOf(u.Device)).Card
			ok(u.t, u.Close())
			u.Device = openCard(u.t, card)
		}
		u.see(u.tensors[0], u.full.weights[0].Value().(*tensor.Dense), get(u.full.weights[0].Grad()).(*tensor.Dense))
		for _, n := range []*network{u.full, u.short, u.target} {
			u.start(n)
		}
	},
}

// ownRule is a solver of the user's, which needs host tensors.
type ownRule struct{}

func (ownRule) Step(model []G.ValueGrad) error {
	for _, n := range model {
		w, g := n.Value().(*tensor.Dense), get(n.Grad()).(*tensor.Dense)
		for i, slope := range g.Float64s() {
			w.Float64s()[i] -= slope / 8
		}
		g.Zero()
	}
	return nil
}

func TestUsersSeeTheSameNumbersWhereverWeightsLive(t *testing.T) {
	names := slices.Sorted(maps.Keys(actions))
	names = append(names, slices.Repeat([]string{"train", "run"}, 4)...)
	seeds := uint64(*sequences)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var want [][]float64
			whereverWeightsLive(t, func(t *testing.T, d device) {
				u, done := newUser(t, d, seed), []string{}
				defer func() {
					if t.Failed() {
						t.Log(done)
					}
				}()
				for i := range 60 {
					done = append(done, pickOne(u.Rand, names))
					if actions[done[i]](u); i == len(want) {
						want = append(want, u.seen)
					}
					near(t, f64(append(u.seen, 0)...), append(want[i], 0), 1e-9)
					u.seen = nil
				}
			})
		})
	}
}
