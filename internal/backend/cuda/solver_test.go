package cuda

import (
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
)

// clippedStep has the norm of some gradients, and an update of each by the factor.
func clippedStep(t dtype.Type, counts ...int) prim.Graph {
	b := new(prim.Builder)
	b.Begin(prim.Origin{}, 0)
	var gradients []prim.View
	for _, count := range counts {
		gradients = append(gradients, b.Input(array.Spec{Type: t, Shape: []int{count}}, prim.OnDevice))
	}
	number := func() prim.View { return b.Input(array.Spec{Type: t}, prim.Immediate) }
	factor := b.Reshape(lower.GuardedClipFactor(b, lower.SumOfSquares(b, t, gradients), number(), number()), nil)
	program, used := lower.NewUpdate(&lower.Solver{Kind: lower.AdamW}, lower.Guarded).Program(t, false)
	for _, g := range gradients {
		operands := make([]prim.View, len(used))
		for i, u := range used {
			if operands[i] = number(); u == lower.GradientScale {
				operands[i] = factor
			} else if u >= lower.UpdateNumbers {
				operands[i] = b.Input(g.Spec, prim.OnDevice)
			}
		}
		for _, result := range b.Map(program, g.Shape, operands...) {
			b.Output(result, prim.OnDevice)
		}
	}
	return b.Graph
}

func TestTheKernelsOfAClippedStepCompile(t *testing.T) {
	c := nvrtc(t)
	for _, dt := range []dtype.Type{dtype.Float32, dtype.Float64} {
		for _, step := range sched.Make(clippedStep(dt, 1, 3, 768, 4097, 1<<24), sched.Device).Steps {
			launches := new(driver).ownLaunches(step.Op)
			for _, l := range launches {
				c.mustCompile(t, l, 90)
			}
			if len(launches) == 0 {
				t.Errorf("%v has no kernel", step.Op)
			}
		}
	}
}
