package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
)

// Most ops are written in others, as a Go function of Values. That runs once, while the graph is built, and its steps become
// a Composite. So the op runs on every device, and has gradients of any order.

// script is the steps that have been written so far.
type script struct {
	name     Name
	operands []array.Spec
	steps    Composite
	trust
}

// trusting makes the script trust its indices, until the function that it returns is called.
func (s *script) trusting() (end func()) {
	was := s.trust
	s.trust = true
	return func() { s.trust = was }
}

// Value is an operand of a script, or a step's result. The zero Value stands for an operand that is absent.
type Value struct {
	array.Spec
	script *script
	part   Part
}

// Absent reports whether v is the zero Value.
func (v Value) Absent() bool { return v.script == nil }

// refusal ends a script, as a panic that Write recovers.
type refusal struct{ error }

// Refuse ends the script that is being written with an error of some kind.
func Refuse(kind error, format string, args ...any) { Check(errs.New(kind, format, args...)) }

// Check ends it if there is an error.
func Check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// Must is Check for a call that also has a result.
func Must[T any](result T, err error) T {
	Check(err)
	return result
}

// Written is an op, and which of a script's operands it takes.
type Written struct {
	*Op
	Reads []int
}

// Write returns an op for each result of a function. One that needs no operand takes the last.
func Write(name Name, operands []array.Spec, body func(x []Value) []Value) (ops []Written, err error) {
	defer func() {
		if r := recover(); r != nil {
			refused, ok := r.(refusal)
			if !ok {
				panic(r)
			}
			ops, err = nil, refused.error
		}
	}()
	s, x := &script{name: name, operands: operands}, make([]Value, len(operands))
	for i, spec := range operands {
		x[i] = Value{spec, s, Part{true, i}}
	}
	for _, result := range body(x) {
		ops = append(ops, s.finish(result))
	}
	return ops, nil
}

func (s *script) add(op *Op, operands []Value) Value {
	step := Step{Op: op}
	for _, v := range operands {
		step.Reads = append(step.Reads, v.part)
	}
	s.steps = append(s.steps, step)
	return Value{op.Out, s, Part{Index: len(s.steps) - 1}}
}

func (s *script) apply(r Rule, out array.Spec, operands ...Value) Value {
	Check(array.CheckShape(out.Shape))
	op := &Op{Name: s.name, Rule: r, Out: out.Clone()}
	for _, v := range operands {
		op.In = append(op.In, v.Spec)
	}
	return s.add(op, operands)
}

// Apply adds a step of any rule.
func Apply(r Rule, out array.Spec, operands ...Value) Value {
	return operands[0].script.apply(r, out, operands...)
}

// finish returns the op of the steps that a result needs. If that is one step, it is its own op.
func (s *script) finish(result Value) Written {
	if result.part.IsOperand {
		result = s.apply(Reshape{}, result.Spec, result)
	}
	w, steps, moved := Written{Op: &Op{Name: s.name, Out: result.Spec}}, Composite{}, map[Part]Part{}
	var visit func(p Part) Part
	visit = func(p Part) Part {
		if _, seen := moved[p]; !seen && p.IsOperand {
			moved[p], w.Reads = Part{true, len(w.Reads)}, append(w.Reads, p.Index)
		} else if !seen {
			step := Step{Op: s.steps[p.Index].Op}
			for _, read := range s.steps[p.Index].Reads {
				step.Reads = append(step.Reads, visit(read))
			}
			moved[p], steps = Part{Index: len(steps)}, append(steps, step)
		}
		return moved[p]
	}
	if visit(result.part); len(w.Reads) == 0 {
		w.Reads = []int{len(s.operands) - 1}
	}
	for _, i := range w.Reads {
		w.In = append(w.In, s.operands[i])
	}
	if w.Rule = steps; len(steps) == 1 && slices.EqualFunc(steps[0].In, w.In, array.Spec.Equal) {
		w.Rule = steps[0].Rule
	}
	return w
}

// written returns the gradient of an operand that a function gives, from the operands, the result y and its gradient g.
// The function returns the zero Value if there is none.
func (op *Op) written(operand int, gradient func(x []Value, y, g Value) Value) *Chain {
	want := op.In[operand]
	if !want.Type.IsFloat() || !op.Out.Type.IsFloat() {
		return nil
	}
	ops, err := Write(op.Name.Gradient(), append(slices.Clip(op.In), op.Out, op.Out), func(x []Value) []Value {
		defer x[0].script.trusting()()
		if v := gradient(x[:op.result()], x[op.result()], x[op.resultGradient()]); !v.Absent() {
			return []Value{v.Reshape(want.Shape...).Cast(want.Type)}
		}
		return nil
	})
	switch {
	case err != nil:
		return Unsupported
	case len(ops) == 0:
		return nil
	}
	return chain(ops[0].Op, ops[0].Reads...)
}

// as returns the gradient of an operand of an op that computes what a function does.
func (op *Op) as(operand int, body func(x []Value) Value) *Chain {
	return op.written(operand, func(x []Value, _, g Value) Value { return body(x).pullback(g, x[operand]) })
}

// Pullback returns the gradient of an earlier value, from the gradient g of v.
func (v Value) Pullback(g, of Value) Value {
	if gradient := v.pullback(g, of); !gradient.Absent() {
		return gradient
	}
	return of.Filled(0)
}

// pullback returns the zero Value if no gradient gets there.
func (v Value) pullback(g, of Value) Value {
	s := v.script
	steps, depends := s.steps, map[Part]bool{of.part: true}
	for i, step := range steps {
		at := Part{Index: i}
		depends[at] = depends[at] || slices.ContainsFunc(step.Reads, func(p Part) bool { return depends[p] })
	}
	sums := map[Part]Value{v.part: g.Reshape(v.Shape...).Cast(v.Type)}
	for i, step := range slices.Backward(steps) {
		sum, reached := sums[Part{Index: i}]
		for operand := 0; reached && operand < len(step.Reads); operand++ {
			if read := step.Reads[operand]; depends[read] {
				sums[read] = plusTerm(sums[read], s.term(i, operand, sum))
				if sums[read].Absent() {
					delete(sums, read)
				}
			}
		}
	}
	return sums[of.part]
}

func plusTerm(sum, term Value) Value {
	switch {
	case sum.Absent():
		return term
	case term.Absent():
		return sum
	}
	return sum.Add(term)
}

// term returns what an operand of a step gets of that step's gradient, if anything.
func (s *script) term(step, operand int, g Value) Value {
	c := s.steps[step].Gradient(operand)
	if c == nil {
		return Value{}
	}
	var sources []Value
	for _, p := range append(slices.Clip(s.steps[step].Reads), Part{Index: step}) {
		sources = append(sources, s.value(p))
	}
	term := Must(Follow(c, append(sources, g), func(i int, operands []Value) (Value, error) { return s.add(c.Ops[i], operands), nil }))
	return term.Reshape(sources[operand].Shape...)
}

func (s *script) value(p Part) Value {
	if p.IsOperand {
		return Value{s.operands[p.Index], s, p}
	}
	return Value{s.steps[p.Index].Out, s, p}
}
