//go:build cuda

package private

import (
	"log"
	"reflect"
	"slices"
	"unsafe"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
)

// The bits of a tape machine's runFlags.
const (
	watchFlags = 1<<2 | 1<<3 | 1<<6 // WithNaNWatch, WithInfWatch and TraceExec
	dualFlag   = 1 << 7             // BindDualValues
)

// Register names a host value of a tape machine.
type Register int

// register mirrors the VM's.
type register struct {
	id     int
	device G.Device
}

// Tape builds new instructions for a running tape machine. The machine's compiled program is left as it is, since
// other machines may share it.
type Tape struct {
	machine, program fields
	err              error
	execOp           reflect.Type
	instructions     reflect.Value
	owners           map[int64]*G.Node
	registers        int
}

// NewTape starts an empty tape for the machine that is calling a CUDADo.
func NewTape(extern G.External) (*Tape, error) {
	t := &Tape{owners: map[int64]*G.Node{}}
	t.machine = fields{reflect.Indirect(reflect.ValueOf(extern)), &t.err}
	if t.machine.of.Type().Name() != "tapeMachine" {
		return nil, errs.New(errs.ErrDevice, "with -tags cuda the ops run on G.NewTapeMachine only, not on the LispMachine")
	}
	t.program = t.machine.sub("p")
	old, pc := t.program.get("instructions"), *field[int](t.machine, "pc")
	if t.err != nil {
		return nil, t.err
	}
	t.execOp, t.instructions = old.Index(pc).Elem().Type().Elem(), reflect.Zero(old.Type())
	return t, nil
}

// Nodes returns the program's nodes in the order in which they run, without the transfers that the compiler added.
func (t *Tape) Nodes() G.Nodes {
	return slices.DeleteFunc(slices.Clone(*field[G.Nodes](t.program, "sorted")), func(n *G.Node) bool {
		return Kind(n.Op()) == "devTrans"
	})
}

// Ops returns those that the machine was compiled with.
func (t *Tape) Ops() (ops []G.Op) {
	for _, instruction := range t.program.get("instructions").Seq2() {
		if instruction.Elem().Type() == reflect.PointerTo(t.execOp) {
			ops = append(ops, *opOf(instruction, &t.err))
		}
	}
	return ops
}

// Adopt gives a subgraph the nodes that its own have come to read since it was taken.
func (t *Tape) Adopt() {
	gr := graphOf(*field[*G.ExprGraph](t.program, "g"))
	if nodes := t.Nodes(); len(nodes) > len(gr.all) {
		gr.all, gr.byID = nodes, map[int64]int{}
	}
}

// Watching reports whether the machine looks at every node's value.
func (t *Tape) Watching() bool {
	return *field[uint16](t.machine, "runFlags")&watchFlags != 0 || *field[*log.Logger](t.machine, "logger") != nil
}

// Duals returns the nodes whose gradients the machine accumulates. If that is all nodes it becomes all variables,
// because each one costs a transfer.
func (t *Tape) Duals() G.Nodes {
	duals := field[G.Nodes](t.machine, "bindNodesDV")
	if *field[uint16](t.machine, "runFlags")&dualFlag != 0 && len(*duals) == 0 {
		*duals = slices.DeleteFunc(t.Nodes(), func(n *G.Node) bool { return !n.IsVar() })
	}
	return *duals
}

// NewRegister returns a register that nothing uses yet.
func (t *Tape) NewRegister() Register {
	t.registers++
	return Register(t.registers) // the NaN watch passes over register 0
}

// put stores a register, or a slice of them, in a field of the VM's own register type.
func put[T register | []register](f fields, name string, value T) {
	v := f.get(name)
	if v.Type().Size() != unsafe.Sizeof(value) {
		*f.err = otherVersion(f.of.Type(), "field "+name)
		return
	}
	*(*T)(v.Addr().UnsafePointer()) = value
}

func (t *Tape) exec(n *G.Node, op G.Op, reads []Register, result register, inPlace bool) {
	instr := reflect.New(t.execOp)
	f := fields{instr.Elem(), &t.err}
	*field[G.Op](f, "op"), *field[int64](f, "id"), *field[bool](f, "useUnsafe") = op, n.ID(), inPlace
	from := make([]register, len(reads))
	for i, r := range reads {
		from[i] = register{int(r), G.CPU}
	}
	put(f, "readFrom", from)
	put(f, "writeTo", result)
	t.instructions, t.owners[n.ID()] = reflect.Append(t.instructions, instr), n
}

// Host adds an instruction that runs op on the CPU and binds the result to n, with all that the machine does then:
// watches, traces and gradients.
func (t *Tape) Host(n *G.Node, op G.Op, reads []Register, inPlace bool) Register {
	if _, ok := op.(G.CUDADoer); ok {
		op = OnHost{op}
	}
	r := t.NewRegister()
	t.exec(n, op, reads, register{int(r), G.CPU}, inPlace)
	return r
}

// Device adds an instruction that calls op's CUDADo, and binds the result to n. It passes no host values, because the
// machine takes the address of each, which panics on an empty tensor. The op finds them in the registers.
func (t *Tape) Device(n *G.Node, op G.Op) { t.exec(n, op, nil, register{}, false) }

// reuse adds a copy of n's own instruction of the given type, with one of its registers changed.
func (t *Tape) reuse(n *G.Node, kind, name string, r Register) {
	fragment := t.program.get("m").MapIndex(reflect.ValueOf(n))
	for i := range fragment.Len() {
		old := fragment.Index(i).Elem()
		if original := reflect.Indirect(old); original.Type().Name() == kind {
			instr := pointerToCopy(original)
			put(fields{instr.Elem(), &t.err}, name, register{int(r), G.CPU})
			if old.Kind() != reflect.Pointer {
				instr = instr.Elem()
			}
			t.instructions, t.owners[n.ID()] = reflect.Append(t.instructions, instr), n
			return
		}
	}
	t.err = otherVersion(fragment.Type(), "instruction "+kind)
}

// Load adds the instruction that reads a variable.
func (t *Tape) Load(n *G.Node) Register {
	r := t.NewRegister()
	t.reuse(n, "loadArg", "writeTo", r)
	return r
}

// Read adds the instruction of a G.Read statement.
func (t *Tape) Read(n *G.Node, from Register) { t.reuse(n, "readInstr", "readFrom", from) }

// Install makes the machine go on from the second instruction of the new tape, when the current one returns.
// It returns the machine's host registers. RunAll calls finish on its own goroutine when the tape has ended.
func (t *Tape) Install(finish func() error) ([]G.Value, error) {
	program := pointerToCopy(t.program.of)
	f := fields{program.Elem(), &t.err}
	owners, registers := field[map[int64]*G.Node](f, "r"), field[[]G.Value](t.machine, "cpumem")
	closures := field[[]func() error](t.machine, "closureQueue")
	if t.err != nil {
		return nil, t.err
	}
	*closures = append(*closures, finish)
	f.get("instructions").Set(t.instructions)
	t.machine.get("p").Set(program)
	*owners, *registers, *field[int](t.machine, "pc") = t.owners, make([]G.Value, t.registers+1), 0
	return *registers, nil
}
