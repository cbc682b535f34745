// Package private is the only code that knows Gorgonia's private fields. It recognises built-in ops, edits graphs
// in place, and gives a tape machine a new tape.
//
// It reaches those fields through structs of the same layout. Check compares the layouts with the Gorgonia that is
// linked in, and nothing else here may be called unless Check passes.
package private

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	// Gorgonia's own version of this package panics at start on current Go. Importing it here holds ours in go.mod.
	_ "go4.org/unsafe/assume-no-moving-gc"
)

// node mirrors G.Node.
type node struct {
	t                        hm.Type
	shape                    tensor.Shape
	op                       G.Op
	children                 G.Nodes
	name, group              string
	_                        []struct{}
	g                        *G.ExprGraph
	boundTo                  G.Value
	dataOn                   G.Device
	derivOf                  G.Nodes
	deriv                    *G.Node
	id                       int64
	hash                     uint32
	hashed                   bool
	_, _, isStmt, ofInterest bool
}

// graph mirrors G.ExprGraph.
type graph struct {
	_                        string
	all                      G.Nodes
	byID                     map[int64]int
	byHash                   map[uint32]*G.Node
	evac                     map[uint32]G.Nodes
	to                       map[*G.Node]G.Nodes
	leaves, constants, roots G.Nodes
	counter                  uint
}

// dual mirrors the value of a node that has its gradient beside it.
type dual struct {
	G.Value
	d G.Value
}

// dualType is the type of a pointer to Gorgonia's own dual, or nil.
var dualType = func() reflect.Type {
	if cache, ok := reflect.TypeFor[G.AdamSolver]().FieldByName("cache"); ok && cache.Type.Kind() == reflect.Slice {
		return cache.Type.Elem()
	}
	return nil
}()

func nodeOf(n *G.Node) *node        { return (*node)(unsafe.Pointer(n)) }
func graphOf(g *G.ExprGraph) *graph { return (*graph)(unsafe.Pointer(g)) }
func (f *node) real() *G.Node       { return (*G.Node)(unsafe.Pointer(f)) }

// Check reports whether the linked Gorgonia has the layout that this package expects.
var Check = sync.OnceValue(func() error {
	if dualType == nil || dualType.Kind() != reflect.Pointer {
		return otherVersion(reflect.TypeFor[G.AdamSolver](), "field cache")
	}
	for mirror, actual := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[dual]():  dualType.Elem(),
		reflect.TypeFor[node]():  reflect.TypeFor[G.Node](),
		reflect.TypeFor[graph](): reflect.TypeFor[G.ExprGraph](),
	} {
		if err := sameLayout(mirror, actual); err != nil {
			return err
		}
	}
	return checkGlobals()
})

func sameLayout(mirror, actual reflect.Type) error {
	if mirror.Size() != actual.Size() || mirror.NumField() != actual.NumField() {
		return otherVersion(actual, "size")
	}
	for i := range mirror.NumField() {
		want, got := mirror.Field(i), actual.Field(i)
		if want.Offset != got.Offset || want.Name != "_" && (want.Name != got.Name || want.Type != got.Type) {
			return otherVersion(actual, "field "+got.Name)
		}
	}
	return nil
}

func otherVersion(t reflect.Type, part string) error {
	return fmt.Errorf("gorgems needs gorgonia.org/gorgonia v0.9.18, but the %s of %v differs from that version's", part, t)
}
