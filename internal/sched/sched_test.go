package sched

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

func input(b *prim.Builder, shape ...int) prim.View {
	return b.Input(array.Spec{Type: dtype.Float32, Shape: shape}, prim.OnHost)
}

func apply(b *prim.Builder, op string, in ...prim.View) prim.View {
	return b.Formula(func(x []expr.Value) expr.Value { return x[0].Do(op, x[1:]...) }, in...)
}

// schedules checks how each step's work starts.
func schedules(t *testing.T, b *prim.Builder, target Target, want ...string) *Schedule {
	t.Helper()
	s := Make(b.Graph, target)
	if !slices.EqualFunc(s.Steps, want, func(step prim.Step, start string) bool { return strings.HasPrefix(step.Work(), start) }) {
		t.Errorf("want %q, got\n%v", want, s)
	}
	return s
}

func TestMapsBecomeOneAndDeadOnesGo(t *testing.T) {
	b := new(prim.Builder)
	x := input(b, 4, 5)
	apply(b, "sin", x)
	b.Output(apply(b, "add", apply(b, "exp", x), x), prim.OnHost)
	if s := schedules(t, b, Host, "map{exp add}"); s.Planned() != 0 {
		t.Errorf("%d bytes are planned", s.Planned())
	}
}

func TestOnTheHostAMapRunsInsideItsProduct(t *testing.T) {
	b := new(prim.Builder)
	b.Output(apply(b, "tanh", b.MatMul(input(b, 4, 5), input(b, 5, 6))), prim.OnHost)
	schedules(t, b, Host, "matmul [4 5]×[5 6] then tanh")
	schedules(t, b, Device, "upload", "matmul", "map{tanh}", "download", "signal")
}

func TestASmallOutputGoesDownWithTheNextOfItsStage(t *testing.T) {
	b := new(prim.Builder)
	const large = leastDownloaded / 4
	for stage, lengths := range [][]int{{1, 2, large, large + 1, 3}, {4, 5}} {
		b.Begin(prim.Origin{}, stage)
		for _, length := range lengths {
			b.Output(b.MatMul(input(b, length, 2), input(b, 2, 1)), prim.OnHost)
		}
	}
	var got [][]int
	for _, step := range Make(b.Graph, Device).Steps {
		if d, downloads := step.Op.(*Download); downloads {
			var lengths []int
			for _, v := range d.From {
				lengths = append(lengths, v.Count())
			}
			got = append(got, lengths)
		}
	}
	if want := [][]int{{1, 2, large}, {large + 1}, {3}, {4, 5}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the downloads have %v, want %v", got, want)
	}
}

func TestAReductionJoinsTheMapsAroundIt(t *testing.T) {
	b := new(prim.Builder)
	e := apply(b, "exp", input(b, 8, 16))
	b.Output(apply(b, "div", e, b.Reduce(prim.Sum, e, []bool{false, true}).Broadcast(e.Shape)), prim.OnHost)
	schedules(t, b, Host, "rows 8×16")
}

func TestAnOutlineStillNamesItsSteps(t *testing.T) {
	b := new(prim.Builder)
	b.Begin(prim.Origin{Op: "layer"}, 0)
	b.Output(b.MatMul(apply(b, "exp", input(b, 4, 5)), input(b, 5, 6)), prim.OnHost)
	s := Make(b.Graph, Host)
	work := s.Steps[1].Work()
	if s.Outline(); s.Steps[1].Work() != work || s.Name(s.Steps[1]) != "layer" || s.Planned() != 80 || s.Steps[1].Reads() != nil {
		t.Errorf("the steps are %v, with %d bytes", s.Steps, s.Planned())
	}
}

func TestNothingFusesAcrossStages(t *testing.T) {
	b := new(prim.Builder)
	e := apply(b, "exp", input(b, 4))
	b.Output(e, prim.OnHost)
	b.Begin(prim.Origin{}, 1)
	b.Output(apply(b, "add", e, input(b, 4)), prim.OnHost)
	if s := schedules(t, b, Host, "map{exp}", "map{add}"); s.Stages() != 2 {
		t.Errorf("there are %d stages", s.Stages())
	}
}

func TestALongChainSharesTwoSlotsAndNoStepOverwritesItsOperand(t *testing.T) {
	b := new(prim.Builder)
	x, w := input(b, 8, 8), input(b, 8, 8)
	for range 20 {
		x = b.MatMul(x, w)
	}
	b.Output(x, prim.OnHost)
	s := Make(b.Graph, Host)
	for _, step := range s.Steps {
		if from, to := s.SlotOf[step.Reads()[0].Buffer], s.SlotOf[step.Writes()[0].Buffer]; from == to {
			t.Errorf("%v reads and writes slot %d", step.Op, to)
		}
	}
	if len(s.Slots) != 2 || len(b.Steps) != 20 {
		t.Errorf("it has slots of %v, and has left the graph %d steps", s.Slots, len(b.Steps))
	}
}

func TestOnADeviceSumsDownTheColumnsShareAPassWithTheirTerms(t *testing.T) {
	b := new(prim.Builder)
	x, down := input(b, 8192, 512), []bool{true, false}
	b.Output(b.Reduce(prim.Sum, apply(b, "exp", x), down), prim.OnDevice)
	b.Output(b.Reduce(prim.Sum, apply(b, "square", x), down), prim.OnDevice)
	if s := schedules(t, b, Device, "upload", "signal", "columns"); s.Planned() != 0 {
		t.Errorf("%d bytes are planned", s.Planned())
	}
}

func TestALargeResultTakesThePlaceOfItsOperand(t *testing.T) {
	b := new(prim.Builder)
	logits := b.MatMul(input(b, 512, 8), input(b, 8, 8192))
	shares := apply(b, "div", logits, b.Reduce(prim.Sum, logits, []bool{false, true}))
	b.Output(b.MatMul(shares, input(b, 8192, 8)), prim.OnDevice)
	if s := Make(b.Graph, Device); s.Planned() != logits.Bytes() {
		t.Errorf("the schedule is\n%v", s)
	}
}

func TestALastingResultDoesNotInheritARoomySlot(t *testing.T) {
	const layers, rows, narrow, wide = 24, 512, 8192, 4 * 8192
	b := new(prim.Builder)
	x, kept := input(b, rows, 8), []prim.View{}
	for range layers {
		product := b.MatMul(b.MatMul(b.MatMul(x, input(b, 8, wide)), input(b, wide, 200)), input(b, 200, narrow))
		kept = append(kept, apply(b, "div", product, b.Reduce(prim.Sum, product, []bool{false, true})))
		x = b.MatMul(kept[len(kept)-1], input(b, narrow, 8))
	}
	for _, v := range slices.Concat(kept, kept) {
		b.Output(b.MatMul(v, input(b, narrow, 8)), prim.OnDevice)
	}
	if planned, needed := arrange(b.Graph, Device, false).Planned(), 4*rows*(layers*narrow+wide); planned > needed*5/4 {
		t.Errorf("%d MiB are planned, where %d would do", planned>>20, needed>>20)
	}
}
