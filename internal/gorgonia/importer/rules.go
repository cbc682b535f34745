package importer

import (
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// Rule swaps built-in pointwise nodes that form Pattern for one node that computes Result from the same operands.
type Rule struct {
	Name            string
	Pattern, Result *expr.Tree
	// when, if set, limits the rule to some of the nodes that its pattern's root matches.
	when func(root *item) bool
}

// rules is the table. The last rule that matches wins.
var rules = struct {
	sync.RWMutex
	table []Rule
}{table: builtinRules()}

func builtinRules() (table []Rule) {
	a, b := expr.Arg(0), expr.Arg(1)
	for _, op := range expr.Ops() {
		if op.Builtin != "" {
			same := expr.Apply(op.Name, []*expr.Tree{a, b}[:op.Arity()]...)
			table = append(table, Rule{Name: op.Name, Pattern: same, Result: same})
		}
	}
	table = append(table,
		Rule{"div", expr.Apply("div", a, b), expr.Apply("trunc_div", a, b), func(it *item) bool { return it.spec.Type.IsInt() }},
		// Gorgonia's sign of a scalar, unlike that of a tensor, is never zero.
		Rule{"sign", expr.Apply("sign", a), expr.Apply("sign_bit", a), func(it *item) bool { return it.node.IsScalar() }})

	squares := func(x *expr.Tree) []*expr.Tree {
		return []*expr.Tree{expr.Apply("square", x), expr.Apply("mul", x, x), expr.Apply("pow", x, expr.Float(2))}
	}
	for _, aa := range squares(a) {
		for _, bb := range squares(b) {
			pattern := expr.Apply("sqrt", expr.Apply("add", aa, bb))
			table = append(table, Rule{Name: "hypot", Pattern: pattern, Result: expr.Apply("hypot", a, b)})
		}
	}
	return append(table, edgeRules()...)
}

// edgeRules are for the helpers and gradients that Gorgonia composes from products, which give NaN for 0·∞.
func edgeRules() []Rule {
	a, b, g, zero, call := expr.Arg(0), expr.Arg(1), expr.Arg(2), expr.Float(0), expr.Apply
	inGradient := func(it *item) bool { return private.IsGradient(it.node) }
	negative, notNegative := call("lt", a, zero), call("gte", a, zero)
	byBase := call("mul", call("mul", g, b), call("pow", a, call("sub", b, expr.Float(1))))
	byExponent := call("mul", call("mul", g, call("pow", a, b)), call("log", a))
	return []Rule{
		{"rectify", call("mul", notNegative, b), call("zero_if", negative, b), inGradient},
		{"rectify", call("mul", negative, b), call("zero_if", notNegative, b), inGradient},
		{"rectify", call("mul", a, notNegative), call("max", a, zero), nil},
		{"rectify", call("mul", a, negative), call("min", zero, a), nil},
		{"pow", byBase, call("zero_if", call("eq", b, zero), byBase), inGradient},
		{"pow", byExponent, call("zero_if", call("zero_if", a, call("gte", b, zero)), byExponent), inGradient},
	}
}

func currentRules() []Rule {
	rules.RLock()
	defer rules.RUnlock()
	return slices.Clip(rules.table)
}

// Register adds a rule, which takes precedence over the earlier ones.
func Register(r Rule) error {
	arity, err := r.Pattern.Check()
	if err != nil {
		return errs.In("pattern", err)
	}
	switch resultArity, err := r.Result.Check(); {
	case err != nil:
		return err
	case resultArity != arity:
		return errs.New(errs.ErrArgument, "the pattern has %d arguments, but %s takes %d", arity, r.Name, resultArity)
	case r.Pattern.Kind != expr.Call:
		return errs.New(errs.ErrArgument, "the pattern must start with a built-in op")
	}
	if err := checkPattern(r.Pattern, new(int)); err != nil {
		return err
	}
	rules.Lock()
	defer rules.Unlock()
	rules.table = append(rules.table, r)
	return nil
}

// maxPatternOps bounds the time that one match takes, as each commutative op is tried both ways round.
const maxPatternOps = 16

func checkPattern(t *expr.Tree, ops *int) error {
	if t.Kind == expr.Input || t.Kind == expr.Const {
		return nil
	}
	if t.Kind != expr.Call || t.Op.Builtin == "" {
		return errs.New(errs.ErrArgument, "a pattern can hold only ops that Gorgonia has built in")
	}
	if *ops++; *ops > maxPatternOps {
		return errs.New(errs.ErrArgument, "the pattern has more than %d ops", maxPatternOps)
	}
	for _, a := range t.Args {
		if err := checkPattern(a, ops); err != nil {
			return err
		}
	}
	return nil
}

// builtinRow returns the row that replaces the built-in op that prints as symbol, or nil.
func builtinRow(symbol string) *expr.Op {
	if symbol == "" {
		return nil
	}
	if i := slices.IndexFunc(expr.Ops(), func(op *expr.Op) bool { return op.Builtin == symbol }); i >= 0 {
		return expr.Ops()[i]
	}
	return nil
}

func skippable(name string) bool {
	return expr.Lookup(name) != nil || slices.Contains(append([]string{"size", "constant", "log_sum_exp", "norm", "binary_xent"}, patternNames...), name) || isFamily(name) ||
		slices.ContainsFunc(currentRules(), func(r Rule) bool { return r.Name == name })
}
