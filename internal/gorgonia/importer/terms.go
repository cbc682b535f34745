package importer

import (
	"math"
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// Patterns see a model as terms. How it was spelled does not show in those: which steps share a node, and by which
// reshapes, transposes and broadcasts one reads another.

// term is one step of a pointwise op, or any other item.
type term struct {
	spec array.Spec
	// step is the name of a row of the op table, "select", or "" if the term is not looked into.
	step string
	args []reading
	// item has the term's value, unless that is a step inside a program.
	item   *item
	inside *inside
	// number is NaN unless the term is made of scalar constants.
	number float64
	// statistic means that it is made of reductions and scalars alone.
	statistic bool
}

// inside is an instruction of the program that an item had.
type inside struct {
	rule        *lower.Pointwise
	operands    []*item
	instruction int
}

// sources returns the term's item, or else those that it is computed from.
func (t *term) sources() []*item {
	if t.inside == nil {
		return []*item{t.item}
	}
	_, used := t.inside.rule.Program.Until(t.inside.instruction)
	return pick(t.inside.operands, used)
}

// reading is a term as the elements of some value read it, in row-major order.
type reading struct {
	*term
	walk prim.Walk
}

// nothing matches no pattern.
var nothing = reading{&term{number: math.NaN()}, prim.Walk{{}}}

func whole(t *term) reading {
	return reading{t, prim.WalkOf(prim.Run{Size: t.spec.Count(), Stride: 1})}
}

func (r reading) found() bool { return r.term != nothing.term }

func (r reading) is(other reading) bool {
	return r.found() && r.term == other.term && slices.Equal(r.walk, other.walk)
}

func (r reading) isWhole() bool { return r.is(whole(r.term)) }

// through gives nothing if no walk can express the result.
func (r reading) through(outer prim.Walk) reading {
	if walk, ok := r.walk.Through(outer); ok && r.found() && len(walk) <= array.MaxRank {
		return reading{r.term, walk}
	}
	return nothing
}

// arg returns one of the step's, for the same elements.
func (r reading) arg(i int) reading { return r.args[i].through(r.walk) }

// under returns the argument of a step, or nothing if it is another.
func (r reading) under(step string) reading {
	if r.step != step {
		return nothing
	}
	return r.arg(0)
}

// compact returns a reading without its repeats along the axes of a shape, and the shape that is then left.
func (r reading) compact(shape []int) (reading, []int) {
	var walk []prim.Run
	left, unit := slices.Clone(shape), 1
	for axis, size := range slices.Backward(shape) {
		along, ok := r.walk.Through(prim.WalkOf(prim.Run{Size: size, Stride: unit}))
		if !ok {
			return r, shape
		}
		if unit *= size; len(along) == 1 && along[0].Stride == 0 {
			left[axis], along = 1, nil
		}
		walk = append(walk, along...)
	}
	return reading{r.term, prim.WalkOf(walk...)}, left
}

// ruleOf returns that of an item that has one of ours of some kind. It takes nil too.
func ruleOf[R lower.Rule](it *item) (r R, ok bool) {
	if it != nil {
		if op, ours := it.op.(*vm.Op); ours {
			r, ok = op.Rule.(R)
		}
	}
	return r, ok
}

// terms makes those of a model as they are asked for.
type terms struct {
	readings map[*item]reading
	// steps has the terms of each pointwise item, in the order of its program.
	steps map[*item][]*term
	// isShared reports whether a value is needed by more than one reader.
	isShared func(*item) bool
}

func opaque(it *item) reading {
	_, reduces := ruleOf[*lower.Reduction](it)
	return whole(&term{spec: it.spec, item: it, number: numberOf(it), statistic: reduces || it.spec.Count() == 1})
}

// of passes over a view, unless others need it too: as an operand of the pattern it then gets all of its gradient.
func (t *terms) of(it *item) reading {
	r, known := t.readings[it]
	if !known {
		if r = t.open(it); !r.found() || r.item != it && !r.statistic && t.isShared(it) {
			r = opaque(it)
		}
		t.readings[it] = r
	}
	return r
}

func (t *terms) open(it *item) reading {
	op, ours := it.op.(*vm.Op)
	if !ours || it.spec.Count() == 0 || len(op.Assumed) > 0 {
		return nothing
	}
	switch r := op.Rule.(type) {
	case lower.Reshape:
		return t.of(it.operands[0])
	case *lower.Pointwise:
		if !r.Program.HasOwnGradient() {
			return t.openProgram(it, r)
		}
	}
	return nothing
}

// openProgram gives each step inside the program a size of 1 along the axes on which it does not depend.
func (t *terms) openProgram(it *item, r *lower.Pointwise) reading {
	code := r.Program.Code
	steps, shapes := make([]*term, len(code)), make([][]int, len(code))
	read := func(i int, shape []int) reading {
		if in := &code[i]; in.Kind == expr.Input {
			operand := it.operands[in.Bits]
			return t.of(operand).through(prim.Whole(0, operand.spec).Along(r.Axes[in.Bits], shape).Walk())
		}
		return reading{steps[i], prim.Whole(0, steps[i].spec).Broadcast(shape).Walk()}
	}
	for i := range code {
		in := &code[i]
		if shapes[i] = shapeOfStep(in, r, it.spec.Shape, shapes); in.Kind == expr.Input {
			continue
		}
		s := &term{spec: array.Spec{Type: in.Type, Shape: shapes[i]}, step: stepOf(in), inside: &inside{r, it.operands, i}, statistic: true}
		if i == len(code)-1 {
			s.spec, s.item, s.inside = it.spec, it, nil
		}
		for j, a := range in.Uses() {
			s.args = append(s.args, read(a, s.spec.Shape))
			s.statistic = s.statistic && s.args[j].statistic
		}
		s.number = numberIn(in, s.args)
		steps[i], t.steps[it] = s, append(t.steps[it], s)
	}
	return read(len(code)-1, it.spec.Shape)
}

func shapeOfStep(in *expr.Instr, r *lower.Pointwise, full []int, earlier [][]int) []int {
	shape := slices.Repeat([]int{1}, len(full))
	for axis := range shape {
		if in.Kind == expr.Input && r.Axes[in.Bits][axis] != array.Repeated {
			shape[axis] = full[axis]
		}
		for _, a := range in.Uses() {
			shape[axis] = max(shape[axis], earlier[a][axis])
		}
	}
	return shape
}

func stepOf(in *expr.Instr) string {
	switch {
	case in.Type < dtype.Float32: // which rounds, or is no float
	case in.Kind == expr.Select:
		return "select"
	case in.Kind == expr.Call:
		return in.Op.Name
	}
	return ""
}

// numberIn returns the value of an instruction on numbers, or NaN.
func numberIn(in *expr.Instr, args []reading) float64 {
	number := math.NaN()
	switch {
	case in.Type < dtype.Float32 || slices.ContainsFunc(args, func(a reading) bool { return math.IsNaN(a.number) }):
	case in.Kind == expr.Const && in.Type == dtype.Float32:
		number = float64(math.Float32frombits(uint32(in.Bits)))
	case in.Kind == expr.Const:
		number = math.Float64frombits(in.Bits)
	case in.Kind == expr.Cast:
		number = args[0].number
	case in.Kind == expr.Call && in.Op.Go.Float64.Unary != nil:
		number = in.Op.Go.Float64.Unary(args[0].number)
	case in.Kind == expr.Call && in.Op.Go.Float64.Binary != nil:
		number = in.Op.Go.Float64.Binary(args[0].number, args[1].number)
	}
	if in.Type == dtype.Float32 {
		return float64(float32(number))
	}
	return number
}
