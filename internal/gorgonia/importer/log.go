package importer

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// G.Log looks at its operand for a more accurate form, and spoils the operand in two of its ways. It is too late to mend
// that once the graph is built, so those two are replaced in every program that has this package.
func init() {
	if private.Check() == nil {
		private.WatchConstructors(stableLog)
	}
}

// stableLog returns a better node than the logarithm of a, or nil. It leaves a as it is, and keeps it from being a root.
func stableLog(a *G.Node) (n *G.Node, err error) {
	if a.Graph() == nil {
		return nil, nil
	}
	symbol, _ := private.Pointwise(a.Op())
	switch x := vm.Operands(a); {
	case isSoftmax(a):
		n, err = logOfSoftmax(a)
	case symbol == "⊙" && (isSoftmax(x[0]) || isSoftmax(x[1])):
		n, err = sumOfLogs(x[0], x[1])
	case symbol == "+" && private.IsSharedOne(x[0].Op()):
		n, err = G.Log1p(x[1])
	case symbol == "+" && private.IsSharedOne(x[1].Op()):
		n, err = G.Log1p(x[0])
	case symbol == "-" && private.IsSharedOne(x[0].Op()):
		n, err = then(G.Neg, G.Log1p)(x[1])
	case Logits(a) != nil: // of a sigmoid of ours
		n, err = then(G.Neg, G.Softplus, G.Neg)(x[0])
	}
	if n != nil {
		private.HideIfUnread(a)
	}
	return n, err
}

func isSoftmax(n *G.Node) bool {
	if op, ours := n.Op().(*vm.Op); ours {
		return op.LogOfSoftmax() != nil
	}
	if private.Kind(n.Op()) != private.Softmax {
		return false
	}
	d, err := private.Describe[private.SoftmaxOp](n.Op())
	return err == nil && !d.IsLog
}

func logOfSoftmax(n *G.Node) (*G.Node, error) {
	if op, ours := n.Op().(*vm.Op); ours {
		return vm.Add(vm.New(op.LogOfSoftmax()), vm.Operands(n)...), nil
	}
	return private.LogOfSoftmax(n)
}

func sumOfLogs(a, b *G.Node) (_ *G.Node, err error) {
	if a, err = G.Log(a); err != nil {
		return nil, err
	}
	if b, err = G.Log(b); err != nil {
		return nil, err
	}
	return G.Add(a, b)
}

// then returns the constructor that applies some in turn.
func then(constructors ...func(*G.Node) (*G.Node, error)) func(*G.Node) (*G.Node, error) {
	return func(n *G.Node) (_ *G.Node, err error) {
		for i := 0; i < len(constructors) && err == nil; i++ {
			n, err = constructors[i](n)
		}
		return n, err
	}
}

// Logits returns the operand of a sigmoid, built in or ours, or nil for any other node.
func Logits(n *G.Node) *G.Node {
	symbol, _ := private.Pointwise(n.Op())
	if op, ours := n.Op().(*vm.Op); ours && len(op.In) == 1 && op.In[0].Equal(op.Out) && vm.AsPointwise(op) != nil {
		symbol = vm.AsPointwise(op).Program.Summary()
	}
	if symbol != "sigmoid" {
		return nil
	}
	return vm.Operands(n)[0]
}
