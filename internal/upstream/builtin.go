package upstream

import (
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The built-in ops that several packages ask Kind about.
const (
	ScalarConstant = "constantScalar"
	TensorConstant = "constantTensor"
	Sum            = "sumOp"
	Max            = "maxOp"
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

// The descriptors of built-in ops, for Describe. A tag names the private field that is read.
type (
	// ReductionOp describes a Sum or a Max.
	ReductionOp struct {
		Along []int `field:"along"`
	}
	// SizeOp describes a SizeOf.
	SizeOp struct {
		Axis int `field:"axis"`
	}
	// RepeatOp describes a Repeat.
	RepeatOp struct {
		Along int `field:"along"`
	}
	// TransposeOp describes a Transpose.
	TransposeOp struct {
		Pattern []int `field:"pattern"`
	}
	// SoftmaxOp describes a softmax or its gradient.
	SoftmaxOp struct {
		Axis  int  `field:"axis"`
		IsLog bool `field:"isLog"`
	}
	// ProductOp describes a Product.
	ProductOp struct {
		Form   ProductForm `field:"āBinaryOperator"`
		TransA bool        `field:"transA"`
		TransB bool        `field:"transB"`
	}
	// SliceOp describes a Slice or a SliceGradient. A nil Range is the whole axis.
	SliceOp struct {
		Along int          `field:"along"`
		Range tensor.Slice `field:"Slice"`
	}
	unaryOp struct {
		Function any `field:"ʘUnaryOperator"`
	}
)

// ProductForm says what a Product multiplies.
type ProductForm uint8

// The forms, in Gorgonia's order.
const (
	MatrixProduct ProductForm = iota
	MatrixVectorProduct
	InnerProduct
	OuterProduct
	BatchedProduct
)

// Describe fills a descriptor from the private fields of a built-in op. It fails if one is missing or of another type.
func Describe[Descriptor any](op G.Op) (d Descriptor, err error) {
	from := fieldsOf(op, &err)
	for f, to := range reflect.ValueOf(&d).Elem().Fields() {
		from.read(f.Tag.Get("field"), to)
	}
	return d, err
}

// Pointwise returns how a built-in pointwise op prints, such as "÷" or "ln", or false for any other op.
func Pointwise(op G.Op) (symbol string, ok bool) {
	switch Kind(op) {
	case "elemUnaryOp":
		if u, _ := Describe[unaryOp](op); u.Function == nil { // on a dtype that the op lacks; printing it would panic
			return "", true
		}
		return op.String(), true
	case "elemBinOp", "minBetween", "maxBetween":
		symbol, _, _ = strings.Cut(op.String(), " ")
		return symbol, true
	}
	return "", false
}
