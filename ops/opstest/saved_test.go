package opstest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/ops"
	"github.com/gorgems/gorgems/ops/opstest"
)

type failing struct {
	testing.TB
	text string
}

func (f *failing) Error(args ...any) { f.text += fmt.Sprint(args...) }

func TestTheOtherGELUIsFoundAgainstPyTorch(t *testing.T) {
	f := &failing{TB: t}
	opstest.Saved(f, classifier(ops.ByTanh()), "testdata/classifier.safetensors")
	if want := `the first to differ is "hidden", gelu of float32 (8, 6)`; !strings.Contains(f.text, want) {
		t.Errorf("got %q, want %q in it", f.text, want)
	}
}
