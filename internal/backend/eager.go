package backend

import (
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/memo"
	"github.com/gorgems/gorgems/internal/prim"
)

// mostEagerSessions bounds the one-step programs that a device keeps.
const mostEagerSessions = 1024

type eagerCache struct {
	sync.Mutex
	programs memo.Memo[eagerKey, Session]
}

type eagerKey struct {
	program  *expr.Program
	operands [expr.MaxArgs]eagerOperand
}

type eagerOperand struct {
	shape    [array.MaxRank]int
	rank     int
	resident bool
}

// Apply runs a program on operands that broadcast to a shape, as a schedule of one step. An operand on the host
// must be a single element. The result goes to dst, which an error leaves untouched, or to a new tensor if that is nil.
func (d *Device) Apply(p *expr.Program, shape []int, operands []Value, dst *Resident) (*Resident, error) {
	result := []Value{{Resident: dst}}
	if dst == nil || p.Fallible() {
		result[0].Resident = d.blank(array.Spec{Type: p.Type(), Shape: shape})
	}
	d.eager.Lock()
	defer d.eager.Unlock()
	program, err := d.eagerSession(p, shape, operands)
	if err == nil {
		err = program.Run(0, operands, result)
	}
	if made := result[0].Resident; err != nil || dst == nil || dst == made {
		return made, err
	}
	defer result[0].Resident.Free()
	return dst, dst.CopyFrom(result[0].Resident)
}

func (d *Device) eagerSession(p *expr.Program, shape []int, operands []Value) (Session, error) {
	key := eagerKey{program: p}
	for i := range operands {
		o := &key.operands[i]
		o.rank, o.resident = copy(o.shape[:], operands[i].Host.Shape), operands[i].Resident != nil
	}
	if program, ok := d.eager.programs.Cache.Get(key); ok {
		return program, nil
	}
	b := d.NewBuilder()
	b.Begin(prim.Origin{Op: p.Summary()}, 0)
	in := make([]prim.View, len(operands))
	for i := range operands {
		in[i] = b.Input(operands[i].Host.Spec, map[bool]prim.Place{true: prim.OnDevice, false: prim.Immediate}[key.operands[i].resident])
	}
	b.Output(b.Map(p, shape, in...)[0], prim.OnDevice)
	program, err := d.Load(b.Graph)
	if err != nil {
		return nil, err
	}
	d.eager.programs.Add(key, program)
	return program, nil
}

// Reshape gives the tensor another shape. Its elements are kept if there are as many, and are otherwise zero.
func (r *Resident) Reshape(shape []int) error {
	return r.do(func(Driver) error {
		if r.home != nil && !slices.Equal(shape, r.spec.Shape) {
			return errs.New(errs.ErrShape, "a moved variable of %v cannot change its shape", r.spec)
		}
		if array.Count(shape) != r.spec.Count() {
			r.own.free()
			r.own, r.borrowed, r.lender, r.mirror, r.zero = nil, nil, nil, nil, true
		}
		r.spec.Shape = slices.Clone(shape)
		return nil
	})
}
