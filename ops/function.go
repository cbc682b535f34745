package ops

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/exec"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// Function computes a model's outputs with no machine, in evaluation mode. It is safe for concurrent use, and all its runs
// share one copy of the weights.
//
// As many runs go at once as there are processors, or four on a GPU, each on a stream of its own. Others wait for their
// turn. A run holds the scratch memory of one shape, and up to 1 GiB more is kept for later runs.
type Function struct {
	// At most one of these is set.
	compiled *exec.Fixed
	jit      *exec.Function
	err      error
}

// Frozen makes a [Function] take the weights as they are now, or with [JIT] when it first meets each. It packs them for
// its kernels, and folds constants and batch norms. Without it each run reads them, and so follows their training.
func Frozen() Option { return func(s *settings) { s.frozen = true } }

// Threads is the most that one run of a [Function] uses on the CPU. Without it a run shares the processors with those
// beside it, and a short one that comes after a pause takes one thread.
func Threads(n int) Option {
	return func(s *settings) {
		if s.threads = n; n < 1 {
			s.err = cmp.Or(s.err, errs.New(errs.ErrArgument, "a run needs at least 1 thread, not %d", n))
		}
	}
}

// Compile returns the function that gives the outputs from values for the inputs, which may be any nodes. It takes any
// graph, fused or not, with gradients or without, and leaves it unchanged. Every other variable that the outputs need is a
// weight. Unless the options say otherwise it has the device and the math mode that [Fuse] has given the graph.
func Compile(inputs, outputs G.Nodes, opts ...Option) (*Function, error) {
	compiled, err := compile(inputs, outputs, opts)
	if err != nil {
		return nil, errs.In("ops.Compile", err)
	}
	return &Function{compiled: compiled}, nil
}

func compile(inputs, outputs G.Nodes, opts []Option) (*exec.Fixed, error) {
	s, err := parse(opts)
	if err != nil {
		return nil, err
	}
	if len(outputs) > 0 && outputs[0] != nil && private.Check() == nil {
		s.inherit(vm.SettingsOf(outputs[0].Graph()))
	}
	o, err := s.ofFunction()
	if err != nil {
		return nil, err
	}
	m, err := export("ops.Compile", importer.Export{Options: s.Options, Inputs: inputs, Outputs: outputs, HostOps: new(sync.Mutex)})
	if err != nil {
		return nil, err
	}
	return exec.NewFixed(m, o)
}

// inherit leaves out a device that has been closed, whose weights are back on the host.
func (s *settings) inherit(graph vm.Settings) {
	if s.Device == nil && graph.Device != nil && graph.Device.IsOpen() {
		s.Device = graph.Device
	}
	if !s.HasPrecision {
		s.Precision = graph.Precision
	}
}

func (s *settings) ofFunction() (o exec.Options, err error) {
	if len(s.Keep) > 0 || s.Reuse || s.across {
		return o, errs.New(errs.ErrArgument, "ops.Keep, ops.ReuseBuffers and ops.Across are for ops.Fuse and ops.Replace")
	}
	if s.Device == nil {
		s.Device, err = vm.BuildDevice()
	}
	return exec.Options{Device: s.Device, Frozen: s.frozen, Threads: s.threads}, err
}

func export(name string, e importer.Export) (*exec.Model, error) {
	m, r, err := e.Model()
	logWarnings(name, r.Warnings)
	return m, err
}

// JIT returns the function that takes inputs of any shapes. For each new set of shapes and dtypes it calls build, with a
// new graph and a variable for each input, and compiles the nodes that build returns. Calls of build take turns.
//
// build must give its variables the same tensors each time, as with G.NodeFromAny: that is how all shapes share them. The
// function keeps the 512 shapes that were used last, with up to 100,000 steps in all. Run returns any error in the options.
func JIT(build func(g *G.ExprGraph, inputs ...*G.Node) (G.Nodes, error), opts ...Option) *Function {
	s, err := parse(opts)
	if err == nil && build == nil {
		err = errs.New(errs.ErrArgument, "the function that builds the graph is nil")
	}
	var o exec.Options
	if err == nil {
		o, err = s.ofFunction()
	}
	if err != nil {
		return &Function{err: errs.In("ops.JIT", err)}
	}
	hostOps := new(sync.Mutex)
	return &Function{jit: exec.NewFunction(func(specs []array.Spec) (m *exec.Model, err error) {
		e := importer.Export{Options: s.Options, Detached: true, HostOps: hostOps}
		if e.Inputs, e.Outputs, err = importer.Build(specs, build); err == nil {
			m, err = export("ops.JIT", e)
		}
		return m, errs.In(fmt.Sprint("building for inputs of ", specs), err)
	}, o)}
}

// Run returns the outputs as new *tensor.Dense on the host. The inputs may have any layout, or be on the GPU, and are left
// as they are but for an [UpdateSliceInPlace]. If the context ends, it returns that one's error: on the CPU within a block of work, and on a GPU once what
// has been queued there is done.
func (f *Function) Run(ctx context.Context, inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	results, err := f.run(ctx, inputs)
	if err != nil {
		return nil, errs.In("ops.Function.Run", err)
	}
	outputs := make([]tensor.Tensor, len(results))
	for i := range results {
		outputs[i] = results[i].Dense(0)
	}
	return outputs, nil
}

func (f *Function) run(ctx context.Context, inputs []tensor.Tensor) ([]array.Array, error) {
	switch {
	case f == nil || *f == Function{}:
		return nil, errs.New(errs.ErrArgument, "the function is not from ops.Compile or ops.JIT")
	case f.err != nil:
		return nil, f.err
	case ctx == nil:
		return nil, errs.New(errs.ErrArgument, "the context is nil")
	case f.compiled != nil && len(inputs) != len(f.compiled.Arguments):
		return nil, errs.New(errs.ErrArgument, "got %d inputs, not %d", len(inputs), len(f.compiled.Arguments))
	}
	arguments := make([]backend.Value, len(inputs))
	for i, t := range inputs {
		var err error
		if arguments[i], err = f.argument(i, t); err != nil {
			return nil, err
		}
	}
	if f.compiled != nil {
		return f.compiled.Run(ctx, arguments)
	}
	return f.jit.Run(ctx, arguments)
}

func (f *Function) argument(i int, t tensor.Tensor) (v backend.Value, err error) {
	if f.compiled != nil {
		v, err = value.Where(t, f.compiled.Arguments[i].Spec)
		return v, errs.In(f.compiled.Arguments[i].Name, err)
	}
	spec, err := value.SpecOf(t)
	if err == nil {
		v, err = value.Where(t, spec)
	}
	if err != nil {
		return v, errs.In(fmt.Sprint("input ", i), err)
	}
	return v, nil
}
