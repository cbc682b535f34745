package graph

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/ops"
)

var accuracySamples = flag.Int("samples", 300, "how many random operands to measure each function's accuracy on")

// measured is a function that rounds more than once.
type measured struct {
	truth func(a, b precise) precise
	// Operands must be between low and high. bound is the one in docs/numerics.md, in ulp.
	low, high, bound float64
}

var noFloor, noCeiling = math.Inf(-1), math.Inf(1)

// cancelling are the functions whose error is in ulp of 1, where they are smaller than that.
var cancelling = map[string]bool{"lgamma": true, "digamma": true}

var measuredFunctions = map[string]measured{
	"cube":         {func(a, _ precise) precise { return a.mul(a).mul(a) }, noFloor, noCeiling, 1.5},
	"inverse_sqrt": {func(a, _ precise) precise { return preciseOne.div(a.sqrt()) }, 0, noCeiling, 1.5},
	"hypot":        {func(a, b precise) precise { return a.mul(a).add(b.mul(b)).sqrt() }, noFloor, noCeiling, 1},
	"pow":          {func(a, b precise) precise { return a.log().mul(b).exp() }, 0, noCeiling, 2},
	"exp":          {func(a, _ precise) precise { return a.exp() }, noFloor, noCeiling, 2},
	"expm1":        {func(a, _ precise) precise { return a.expm1() }, noFloor, noCeiling, 2},
	"log":          {func(a, _ precise) precise { return a.log() }, 0, noCeiling, 2},
	"log2":         {func(a, _ precise) precise { return a.log().div(preciseLn2()) }, 0, noCeiling, 2},
	"log1p":        {func(a, _ precise) precise { return a.log1p() }, -1, noCeiling, 2},
	"sin":          {func(a, _ precise) precise { return a.sin() }, noFloor, noCeiling, 2},
	"cos":          {func(a, _ precise) precise { return a.add(precisePi().scaled(-1)).sin() }, noFloor, noCeiling, 2},
	"sigmoid":      {func(a, _ precise) precise { return preciseOne.div(a.neg().exp().add(preciseOne)) }, noFloor, noCeiling, 4},
	"tanh": {func(a, _ precise) precise {
		grown := a.scaled(1).expm1()
		return grown.div(grown.add(exactly(2)))
	}, noFloor, noCeiling, 4},
	"erf":    {func(a, _ precise) precise { return a.erf() }, noFloor, noCeiling, 2},
	"erfc":   {func(a, _ precise) precise { return a.erfc() }, noFloor, noCeiling, 5},
	"erfinv": {func(a, _ precise) precise { return a.erfinv() }, -1, 1, 5},
	"tan":    {func(a, _ precise) precise { return a.sin().div(a.add(precisePi().scaled(-1)).sin()) }, noFloor, noCeiling, 4},
	"asin":   {func(a, _ precise) precise { return a.atan2(preciseOne.sub(a.mul(a)).sqrt()) }, -1, 1, 2},
	"acos":   {func(a, _ precise) precise { return preciseOne.sub(a.mul(a)).sqrt().atan2(a) }, -1, 1, 2},
	"atan":   {func(a, _ precise) precise { return a.atan() }, noFloor, noCeiling, 2},
	"atan2":  {precise.atan2, noFloor, noCeiling, 3},
	"sinh":   {func(a, _ precise) precise { return a.expm1().sub(a.neg().expm1()).scaled(-1) }, noFloor, noCeiling, 3},
	"cosh":   {func(a, _ precise) precise { return a.exp().add(a.neg().exp()).scaled(-1) }, noFloor, noCeiling, 2},
	"asinh": {func(a, _ precise) precise {
		size, square := a.mul(exactly(float64(a.Sign()))), a.mul(a)
		return size.add(square.div(square.add(preciseOne).sqrt().add(preciseOne))).log1p().mul(exactly(float64(a.Sign())))
	}, noFloor, noCeiling, 3},
	"acosh":  {func(a, _ precise) precise { return a.add(a.mul(a).sub(preciseOne).sqrt()).log() }, 1, noCeiling, 4},
	"atanh":  {func(a, _ precise) precise { return a.log1p().sub(a.neg().log1p()).scaled(-1) }, -1, 1, 3},
	"exp2":   {func(a, _ precise) precise { return a.mul(preciseLn2()).exp() }, noFloor, noCeiling, 2},
	"log10":  {func(a, _ precise) precise { return a.log().div(exactly(10).log()) }, 0, noCeiling, 2},
	"logit":  {func(a, _ precise) precise { return a.div(preciseOne.sub(a)).log() }, 0, 1, 3},
	"lgamma": {func(a, _ precise) precise { return a.lgamma() }, 0, noCeiling, 6},
	"digamma": {func(a, _ precise) precise {
		step := a.scaled(-70)
		return a.add(step).lgamma().sub(a.sub(step).lgamma()).div(step).scaled(-1)
	}, 0, noCeiling, 6},
	"elu": {func(a, b precise) precise {
		if a.Sign() > 0 {
			return a
		}
		return a.expm1().mul(b)
	}, noFloor, noCeiling, 4},
	"softplus": {func(a, _ precise) precise {
		if a.Sign() > 0 {
			return a.add(a.neg().exp().log1p())
		}
		return a.exp().log1p()
	}, noFloor, noCeiling, 4},
}

// hardOperands have gone wrong somewhere. The last is the float64 closest to a multiple of π/2.
var hardOperands = [][2]float64{
	{0.999, 1e4}, {1e-310, 0.3}, {1.0000001, 7e9}, {1.41, -2060}, {math.Pi, 3}, {math.Pi / 2, -1}, {1e22, 0.5}, {5e-324, 1},
	{709.7, 2}, {-745, 2}, {88.7, 2}, {-103, 2}, {math.MaxFloat64, 1}, {0x1.6ac5b262ca1ffp+849, 1},
}

// drawOperand covers every magnitude of a type, and more densely the places where functions cancel or overflow.
func drawOperand(r *rand.Rand, dt tensor.Dtype) float64 {
	nearby := 1 + math.Ldexp(r.NormFloat64(), -r.IntN(56))
	switch sign := float64(1 - 2*r.IntN(2)); r.IntN(5) {
	case 0:
		if dt == tensor.Float32 {
			return float64(math.Float32frombits(r.Uint32()))
		}
		return math.Float64frombits(r.Uint64())
	case 1:
		return sign * nearby
	case 2:
		return sign * nearby * math.Pi / 2 * math.Round(math.Ldexp(r.Float64(), r.IntN(50)))
	case 3:
		return sign * r.Float64() * map[tensor.Dtype]float64{tensor.Float32: 110, tensor.Float64: 750}[dt]
	}
	return math.Ldexp(r.NormFloat64(), r.IntN(12)-8)
}

// operands returns pairs of finite values of a type, and the true results.
func (m measured) operands(name string, dt tensor.Dtype) (a, b []float64, truths []precise) {
	r := rand.New(rand.NewPCG(7, 7))
	for i := 0; len(a) < *accuracySamples; i++ {
		x, y := drawOperand(r, dt), drawOperand(r, dt)
		if i < len(hardOperands) {
			x, y = hardOperands[i][0], hardOperands[i][1]
		} else if name == "pow" && i%2 == 0 { // a result of any size
			y = (2*r.Float64() - 1) * map[tensor.Dtype]float64{tensor.Float32: 104, tensor.Float64: 745}[dt] / math.Log(x)
		}
		if x, y = roundTo(dt, x), roundTo(dt, y); x > m.low && x < m.high && x-x == 0 && y-y == 0 {
			a, b, truths = append(a, x), append(b, y), append(truths, m.truth(exactly(x), exactly(y)))
		}
	}
	return a, b, truths
}

func roundTo(dt tensor.Dtype, f float64) float64 {
	if dt == tensor.Float32 {
		return float64(float32(f))
	}
	return f
}

// ulpsOff takes an infinity for the power of two after the largest float, and so any true value beyond that.
func ulpsOff(dt tensor.Dtype, got float64, truth precise, cancels bool) float64 {
	bits, lowest, highest := 53, -1074, 1024
	if dt == tensor.Float32 {
		bits, lowest, highest = 24, -149, 128
	}
	if math.IsNaN(got) {
		return math.Inf(1)
	}
	limited := func(p precise) precise {
		if p.IsInf() || p.MantExp(nil) > highest {
			return exactly(float64(p.Sign())).scaled(highest)
		}
		return p
	}
	unit := lowest
	if truth = limited(truth); truth.Sign() != 0 {
		unit = max(truth.MantExp(nil)-bits, lowest)
	}
	if cancels {
		unit = max(unit, 1-bits)
	}
	return math.Abs(limited(exactly(got)).sub(truth).scaled(-unit).rounded())
}

func TestEveryFunctionIsWithinItsBound(t *testing.T) {
	for name, m := range measuredFunctions {
		for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			t.Run(fmt.Sprint(name, " ", dt), func(t *testing.T) {
				parallel(t)
				a, b, truths := m.operands(name, dt)
				everywhere(t, func(t *testing.T, d device) {
					worst, at := 0.0, 0
					for i, got := range applyRow(t, d, name, get(ops.Convert(f64(a...), dt)), get(ops.Convert(f64(b...), dt))) {
						if off := ulpsOff(dt, got, truths[i], cancelling[name]); off > worst {
							worst, at = off, i
						}
					}
					if t.Logf("%.2f ulp, at %v and %v", worst, a[at], b[at]); worst > m.bound {
						t.Errorf("the bound is %v", m.bound)
					}
				})
			})
		}
	}
}

// applyRow runs a row of the op table on as many of the operands as it takes.
func applyRow(t *testing.T, d device, name string, a, b *tensor.Dense) []float64 {
	g := G.NewGraph()
	f, arity := defineRow(name)
	n := must(f.Apply(G.Nodes{variable(g, a), variable(g, b)}[:arity]...))
	get(ops.Replace(g, d.on()))
	run(t, g)
	return floats(n.Value())
}

func defineRow(name string) (f *ops.Func, arity int) {
	arity = expr.Lookup(name).Arity()
	return get(ops.Define(name, ops.Call(name, []ops.Expr{ops.Arg(0), ops.Arg(1), ops.Arg(2), ops.Arg(3)}[:arity]...))), arity
}

func TestPowIsExactWhereItCanBe(t *testing.T) {
	inf, nan, minusZero := math.Inf(1), math.NaN(), math.Copysign(0, -1)
	var a, b, want []float64
	for _, c := range [][3]float64{
		{3, 3, 27}, {10, 7, 1e7}, {-3, 5, -243}, {-2, -2, 0.25}, {49, 0.5, 7}, {16, -0.75, 0.125}, {2, -140, 0x1p-140}, {1.5, 2, 2.25},
		{-8, 0.5, nan}, {-1, inf, 1}, {nan, 0, 1}, {1, nan, 1}, {7, 0, 1}, {minusZero, -3, -inf}, {minusZero, 1, minusZero},
		{-inf, 3, -inf}, {0.5, inf, 0}, {2, 3e38, inf}, {-2, -3e38, 0}, {-0.5, 2001, minusZero},
	} {
		a, b, want = append(a, c[0]), append(b, c[1]), append(want, c[2])
	}
	for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		if !G.CUDA { // CUDA's library promises only its bound
			equal(t, f64(applyRow(t, device{}, "pow", get(ops.Convert(f64(a...), dt)), get(ops.Convert(f64(b...), dt)))...), want...)
		}
	}
}
