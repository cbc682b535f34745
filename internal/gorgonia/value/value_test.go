package value

import (
	"errors"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/fake"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
)

var pair = array.Spec{Type: dtype.Float64, Shape: []int{2}}

func onHost(values ...float64) tensor.Tensor { return tensor.New(tensor.WithBacking(values)) }

// uploader returns a function like onHost for a fake device.
func uploader(t *testing.T) func(...float64) tensor.Tensor {
	d := backend.NewCard(fake.New(1 << 20)).Open()
	t.Cleanup(func() { _ = d.Close() })
	return func(values ...float64) tensor.Tensor {
		a, _ := array.From(onHost(values...))
		r, err := d.Upload(&a)
		if err != nil {
			t.Fatal(err)
		}
		return Wrapped(r)
	}
}

func TestAssignCopiesFromAnywhereToAnywhere(t *testing.T) {
	places := []func(...float64) tensor.Tensor{onHost, uploader(t)}
	for _, to := range places {
		for _, from := range places {
			dst := to(0, 0)
			if err := Assign(dst, from(1, 2), pair); err != nil || !slices.Equal(dst.Data().([]float64), []float64{1, 2}) {
				t.Errorf("got %v: %v", dst, err)
			}
			if err := Assign(dst, from(1, 2, 3), pair); !errors.Is(err, errs.ErrShape) {
				t.Errorf("a longer value gave %v", err)
			}
		}
	}
}

func TestATotalGoesWhereItsGradientIs(t *testing.T) {
	total, upload := onHost(1, 2), uploader(t)
	for _, gradient := range []tensor.Tensor{upload(10, 20), onHost(100, 200), upload(1000, 2000)} {
		var err error
		if total, err = PlaceTotal(total, ResidentOf(gradient)); err == nil {
			_, err = tensor.Add(total, gradient, tensor.UseUnsafe())
		}
		if err != nil || IsOnDevice(total) != IsOnDevice(gradient) {
			t.Fatalf("the total is a %T: %v", total, err)
		}
	}
	if !slices.Equal(total.Data().([]float64), []float64{1111, 2222}) {
		t.Errorf("got %v", total)
	}
}

func TestAFreedOrNilTensorIsAnError(t *testing.T) {
	freed := uploader(t)(1, 2)
	ResidentOf(freed).Free()
	for _, v := range []tensor.Tensor{freed, new(Handle), (*Handle)(nil)} {
		if _, err := HostArray(v, pair); !errors.Is(err, errs.ErrReleased) {
			t.Errorf("got %v", err)
		}
	}
}
