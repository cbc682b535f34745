package private

import (
	"fmt"
	"reflect"
	"strconv"

	G "gorgonia.org/gorgonia"
)

// With -tags cuda, package ops/nn has ops of its own, which call cuDNN. They are known here by their names and fields
// alone, since importing the package would link cuDNN.

// Layer returns the name of such an op's Go type, or "" for any other op. The op of a gradient shares its address,
// which is returned too, with that of its layer.
func Layer(op G.Op) (kind string, address uintptr) {
	v := reflect.ValueOf(op)
	if v.Kind() != reflect.Pointer || v.Type().Elem().PkgPath() != gorgoniaPath+"/ops/nn" {
		return "", 0
	}
	kind = v.Type().Elem().Name()
	if first := v.Elem().Field(0); first.Kind() == reflect.Pointer && first.Type().Elem().PkgPath() == gorgoniaPath+"/ops/nn" {
		v = first
	}
	return kind, v.Pointer()
}

// The descriptors of the layers.
type (
	// ConvLayer is for Describe.
	ConvLayer struct {
		Pad      []int `field:"padding"`
		Stride   []int `field:"stride"`
		Dilation []int `field:"dilation"`
	}
	// BatchNormLayer is for Describe.
	BatchNormLayer struct {
		Momentum float64 `field:"momentum"`
		Epsilon  float64 `field:"epsilon"`
		Training *bool   `field:"training"`
	}
	// PoolLayer is implemented by a max pool.
	PoolLayer interface {
		Shape() []int
		Padding() []int
		Strides() []int
	}
	// DropoutLayer is implemented by the first field of a dropout.
	DropoutLayer interface{ Dropout() float32 }
)

// DropoutOf returns the probability of a dropout layer.
func DropoutOf(op G.Op) (probability float64, err error) {
	layer, ok := fieldsOf(op, &err).get("Dropout").Interface().(DropoutLayer)
	if !ok {
		return 0, otherVersion(reflect.TypeOf(op), "method Dropout")
	}
	return strconv.ParseFloat(fmt.Sprint(layer.Dropout()), 64) // the number that the user wrote
}

// SetShape declares the shape of a node that was built without one.
func SetShape(n *G.Node, shape []int) { nodeOf(n).shape = shape }
