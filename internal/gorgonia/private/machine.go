package private

import (
	"reflect"
	"weak"

	G "gorgonia.org/gorgonia"
)

var tapeMachine = reflect.TypeOf(G.NewTapeMachine).Out(0)

// Machine is a tape machine, for use while its RunAll is being called. The reference is weak, since the machine holds
// it, and has a finalizer.
type Machine struct{ at weak.Pointer[byte] }

// AfterEachRun makes a tape machine call f when RunAll has succeeded. It leaves any other machine as it is.
func AfterEachRun(vm G.VM, f func(Machine) error) {
	if reflect.TypeOf(vm) == tapeMachine {
		m := Machine{weak.Make((*byte)(reflect.ValueOf(vm).UnsafePointer()))}
		closures := field[[]func() error](fieldsOf(vm, new(error)), "closureQueue")
		*closures = append(*closures, func() error { return f(m) })
	}
}

func (m Machine) fields() fields {
	return fields{reflect.NewAt(tapeMachine.Elem(), reflect.ValueOf(m.at.Value()).UnsafePointer()).Elem(), new(error)}
}

// FirstOp returns the op that the machine runs for the node of FirstID, or nil.
func (m Machine) FirstOp() G.Op {
	program := m.fields().sub("p")
	first := (*field[map[int64]*G.Node](program, "r"))[FirstID]
	if first == nil {
		return nil
	}
	return *opOf(program.get("m").MapIndex(reflect.ValueOf(first)).Index(0), program.err)
}

func opOf(instruction reflect.Value, err *error) *G.Op {
	return field[G.Op](fields{instruction.Elem().Elem(), err}, "op")
}

// Shorten leaves the instructions of some nodes out of the tape, which has ended, and runs another op for the node of FirstID.
func (m Machine) Shorten(without map[*G.Node]bool, first G.Op) error {
	return m.lay(func(n *G.Node, tape, instructions reflect.Value, pc *int) reflect.Value {
		if !without[n] {
			tape = reflect.AppendSlice(tape, instructions)
		}
		if *pc = tape.Len(); n.ID() == FirstID {
			last := tape.Index(*pc - 1)
			last.Set(pointerToCopy(last.Elem().Elem()))
			*opOf(last, new(error)) = first
		}
		return tape
	})
}

// Lengthen undoes Shorten while the machine runs the node of FirstID. It goes on from there.
func (m Machine) Lengthen() error {
	return m.lay(func(n *G.Node, tape, instructions reflect.Value, pc *int) reflect.Value {
		if tape = reflect.AppendSlice(tape, instructions); n.ID() == FirstID {
			*pc = tape.Len() - 1
		}
		return tape
	})
}

// lay makes a new tape from each node's instructions. The old program stays as it is, since other machines may share it.
func (m Machine) lay(add func(n *G.Node, tape, instructions reflect.Value, pc *int) reflect.Value) error {
	machine := m.fields()
	program := fields{pointerToCopy(machine.sub("p").of).Elem(), machine.err}
	tape, byNode := program.get("instructions"), program.get("m")
	sorted, pc := *field[G.Nodes](program, "sorted"), field[int](machine, "pc")
	if *machine.err != nil {
		return *machine.err
	}
	tape.SetZero()
	for _, n := range sorted {
		if instructions := byNode.MapIndex(reflect.ValueOf(n)); instructions.IsValid() {
			tape.Set(add(n, tape, instructions, pc))
		}
	}
	machine.get("p").Set(program.of.Addr())
	return nil
}
