package opstest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/gorgonia/importer"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// This file tells the corrections that the manual lists from faults. Most have a formula in plain Go, which gives the right
// value from stock's own operands, so ours is still checked. For the others the reference takes our value, if our operands agree.

// call is a built-in node that the reference has just run.
type call struct {
	*stock
	node
	place int
	in    []*array.Array
}

// settle returns the value that the reference goes on with.
func (c call) settle(result array.Array, failure error) (*array.Array, error) {
	ours := c.ours[point{valueOf, c.place}]
	if failure == nil {
		result, failure = cpu.Pack(&result)
	}
	if right := c.drawn(); right != nil {
		return c.overrule(right), nil
	}
	if failure != nil {
		if ours == nil || !c.operandsAgree() {
			return nil, fmt.Errorf("%s: %w; opstest.Gradients and Alike need no stock op", c.describe(c.place), failure)
		}
		c.corrected("an op that stock cannot run", fmt.Sprintf("%s\n\tstock fails: %v", c.describe(c.place), failure))
		return c.overrule(ours), nil
	}
	if name, right := c.correction(&result, ours); right != nil {
		c.corrected(name, c.describe(c.subject())+"\n\t"+gapOf(&result, right).show("stock", "the correction"))
		return c.overrule(right), nil
	}
	return &result, nil
}

func (c call) overrule(right *array.Array) *array.Array {
	c.overruled[c.place] = true
	return right
}

// drawn returns the value of a random node or of a dropout for our random numbers, and otherwise nil.
func (c call) drawn() *array.Array {
	switch kind := private.Kind(c.op); {
	case kind == private.Random:
		return c.ours[point{valueOf, c.place}]
	case kind == private.Dropout && c.mode == training:
		return rounded(c.dropped(c.place, c.in[0]), c.spec)
	}
	return nil
}

// correction returns nil where stock is right, or is not known to be wrong.
func (c call) correction(stock, ours *array.Array) (name string, right *array.Array) {
	if c.left[c.place] || !c.spec.Type.IsFloat() {
		return "", nil
	}
	if f, has := c.formula(); has {
		if elements := f.compute(c); elements != nil {
			if right = rounded(elements, c.spec); !f.accepts(c, stock, right) {
				return f.name, right
			}
		}
	}
	for _, swap := range c.replaced.swaps[c.place] {
		if r, is := repairs[swap]; is && ours != nil && r.explains(c.node, ours, stock) && c.operandsAgree() {
			return r.name, ours
		}
	}
	return "", nil
}

func (c call) formula() (formula, bool) {
	for _, swap := range c.replaced.swaps[c.place] {
		if f, has := formulas[swap]; has && swap != c.label {
			return f, true
		}
	}
	symbol, _ := private.Pointwise(c.op)
	f, has := formulas[cmp.Or(symbol, private.Kind(c.op))]
	return f, has
}

// subject returns the node that a gradient's op belongs to, and otherwise the call's own.
func (c call) subject() int {
	f, _ := c.formula()
	for queue := c.operands; f.of != "" && len(queue) > 0; queue = queue[1:] {
		n := c.nodes[queue[0]]
		if n.isForward() && n.label == f.of {
			return queue[0]
		}
		for _, source := range n.DerivOf() {
			if place := c.placeOf[source]; c.nodes[place].label == f.of {
				return place
			}
		}
		if len(n.DerivOf()) == 0 && !n.isForward() {
			queue = append(slices.Clip(queue), n.operands...)
		}
	}
	return c.place
}

// operandsAgree reports whether those of our op are the reference's too. Otherwise our value could hide an earlier fault.
func (c call) operandsAgree() bool {
	for _, operand := range vm.Operands(c.replaced.nodes[c.place].Node) {
		place, wasBuilt := c.replaced.placeOf[operand]
		ours, theirs := c.ours[point{valueOf, place}], c.valueAt(place)
		if wasBuilt && ours != nil && theirs != nil && !gapOf(ours, theirs).within(precisions[ours.Type].tolerance) {
			return false
		}
	}
	return true
}

// valueAt returns what a node has in the reference so far, or nil.
func (s *stock) valueAt(place int) *array.Array {
	if a := s.computed[point{valueOf, place}]; a != nil {
		return a
	}
	a, err := fetch(s.nodes[place].Value(), s.nodes[place].spec)
	if err != nil {
		return nil
	}
	return a
}

// repair is an op of ours that takes the place of several of stock's.
type repair struct {
	name string
	// anywhere is nil if stock is wrong only where it gives a NaN or an infinity.
	anywhere func(node) bool
}

func always(node) bool { return true }

// repairs go by the name of our op.
var repairs = map[string]repair{
	"log_sum_exp":   {"LogSumExp", always},
	"norm":          {"Norm with an odd p, or its gradient at 0", func(n node) bool { return n.label == "pow" }},
	"hypot":         {"the overflow of sqrt(a² + b²)", nil},
	"rectify":       {"Rectify of an infinity", nil},
	"pow":           {"the gradient of 0⁰", nil},
	"binary_xent":   {"BinaryXent at 0 and 1", nil},
	"attention":     {"the overflow of attention that is written out", nil},
	"cross_entropy": {"the overflow of a cross-entropy that is written out", nil},
}

// explains reports whether two values differ, and only where stock's is known to be wrong.
func (r repair) explains(n node, ours, stock *array.Array) bool {
	tolerance := precisions[ours.Type].tolerance
	if gapOf(ours, stock).within(tolerance) {
		return false
	}
	mended, right := floats(stock), floats(ours)
	for i, e := range mended {
		if underflows := e == 0 && n.label == "sqrt" && math.Abs(right[i]) < 1e-18; !isFinite(e) || underflows {
			mended[i] = right[i]
		}
	}
	return r.anywhere != nil && r.anywhere(n) || gapOf(ours, rounded(mended, stock.Spec)).within(tolerance)
}

// gradientCorrection names the reason why stock has built the gradient wrongly that is the first to differ, or returns "".
func (s *stock) gradientCorrection(m *mismatch) string {
	if m.first.kind != gradientOf || m.gap.got == nil {
		return ""
	}
	for _, reader := range s.replaced.passedBy(m.first.place, func(p point) bool { return s.ours[p] != nil }) {
		n := s.nodes[reader]
		switch product, _ := private.Describe[private.ProductOp](n.op); {
		case s.left[reader]:
		case private.Kind(n.op) == private.Product && product.Form == private.OuterProduct:
			return "the gradient of OuterProd"
		case private.Kind(n.op) == private.Concat && importer.HasMergedParts(n.op, n.Node):
			return "the gradient of a Concat of parts 256 wide"
		}
		for _, swap := range s.replaced.swaps[reader] {
			if r, is := repairs[swap]; is && r.explains(n, m.gap.got, m.gap.want) {
				return r.name
			}
		}
	}
	return ""
}

// solverCorrection names what a stock solver does wrong to a weight, or returns "".
func solverCorrection(solver G.Solver, weight array.Spec) string {
	live, _ := private.ReachSolver(solver) // which ops.FuseSolver has done too
	if live == nil {
		return ""
	}
	switch s := live.Settings(); {
	case s.Kind == lower.AdamW:
		return "AdamW"
	case s.Kind == lower.Momentum && (s.UseL1 || s.UseL2):
		return "Momentum's L1 and L2"
	case len(weight.Shape) == 0 && s.Kind != lower.Vanilla && s.Kind != lower.Adam:
		return "a solver's step on a scalar weight"
	}
	return ""
}
