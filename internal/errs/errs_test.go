package errs

import (
	"errors"
	"testing"
)

func TestAnErrorKeepsItsKindUnderItsNames(t *testing.T) {
	err := In("ops.Div", In("", In("100%d", New(ErrShape, "%d is not %d", 2, 3))))
	if err.Error() != "ops.Div: 100%d: 2 is not 3" || !errors.Is(err, ErrShape) || errors.Is(err, ErrDtype) {
		t.Errorf("got %q", err)
	}
	if In("ops.Div", nil) != nil {
		t.Error("no error has become one")
	}
}
