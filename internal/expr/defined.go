package expr

import (
	"slices"
	"strings"
	"sync"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Defined is a Tree with a name, which has passed Check. It is safe for concurrent use.
type Defined struct {
	name     string
	body     *Tree
	arity    int
	programs *sync.Map // Use to *Program
}

// Define returns the op that computes a tree.
func Define(name string, body *Tree) (*Defined, error) {
	arity, err := body.Check()
	switch {
	case err != nil:
		return nil, err
	case name == "":
		return nil, errs.New(errs.ErrArgument, "the name is empty")
	}
	return &Defined{name, body, arity, new(sync.Map)}, nil
}

func rowAlone(op *Op) *Defined {
	body := &Tree{Kind: Call, Op: op}
	for i := range op.Arity() {
		body.Args = append(body.Args, Arg(i))
	}
	return &Defined{op.Name, body, op.Arity(), new(sync.Map)}
}

// Defined returns the op that only applies the row.
func (op *Op) Defined() *Defined { return op.alone }

// Check refuses one that is nil or zero.
func (f *Defined) Check() error {
	if f == nil || f.body == nil {
		return errs.New(errs.ErrArgument, "the Func was not made by ops.Define")
	}
	return nil
}

// Name returns the op's.
func (f *Defined) Name() string { return f.name }

// Body returns the op's.
func (f *Defined) Body() *Tree { return f.body }

// Takes refuses any other number of operands than the op's.
func (f *Defined) Takes(operands int) error {
	if operands != f.arity {
		return errs.New(errs.ErrArgument, "got %d operands, not %d", operands, f.arity)
	}
	return nil
}

// Use describes one call of a Defined.
type Use struct {
	Operands [MaxArgs]dtype.Operand
	// Same turns bools into 0 and 1 of the type that the operands promote to.
	Same bool
	// If Narrow is set the result is converted to Into, which must not be of a lower category.
	Narrow bool
	Into   dtype.Type
}

// Program returns that of a call. It has all operands, in their order.
func (f *Defined) Program(use Use) (*Program, error) {
	if p, ok := f.programs.Load(use); ok {
		return p.(*Program), nil
	}
	var b Builder
	inputs := make([]Value, f.arity)
	for i := range inputs {
		inputs[i] = b.Input(i, use.Operands[i])
	}
	v, err := b.Tree(f.body, slices.Clone(use.Operands[:f.arity]))
	if err != nil {
		return nil, err
	}
	if use.Same && v.Type == dtype.Bool {
		v = b.Cast(v, Common(inputs...).Type)
	}
	if use.Narrow {
		if !use.Into.Holds(v.Type) {
			return nil, errs.New(errs.ErrDtype, "%s give %v, which cannot be stored in %v", typesOf(inputs), v.Type, use.Into)
		}
		v = b.Cast(v, use.Into)
	}
	p, _ := b.Finish(v)
	f.programs.Store(use, p)
	return p, nil
}

func typesOf(values []Value) string {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = v.Type.String()
	}
	return strings.Join(names, " and ")
}
