package vm

import (
	"runtime"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
)

func TestPlansThatDownloadPredictionsShareOneBallast(t *testing.T) {
	outputs := func(n need, bytes int) []output {
		return []output{{member: &member{need: n}, spec: array.Spec{Type: dtype.Uint8, Shape: []int{bytes}}}}
	}
	prediction := need{glanceOnHost: true}
	if ballastFor(outputs(prediction, leastBallasted-1)) != nil || ballastFor(outputs(need{onHost: true}, 1<<20)) != nil {
		t.Error("a plan that downloads few predictions has a ballast")
	}
	first := ballastFor(outputs(prediction, leastBallasted))
	if runtime.GC(); first == nil || ballastFor(outputs(prediction, mostDownloaded)) != first {
		t.Error("two plans do not share a ballast")
	}
	if runtime.GC(); theBallast.Value() != nil {
		t.Error("the ballast outlives its plans")
	}
}
