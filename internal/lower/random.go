package lower

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/upstream"
)

func init() {
	families[upstream.Dropout] = family{"dropout", recogniseDropout(0)}
	families["dropoutDiffOp"] = family{"dropout", recogniseDropout(2)}
	families[upstream.Random] = family{"random", recogniseRandom}
}

// Draws is the Feed of a random op: its key, and how often it has drawn.
type Draws struct{ key, count atomic.Uint64 }

// Restart makes the op draw the numbers that belong to a key, from their start.
func (d *Draws) Restart(key uint64) {
	d.key.Store(key)
	d.count.Store(0)
}

func (d *Draws) String() string { return fmt.Sprintf("draws at %p", d) }

// Spec is that of a prim.Uniform's operand.
func (*Draws) Spec() array.Spec { return array.Spec{Type: dtype.Int64, Shape: []int{2}} }

// Next counts a draw.
func (d *Draws) Next(into *array.Array) {
	copy(array.Elements[uint64](into), []uint64{d.key.Load(), d.count.Add(1)})
}

func newDraws() *Draws {
	d := new(Draws)
	d.Restart(rand.Uint64())
	return d
}

func uniform(b *prim.Builder, draws prim.View, t dtype.Type, shape ...int) prim.View {
	s := array.Spec{Type: t, Shape: shape}
	return b.Once(func() []prim.View { return b.Call(prim.Uniform{}, []prim.View{draws}, s) }, "uniform", draws, s)[0]
}

// dropout keeps each element by chance, and scales it so that its expected value stays. It is its own gradient.
type dropout struct {
	mode
	probability float64
}

func recogniseDropout(operand int) func(*Builtin) (Rule, []int, error) {
	return func(n *Builtin) (Rule, []int, error) {
		d, err := upstream.Describe[upstream.DropoutOp](n.Op)
		if err == nil && !(d.Probability >= 0 && d.Probability <= 1) {
			err = errs.New(errs.ErrRange, "%v is not a probability", d.Probability)
		}
		if err != nil {
			return nil, nil, err
		}
		n.feed, n.feedOwner = newDraws(), d.Training
		return dropout{mode{d.Training}, d.Probability}, []int{operand}, wideFloats(n)
	}
}

func (r dropout) String() string { return fmt.Sprint("dropout ", r.probability) }

func (r dropout) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	switch {
	case !*r.training || r.probability == 0:
		return in[0]
	case r.probability == 1:
		return b.Zeros(op.Out)
	}
	// A product with 0 would turn a dropped infinity into NaN.
	return b.Formula(func(v []expr.Value) expr.Value { return v[1].Do("lt", v[2]).Pick(v[0].Div(v[2]), v[0].Num(0)) },
		b.Reshape(in[0], op.Out.Shape), uniform(b, in[1], op.Out.Type, op.Out.Shape...), b.Number(op.Out.Type, 1-r.probability))
}

func (r dropout) gradient(op *Op, operand int) *Chain {
	if operand > 0 {
		return nil
	}
	return op.from(r, 0, op.resultGradient(), 1)
}

// random draws from a distribution: uniform from A to B, normal with a mean of A and a deviation of B, or the number of
// successes in A trials with a chance of B.
type random upstream.RandomOp

// mostTrials bounds those of all elements of a binomial node, since each takes a number of its own.
const mostTrials = 1 << 26

func recogniseRandom(n *Builtin) (Rule, []int, error) {
	d, err := upstream.Describe[upstream.RandomOp](n.Op)
	if err == nil && d.Which == upstream.Binomial && !(d.A >= 0 && d.A*float64(n.Out.Count()) <= mostTrials) {
		err = errs.New(errs.ErrRange, "a binomial node can have from 0 to %d trials in all", mostTrials)
	}
	n.feed = newDraws()
	return random(d), nil, cmp.Or(err, wideFloat(n.Out))
}

func (r random) String() string { return fmt.Sprint("random ", upstream.RandomOp(r)) }

func (r random) lower(b *prim.Builder, op *Op, in []prim.View) prim.View {
	t, count := op.Out.Type, op.Out.Count()
	first, second := b.Number(t, r.A), b.Number(t, r.B)
	switch r.Which {
	case upstream.Uniform:
	case upstream.Binomial:
		trials := uniform(b, in[0], t, count, int(r.A))
		return b.Reduce(prim.Sum, b.Formula(func(v []expr.Value) expr.Value { return v[0].Below(v[1]) }, trials, second), []bool{false, true})
	case upstream.Gaussian: // by Box and Muller's transform
		pairs := uniform(b, in[0], t, 2, count)
		return b.Formula(func(v []expr.Value) expr.Value {
			radius := v[0].Num(1).Sub(v[0]).Do("log").Mul(v[0].Num(-2)).Do("sqrt")
			return radius.Mul(v[1].Mul(v[1].Num(2 * math.Pi)).Do("cos")).Mul(v[3]).Add(v[2])
		}, pairs.Narrow(0, 0, 1), pairs.Narrow(0, 1, 2), first, second)
	}
	return b.Formula(func(v []expr.Value) expr.Value { return v[0].Mul(v[2].Sub(v[1])).Add(v[1]) }, uniform(b, in[0], t, count), first, second)
}

func (random) gradient(*Op, int) *Chain { return nil }
