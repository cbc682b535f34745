package exec

import (
	"context"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/memo"
)

// Options are those of a Function.
type Options struct {
	// Device is nil for the host.
	Device *backend.Device
	Frozen bool
	// Threads limits those of one run, unless it is 0.
	Threads int
}

// A Function keeps the models that it has used last, up to either limit.
const (
	MostShapes = 512
	MostSteps  = 100_000
)

// Function runs a model for each shape of its arguments. It is safe for concurrent use.
type Function struct {
	Options
	build    func(arguments []array.Spec) (*Model, error)
	sessions *pool
	shapes   memo.Memo[string, *shape]
	// building is held while a model is built or compiled. It guards the freezer.
	building chan struct{}
	freezer  *freezer
}

// NewFunction returns one that calls build for each new shape, one call at a time.
func NewFunction(build func(arguments []array.Spec) (*Model, error), o Options) *Function {
	return &Function{
		Options: o, build: build, sessions: newPool(o.Device), shapes: memo.New[string, *shape](MostShapes),
		building: make(chan struct{}, 1), freezer: newFreezer(),
	}
}

// Fixed is a Function of one model. It is compiled at once.
type Fixed struct {
	function *Function
	shape    *shape
	// Arguments are the model's.
	Arguments []Parameter
}

// NewFixed takes the model over.
func NewFixed(m *Model, o Options) (*Fixed, error) {
	f := NewFunction(nil, o)
	s, err := f.prepare(m)
	f.freezer = nil
	return &Fixed{f, s, m.Arguments}, err
}

// Run takes arguments that have the specs of the model's.
func (f *Fixed) Run(ctx context.Context, arguments []backend.Value) ([]array.Array, error) {
	return f.function.run(ctx, f.shape, arguments)
}

// Run returns the results in new memory.
func (f *Function) Run(ctx context.Context, arguments []backend.Value) ([]array.Array, error) {
	key := make([]byte, 0, 128)
	for i := range arguments {
		key = arguments[i].Host.Append(key)
	}
	s, known := f.shapes.Cache.Get(string(key))
	if !known {
		var err error
		if s, err = f.add(ctx, string(key), arguments); err != nil {
			return nil, err
		}
	}
	return f.run(ctx, s, arguments)
}

// Shapes returns how many models the function has.
func (f *Function) Shapes() int { return f.shapes.Len() }

func (f *Function) add(ctx context.Context, key string, arguments []backend.Value) (*shape, error) {
	specs := make([]array.Spec, len(arguments))
	for i := range arguments {
		specs[i] = arguments[i].Host.Clone()
	}
	return inTurn(ctx, f.building, func() (*shape, error) {
		if s, built := f.shapes.Cache.Get(key); built {
			return s, nil
		}
		m, err := f.build(specs)
		if err != nil {
			return nil, err
		}
		s, err := f.prepare(m)
		if err == nil {
			f.shapes.Add(key, s)
			f.trim()
		}
		return s, err
	})
}

func (f *Function) trim() {
	steps := 0
	for _, s := range f.shapes.Values() {
		steps += s.steps
	}
	for steps > MostSteps && f.shapes.Len() > 1 {
		_, oldest, _ := f.shapes.RemoveOldest()
		steps -= oldest.steps
	}
}

// inTurn calls work once it holds a lock. If the context ends first it returns at once, and work that has begun goes on.
func inTurn[T any](ctx context.Context, lock chan struct{}, work func() (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	select {
	case lock <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var result T
	err, done := errs.New(errs.ErrArgument, "the function that builds the graph did not return"), make(chan struct{})
	go func() {
		defer close(done)
		defer func() { <-lock }()
		result, err = work()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
