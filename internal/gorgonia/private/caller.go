//go:build !cuda

package private

import (
	"reflect"
	"regexp"
	"runtime"
	"strconv"
	"unsafe"

	G "gorgonia.org/gorgonia"
)

// Caller is a tape machine, as an op sees it while the machine calls it.
type Caller struct{ machine fields }

// callerFrames matches the two frames of a traceback that have the machine as an argument. The runtime puts a question
// mark after a value that it is not sure of, and that does not match.
var callerFrames = regexp.MustCompile(
	`gorgonia\.\(\*execOp\)\.exec\(\w+\??, (0x\w+)\)\n.*\n.*gorgonia\.\(\*tapeMachine\)\.runall\((0x\w+), `)

// FindCaller returns the machine whose RunAll is calling an op, if there is one. Gorgonia hands an op no way to it, so
// its address comes from the call stack, where it is also kept alive.
func FindCaller() (_ Caller, found bool) {
	stack := make([]byte, 8<<10)
	args := callerFrames.FindStringSubmatch(string(stack[:runtime.Stack(stack, false)]))
	if args == nil || args[1] != args[2] {
		return Caller{}, false
	}
	number, err := strconv.ParseUint(args[1], 0, 64)
	address, machineType := uintptr(number), reflect.TypeOf(G.NewTapeMachine).Out(0).Elem()
	return Caller{fields{reflect.NewAt(machineType, *(*unsafe.Pointer)(unsafe.Pointer(&address))).Elem(), new(error)}}, err == nil
}

// Watching reports whether the machine looks at the nodes' values.
func (c Caller) Watching() bool { return watching(c.machine) }

// LeaveOut gives the machine the tape that it was compiled with, less the instructions of some nodes. It goes on after
// the node that is running, which must stay. The old program is left as it is, since other machines may share it.
func (c Caller) LeaveOut(nodes map[*G.Node]bool) error {
	program := pointerToCopy(c.machine.sub("p").of)
	f, pc := fields{program.Elem(), c.machine.err}, field[int](c.machine, "pc")
	tape, fragments := f.get("instructions"), f.get("m")
	owners, sorted := *field[map[int64]*G.Node](f, "r"), *field[G.Nodes](f, "sorted")
	if *f.err != nil {
		return *f.err
	}
	running := owners[tape.Index(*pc).Interface().(interface{ ID() int64 }).ID()]
	tape.SetZero()
	for _, n := range sorted {
		if fragment := fragments.MapIndex(reflect.ValueOf(n)); fragment.IsValid() && !nodes[n] {
			tape.Set(reflect.AppendSlice(tape, fragment))
		}
		if n == running {
			*pc = tape.Len() - 1
		}
	}
	c.machine.get("p").Set(program)
	return nil
}
