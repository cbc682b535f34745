package exec

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// run is one call of a function.
type run struct {
	*shape
	device  *backend.Device
	in, out []backend.Value
	layouts []graph.Layout
	// targets has the value of each Store, where the user has it.
	targets []backend.Value
}

var runs = sync.Pool{New: func() any { return new(run) }}

func (f *Function) run(ctx context.Context, s *shape, arguments []backend.Value) (results []array.Array, err error) {
	turn, err := f.sessions.await(ctx)
	if err != nil {
		return nil, err
	}
	defer f.sessions.pass(turn)
	r := runs.Get().(*run)
	defer r.release()
	r.shape, r.device = s, f.Device
	if err := r.gather(arguments); err != nil {
		return nil, err
	}
	v := s.find(r.layouts)
	if v == nil {
		layouts := slices.Clone(r.layouts)
		if v, err = inTurn(ctx, f.building, func() (*variant, error) { return s.compile(f.Device, layouts) }); err != nil {
			return nil, err
		}
	}
	session := f.sessions.take(v.Code)
	defer f.sessions.give(session)
	threads, start := admit(f.Threads, time.Duration(s.work.Load()))
	defer func() { s.work.Store(int64(leave(start)) * int64(threads)) }()
	session.Allow(backend.Allowance{Threads: cpu.Threads{Most: threads, Done: ctx.Done(), Brief: true}, Stream: turn})
	return r.stages(ctx, v, session)
}

func (r *run) release() {
	clear(r.in)
	clear(r.out)
	clear(r.targets)
	*r = run{in: r.in[:0], out: r.out[:0], layouts: r.layouts[:0], targets: r.targets[:0]}
	runs.Put(r)
}

// gather reads all inputs that are there from the start.
func (r *run) gather(arguments []backend.Value) (err error) {
	if r.Check != nil {
		if err := r.Check(); err != nil {
			return err
		}
	}
	r.in = slices.Grow(r.in, len(r.Sources))[:len(r.Sources)]
	r.targets = slices.Grow(r.targets, len(r.Stores))[:len(r.Stores)]
	for _, i := range r.constants {
		r.in[i] = r.Sources[i].(*constant).given
	}
	for _, i := range r.changing {
		if err := r.read(i, arguments); err != nil {
			return err
		}
		r.layouts = append(r.layouts, layoutOf(r.device, r.Sources[i], &r.in[i]))
	}
	return nil
}

func (r *run) read(input int, arguments []backend.Value) (err error) {
	v, name := &r.in[input], ""
	switch source := r.Sources[input].(type) {
	case Argument:
		*v, name = arguments[source], r.Arguments[source].Name
	case *Weight:
		name = source.Name
		*v, err = source.Read()
	case Draw:
		if v.Host, err = array.New(source.Spec); err == nil {
			source.Next(&v.Host)
		}
	}
	if store := slices.Index(r.stored, input); store >= 0 {
		r.targets[store] = *v
	}
	if err == nil && v.Resident != nil {
		err = r.reach(v)
	}
	return errs.In(name, err)
}

// reach makes sure that the run can read a device tensor, for which the host needs a copy.
func (r *run) reach(v *backend.Value) (err error) {
	resident := v.Resident
	if r.device != nil {
		return r.device.CanRead(resident)
	}
	if v.Host, err = array.New(v.Host.Spec); err != nil {
		return err
	}
	v.Resident = nil
	return resident.Read(&v.Host)
}

func (r *run) stages(ctx context.Context, v *variant, session backend.Session) (results []array.Array, err error) {
	if err := r.allocateOutputs(); err != nil {
		return nil, err
	}
	for stage := range v.stages {
		if err = r.runHostOps(v, stage); err == nil {
			err = session.Run(stage, r.in, r.out)
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
	}
	results = make([]array.Array, r.Results)
	for i := range results {
		results[i] = r.out[i].Host
	}
	return results, r.store()
}

// runHostOps computes the inputs that a stage is given.
func (r *run) runHostOps(v *variant, stage int) (err error) {
	for i, source := range r.Sources {
		op, isOp := source.(*HostOp)
		if !isOp || v.Inputs[i].Stage != stage {
			continue
		}
		operands := make([]array.Array, len(op.Outputs))
		for j, output := range op.Outputs {
			operands[j] = r.out[output].Host
		}
		if r.in[i].Host, err = op.Do(operands); err != nil {
			return errs.In(op.Name, err)
		}
	}
	return nil
}
