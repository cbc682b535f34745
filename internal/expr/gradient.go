package expr

import "github.com/gorgems/gorgems/internal/dtype"

// Differentiable reports, for each operand, whether a gradient reaches it.
func (p *Program) Differentiable() []bool {
	return p.reachedFrom(func(at int) bool { return at == len(p.Code)-1 })
}

// LacksGradient reports whether an operand's gradient passes an op that is the Last.
func (p *Program) LacksGradient(operand int) bool {
	return p.reachedFrom(func(at int) bool { return p.Code[at].Kind == Call && p.Code[at].Op.Last })[operand]
}

// reachedFrom reports, for each operand, whether the gradient of some instructions reaches it.
func (p *Program) reachedFrom(starts func(instruction int) bool) []bool {
	inputs := make([]bool, len(p.Inputs))
	reached := make([]bool, len(p.Code))
	for i := len(p.Code) - 1; i >= 0; i-- {
		in := &p.Code[i]
		if !reached[i] && !starts(i) || !in.Type.IsFloat() || in.Kind == Call && in.Op.Deriv == nil && !in.Op.Last {
			continue
		}
		if in.Kind == Input {
			inputs[in.Bits] = true
		}
		for _, a := range in.Uses() {
			reached[a] = true
		}
	}
	return inputs
}

// WithGradient returns a program of floats whose operands' gradients are those that f gives, from the gradient g of the
// result y. That is for a function whose formula has the wrong derivative somewhere, or a costly one.
func (p *Program) WithGradient(f Deriv) *Program {
	with := *p
	with.deriv = f
	return &with
}

// Gradient adds to b the gradient of one differentiable operand of p, element by element, in that operand's working
// type. It reads p's operands as inputs 0 to n-1, p's result as input n, and the result's gradient as input n+1.
func (b *Builder) Gradient(p *Program, operand int) Value {
	input := func(i int, t dtype.Type) Value { return b.Input(i, dtype.Operand{Type: t, Strength: dtype.Tensor}) }
	args := make([]Value, len(p.Inputs))
	for i, t := range p.Inputs {
		args[i] = input(i, t)
	}
	if p.deriv != nil {
		all := b.widened(append(args, input(len(args), p.Type()), input(len(args)+1, p.Type())))
		return p.deriv(all[len(args)+1], all[len(args)], all[:len(args)])[operand]
	}
	last := len(p.Code) - 1
	values := b.inline(p, args)
	values[last] = input(len(args), p.Type())

	grads := make([]Value, len(p.Code))
	add := func(to int, g Value) {
		if t := p.Code[to].Type; g.b != nil && t.IsFloat() {
			if g = b.Cast(g, t.Work()); grads[to].b != nil {
				g = grads[to].Do("add", g)
			}
			grads[to] = g
		}
	}
	add(last, input(len(args)+1, p.Type()))
	for i := last; i >= 0; i-- {
		in, g := &p.Code[i], grads[i]
		switch {
		case g.b == nil:
		case in.Kind == Input && int(in.Bits) == operand:
			return g
		case in.Kind == Cast:
			add(in.Args[0], g)
		case in.Kind == Select:
			add(in.Args[1], b.Select(values[in.Args[0]], g, g.Num(0)))
			add(in.Args[2], b.Select(values[in.Args[0]], g.Num(0), g))
		case in.Kind == Require:
			add(in.Args[1], g)
		case in.Kind == Call && in.Op.Deriv != nil:
			for j, term := range in.Op.Deriv(g, values[i], pick(values, in.Uses())) {
				add(in.Args[j], term)
			}
		}
	}
	return b.Const(dtype.Operand{Type: p.Inputs[operand].Work()}, 0)
}

func pick(values []Value, indices []int) []Value {
	picked := make([]Value, len(indices))
	for i, index := range indices {
		picked[i] = values[index]
	}
	return picked
}
