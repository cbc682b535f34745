package importer

import (
	"math"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
)

// adjustment is a step between the product and the softmax, whose other arguments do not depend on the scores.
type adjustment struct {
	step string
	// at is the argument that has the scores, which is nothing among the args.
	at   int
	args []reading
}

func (s adjustment) scales() bool { return s.step == "mul" || s.step == "div" }

// number returns the one that the step multiplies by, or NaN.
func (s adjustment) number() float64 {
	switch s.step {
	case "mul":
		return s.args[1-s.at].number
	case "div":
		return 1 / s.args[1].number
	}
	return math.NaN()
}

// adjusting follows the adjustments with scores × factors + mask. Scalars go to the queries instead.
type adjusting struct {
	expr.Builder
	to                     *composer
	operands               []part
	queries, factors, mask expr.Value
	factored, masked       bool
}

func (c *adjusting) input(p part) expr.Value {
	c.operands = append(c.operands, p)
	return c.Input(len(c.operands)-1, dtype.Operand{Type: p.Type, Strength: dtype.Tensor})
}

func (c *adjusting) part(v expr.Value) part {
	p, used := c.Finish(v)
	return c.to.broadcasting(p, pick(c.operands, used)...)
}

func (a *foundAttention) adjust(to *composer, q part, scores []int) *adjusting {
	c := &adjusting{to: to}
	c.queries = c.input(q)
	c.factors, c.mask = c.queries.Num(1), c.queries.Num(0)
	for _, s := range a.adjustments {
		if by := s.number(); !math.IsNaN(by) {
			c.mask = c.mask.Mul(c.mask.Num(by))
			continue
		}
		args, isScalar := make([]expr.Value, len(s.args)), true
		for i, r := range s.args {
			if r.found() {
				r, shape := r.compact(scores)
				args[i], isScalar = c.input(to.read(r, shape...)), array.Count(shape) == 1
			}
		}
		c.follow(s, args, isScalar)
	}
	return c
}

func (c *adjusting) follow(s adjustment, args []expr.Value, isScalar bool) {
	with := func(scores expr.Value) expr.Value {
		if args[s.at] = scores; s.step == "select" {
			return args[0].Pick(args[1], args[2])
		}
		return args[0].Do(s.step, args[1])
	}
	switch {
	case s.step == "add" && !c.masked:
		c.mask = args[1-s.at]
	case s.step == "select" && !c.masked, s.step == "sub" && !c.masked:
		c.mask = with(c.mask.Num(0))
	case c.masked:
		c.mask = with(c.mask)
	}
	switch s.step {
	case "add", "sub":
		c.masked = true
	case "select":
		args[3-s.at] = c.mask.Num(0)
		c.factors, c.factored, c.masked = with(c.factors), true, true
	default:
		if isScalar && s.scales() {
			c.queries = with(c.queries)
		} else {
			c.factors, c.factored = with(c.factors), true
		}
	}
}
