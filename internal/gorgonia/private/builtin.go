package private

import (
	"reflect"
	"strings"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/lower"
)

// The built-in ops that several packages ask Kind about.
const (
	ScalarConstant = "constantScalar"
	TensorConstant = "constantTensor"
	Unary          = "elemUnaryOp"
	Binary         = "elemBinOp"
	Sum            = "sumOp"
	Max            = "maxOp"
	SizeOf         = "sizeOp"
	Repeat         = "repeatOp"
	Reshape        = "reshapeOp"
	Transpose      = "transposeOp"
	Slice          = "sliceOp"
	SliceGradient  = "sliceIncrOp"
	Product        = "linAlgBinOp"
	Tensordot      = "tensordotOp"
	Im2Col         = "im2colOp"
	Col2Im         = "col2imOp"
	Softmax        = "softmaxOp"
	Sparsemax      = "sparsemaxOp"
	Concat         = "concatOp"
	BatchNorm      = "BatchNormOp"
	GroupNorm      = "GroupNormOp"
	ByIndices      = "byIndicesOp"
	Upsample       = "upsampleOp"
	Convert        = "dtConvOp"
	Dropout        = "dropoutOp"
	Random         = "randomOp"
	Set            = "letOp"
	Read           = "readOp"
)

// IsConstant reports whether op is a constant's.
func IsConstant(op G.Op) bool {
	kind := Kind(op)
	return kind == ScalarConstant || kind == TensorConstant
}

// The descriptors of built-in ops, for Describe. A tag names the private field that is read. A pointer
// to a field follows its changes.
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
	// SliceOp describes a Slice or a SliceGradient. A Range that holds nil is the whole axis.
	SliceOp struct {
		Along int           `field:"along"`
		Range *tensor.Slice `field:"Slice"`
	}
	// AxisOp describes a concatenation, a Sparsemax, or a ByIndices and its gradient.
	AxisOp struct {
		Axis int `field:"axis"`
	}
	// AtOp describes an At.
	AtOp struct {
		Coordinates []int `field:"coordinates"`
	}
	// TensordotOp describes a Tensordot.
	TensordotOp struct {
		A []int `field:"aAxes"`
		B []int `field:"bAxes"`
	}
	// Im2ColOp describes an Im2Col or a Col2Im.
	Im2ColOp struct {
		H         int `field:"h"`
		W         int `field:"w"`
		PadH      int `field:"padH"`
		PadW      int `field:"padW"`
		StrideH   int `field:"strideH"`
		StrideW   int `field:"strideW"`
		DilationH int `field:"dilationH"`
		DilationW int `field:"dilationW"`
	}
	// PoolOp describes a max or average pool, or its gradient.
	PoolOp struct {
		H       int `field:"h"`
		W       int `field:"w"`
		North   int `field:"padNorth"`
		South   int `field:"padSouth"`
		West    int `field:"padWest"`
		East    int `field:"padEast"`
		StrideH int `field:"strideH"`
		StrideW int `field:"strideW"`
	}
	// BatchNormOp describes a batch norm or its gradient.
	BatchNormOp struct {
		Momentum float64       `field:"momentum"`
		Epsilon  float64       `field:"epsilon"`
		Mean     *tensor.Dense `field:"runningMean"`
		Variance *tensor.Dense `field:"runningVariance"`
		Training *bool         `field:"training"`
	}
	// GroupNormOp describes a group norm or its gradient.
	GroupNormOp struct {
		Groups  int     `field:"numGroups"`
		Epsilon float64 `field:"epsilon"`
	}
	// DropoutOp describes a Dropout or its gradient.
	DropoutOp struct {
		Probability float64 `field:"probability"`
		Training    *bool   `field:"isTraining"`
	}
	// RandomOp describes a Random.
	RandomOp struct {
		Which lower.Distribution `field:"which"`
		A     float64            `field:"a"`
		B     float64            `field:"b"`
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
	from, to := fieldsOf(op, &err), reflect.ValueOf(&d).Elem()
	for i, source := range sourcesOf(to.Type(), from.of.Type()) {
		from.read(source, to.Field(i))
	}
	return d, err
}

// sources has the fields of an op's type that each type of descriptor reads. Finding one by name takes long.
var sources sync.Map // [2]reflect.Type to []reflect.StructField

func sourcesOf(descriptor, op reflect.Type) []reflect.StructField {
	if known, ok := sources.Load([2]reflect.Type{descriptor, op}); ok {
		return known.([]reflect.StructField)
	}
	var found []reflect.StructField
	for f := range descriptor.Fields() {
		found = append(found, fieldOf(op, f.Tag.Get("field")))
	}
	sources.Store([2]reflect.Type{descriptor, op}, found)
	return found
}

// Pointwise returns how a built-in pointwise op prints, such as "÷" or "ln", or false for any other op.
func Pointwise(op G.Op) (symbol string, ok bool) {
	switch Kind(op) {
	case Unary:
		if u, _ := Describe[unaryOp](op); u.Function == nil { // on a dtype that the op lacks; printing it would panic
			return "", true
		}
		return op.String(), true
	case Binary, "minBetween", "maxBetween":
		symbol, _, _ = strings.Cut(op.String(), " ")
		return symbol, true
	}
	return "", false
}
