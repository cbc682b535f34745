package main

import (
	_ "embed"
	"fmt"
	"math"
	"os"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/graph_test/internal/calls"
	"github.com/gorgems/gorgems/ops"
)

//go:embed functions.py
var functionsScript string

// functionCase is one of functions.py, with its times in µs.
type functionCase struct {
	Kind, Name   string
	Call         calls.Call
	Operands     []calls.Tensor
	number       int
	ours, theirs float64
}

func (c *functionCase) gain() float64 { return c.theirs / c.ours }

// functionRace has the operands that cases share.
type functionRace struct {
	*bench
	torch    *process
	operands map[calls.Recipe][]G.Value
}

func functions(b *bench) {
	r := &functionRace{b, startProcess(b.python, "-c", calls.Python+functionsScript, map[bool]string{false: "cpu", true: "cuda"}[b.gpu]), map[calls.Recipe][]G.Value{}}
	defer r.torch.stop()
	var listed struct {
		About string
		Cases []*functionCase
	}
	check(r.torch.answers.Decode(&listed))
	var kinds [][]*functionCase
	for i, c := range listed.Cases {
		if c.number = i; !b.models.MatchString(c.Kind + ": " + c.Name) {
			continue
		}
		if len(kinds) == 0 || kinds[len(kinds)-1][0].Kind != c.Kind {
			kinds = append(kinds, nil)
		}
		kinds[len(kinds)-1] = append(kinds[len(kinds)-1], c)
	}
	header("kind", "cases", "against PyTorch, geometric mean", "the slowest", "against PyTorch")
	for _, cases := range kinds {
		r.race(cases)
		summarise(cases)
	}
	fmt.Printf("\n%s\n", listed.About)
	table = rowsOf(slices.Concat(kinds...))
}

// race has the two sides of a case take turns, and gives each its median. Other work shares the cache, so a side's best turn is luck.
func (r *functionRace) race(cases []*functionCase) {
	contestants := make([]func() float64, len(cases))
	for i, c := range cases {
		copies := 1
		if r.gpu && len(c.Operands) > 0 {
			copies = gpuCopies
		}
		vm, release := r.machine(c, copies)
		defer release()
		if contestants[i] = running(vm); r.gpu {
			contestants[i] = func() float64 { return queued(vm)() / float64(copies) }
		}
	}
	ours, theirs := make([][]float64, len(cases)), make([][]float64, len(cases))
	for range map[bool]int{false: 9, true: 3}[r.gpu] {
		for i, c := range cases {
			contestants[i]() // since the cache takes many runs to let go of the other side's operands
			ours[i], theirs[i] = append(ours[i], contestants[i]()), append(theirs[i], r.torchMicros(c))
		}
	}
	for i, c := range cases {
		c.ours, c.theirs = median(ours[i]), median(theirs[i])
	}
}

func (r *functionRace) torchMicros(c *functionCase) (t float64) {
	get(fmt.Fprintln(r.torch.turns, c.number))
	check(r.torch.answers.Decode(&t))
	return t
}

// gpuCopies of a call, each on operands of its own, make one run there, as they do in functions.py. One is too short for a run.
const gpuCopies = 4

// machine leaves the results where it has computed them.
func (r *functionRace) machine(c *functionCase, copies int) (_ G.VM, release func()) {
	scope, results := calls.Scope{Graph: G.NewGraph(), Floats: tensor.Float32}, G.Nodes{}
	for number := range copies {
		scope.Operands = nil
		for i := range c.Operands {
			scope.Operands = append(scope.Operands, r.operand(scope.Graph, &c.Operands[i], number))
		}
		results = append(results, get(scope.Nodes(c.Call))...)
	}
	where, outputs := ops.ReuseBuffers(), []*cudaops.Tensor{}
	if r.gpu {
		where = ops.On(theGPU())
	}
	get(ops.Fuse(scope.Graph, where))
	for i := 0; r.gpu && i < len(results); i++ {
		outputs = append(outputs, get(cudaops.New(results[i].Dtype(), results[i].Shape()...)))
		check(cudaops.Into(results[i], outputs[i]))
	}
	vm := G.NewTapeMachine(scope.Graph, ops.ShortTape())
	if check(vm.RunAll()); r.profile {
		vm.Reset()
		fmt.Fprintln(os.Stderr, c.Name, get(ops.Profile(vm.RunAll)))
	}
	return vm, func() {
		check(vm.Close())
		for _, t := range outputs {
			t.Free()
		}
	}
}

func (r *functionRace) operand(g *G.ExprGraph, o *calls.Tensor, number int) *G.Node {
	if o.Recipe == nil {
		return ops.Scalar(g, o.Dense(tensor.Float32))
	}
	if r.operands[*o.Recipe] == nil {
		host := o.Dense(tensor.Float32)
		for i := 0; r.gpu && i < gpuCopies; i++ {
			r.operands[*o.Recipe] = append(r.operands[*o.Recipe], get(cudaops.Upload(host)))
		}
		if !r.gpu {
			r.operands[*o.Recipe] = []G.Value{host}
		}
	}
	return variable(g, r.operands[*o.Recipe][number])
}

func summarise(cases []*functionCase) {
	logs, slowest := 0.0, cases[0]
	for _, c := range cases {
		if logs += math.Log(c.gain()); c.gain() < slowest.gain() {
			slowest = c
		}
	}
	row(slowest.Kind, fmt.Sprint(len(cases)), ratio(math.Exp(logs/float64(len(cases)))), slowest.Name, ratio(slowest.gain()))
}

// rowsOf gives each case's times, which are saved in place of the summary that is printed.
func rowsOf(cases []*functionCase) [][]string {
	rows := [][]string{{"kind", "function", "first operand", "gorgems, µs", "PyTorch, µs", "against PyTorch"}}
	for _, c := range cases {
		first := ""
		if len(c.Operands) > 0 {
			first = fmt.Sprint(c.Operands[0].Shape)
		}
		rows = append(rows, []string{c.Kind, c.Name, first, us(c.ours), us(c.theirs), ratio(c.gain())})
	}
	return rows
}
