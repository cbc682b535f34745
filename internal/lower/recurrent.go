package lower

import (
	"slices"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

// Cell is one kind of step of a recurrent layer.
type Cell uint8

// The cells.
const (
	LSTM Cell = iota
	GRU
)

// Gates returns how many parts the cell's products have.
func (c Cell) Gates() int { return [...]int{LSTM: 4, GRU: 3}[c] }

// Recurrence is one direction of a recurrent layer, in a widened type. A step is one product and one map, and so is its gradient.
//
// It takes what the inputs add to the gates, of (steps, batch, gates × size); the weight of the hidden state; the first such
// state; and an LSTM's first cell state, or the bias that a GRU's reset gate multiplies. It gives (steps + 2, batch, size):
// the hidden state after each step, with the first one before them, or after them in Reverse, and then the last carried state.
type Recurrence struct {
	Cell    Cell
	Reverse bool
}

// The operands of a Recurrence.
const (
	fromInputs = iota
	hiddenWeight
	firstHidden
	cellOrBias
)

// forward gives the hidden state, an LSTM's cell state, and what the gradient needs. It takes the gates' two parts, the carried
// state, which in a GRU is the hidden one, and that one's bias.
func (c Cell) forward(x []expr.Value) []expr.Value {
	gate := func(i int) expr.Value { return x[i].Add(x[c.Gates()+i]) }
	carried := x[2*c.Gates()]
	if c == GRU {
		reset, update, recalled := gate(0).Do("sigmoid"), gate(1).Do("sigmoid"), x[5].Add(x[7])
		fresh := reset.Mul(recalled).Add(x[2]).Do("tanh")
		return []expr.Value{carried.Sub(fresh).Mul(update).Add(fresh), reset, update, fresh, recalled}
	}
	input, forget, fresh, output := gate(0).Do("sigmoid"), gate(1).Do("sigmoid"), gate(2).Do("tanh"), gate(3).Do("sigmoid")
	cell := forget.Mul(carried).Add(input.Mul(fresh))
	squashed := cell.Do("tanh")
	return []expr.Value{output.Mul(squashed), cell, input, forget, fresh, output, squashed}
}

// backward gives the gradients of the carried state and of the gates, and for a GRU those of its inputs' part too. It takes the
// hidden state's gradient from outside and from the next step, that of the carried state, its old value, and what was saved.
func (c Cell) backward(x []expr.Value) []expr.Value {
	hidden, carried, old, one := x[0].Add(x[1]), x[2], x[3], x[0].Num(1)
	ofSigmoid := func(g, y expr.Value) expr.Value { return one.Sub(y).Mul(y).Mul(g) }
	ofTanh := func(g, y expr.Value) expr.Value { return one.Sub(y.Mul(y)).Mul(g) }
	if c == GRU {
		reset, update, fresh, recalled := x[4], x[5], x[6], x[7]
		hidden = hidden.Add(carried)
		ofFresh := ofTanh(one.Sub(update).Mul(hidden), fresh)
		ofReset, ofUpdate := ofSigmoid(ofFresh.Mul(recalled), reset), ofSigmoid(old.Sub(fresh).Mul(hidden), update)
		return []expr.Value{hidden.Mul(update), ofReset, ofUpdate, ofFresh.Mul(reset), ofFresh}
	}
	input, forget, fresh, output, squashed := x[4], x[5], x[6], x[7], x[8]
	cell := ofTanh(hidden.Mul(output), squashed).Add(carried)
	return []expr.Value{
		cell.Mul(forget), ofSigmoid(cell.Mul(fresh), input), ofSigmoid(cell.Mul(old), forget), ofTanh(cell.Mul(input), fresh), ofSigmoid(hidden.Mul(squashed), output),
	}
}

// unrolled is a Recurrence with its operands.
type unrolled struct {
	Recurrence
	b                  *prim.Builder
	in                 []prim.View
	steps, batch, size int
}

func (r Recurrence) unroll(b *prim.Builder, in []prim.View) *unrolled {
	s := in[fromInputs].Shape
	return &unrolled{r, b, in[:cellOrBias+1], s[0], s[1], s[2] / r.Cell.Gates()}
}

// time returns the index of the i-th step, and the rows of the result that hold the hidden states before and after it.
func (u *unrolled) time(i int) (t, before, after int) {
	if t = u.steps - 1 - i; u.Reverse {
		return t, t + 1, t
	}
	return i, i, i + 1
}

func (u *unrolled) row(v prim.View, i int) prim.View {
	return u.b.Reshape(v.Narrow(0, i, i+1), v.Shape[1:])
}

func (u *unrolled) gates(v prim.View) (parts []prim.View) {
	for i := range u.Cell.Gates() {
		parts = append(parts, v.Narrow(1, i*u.size, (i+1)*u.size))
	}
	return parts
}

func (u *unrolled) spec(shape ...int) array.Spec {
	return array.Spec{Type: u.in[fromInputs].Type.Work(), Shape: shape}
}

func (u *unrolled) multiply(p Product, x, y prim.View) prim.View {
	p.Batch = 1
	return u.b.Reshape(p.multiply(u.b, x, y, u.spec().Type), []int{p.M, p.N})
}

// forward returns the result, and then for each step the carried state before it and what it has saved.
func (u *unrolled) forward() []prim.View {
	b, g, shape := u.b, u.Cell.Gates(), []int{u.batch, u.size}
	return b.Once(func() []prim.View {
		all := []prim.View{b.New(u.spec(u.steps+2, u.batch, u.size))}
		hidden, carried, bias := u.in[firstHidden], u.in[cellOrBias], []prim.View(nil)
		if u.Cell == GRU {
			carried, bias = hidden, u.in[cellOrBias:]
		}
		p, _ := expr.Formula(u.spec().Type, 2*g+1+len(bias), u.Cell.forward)
		_, first, _ := u.time(0)
		b.CopyInto(u.row(all[0], first), hidden)
		for i := range u.steps {
			t, _, after := u.time(i)
			recalled := u.multiply(Product{M: u.batch, N: g * u.size, K: u.size, TransB: true}, hidden, u.in[hiddenWeight])
			made := b.Map(p, shape, slices.Concat(u.gates(u.row(u.in[fromInputs], t)), u.gates(recalled), []prim.View{carried}, bias)...)
			states := len(made) - g - 1
			all, hidden, carried = append(append(all, carried), made[states:]...), made[0], made[states-1]
			b.CopyInto(u.row(all[0], after), hidden)
		}
		b.CopyInto(u.row(all[0], u.steps+1), carried)
		return all
	}, u.Recurrence, u.in)
}

// backward returns the gradients of all operands.
func (u *unrolled) backward(incoming prim.View) []prim.View {
	b, g, saved := u.b, u.Cell.Gates(), u.forward()
	states, each, width := saved[0], g+2, g*u.size
	p, _ := expr.Formula(u.spec().Type, 3+each, u.Cell.backward)
	ofGates, ofFresh := b.New(u.spec(u.steps, u.batch, width)), b.New(u.spec(u.steps, u.batch, u.size))
	hidden, carried := b.Number(states.Type, 0), u.row(incoming, u.steps+1)
	for i := u.steps - 1; i >= 0; i-- {
		t, _, after := u.time(i)
		gates := b.New(u.spec(u.batch, width))
		out := append([]prim.View{b.New(u.spec(u.batch, u.size))}, u.gates(gates)...)
		if u.Cell == GRU {
			out = append(out, u.row(ofFresh, t))
		}
		b.MapAllInto(out, p, append([]prim.View{u.row(incoming, after), hidden, carried}, saved[1+i*each:][:each]...)...)
		b.CopyInto(u.row(ofGates, t), gates)
		hidden, carried = u.multiply(Product{M: u.batch, N: u.size, K: width}, gates, u.in[hiddenWeight]), out[0]
	}
	_, first, _ := u.time(0)
	hidden, before := plus(b, u.row(incoming, first), hidden), min(first, 1)
	ofWeight := u.multiply(Product{M: width, N: u.size, K: u.steps * u.batch, TransA: true}, ofGates, states.Narrow(0, before, before+u.steps))
	if u.Cell == LSTM {
		return []prim.View{ofGates, ofWeight, hidden, carried}
	}
	ofInputs := b.New(ofGates.Spec)
	b.CopyInto(ofInputs.Narrow(2, 0, 2*u.size), ofGates.Narrow(2, 0, 2*u.size))
	b.CopyInto(ofInputs.Narrow(2, 2*u.size, width), ofFresh)
	return []prim.View{ofInputs, ofWeight, plus(b, hidden, carried), b.Reduce(prim.Sum, ofGates.Narrow(2, 2*u.size, width), []bool{true, true, false})}
}

func (r Recurrence) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return r.unroll(b, in).forward()[0]
}

func (r Recurrence) gradient(op *Op, operand int) *Chain {
	return op.fromAll(recurrenceGradient{r, operand}, operand)
}

// recurrenceGradient takes the operands of a Recurrence, and the gradient of its result.
type recurrenceGradient struct {
	of      Recurrence
	operand int
}

func (r recurrenceGradient) lower(b *prim.Builder, _ *Op, in []prim.View) prim.View {
	return b.Once(func() []prim.View { return r.of.unroll(b, in).backward(in[cellOrBias+1]) }, "gradients", r.of, in)[r.operand]
}

func (recurrenceGradient) gradient(*Op, int) *Chain { return Unsupported }
