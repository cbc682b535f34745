package solver

import (
	"cmp"
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Where all weights are on one device, that decides by itself whether a step counts, and the host goes on as if it does. The host
// learns the norm when it next needs the steps' counts, which is mostly a whole run later, and then takes a skipped step back.

// scale is what a step multiplies the gradients by.
type scale struct {
	lower.Scaling
	factor float64
	skips  bool
	// onDevice has the factor if it is Guarded.
	onDevice backend.Value
}

// norms is what a solver knows of the gradients' norms.
type norms struct {
	last     *float64
	skipped  int
	underway *measure
	// counted are the states that have counted the step whose norm is underway.
	counted []*state
	// onDevice are the sum of the squares and the factor. They outlast their device, unlike a transfer that is underway.
	onDevice [2]backend.Value
}

// measure is a pass that has been started, and gives the sum of the squares of some gradients.
type measure struct {
	program  backend.Session
	out      []backend.Value
	perBatch float64
}

func (f *Fused) clip(settings *lower.Solver) (s scale, err error) {
	if f.Options.MostNorm == 0 {
		return scale{}, nil
	}
	n, perBatch, squares := &f.states.norms, 1/max(settings.Batch, 1), 0.0
	places := f.batches(func(w *weight) batchKey { return batchKey{device: w.device()} })
	for i := range places {
		m, err := f.measure(&places[i], perBatch)
		if err != nil {
			return s, err
		}
		if len(places) == 1 && places[0].device != nil {
			n.underway = m
			return scale{Scaling: lower.Guarded, onDevice: n.onDevice[1]}, nil
		}
		part, err := m.finish()
		if err != nil {
			return s, err
		}
		squares += part
	}
	skips := n.record(squares, perBatch)
	return scale{Scaling: lower.Scaled, factor: lower.ClipFactor(*n.last, f.Options.MostNorm), skips: skips}, nil
}

// measure starts to sum the squares of the gradients of one place.
func (f *Fused) measure(b *batch, perBatch float64) (*measure, error) {
	spec, n := array.Spec{Shape: []int{1}}, &f.states.norms
	for _, w := range b.weights {
		spec.Type = max(spec.Type, w.spec().Type)
	}
	p, err := f.load(b, passKey{isNorm: true}, 2, func(builder *prim.Builder, numbers map[dtype.Type][]prim.View) {
		b.lowerNorm(builder, spec, numbers[spec.Type])
	})
	if err = cmp.Or(err, n.reserve(b.device, spec)); err != nil {
		return nil, err
	}
	p.begin(f.Options.MostNorm, perBatch)
	defer p.end()
	for _, w := range b.weights {
		p.in = append(p.in, w.nearby)
	}
	squares, _ := array.New(spec) // too small to be refused
	m := &measure{p.program, []backend.Value{{Host: squares}}, perBatch}
	if b.device != nil {
		m.out = append(m.out, n.onDevice[:]...)
	}
	return m, p.program.Start(0, p.in, m.out)
}

func (b *batch) lowerNorm(builder *prim.Builder, spec array.Spec, numbers []prim.View) {
	gradients := make([]prim.View, len(b.weights))
	for i, w := range b.weights {
		gradients[i] = builder.Input(w.spec().Clone(), w.value.Place())
	}
	squares := lower.SumOfSquares(builder, spec.Type, gradients)
	if builder.Output(squares, prim.OnHost); b.device != nil {
		builder.Output(squares, prim.OnDevice)
		builder.Output(lower.GuardedClipFactor(builder, squares, numbers[0], numbers[1]), prim.OnDevice)
	}
}

func (n *norms) reserve(d *backend.Device, spec array.Spec) (err error) {
	for i := 0; d != nil && err == nil && i < len(n.onDevice); i++ {
		if v := &n.onDevice[i]; !isOn(v, d) || v.Host.Type != spec.Type {
			var made backend.Value
			if made, err = copyOf(&made, spec, d); err == nil {
				*v = made
			}
		}
	}
	return err
}

func (m *measure) finish() (float64, error) {
	squares, err := &m.out[0].Host, m.program.Finish(0, m.out)
	if err != nil && len(m.out) > 1 && m.out[1].Resident.Successor() != nil {
		err = m.out[1].Resident.Read(squares)
	}
	if squares.Type == dtype.Float32 {
		return float64(array.Elements[float32](squares)[0]), err
	}
	return array.Elements[float64](squares)[0], err
}

// record reports whether the step is skipped.
func (n *norms) record(squares, perBatch float64) (skipped bool) {
	n.last, skipped = new(math.Sqrt(squares)*perBatch), math.IsNaN(squares) || math.IsInf(squares, 0)
	if skipped {
		n.skipped++
	}
	return skipped
}

// count gives weights one more step.
func (n *norms) count(weights []*weight) {
	for _, w := range weights {
		if w.state.steps++; n.underway != nil {
			n.counted = append(n.counted, w.state)
		}
	}
}

// settle waits for the norm that is underway.
func (n *norms) settle() error {
	m := n.underway
	if m == nil {
		return nil
	}
	squares, err := m.finish()
	if err == nil && n.record(squares, m.perBatch) {
		for _, s := range n.counted {
			s.steps--
		}
	}
	clear(n.counted)
	n.underway, n.counted = nil, n.counted[:0]
	return errs.In("the norm of the last step", err)
}

// Norm returns that of the last step's gradients, before they were clipped.
func (f *Fused) Norm() (float64, error) {
	if _, err := f.Skipped(); err != nil {
		return 0, err
	}
	if f.states.last == nil {
		return 0, errs.New(errs.ErrArgument, "the solver has taken no step")
	}
	return *f.states.last, nil
}

// Skipped returns how many steps had a norm that was not finite.
func (f *Fused) Skipped() (int, error) {
	if f.Options.MostNorm == 0 {
		return 0, errs.New(errs.ErrArgument, "only a solver with ops.ClipNorm finds the norm; a limit of +Inf never clips")
	}
	err := f.states.settle()
	return f.states.skipped, err
}
