package ops

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
)

// Most constructors write their op as a function of terms: see lower.Write. The function checks its arguments as it goes.

type term = lower.Value

// written is one call of such a constructor.
type written struct {
	name  string
	graph *G.ExprGraph // for one without operands
	// The function gets the operands, the optional ones, which may be nil, and then the draws of a random op.
	operands, optional G.Nodes
	// inPlace is for an op of one step, whose result goes to its first operand.
	inPlace bool
}

// write returns the node of an op that has one result, and no operand that is optional.
func write(name string, body func(x []term) term, operands ...*G.Node) (*G.Node, error) {
	return written{name: name, operands: operands}.one(body)
}

func (w written) one(body func(x []term) term) (*G.Node, error) {
	nodes, err := w.all(func(x []term) []term { return []term{body(x)} })
	return append(nodes, nil)[0], err
}

func (w written) two(body func(x []term) (_, _ term)) (_, _ *G.Node, _ error) {
	nodes, err := w.all(func(x []term) []term {
		first, second := body(x)
		return []term{first, second}
	})
	nodes = append(nodes, nil, nil)
	return nodes[0], nodes[1], err
}

// all adds a node for each result, or none.
func (w written) all(body func(x []term) []term) (G.Nodes, error) {
	name, slots := lower.Name{Label: snakeCase(w.name), Errors: "ops." + w.name}, slices.Concat(w.operands, w.optional)
	given := slices.Concat(w.operands, slices.DeleteFunc(slices.Clone(w.optional), func(n *G.Node) bool { return n == nil }))
	specs, err := w.check(given)
	if err != nil {
		return nil, errs.In(name.Errors, err)
	}
	ops, err := lower.Write(name, append(slices.Clip(specs), new(vm.Draws).Spec(), array.Spec{Type: dtype.Bool}), func(terms []term) []term {
		x := make([]term, len(slots))
		for i, n := range slots {
			if n != nil {
				x[i], terms = terms[0], terms[1:]
			}
		}
		return body(append(x, terms[0]))
	})
	if err != nil && len(specs) > 0 {
		err = fmt.Errorf("%w (given %s)", err, strings.ReplaceAll(strings.Trim(fmt.Sprint(specs), "[]"), ") ", "), "))
	}
	return w.add(ops, given), errs.In(name.Errors, err)
}

func (w *written) check(given G.Nodes) ([]array.Spec, error) {
	if len(given) == 0 {
		return nil, vm.CheckGraph(w.graph)
	}
	specs, err := vm.Check(given...)
	if err == nil {
		w.graph = vm.GraphOf(given...)
	}
	return specs, err
}

// add gives an op its draws if it needs them, and a constant if it needs no operand, since a node must have one.
func (w written) add(ops []lower.Written, given G.Nodes) (nodes G.Nodes) {
	if len(ops) > 0 && len(given) == 0 && len(w.graph.Inputs()) == 0 { // G.NewTapeMachine panics on a graph without a variable
		private.HideRoot(G.NewScalar(w.graph, tensor.Float64, G.WithName("gorgems: no input"), G.WithValue(0.0)))
	}
	for _, op := range ops {
		operands := make(G.Nodes, len(op.Reads))
		for i, read := range op.Reads {
			switch read - len(given) {
			case 0:
				operands[i] = vm.AddDraws(w.graph)
			case 1:
				operands[i] = Scalar(w.graph, false)
			default:
				operands[i] = given[read]
			}
		}
		if w.inPlace {
			return G.Nodes{vm.AddInPlace(vm.New(op.Op), operands[0], operands[1:]...)}
		}
		nodes = append(nodes, vm.AddTo(w.graph, vm.New(op.Op), operands...))
	}
	return nodes
}

// snakeCase spells a constructor's name as a label. A word starts at a capital that is followed by two small letters.
func snakeCase(name string) string {
	var label strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) && i+2 < len(name) && strings.ToLower(name[i+1:i+3]) == name[i+1:i+3] {
			label.WriteByte('_')
		}
		label.WriteRune(unicode.ToLower(r))
	}
	return label.String()
}

// These refuse what an op cannot take.

func options[S any, O ~func(*S)](defaults S, opts []O) S {
	return lower.Must(configured(defaults, opts))
}

func need(holds bool, kind error, format string, args ...any) {
	if !holds {
		lower.Refuse(kind, format, args...)
	}
}

// floating returns floats in their working type.
func floating(x term) term {
	lower.Check(lower.Floats(x.Spec))
	return x.Widen()
}

// indices returns integers as int64.
func indices(what string, x term) term {
	need(x.Type.IsInt(), errs.ErrDtype, "%s must be integers", what)
	return x.Widen()
}

func sameType(first term, others ...term) {
	for _, x := range others {
		need(x.Absent() || x.Type == first.Type, errs.ErrDtype, "%v and %v differ in dtype: use ops.Cast", first.Type, x.Type)
	}
}

func ofShape(what string, x term, shape ...int) {
	need(x.Absent() || slices.Equal(x.Shape, shape), errs.ErrShape, "%s must have the shape %v", what, tensor.Shape(shape))
}

// mostSize bounds a size that is given as an argument, so that no sum or product of two overflows before it is checked.
const mostSize = int(^uint(0) >> 6)

func sizes(what string, least int, given ...int) {
	for _, size := range given {
		need(size >= least && size <= mostSize, errs.ErrArgument, "%s is %d, but must be at least %d and fit in memory", what, size, least)
	}
}

// withAxis treats a scalar as a vector of one element, as PyTorch does where an op takes an axis.
func withAxis(x term) term {
	if len(x.Shape) == 0 {
		return x.Flat()
	}
	return x
}
