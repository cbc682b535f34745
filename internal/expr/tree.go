package expr

import (
	"math"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

// Limits on a Tree.
const (
	MaxArgs  = 12
	MaxSteps = 256
)

// Tree is an expression over the op table that has no types yet. Subtrees may be shared.
type Tree struct {
	// Kind is Input, Const, Select or Call.
	Kind Kind
	Op   *Op
	Args []*Tree
	// Index is an Input's.
	Index int
	// Type and Bits are a Const's: a float64 or an int64.
	Type dtype.Type
	Bits uint64
	// Err is why the tree could not be made.
	Err error
}

// Arg returns the tree of an operand.
func Arg(index int) *Tree {
	if index < 0 || index >= MaxArgs {
		return &Tree{Err: errs.New(errs.ErrArgument, "argument index %d is not from 0 to %d", index, MaxArgs-1)}
	}
	return &Tree{Kind: Input, Index: index}
}

// Float returns the tree of a floating-point number.
func Float(f float64) *Tree {
	return &Tree{Kind: Const, Type: dtype.Float64, Bits: math.Float64bits(f)}
}

// Integer returns the tree of an integer.
func Integer(i int64) *Tree { return &Tree{Kind: Const, Type: dtype.Int64, Bits: uint64(i)} }

// Number returns a Const's value.
func (t *Tree) Number() float64 {
	if t.Type == dtype.Int64 {
		return float64(int64(t.Bits))
	}
	return math.Float64frombits(t.Bits)
}

// Apply returns the tree that applies the named row of the op table.
func Apply(name string, args ...*Tree) *Tree {
	switch op := Lookup(name); {
	case op == nil:
		return &Tree{Err: errs.New(errs.ErrArgument, "there is no op named %q", name)}
	case op.Arity() != len(args):
		return &Tree{Err: errs.New(errs.ErrArgument, "%s takes %d operands, not %d", name, op.Arity(), len(args))}
	default:
		return &Tree{Kind: Call, Op: op, Args: args}
	}
}

// Check returns the number of operands, or why the tree cannot be used.
func (t *Tree) Check() (arity int, err error) {
	var used [MaxArgs]bool
	seen := map[*Tree]bool{}
	var visit func(t *Tree) error
	visit = func(t *Tree) error {
		switch {
		case t == nil:
			return errs.New(errs.ErrArgument, "an expression is empty")
		case t.Err != nil || seen[t]:
			return t.Err
		case len(seen) == MaxSteps:
			return errs.New(errs.ErrArgument, "the expression has more than %d steps", MaxSteps)
		case t.Kind == Input:
			used[t.Index], arity = true, max(arity, t.Index+1)
		}
		seen[t] = true
		for _, a := range t.Args {
			if err := visit(a); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visit(t); err != nil {
		return 0, err
	}
	for i := range max(arity, 1) {
		if !used[i] {
			return 0, errs.New(errs.ErrArgument, "the expression does not use argument %d", i)
		}
	}
	return arity, nil
}

// Tree adds a tree that passed Check, on operands of the given types. Each op promotes its own operands.
func (b *Builder) Tree(root *Tree, operands []dtype.Operand) (Value, error) {
	inputs := make([]Value, len(operands))
	for i, o := range operands {
		inputs[i] = b.Input(i, o)
	}
	done := map[*Tree]Value{}
	var build func(t *Tree) (Value, error)
	build = func(t *Tree) (v Value, err error) {
		if v, ok := done[t]; ok {
			return v, nil
		}
		args := make([]Value, len(t.Args))
		for i, a := range t.Args {
			if args[i], err = build(a); err != nil {
				return v, err
			}
		}
		switch t.Kind {
		case Input:
			v = inputs[t.Index]
		case Const:
			v = b.Const(dtype.Operand{Type: t.Type, Strength: dtype.Literal}, t.Bits)
		case Select:
			v = b.Select(args[0], args[1], args[2])
		default:
			v, err = b.Apply(t.Op, args...)
		}
		done[t] = v
		return v, err
	}
	return build(root)
}
