package ops

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/prim"
)

// Option is an option of [Replace], [Fuse], [Compile] and [JIT].
type Option func(*settings)

type settings struct {
	importer.Options
	across  bool
	frozen  bool
	threads int
	err     error
}

func parse(opts []Option) (settings, error) {
	s, err := configured(settings{}, opts)
	return s, cmp.Or(s.err, err)
}

// Device is a GPU, from cudaops.Open.
type Device interface{ backend.Provider }

// On makes the graph's ops run on a device, in an ordinary build. Variables on the host are uploaded in every run, and
// their gradients and the values that stay readable are downloaded. cudaops.Device.Move keeps weights on the device.
//
// The option stays on for the graph. Clones and subgraphs run on the CPU, as does a machine that traces, logs or watches.
func On(d Device) Option {
	return func(s *settings) {
		device, err := backend.DeviceOf(d)
		s.Device, s.err = device, cmp.Or(s.err, err)
	}
}

// World is the GPUs that train one model, from cudaops.Join.
type World interface {
	Device
	Rank() int
	Size() int
}

// Across is [On] for this rank's GPU, and has each run of a tape machine average the weights' gradients and the batch norms' statistics
// over all ranks. The first run gives the weights rank 0's values. Each rank's random ops draw other numbers.
//
// Every variable with a gradient counts as a weight, and must have been moved unless it is a scalar. The option stays on for the graph.
func Across(w World) Option {
	return func(s *settings) {
		if On(w)(s); s.err == nil {
			s.across, s.World = true, s.Device.World()
		}
	}
}

// MathMode is what the operands of float32 products and convolutions are rounded to. Sums are always in float32.
type MathMode = prim.Precision

// The math modes.
const (
	Exact    = prim.Exact // not at all
	TF32     = prim.TF32  // to 11 significant bits
	BF16Math = prim.BF16  // to 8 in products, and to 11 in convolutions and attention
	// MixedBF16 also stores in bfloat16 the activations that layers read and give, and their gradients. Weights, their
	// gradients, losses and the solver stay in float32.
	MixedBF16 = prim.MixedBF16
)

// Precision lets a GPU's tensor cores do the float32 products and convolutions. Every node keeps its dtype. The
// CPU is always exact. The option stays on for the graph.
func Precision(p MathMode) Option {
	return func(s *settings) {
		if s.Precision, s.HasPrecision = p, true; p > MixedBF16 {
			s.err = cmp.Or(s.err, errs.New(errs.ErrArgument, "unknown math mode %d", p))
		}
	}
}

// Seed starts the graph's dropouts and random nodes afresh, with numbers that depend on the seed and the graph alone.
// The CPU and a GPU draw the same. Without it each op has a random seed.
func Seed(seed uint64) Option { return func(s *settings) { s.Seed = &seed } }

// Skip leaves built-in nodes as they are. It takes the names in a [Report], such as "matmul", "conv" and those of [Names].
func Skip(names ...string) Option { return func(s *settings) { s.Skip = append(s.Skip, names...) } }

// Keep spares nodes, and their gradients, from being dropped. A node that has an op of ours after the call also stays
// in later calls, and on the GPU its value comes to the host in every run. For a node that is left built in, pass Keep
// again.
func Keep(nodes ...*G.Node) Option { return func(s *settings) { s.Keep = append(s.Keep, nodes...) } }

// AsBuilt goes on with a graph that Gorgonia has built wrongly, which is otherwise an [ErrMisbuilt]. What can be repaired
// still is, and the rest becomes [Report.Warnings]. The option stays on for the graph, also in [Grad] and [Solver.Step].
func AsBuilt() Option { return func(s *settings) { s.AsBuilt = true } }

// ReuseBuffers makes every node of ours keep its result's memory between runs on the CPU, which spares the allocator
// and the garbage collector. A node's Value is then valid only until the graph runs again; clone it or use G.Read to
// keep it. A value that is bound to one of the graph's variables is never overwritten.
//
// The option stays on for the graph. A clone of the graph allocates as usual, until it is given the option itself.
func ReuseBuffers() Option { return func(s *settings) { s.Reuse = true } }

// Replace swaps g's built-in ops for ours, sqrt(a² + b²) for hypot, and broadcasts for strides, and mends the helpers
// and gradients that Gorgonia gets wrong. It refuses a graph with faults that it cannot mend: see [AsBuilt].
// Each node keeps its handle, name, dtype, shape and meaning. The inner nodes of a pattern or broadcast are dropped
// if nothing else reads them, unless they are named or kept.
//
// Call it when the forward graph is complete, before or after G.Grad, and before making a machine. It can be called
// again. If it fails, g is unchanged.
func Replace(g *G.ExprGraph, opts ...Option) (Report, error) {
	return run("ops.Replace", g, false, opts)
}

// Fuse does what [Replace] does, and then runs all nodes of ours as one schedule, whose results are the same to the
// bit. The schedule merges nodes, turns transposes and reshapes into strides, shares memory between values, and leaves
// out the gradients that nothing uses.
//
// These keep their values: variables and their gradients, roots, the cost, the model's predictions, named nodes, the
// operands of G.Read, and the nodes given to [Keep]. Any other node's Value may be a placeholder that says so, but the node
// can still be read with G.Read, built on or made the root of a subgraph. It gains most after G.Grad.
func Fuse(g *G.ExprGraph, opts ...Option) (Report, error) { return run("ops.Fuse", g, true, opts) }

// ShortTape is an option of G.NewTapeMachine for a fused graph. The machine spends about a microsecond on each node, even
// on one whose value stays inside the schedule. With this option it passes over those from its second run on, which
// matters for models of many small nodes. The results are the same.
func ShortTape() G.VMOpt { return vm.ShortTape }

func run(name string, g *G.ExprGraph, fuse bool, opts []Option) (Report, error) {
	s, err := parse(opts)
	if err == nil && (s.frozen || s.threads > 0) {
		err = errs.New(errs.ErrArgument, "ops.Frozen and ops.Threads are for ops.Compile and ops.JIT")
	}
	if s.Fuse = fuse; err != nil {
		return Report{}, errs.In(name, err)
	}
	r, err := importer.Run(g, s.Options)
	logWarnings(name, r.Warnings)
	return Report{entries(r.Swapped), entries(r.Fused), entries(r.Dropped), entries(r.Left), entries(r.Warnings), r.Traffic}, errs.In(name, err)
}

// Register adds a rule to the table that [Replace] and [Fuse] read: built-in nodes that form the pattern become one
// node of f, with the pattern's arguments as its operands. The rule has f's name, and comes before all earlier ones.
//
// A pattern is made of arguments, constants and the ops that Gorgonia has built in. Sums and products match either
// way round. Register is safe for concurrent use, and holds for the whole process.
func Register(pattern Expr, f *Func) error {
	defined := (*expr.Defined)(f)
	if err := defined.Check(); err != nil {
		return errs.In("ops.Register", err)
	}
	return errs.In("ops.Register", importer.Register(importer.Rule{Name: defined.Name(), Pattern: pattern.tree, Result: defined.Body()}))
}
