package zeros

import (
	"errors"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

func TestTheLastDtypeCounts(t *testing.T) {
	of := func(dt tensor.Dtype) Option { return func(o *Options) { o.Dtype = &dt } }
	for _, c := range []struct {
		opts []Option
		want dtype.Type
		err  error
	}{
		{nil, dtype.Int8, nil},
		{[]Option{of(tensor.String), of(tensor.Float32)}, dtype.Float32, nil},
		{[]Option{of(tensor.String)}, 0, errs.ErrDtype},
		{[]Option{nil}, 0, errs.ErrArgument},
	} {
		if _, got, err := Parse(c.opts, dtype.Int8); !errors.Is(err, c.err) || err == nil && got != c.want {
			t.Errorf("got %v and %v, want %v and %v", got, err, c.want, c.err)
		}
	}
}
