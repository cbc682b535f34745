package upstream

import (
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
)

// The built-in ops that other packages ask Kind about.
const (
	ScalarConstant = "constantScalar"
	TensorConstant = "constantTensor"
	Sum            = "sumOp"
	SizeOf         = "sizeOp"
	Repeat         = "repeatOp"
	Reshape        = "reshapeOp"
	Transpose      = "transposeOp"
	Slice          = "sliceOp"
	SliceGradient  = "sliceIncrOp"
	Product        = "linAlgBinOp"
	Set            = "letOp"
	Read           = "readOp"
)

// IsConstant reports whether op is a constant's.
func IsConstant(op G.Op) bool { return Kind(op) == ScalarConstant || Kind(op) == TensorConstant }

func opField(op G.Op, name string) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(op)).FieldByName(name)
}

// Pointwise returns how a built-in pointwise op prints, such as "÷" or "ln", or false for any other op.
func Pointwise(op G.Op) (symbol string, ok bool) {
	switch Kind(op) {
	case "elemUnaryOp":
		if opField(op, "ʘUnaryOperator").IsNil() { // on a dtype that the op lacks; printing it would panic
			return "", true
		}
		return op.String(), true
	case "elemBinOp", "minBetween", "maxBetween":
		symbol, _, _ = strings.Cut(op.String(), " ")
		return symbol, true
	}
	return "", false
}

// Axes returns the axes that a Sum, SizeOf or Repeat works along, or a Transpose's order of axes.
func Axes(op G.Op) []int {
	v := opField(op, map[string]string{Sum: "along", SizeOf: "axis", Repeat: "along", Transpose: "pattern"}[Kind(op)])
	if v.Kind() == reflect.Int {
		return []int{int(v.Int())}
	}
	axes := make([]int, v.Len())
	for i := range axes {
		axes[i] = int(v.Index(i).Int())
	}
	return axes
}

// AsWindow describes a Slice, or a SliceGradient, of consecutive indices of a tensor of the given shape.
func AsWindow(op G.Op, whole []int) (w array.Window, ok bool) {
	axis := int(opField(op, "along").Int())
	if axis >= len(whole) {
		return w, false
	}
	start, end := 0, whole[axis]
	if s := op.(interface{ IsSlice() tensor.Slice }).IsSlice(); s != nil {
		if s.Step() != 1 || s.Start() < 0 || s.End()-s.Start() < 2 {
			return w, false
		}
		start, end = s.Start(), min(s.End(), end)
	}
	inner := array.Count(whole[axis+1:])
	w = array.Window{Rows: array.Count(whole[:axis]), Pitch: whole[axis] * inner, Start: start * inner, Width: (end - start) * inner}
	return w, w.Rows > 0 && w.Width > 0 && w.Pitch < 1<<28 // the device copies no longer rows
}

// Gemm describes Batch products of an (M, K) and a (K, N) matrix, each of which may be stored transposed.
type Gemm struct {
	Batch, M, N, K int
	TransA, TransB bool
}

// AsGemm describes a Product node, whichever of matrix, vector, inner, outer or batched product it is.
func AsGemm(n *G.Node) (g Gemm, ok bool) {
	op, a, b := n.Op(), Children(n)[0].Shape(), Children(n)[1].Shape()
	g = Gemm{Batch: 1, M: 1, N: 1, K: 1, TransA: opField(op, "transA").Bool(), TransB: opField(op, "transB").Bool()}
	switch text := op.String(); {
	case strings.Contains(text, "⊗"):
		g.M, g.N = a.TotalSize(), b.TotalSize()
	case strings.HasPrefix(text, "a"):
		g.K = a.TotalSize()
	case len(a) >= 2 && a.TotalSize() > 0:
		if g.M, g.K = a[len(a)-2], a[len(a)-1]; g.TransA {
			g.M, g.K = g.K, g.M
		}
		g.Batch = a.TotalSize() / (g.M * g.K)
		g.N = b.TotalSize() / (g.Batch * g.K)
	}
	return g, g.M*g.N*g.K > 0 && a.TotalSize() == g.Batch*g.M*g.K && b.TotalSize() == g.Batch*g.K*g.N &&
		n.DataSize() == g.Batch*g.M*g.N
}
