package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// matcher finds patterns of built-in nodes.
type matcher struct {
	table []Rule
	made  madeOps
	bound [expr.MaxArgs]*item
	// constants stand where the last match has numbers.
	constants []*item
}

// match returns the items that stand where the pattern has arguments.
func (m *matcher) match(pattern *expr.Tree, root *item) ([]*item, bool) {
	clear(m.bound[:])
	m.constants = m.constants[:0]
	if !m.try(pattern, root, func() bool { return true }) {
		return nil, false
	}
	return slices.Clone(slices.DeleteFunc(m.bound[:], func(it *item) bool { return it == nil })), true
}

// try matches one subtree and then the rest of the pattern, and undoes its bindings if that fails.
func (m *matcher) try(t *expr.Tree, it *item, rest func() bool) bool {
	switch {
	case t.Kind == expr.Const:
		if !isNumber(it, t.Number()) || !rest() {
			return false
		}
		m.constants = append(m.constants, it)
		return true
	case t.Kind == expr.Input && m.bound[t.Index] != nil:
		return m.bound[t.Index] == it && rest()
	case t.Kind == expr.Input:
		if m.bound[t.Index] = it; rest() {
			return true
		}
		m.bound[t.Index] = nil
		return false
	case it.row != t.Op:
		return false
	case len(t.Args) == 1:
		return m.try(t.Args[0], it.operands[0], rest)
	}
	both := func(x, y *item) bool {
		return m.try(t.Args[0], x, func() bool { return m.try(t.Args[1], y, rest) })
	}
	x, y := it.operands[0], it.operands[1]
	return both(x, y) || (t.Op.Name == "add" || t.Op.Name == "mul") && both(y, x)
}

// scalarConstant returns the value of an item that is a constant of rank 0.
func scalarConstant(it *item) (array.Array, bool) {
	if !private.IsConstant(it.op) || it.specErr != nil || len(it.spec.Shape) > 0 {
		return array.Array{}, false
	}
	v, err := it.op.Do()
	if err != nil {
		return array.Array{}, false
	}
	a, err := array.Declared(v, it.spec)
	return a, err == nil
}

// numberOf returns the value of an item that is a float constant of rank 0, and NaN for any other.
func numberOf(it *item) float64 {
	switch a, ok := scalarConstant(it); {
	case ok && a.Type == dtype.Float64:
		return array.Elements[float64](&a)[0]
	case ok && a.Type == dtype.Float32:
		return float64(array.Elements[float32](&a)[0])
	}
	return math.NaN()
}

func isNumber(it *item, f float64) bool {
	return numberOf(it) == f || it.spec.Type == dtype.Float32 && numberOf(it) == float64(float32(f))
}
