package importer

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/exec"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// exporter writes items as a model of package exec.
type exporter struct {
	Export
	from    *model
	to      *exec.Model
	values  map[*item]graph.Value
	stages  map[*item]int
	assumed []vm.Assumption
	keys    *rand.PCG // of the random ops
	// hostReads has the outputs that give each item to host ops.
	hostReads map[*item]int
}

func newExporter(e Export, m *model) *exporter {
	x := &exporter{
		Export: e, from: m, to: &exec.Model{Graph: &graph.Graph{Precision: e.Precision}, Results: len(e.Outputs)},
		values: map[*item]graph.Value{}, stages: map[*item]int{}, keys: rand.NewPCG(rand.Uint64(), 0), hostReads: map[*item]int{},
	}
	if e.Seed != nil {
		x.keys.Seed(*e.Seed, 0)
	}
	x.to.Outputs = make([]graph.Output, len(e.Outputs))
	for i, n := range e.Inputs {
		spec, _ := private.Spec(n) // which has passed Check
		x.to.Arguments = append(x.to.Arguments, exec.Parameter{Name: fmt.Sprint("input ", i), Spec: spec})
		if private.IsNamed(n) && !e.Detached {
			x.to.Arguments[i].Name += fmt.Sprintf(" (%s)", n.Name())
		}
	}
	return x
}

func (x *exporter) run() error {
	items, outputsOf := x.needed(), map[*item][]int{}
	for i, n := range x.Outputs {
		outputsOf[x.from.byNode[n]] = append(outputsOf[x.from.byNode[n]], i)
	}
	for it, output := range x.hostReads {
		outputsOf[it] = append(outputsOf[it], output)
	}
	stores := x.planStores(items, outputsOf)
	for _, it := range items {
		if err := cmp.Or(it.specErr, it.valueErr); err != nil {
			return errs.In(private.NameOf(it.node), err)
		}
		if err := x.add(it); err != nil {
			return errs.In(private.NameOf(it.node), err)
		}
		for _, output := range outputsOf[it] {
			x.to.Outputs[output].Node = x.apply(it, graph.NewOp(lower.NewReshape(lower.Named("output"), it.spec, it.spec.Shape)), x.values[it]).Index
		}
	}
	for i, variable := range stores {
		x.to.Stores[i].To = x.to.Sources[x.values[variable].Index]
	}
	if assumed := x.assumed; len(assumed) > 0 {
		x.to.Check = func() error { return vm.Verify(assumed) }
	}
	return nil
}

// planStores adds an output for each variable that the items update in place, and returns those variables.
func (x *exporter) planStores(items []*item, outputsOf map[*item][]int) (variables []*item) {
	readers, updated, last := map[*item]int{}, map[*item]*item{}, map[*item]*item{}
	for _, it := range items {
		for _, o := range it.evaluatedFrom() {
			readers[o]++
		}
		if vm.UpdatesSlice(it.op) {
			variable := cmp.Or(updated[it.operands[0]], it.operands[0])
			if updated[it] = variable; last[variable] == nil {
				variables = append(variables, variable)
			}
			last[variable] = it
		}
	}
	for _, variable := range variables {
		store := exec.Store{Name: private.NameOf(variable.node), Output: len(x.to.Outputs), Direct: readers[variable] == 1 && len(outputsOf[variable]) == 0}
		x.to.Stores, x.to.Outputs = append(x.to.Stores, store), append(x.to.Outputs, graph.Output{})
		outputsOf[last[variable]] = slices.Insert(outputsOf[last[variable]], 0, store.Output)
	}
	return variables
}

// needed returns the items that the outputs need, by stage. A host op starts a stage, and its operands are outputs.
func (x *exporter) needed() (items []*item) {
	needed := map[*item]bool{}
	for _, n := range x.Outputs {
		needed[x.from.byNode[n]] = true
	}
	for _, it := range slices.Backward(x.from.items) {
		for _, o := range it.evaluatedFrom() {
			needed[o] = needed[o] || needed[it]
		}
	}
	for _, it := range x.from.items {
		if needed[it] {
			items = append(items, it)
			x.place(it)
		}
	}
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(x.stages[a], x.stages[b]) })
	return items
}

func (x *exporter) place(it *item) {
	_, ours := it.op.(*vm.Op)
	for _, o := range it.evaluatedFrom() {
		if ours {
			x.stages[it] = max(x.stages[it], x.stages[o])
			continue
		}
		if x.stages[it] = max(x.stages[it], x.stages[o]+1); x.hostReads[o] == 0 {
			x.hostReads[o], x.to.Outputs = len(x.to.Outputs), append(x.to.Outputs, graph.Output{})
		}
	}
}

func (it *item) isDropout() bool {
	op, ours := it.op.(*vm.Op)
	if ours {
		_, ours = op.Rule.(lower.Dropout)
	}
	return ours
}

// evaluatedFrom returns the operands that an item reads in evaluation mode.
func (it *item) evaluatedFrom() []*item {
	if it.isDropout() {
		return it.operands[:1]
	}
	return it.operands
}

func (x *exporter) add(it *item) error {
	op, ours := it.op.(*vm.Op)
	if !ours {
		source, err := x.sourceOf(it)
		x.values[it], x.to.Sources = x.to.AddInput(graph.Input{Spec: it.spec}), append(x.to.Sources, source)
		return err
	}
	evaluating, err := op.Evaluating()
	if err != nil {
		return err
	}
	if it.isDropout() {
		evaluating = graph.NewOp(lower.NewReshape(op.Name, op.In[0], op.Out.Shape))
	}
	var operands []graph.Value
	for _, o := range it.evaluatedFrom() {
		operands = append(operands, x.values[o])
	}
	x.values[it], x.assumed = x.apply(it, evaluating, operands...), append(x.assumed, op.Assumed...)
	return nil
}

func (x *exporter) apply(it *item, op graph.Op, operands ...graph.Value) graph.Value {
	origin := prim.Origin{Op: op.Name.Errors, Name: private.OwnName(it.node), ID: max(it.node.ID(), 0)}
	return x.to.Add(graph.Node{Op: op, Operands: operands, Origin: origin, Stage: x.stages[it]})
}

// sourceOf is for an item that has no op of ours.
func (x *exporter) sourceOf(it *item) (exec.Source, error) {
	feed, feeds := it.op.(vm.Feed)
	switch argument := slices.Index(x.Inputs, it.node); {
	case argument >= 0:
		return exec.Argument(argument), nil
	case it.op == nil:
		return x.variable(it)
	case private.IsConstant(it.op):
		v, err := it.op.Do()
		w := x.weight(private.NameOf(it.node), it.spec, func() G.Value { return v })
		w.Immediate, w.Anonymous = it.kind == private.ScalarConstant, it.spec.Bytes() <= largestAnonymous
		return w, err
	case feeds:
		return x.fed(feed.Source), nil
	}
	return x.hostOp(it)
}

// largestAnonymous bounds the bytes that are hashed to tell a constant from others. A larger one is told by its memory.
const largestAnonymous = 64 << 10

func (x *exporter) weight(name string, spec array.Spec, current func() G.Value) *exec.Weight {
	d := x.Device
	return &exec.Weight{Name: name, Read: func() (backend.Value, error) { return value.Nearest(d, current(), spec) }}
}

func (x *exporter) variable(it *item) (exec.Source, error) {
	v, current := it.node.Value(), it.node.Value
	if v == nil {
		return nil, errs.New(errs.ErrArgument, "the variable has no value: give it one, or make it an input")
	}
	if x.Detached {
		current = func() G.Value { return v }
	}
	return x.weight(private.NameOf(it.node), it.spec, current), nil
}

// fed gives a random op numbers of its own, since the graph's must stay as they are.
func (x *exporter) fed(source vm.Source) exec.Source {
	if _, random := source.(*vm.Draws); random {
		draws := new(vm.Draws)
		draws.Restart(x.keys.Uint64())
		return exec.Draw{Spec: draws.Spec(), Next: draws.Next}
	}
	return &exec.Weight{Name: "the statistics of a batch norm", Anonymous: true, Read: func() (v backend.Value, err error) {
		if v.Host, err = array.New(source.Spec()); err == nil {
			source.Next(&v.Host)
		}
		return v, err
	}}
}

func (x *exporter) hostOp(it *item) (exec.Source, error) {
	if _, hasMode := it.op.(G.TrainModeOp); hasMode {
		return nil, errs.New(errs.ErrArgument, "the op %s is not ours and has a training mode, which only a machine can set", it.label)
	}
	if private.IsStatement(it.node) && it.kind != "atOp" {
		return nil, errs.New(errs.ErrArgument, "G.Read and G.Set give no value")
	}
	op, spec, turn := it.op, it.spec, x.HostOps
	host := &exec.HostOp{Name: it.label, Do: func(operands []array.Array) (array.Array, error) {
		turn.Lock()
		defer turn.Unlock()
		return vm.RunOpaque(op, operands, spec)
	}}
	for _, o := range it.operands {
		host.Outputs = append(host.Outputs, x.hostReads[o])
	}
	return host, nil
}
