package importer

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/value"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// eligible reports whether a built-in node may be swapped or folded, and otherwise notes why not.
func (m *model) eligible(it *item) bool {
	switch {
	case m.skips(it.label):
		it.leftFor = "skipped on request"
		return false
	case m.paired[it.label]:
		it.leftFor = "the gradient of such an op has to stay built in, and needs the built-in op"
		return false
	case it.misdeclared || slices.ContainsFunc(it.operands, func(o *item) bool { return o.misdeclared }):
		it.leftFor = "its shape depends on a stepped slice that Gorgonia declares too short: use ops.Slice"
		return false
	case it.feeds:
		it.leftFor = "it feeds G.Set, which needs the built-in op to overwrite its operand"
		return false
	case it.readsChanging():
		it.leftFor = "it reads a value that G.Set changes during the run"
		return false
	}
	err := cmp.Or(it.specErr, it.valueErr)
	for _, o := range it.operands {
		err = cmp.Or(err, o.specErr, o.valueErr)
	}
	if err != nil {
		it.leftFor = err.Error()
	}
	return err == nil
}

// checkValue returns why no op of ours could read the value that a node has.
func checkValue(n *G.Node) (err error) {
	if v := n.Value(); v != nil && value.ResidentOf(v) == nil {
		_, err = array.From(v)
	}
	return err
}

// markUnswappable finds the nodes that have to stay built in because of others.
func (m *model) markUnswappable() {
	paired := map[string]bool{}
	for _, it := range m.items {
		kind := it.kind
		if kind == private.Slice && it.specErr == nil && it.operands[0].specErr == nil {
			_, err := it.recognise()
			it.misdeclared = errors.Is(err, errMisdeclared)
		}
		if (len(it.spec.Shape) > 0 || kind == private.SizeOf) && kind != private.SliceGradient {
			it.misdeclared = it.misdeclared || slices.ContainsFunc(it.operands, func(o *item) bool { return o.misdeclared })
		}
		if strings.HasSuffix(kind, "DiffOp") && !m.eligible(it) {
			paired[it.label] = true
		}
	}
	m.paired = paired
}

// swapPointwise applies the rules, to readers before their operands so that larger patterns come first.
func swapPointwise(m *model) {
	match := matcher{table: currentRules(), made: madeOps{}}
	for _, it := range m.items {
		if it.pointwise && m.eligible(it) {
			if it.row = builtinRow(it.symbol); it.row == nil {
				it.leftFor = "Gorgonia has no such op on " + it.spec.Type.String()
			}
		}
	}
	for _, it := range slices.Backward(m.items) {
		if !m.dropIfUnused(it) && it.row != nil {
			m.applyLastRule(it, &match)
		}
	}
}

// applyLastRule swaps an item by the last rule that matches it and takes its operands.
func (m *model) applyLastRule(it *item, match *matcher) {
	for _, r := range slices.Backward(match.table) {
		if r.Pattern.Op != it.row || m.skips(r.Name) || r.when != nil && !r.when(it) {
			continue
		}
		operands, ok := match.match(r.Pattern, it)
		if !ok {
			continue
		}
		op, err := match.made.apply(&r, it, operands)
		if err == nil {
			m.swap(it, assuming(op, r.Name, match.constants), operands, "part of "+r.Name)
			return
		}
		it.leftFor = err.Error()
	}
}

// assuming returns an op that fails once one of the constants has changed.
func assuming(op *vm.Op, rule string, constants []*item) *vm.Op {
	for _, c := range constants {
		value, _ := scalarConstant(c)
		op = op.Copy()
		op.Assumed = append(slices.Clip(op.Assumed), vm.Assumption{Rule: rule, Value: value, Bits: value.Bits()})
	}
	return op
}

// madeOps spares a recurrent model the making of the same op for each of its steps.
type madeOps map[madeOp]*vm.Op

type madeOp struct {
	result      *expr.Tree
	name, specs string
}

// specsOf spells those of a result and its operands.
func specsOf(root *item, operands []*item) string {
	specs := root.spec.Append(make([]byte, 0, 64))
	for _, o := range operands {
		specs = o.spec.Append(specs)
	}
	return string(specs)
}

func (made madeOps) apply(r *Rule, root *item, operands []*item) (op *vm.Op, err error) {
	key := madeOp{r.Result, r.Name, specsOf(root, operands)}
	if op = made[key]; op == nil {
		op, err = r.apply(root, operands)
		made[key] = op
	}
	return op, err
}

// apply returns the op that takes root's place. It keeps the dtype and the shape that Gorgonia declared.
func (r *Rule) apply(root *item, operands []*item) (*vm.Op, error) {
	in, types, axes := make([]array.Spec, len(operands)), make([]dtype.Operand, len(operands)), make([]array.Axes, len(operands))
	for i, o := range operands {
		var ok bool
		in[i], types[i] = o.spec, o.spec.Operand()
		if axes[i], ok = array.Loosely(o.spec.Shape, root.spec.Shape); !ok {
			return nil, errs.New(errs.ErrShape, "an operand of %v does not fit a result of %v", o.spec, root.spec)
		}
	}
	var b expr.Builder
	v, err := b.Tree(r.Result, types)
	if err != nil {
		return nil, err
	}
	if !root.spec.Type.Holds(v.Type) {
		return nil, errs.New(errs.ErrDtype, "%s would give %v, not %v", r.Name, v.Type, root.spec.Type)
	}
	p, _ := b.Finish(b.Cast(v, root.spec.Type))
	return vm.New(lower.NewPointwise(lower.Named(r.Name), p, root.spec.Shape, in, axes)), nil
}
