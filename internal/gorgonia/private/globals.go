package private

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	_ "unsafe" // for go:linkname

	G "gorgonia.org/gorgonia"
)

// stabiliser returns a better node than a function of its operand, or an error of a private type if it knows none.
type stabiliser = func(operand *G.Node) (*G.Node, error)

// These have the ones that Gorgonia tries for each pointwise op, by its number.
var (
	//go:linkname stabilisers gorgonia.org/gorgonia.unaryOpStabilizationFns
	stabilisers map[byte][]stabiliser
	//go:linkname binaryStabilisers gorgonia.org/gorgonia.binOpStabilizationFns
	binaryStabilisers map[byte][]func(a, b *G.Node) (*G.Node, error)
)

// pointwiseOps is more than Gorgonia has of either kind.
const pointwiseOps = 32

// The constants that G.Grad starts from. Every graph's copy of the node has the same value.
var (
	//go:linkname one32 gorgonia.org/gorgonia.onef32
	one32 *G.Node
	//go:linkname one64 gorgonia.org/gorgonia.onef64
	one64 *G.Node
)

// These two of G.Log's stabilisers spoil its operand: the first turns a softmax into its logarithm, and the second
// recycles the node of 1 + x, whoever else reads it.
var logOfSoftmax, logOfSum = findStabiliser("logSoftmaxStabilization"), findStabiliser("logStabilization")

func findStabiliser(name string) *stabiliser {
	for _, list := range stabilisers {
		if i := slices.IndexFunc(list, func(f stabiliser) bool {
			return strings.HasSuffix(runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name(), "gorgonia."+name)
		}); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func checkGlobals() error {
	if logOfSoftmax == nil || logOfSum == nil || binaryStabilisers == nil || one32 == nil || one64 == nil {
		return otherVersion(reflect.TypeFor[G.Node](), "package")
	}
	return nil
}

// WatchConstructors makes G.Log ask log in place of those two, which returns nil where it knows nothing better. It also
// has all pointwise constructors keep the signs of merged nodes: see merged.go. It is for an init function to call.
func WatchConstructors(log stabiliser) {
	_, none := (*logOfSoftmax)(new(G.Node))
	*logOfSum = func(*G.Node) (*G.Node, error) { return nil, none } //nolint:unparam // the signature is Gorgonia's
	*logOfSoftmax = func(operand *G.Node) (*G.Node, error) {
		if n, err := log(operand); n != nil || err != nil {
			return n, err
		}
		return nil, none
	}
	for op := range byte(pointwiseOps) {
		stabilisers[op] = slices.Insert(stabilisers[op], 0, func(a *G.Node) (*G.Node, error) {
			noteRepeats(a, lookBack)
			return nil, none
		})
		binaryStabilisers[op] = slices.Insert(binaryStabilisers[op], 0, func(a, b *G.Node) (*G.Node, error) {
			noteRepeats(a, lookBack)
			noteRepeats(b, lookBack)
			return nil, none
		})
	}
}

// LogOfSoftmax adds the built-in log-softmax that belongs to a built-in softmax. G.LogSoftMax would give the softmax itself.
func LogOfSoftmax(softmax *G.Node) (_ *G.Node, err error) {
	f, gr := nodeOf(softmax), graphOf(softmax.Graph())
	op := pointerToCopy(reflect.ValueOf(f.op).Elem()).Interface().(G.Op)
	if *field[bool](fieldsOf(op, &err), "isLog") = true; err != nil {
		return nil, err
	}
	// Both ops hash alike, so the node gets a hash of its own, far from the softmax's.
	return gr.insert(&node{
		t: f.t, shape: f.shape.Clone(), op: op, children: slices.Clone(f.children), g: f.g, id: int64(gr.counter),
		hash: ^softmax.Hashcode(), hashed: true,
	}), nil
}

// IsSharedOne reports whether op is the constant 1 that all graphs share.
func IsSharedOne(op G.Op) bool {
	return Kind(op) == ScalarConstant && (op == one32.Op() || op == one64.Op())
}

// OwnOne returns a constant in place of the shared one. It also restores that, which a stock solver sets to zero if it
// is the gradient of a weight in a graph that we have not seen.
func OwnOne(shared G.Op) G.Op {
	if shared == one32.Op() {
		return ConstantOp(restored(one32.Value().(*G.F32)))
	}
	return ConstantOp(restored(one64.Value().(*G.F64)))
}

func restored[T G.F32 | G.F64](one *T) *T {
	if *one != 1 {
		*one = 1
	}
	return new(T(1))
}
