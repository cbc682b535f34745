package private

import (
	"reflect"
	"strings"
	"testing"
)

func TestAnotherLayoutIsRefusedClearly(t *testing.T) {
	if err := Check(); err != nil {
		t.Fatal(err)
	}
	mirror := reflect.TypeFor[struct{ a, b int }]()
	for _, other := range []reflect.Type{
		reflect.TypeFor[struct{ a, b, c int }](), reflect.TypeFor[struct{ b, a int }](), reflect.TypeFor[struct{ a, b uint }](),
	} {
		if err := sameLayout(mirror, other); err == nil || !strings.Contains(err.Error(), "v0.9.18") {
			t.Errorf("%v gave %v", other, err)
		}
	}
}
