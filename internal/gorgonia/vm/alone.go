package vm

import (
	"crypto/sha256"
	"fmt"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/exec"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/prim"
)

// solo is an executable of one op on the CPU, for operands of given layouts. All ops that are alike share it.
type solo struct {
	key soloKey
	*exec.Executable
	// After the result come the statistics of a built-in batch norm, or the next values of the variables that it changes.
	extras  []array.Spec
	changes []lower.Change
	// idle is a session that is free, since they may run at once.
	idle atomic.Pointer[soloSession]
}

type soloSession struct {
	backend.Session
	of  *solo
	in  []backend.Value
	out []backend.Value
	// given are the operands as the caller has them.
	given []G.Value
}

// soloKey is all that a solo depends on.
type soloKey struct {
	fingerprint [sha256.Size]byte
	label       string
	variant     variant
	// strides has those of the operands that are not packed.
	strides string
}

// alone is the solo that an op has used last.
type alone = atomic.Pointer[solo]

var solos = memo.New[soloKey, *solo](mostOps)

func (op *Op) solo(in []array.Array) (s *solo, err error) {
	var strides []byte
	for i := range in {
		if !in[i].Packed() {
			strides = fmt.Append(strides, i, in[i].Strides)
		}
	}
	key := soloKey{op.Fingerprint, op.Name.Label, op.variant(), string(strides)}
	if s = op.alone.Load(); s != nil && s.key == key {
		return s, nil
	}
	s, known := solos.Cache.Get(key)
	if !known {
		if s, err = op.newSolo(key, in); err != nil {
			return nil, err
		}
		solos.Add(key, s)
	}
	op.alone.Store(s)
	return s, nil
}

func (op *Op) newSolo(key soloKey, in []array.Array) (*solo, error) {
	current, err := op.Current()
	if err != nil {
		return nil, err
	}
	g, s, n := new(graph.Graph), &solo{key: key}, graph.Node{Op: current, Origin: prim.Origin{Name: op.Name.Label}}
	for i := range in {
		n.Operands = append(n.Operands, g.AddInput(graph.Input{Spec: in[i].Spec, Layout: graph.Layout{Place: prim.AsItLies, Strides: in[i].Strides}}))
	}
	g.Outputs = []graph.Output{{Node: g.Add(n).Index}}
	extra := func(op *lower.Op, operands ...graph.Value) {
		added := g.Add(graph.Node{Op: graph.NewOp(op), Operands: operands, Origin: n.Origin})
		g.Outputs, s.extras = append(g.Outputs, graph.Output{Node: added.Index}), append(s.extras, op.Out)
	}
	if statistics := current.Statistics(); statistics != nil {
		extra(statistics, n.Operands...)
	}
	s.changes = current.Changes()
	for _, c := range s.changes {
		extra(c.Op, n.Operands[0], n.Operands[c.Operand])
	}
	s.Executable, err = exec.CompileOnce(g, nil, nil)
	return s, err
}

// runAlone computes the result on the CPU.
func (op *Op) runAlone(prealloc G.Value, inputs []G.Value) (G.Value, error) {
	if op.Builtin != nil && len(inputs) == 1 {
		return op.copySlice(inputs[0])
	}
	var result array.Array
	err := op.withSession(inputs, func(s *soloSession) error {
		if first := &s.in[0].Host; op.overwrites != nil && prealloc == inputs[0] && first.Packed() && !op.mayFailMidway() {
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
	return private.Value(&result, op.order(inputs[0])), nil
}

func (op *Op) mayFailMidway() bool {
	return AsPointwise(op) != nil && AsPointwise(op).Program.Fallible()
}

// runInto is runAlone for a result that has its memory.
func (op *Op) runInto(result *array.Array, inputs []G.Value) error {
	return op.withSession(inputs, func(s *soloSession) error { return op.runSolo(s, result) })
}

// withSession calls run with a session that has the operands where they lie.
func (op *Op) withSession(inputs []G.Value, run func(*soloSession) error) error {
	if len(inputs) != len(op.In) {
		return errs.New(errs.ErrArgument, "got %d operands, not %d", len(inputs), len(op.In))
	}
	var room [4]array.Array
	in := room[:0]
	for i, spec := range op.In {
		a, err := value.HostArray(inputs[i], spec)
		if in = append(in, a); err != nil {
			return err
		}
	}
	solo, err := op.solo(in)
	if err != nil {
		return err
	}
	s := solo.idle.Swap(nil)
	if s == nil {
		s = &soloSession{Session: solo.NewSession(), of: solo, in: make([]backend.Value, len(in)), out: make([]backend.Value, 1+len(solo.extras))}
	}
	for i := range in {
		s.in[i].Host = in[i]
	}
	s.given = append(s.given[:0], inputs...)
	err = run(s)
	s.Close() // an idle session must not keep intermediate values
	clear(s.in)
	clear(s.out)
	clear(s.given)
	solo.idle.Store(s)
	return err
}

func (op *Op) runSolo(s *soloSession, result *array.Array) error {
	err := op.compute(s, result)
	if err == nil && len(s.of.extras) > len(s.of.changes) {
		op.keepStatistics(&s.out[1].Host)
	}
	for i := 0; i < len(s.of.changes) && err == nil; i++ {
		err = value.Assign(s.given[s.of.changes[i].Operand], s.out[1+i].Host.Dense(0), s.of.extras[i])
	}
	return err
}

// compute is runSolo without a change to the op's state.
func (op *Op) compute(s *soloSession, result *array.Array) (err error) {
	s.out[0].Host, err = *result, Verify(op.Assumed)
	for i := 0; i < len(s.of.extras) && err == nil; i++ {
		s.out[1+i].Host, err = array.New(s.of.extras[i])
	}
	if err != nil {
		return err
	}
	return s.Run(0, s.in, s.out)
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
