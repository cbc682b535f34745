package private

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Children returns n's operands in order. The caller must not change the slice.
func Children(n *G.Node) G.Nodes { return nodeOf(n).children }

// Readers returns the nodes that have n as an operand, possibly more than once each.
func Readers(n *G.Node) G.Nodes { return graphOf(n.Graph()).to[n] }

// IsStatement reports whether n was made by G.Read or G.Set.
func IsStatement(n *G.Node) bool { return nodeOf(n).isStmt }

// IsNamed reports whether n has a name of its own.
func IsNamed(n *G.Node) bool { return nodeOf(n).name != "" }

// OwnName returns the name that n was given, or "".
func OwnName(n *G.Node) string { return nodeOf(n).name }

// NameOf names a node in a message. An unnamed node's own name would spell its whole op.
func NameOf(n *G.Node) string {
	if IsNamed(n) {
		return n.Name()
	}
	return fmt.Sprintf("#%d of shape %v", n.ID(), n.Shape())
}

// CheckVariables refuses any other node, and nil.
func CheckVariables(weights G.Nodes) error {
	if i := slices.IndexFunc(weights, func(n *G.Node) bool { return n == nil || !n.IsVar() || n.Graph() == nil }); i >= 0 {
		return errs.New(errs.ErrArgument, "weight %d is not a variable of a graph", i)
	}
	return nil
}

// IsParameterGradient reports whether n is the gradient of a variable.
func IsParameterGradient(n *G.Node) bool { return slices.ContainsFunc(n.DerivOf(), (*G.Node).IsVar) }

// gradients is the group that G.Grad puts its nodes in.
const gradients = "gradients"

// IsGradient reports whether n is in that group.
func IsGradient(n *G.Node) bool { return nodeOf(n).group == gradients }

// IsAdded reports whether a rewrite has made n. Gorgonia uses the field for a colour in ToDot alone.
func IsAdded(n *G.Node) bool { return nodeOf(n).ofInterest }

// MarkAdded makes IsAdded hold.
func MarkAdded(n *G.Node) { nodeOf(n).ofInterest = true }

// SetDeriv makes another node the gradient of n.
func SetDeriv(n, gradient *G.Node) {
	ForgetDeriv(n)
	G.SetDerivOf(gradient, n)
}

// ForgetDeriv leaves n without a gradient.
func ForgetDeriv(n *G.Node) {
	if old := n.Deriv(); old != nil {
		ForgetSources(old, func(source *G.Node) bool { return source == n })
		nodeOf(n).deriv = nil
	}
}

// MarkGradient puts a node in that group.
func MarkGradient(n *G.Node) { nodeOf(n).group = gradients }

// frozen is the group of the variables that no solver of ours trains. A clone keeps it.
const frozen = "frozen by gorgems"

// Freeze puts a variable in that group, and leaves it without a gradient.
func Freeze(n *G.Node) {
	nodeOf(n).group = frozen
	ForgetDeriv(n)
}

// IsFrozen reports whether n is in that group.
func IsFrozen(n *G.Node) bool { return nodeOf(n).group == frozen }

// IsSpareGradient reports whether n, if nothing reads it, is one of the gradients that G.Grad builds for operands
// that nobody asked about. The user has no handle on such a node.
func IsSpareGradient(n *G.Node) bool { return IsUnheldGradient(n) && len(n.DerivOf()) == 0 }

// IsUnheldGradient reports whether n is part of a gradient, and the user can reach it only as some node's Deriv.
func IsUnheldGradient(n *G.Node) bool {
	f := nodeOf(n)
	return (f.group == gradients || f.group == "undifferentiated nodes") && f.name == "" && f.deriv == nil
}

// Costs returns the nodes that were differentiated. Gradients may read a cost, so it need not be a root.
func Costs(nodes G.Nodes) map[*G.Node]bool {
	costs := map[*G.Node]bool{}
	for _, n := range nodes {
		if d := n.Deriv(); d != nil && !n.IsVar() && (n.IsScalar() || len(Children(d)) == 0) {
			costs[n] = true
		}
	}
	for _, n := range nodes {
		if n.Deriv() != nil {
			for _, c := range Children(n) {
				delete(costs, c)
			}
		}
	}
	return costs
}

// Bind makes v the value of n, with no check, and keeps any gradient that n holds. A nil v leaves n with neither.
func Bind(n *G.Node, v G.Value) {
	if total := Total(n); total != nil && v != nil {
		dualOf(n).Value = v
	} else {
		nodeOf(n).boundTo = v
	}
}

// Unbind takes a node's value and gradient away, until undo is called.
func Unbind(n *G.Node) (undo func()) {
	f := nodeOf(n)
	was := f.boundTo
	f.boundTo = nil
	return func() { f.boundTo = was }
}

func dualOf(n *G.Node) *dual {
	if v := nodeOf(n).boundTo; reflect.TypeOf(v) == dualType {
		return (*dual)(reflect.ValueOf(v).UnsafePointer())
	}
	return nil
}

// Total returns where n holds the sum of its gradients under G.BindDualValues, or nil if it holds none.
func Total(n *G.Node) *G.Value {
	if d := dualOf(n); d != nil {
		return &d.d
	}
	return nil
}

// ForgetSources takes from n.DerivOf the nodes that forget accepts, so that no machine adds up their gradients.
func ForgetSources(n *G.Node, forget func(source *G.Node) bool) {
	f := nodeOf(n)
	f.derivOf = slices.DeleteFunc(f.derivOf, forget)
}

// Spec returns the type and shape that n was declared with.
func Spec(n *G.Node) (s array.Spec, err error) {
	f := nodeOf(n)
	t := f.t
	if Kind(f.op) == "diagFlatOp" { // which declares a matrix of tensors
		t = t.(G.TensorType).Of
	}
	if tt, ok := t.(G.TensorType); ok {
		if t = tt.Of; tt.Dims > 0 && len(f.shape) == 0 {
			return s, errs.New(errs.ErrShape, "node %q has no shape: declare it with G.WithShape", n.Name())
		}
	}
	dt, ok := t.(tensor.Dtype)
	if !ok {
		return s, errs.New(errs.ErrArgument, "a node has no value to compute with")
	}
	if s.Type, err = dtype.Of(dt); err != nil {
		return s, err
	}
	s.Shape = slices.Clone(f.shape)
	return s, array.CheckShape(s.Shape)
}

// Type returns the node type of a spec.
func Type(s array.Spec) hm.Type {
	if len(s.Shape) == 0 {
		return s.Type.Dtype()
	}
	return G.TensorType{Dims: len(s.Shape), Of: s.Type.Dtype()}
}

// Value wraps a packed array for Gorgonia. A scalar becomes a *G.F64 or its kin where there is one, because a rank-0
// tensor breaks the built-in ops.
func Value(a *array.Array, order tensor.DataOrder) G.Value {
	if len(a.Shape) == 0 {
		switch p := a.Ptr(); a.Type {
		case dtype.Float64:
			return (*G.F64)(p)
		case dtype.Float32:
			return (*G.F32)(p)
		case dtype.Int:
			return (*G.I)(p)
		case dtype.Int64:
			return (*G.I64)(p)
		case dtype.Int32:
			return (*G.I32)(p)
		case dtype.Uint8:
			return (*G.U8)(p)
		case dtype.Bool:
			return (*G.B)(p)
		default:
		}
	}
	return a.Dense(order)
}

var gorgoniaPath = reflect.TypeFor[G.Node]().PkgPath()

// Kind returns the name of a built-in op's Go type, such as "elemBinOp", or "" for any other op.
func Kind(op G.Op) string {
	if op == nil {
		return ""
	}
	t := reflect.TypeOf(op)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.PkgPath() != gorgoniaPath {
		return ""
	}
	return t.Name()
}
