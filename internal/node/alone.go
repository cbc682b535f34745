package node

import (
	"crypto/sha256"
	"fmt"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

// solo is a schedule of one node on the CPU, for operands of given layouts.
type solo struct {
	program backend.Program
	in      []backend.Value
	out     [2]backend.Value // the result and any note
}

// soloKey is all that a solo depends on.
type soloKey struct {
	fingerprint [sha256.Size]byte
	label       string
	variant     lower.Variant
	// strides has those of the operands that are not packed.
	strides string
}

// shelf keeps a solo between runs, for all ops that are alike. They may run at once, so a run takes it away.
type shelf struct {
	key  soloKey
	solo atomic.Pointer[solo]
}

// alone is the shelf that an op has used last.
type alone = atomic.Pointer[shelf]

var shelves = memo.New[soloKey, *shelf](mostOps)

func (op *Op) shelf(in []array.Array) *shelf {
	var strides []byte
	for i := range in {
		if !in[i].Packed() {
			strides = fmt.Append(strides, i, in[i].Strides)
		}
	}
	key, s := soloKey{op.fingerprint, op.Name.Label, op.Variant(), string(strides)}, op.alone.Load()
	if s == nil || s.key != key {
		s = shelves.Get(key, func() *shelf { return &shelf{key: key} })
		op.alone.Store(s)
	}
	return s
}

// runAlone computes the result on the CPU.
func (op *Op) runAlone(prealloc G.Value, inputs []G.Value) (G.Value, error) {
	var result array.Array
	err := op.withSolo(inputs, func(s *solo) error {
		if first := &s.in[0].Host; op.overwrites != nil && prealloc == inputs[0] && first.Packed() && !AsPointwise(op).Program.Fallible() {
			result = array.Over(op.Out, first.Data)
		} else if err := op.allocate(&result, op.Out, nil); err != nil {
			return err
		}
		return op.runSolo(s, &result)
	})
	if err != nil {
		return nil, err
	}
	// The header is always new: UnbindAll wipes the old one.
	return upstream.Value(&result, op.order(inputs[0])), nil
}

// runInto is runAlone for a result that has its memory.
func (op *Op) runInto(result *array.Array, inputs []G.Value) error {
	return op.withSolo(inputs, func(s *solo) error { return op.runSolo(s, result) })
}

func (op *Op) withSolo(inputs []G.Value, run func(*solo) error) error {
	if len(inputs) != len(op.In) {
		return errs.New(errs.ErrArgument, "got %d operands, not %d", len(inputs), len(op.In))
	}
	var room [4]array.Array
	in := room[:0]
	for i, spec := range op.In {
		a, err := backend.HostArray(inputs[i], spec)
		if in = append(in, a); err != nil {
			return err
		}
	}
	shelf := op.shelf(in)
	s, err := op.solo(shelf, in)
	if err != nil {
		return err
	}
	err = run(s)
	s.program.Close() // a shelf must not keep intermediate values
	clear(s.in)
	clear(s.out[:])
	shelf.solo.Store(s)
	return err
}

func (op *Op) runSolo(s *solo, result *array.Array) error {
	err := op.compute(s, result)
	if _, notes := op.Notes(); err == nil && notes {
		op.Keep(&s.out[1].Host)
	}
	return err
}

// compute is runSolo without a change to the op's state.
func (op *Op) compute(s *solo, result *array.Array) (err error) {
	s.out[0].Host, err = *result, verify(op.Assumed)
	if spec, notes := op.Notes(); err == nil && notes {
		err = op.allocate(&s.out[1].Host, spec, nil)
	}
	if err != nil {
		return err
	}
	return s.program.Run(0, s.in, s.out[:])
}

// solo takes the one on a shelf or makes one, and gives it the operands where they lie.
func (op *Op) solo(from *shelf, in []array.Array) (s *solo, err error) {
	if s = from.solo.Swap(nil); s == nil {
		s = &solo{in: make([]backend.Value, len(in))}
	}
	for i := range in {
		s.in[i].Host = in[i]
	}
	if s.program == nil {
		s.program, err = op.load(s.in)
	}
	return s, err
}

func (op *Op) load(in []backend.Value) (backend.Program, error) {
	var host *backend.Device
	b, views := host.NewBuilder(), make([]prim.View, len(in))
	b.Begin(prim.Origin{Name: op.Name.Label}, 0)
	for i := range in {
		views[i] = b.StridedInput(&in[i].Host)
	}
	b.Output(op.Lower(b, views), prim.OnHost)
	if _, notes := op.Notes(); notes {
		b.Output(op.LowerNote(b, views), prim.OnHost)
	}
	if b.Err != nil {
		return nil, b.Err
	}
	return host.Load(b.Graph)
}

// allocate gives a result new memory on the host. It is pinned for the device, or the build's own, if the op asks.
func (op *Op) allocate(result *array.Array, spec array.Spec, d *backend.Device) (err error) {
	if op.Pinned && d == nil {
		d, err = BuildDevice()
	} else if !op.Pinned {
		d = nil
	}
	var data []byte
	if err == nil {
		data, err = d.AllocPinned(spec.Bytes())
	}
	if err != nil {
		return errs.In(spec.String(), err)
	}
	*result = array.Over(spec, data)
	return nil
}

// order returns the data order of the result, given the first operand.
func (op *Op) order(first G.Value) tensor.DataOrder {
	if t, ok := first.(interface{ DataOrder() tensor.DataOrder }); ok && op.KeepsOrder() {
		return t.DataOrder() & tensor.ColMajor
	}
	return 0
}
