package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/rewrite"
)

// Option is an option of [Replace] and [Fuse].
type Option func(*settings)

type settings struct{ rewrite.Options }

// Skip leaves built-in nodes as they are. It takes the names in a [Report]: those of [Names], of registered rules,
// and "sum", "slice", "size", "broadcast", "reshape" and "transpose".
func Skip(names ...string) Option { return func(s *settings) { s.Skip = append(s.Skip, names...) } }

// Keep spares nodes, and their gradients, from being dropped. A node that has an op of ours after the call also stays
// in later calls, and on the GPU its value comes to the host in every run. For a node that is left built in, such as
// a product or a transpose, pass Keep again, and name it or use G.Read to get it on the host.
func Keep(nodes ...*G.Node) Option { return func(s *settings) { s.Keep = append(s.Keep, nodes...) } }

// ReuseBuffers makes every node of ours keep its result's memory between runs on the CPU, which spares the allocator
// and the garbage collector. A node's Value is then valid only until the graph runs again; clone it or use G.Read to
// keep it. A value that is bound to one of the graph's variables is never overwritten.
//
// The option stays on for the graph. A clone of the graph allocates as usual, until it is given the option itself.
func ReuseBuffers() Option { return func(s *settings) { s.Reuse = true } }

// Replace swaps g's built-in pointwise ops, sums and slices for ours, sqrt(a² + b²) for hypot, and broadcasts for strides.
// Each node keeps its handle, name, dtype, shape and meaning. The inner nodes of a pattern or broadcast are dropped
// if nothing else reads them, unless they are named or kept.
//
// Call it when the forward graph is complete, before or after G.Grad, and before making a machine. It can be called
// again. If it fails, g is unchanged.
func Replace(g *G.ExprGraph, opts ...Option) (Report, error) {
	return run("ops.Replace", g, false, opts)
}

// Fuse does what [Replace] does, and then merges connected pointwise nodes into one, whose results are the same to
// the bit. It turns the transposes that they read into strides, and drops the gradients that nothing uses.
//
// It keeps variables, roots, the cost, the operands of G.Read, the gradients of variables, and the nodes given to
// [Keep]. Any other node may be dropped. It gains most after G.Grad.
func Fuse(g *G.ExprGraph, opts ...Option) (Report, error) { return run("ops.Fuse", g, true, opts) }

func run(name string, g *G.ExprGraph, fuse bool, opts []Option) (Report, error) {
	s := settings{rewrite.Options{Fuse: fuse}}
	for _, opt := range opts {
		if opt == nil {
			return Report{}, errs.New(errs.ErrArgument, "%s: an option is nil", name)
		}
		opt(&s)
	}
	r, err := rewrite.Run(g, s.Options)
	return Report{entries(r.Swapped), entries(r.Fused), entries(r.Dropped), entries(r.Left)}, errs.In(name, err)
}

// Register adds a rule to the table that [Replace] and [Fuse] read: built-in nodes that form the pattern become one
// node of f, with the pattern's arguments as its operands. The rule has f's name, and comes before all earlier ones.
//
// A pattern is made of arguments, constants and the ops that Gorgonia has built in. Sums and products match either
// way round. Register is safe for concurrent use, and holds for the whole process.
func Register(pattern Expr, f *Func) error {
	if f == nil || f.body == nil {
		return errs.In("ops.Register", errUndefined)
	}
	return errs.In("ops.Register", rewrite.Register(rewrite.Rule{Name: f.name, Pattern: pattern.tree, Result: f.body}))
}
