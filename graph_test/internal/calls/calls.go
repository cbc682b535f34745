// Package calls builds the calls of package ops that calls.py writes down. So the tests and the benchmark have each case once, in
// Python, beside what it means in PyTorch.
package calls

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/ops"
)

// Python is calls.py.
//
//go:embed calls.py
var Python string

// Call is that of a constructor or an option. A node among its arguments is the index of an operand, null, or another Call.
type Call struct {
	Name string
	Args []json.RawMessage
}

// Scope is what a call's arguments refer to.
type Scope struct {
	Graph    *G.ExprGraph
	Operands G.Nodes
	// Floats stands for the dtype "float".
	Floats tensor.Dtype
}

// Nodes makes a constructor's call, and returns its results.
func (s Scope) Nodes(c Call) (nodes G.Nodes, err error) {
	for _, result := range s.call(c) {
		switch result := result.Interface().(type) {
		case *G.Node:
			nodes = append(nodes, result)
		case error:
			err = result
		}
	}
	return nodes, err
}

func (s Scope) call(c Call) []reflect.Value {
	f, known := Functions[c.Name]
	if !known {
		panic(fmt.Sprint("package calls lacks ops.", c.Name))
	}
	signature := reflect.TypeOf(f)
	var args []reflect.Value
	if signature.NumIn() > 0 && signature.In(0) == reflect.TypeOf(s.Graph) {
		args = append(args, reflect.ValueOf(s.Graph))
	}
	for _, given := range c.Args {
		t := signature.In(min(len(args), signature.NumIn()-1))
		if signature.IsVariadic() && len(args) >= signature.NumIn()-1 {
			t = t.Elem()
		}
		args = append(args, s.argument(given, t))
	}
	return reflect.ValueOf(f).Call(args)
}

func decoded[T any](text json.RawMessage) (v T) {
	if err := json.Unmarshal(text, &v); err != nil {
		panic(err)
	}
	return v
}

func (s Scope) argument(given json.RawMessage, t reflect.Type) reflect.Value {
	v := reflect.New(t)
	switch to := v.Interface().(type) {
	case **G.Node:
		*to = s.node(given)
	case *tensor.Dtype:
		*to = Dtype(decoded[string](given), s.Floats)
	case *float64:
		*to, _ = strconv.ParseFloat(string(decoded[text](given)), 64)
	case *[]ops.RecurrentWeights:
		for _, set := range decoded[[][4]json.RawMessage](given) {
			*to = append(*to, ops.RecurrentWeights{Input: s.node(set[0]), Hidden: s.node(set[1]), InputBias: s.node(set[2]), HiddenBias: s.node(set[3])})
		}
	default:
		if t.Kind() == reflect.Func {
			return s.call(decoded[Call](given))[0]
		}
		if err := json.Unmarshal(given, to); err != nil {
			panic(err)
		}
	}
	return v.Elem()
}

// text is a number, or a string such as "inf".
type text string

func (t *text) UnmarshalJSON(given []byte) error {
	if *t = text(given); given[0] == '"' {
		*t = text(given[1 : len(given)-1])
	}
	return nil
}

func (s Scope) node(given json.RawMessage) *G.Node {
	switch given[0] {
	case 'n':
		return nil
	case '{':
		return s.call(decoded[Call](given))[0].Interface().(*G.Node)
	}
	return s.Operands[decoded[int](given)]
}

// Dtype returns the one of some name.
func Dtype(name string, floats tensor.Dtype) tensor.Dtype {
	for t := range dtype.Type(dtype.Count) {
		if t.String() == name {
			return t.Dtype()
		}
	}
	return floats
}

// WithEachInteger returns the calls in which one of c's integers, other than an operand's index, is one of some others.
func (c Call) WithEachInteger(others ...int) (all []Call) {
	signature := reflect.TypeOf(Functions[c.Name])
	skipped := 0
	if signature.NumIn() > 0 && signature.In(0) == reflect.TypeFor[*G.ExprGraph]() {
		skipped = 1
	}
	for i, given := range c.Args {
		t := signature.In(min(i+skipped, signature.NumIn()-1))
		if t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		for _, variant := range variants(given, t, others) {
			all = append(all, Call{c.Name, slices.Replace(slices.Clone(c.Args), i, i+1, variant)})
		}
	}
	return all
}

func variants(given json.RawMessage, t reflect.Type, others []int) (all []json.RawMessage) {
	switch t.Kind() {
	case reflect.Func:
		for _, option := range decoded[Call](given).WithEachInteger(others...) {
			text, _ := json.Marshal(option)
			all = append(all, text)
		}
	case reflect.Int, reflect.Int64:
		for _, at := range integer.FindAllIndex(given, -1) {
			for _, n := range others {
				all = append(all, slices.Concat(given[:at[0]], []byte(strconv.Itoa(n)), given[at[1]:]))
			}
		}
	default:
	}
	return all
}

var integer = regexp.MustCompile(`-?\d+`)
