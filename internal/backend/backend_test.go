package backend_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/backend/fake"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/prim"
)

var pair = array.Spec{Type: dtype.Float64, Shape: []int{2}}

func get[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func onHost(values ...float64) []backend.Value {
	a := array.Over(pair, make([]byte, pair.Bytes()))
	copy(array.Elements[float64](&a), values)
	return []backend.Value{{Host: a}}
}

func open(t *testing.T) (*backend.Device, *fake.Driver) { return openWith(t, 1<<20) }

func openWith(t *testing.T, bytes int) (*backend.Device, *fake.Driver) {
	driver := fake.New(bytes)
	d := backend.NewCard(driver).Open()
	t.Cleanup(func() {
		if err := errors.Join(d.Close(), driver.CheckEmpty()); err != nil {
			t.Error(err)
		}
	})
	return d, driver
}

func negation(d *backend.Device, result prim.Place) backend.Session {
	b := d.NewBuilder()
	b.Output(b.Formula(func(x []expr.Value) expr.Value { return x[0].Neg() }, b.Input(pair, prim.OnHost)), result)
	return get(d.Load(b.Graph))
}

func holds(t *testing.T, a array.Array, want ...float64) {
	t.Helper()
	if got := array.Elements[float64](&a); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASessionReplaysWithEachRunsValues(t *testing.T) {
	device, driver := open(t)
	for _, d := range []*backend.Device{nil, device} {
		s, out := negation(d, prim.OnHost), onHost()
		for i := range 6 {
			if err := s.Run(0, onHost(float64(i), 1), out); err != nil {
				t.Fatal(err)
			}
			holds(t, out[0].Host, -float64(i), -1)
		}
	}
	if counts := driver.Counts(); counts.Captures != 1 || counts.Replays < 3 {
		t.Errorf("the counts are %+v", counts)
	}
}

func TestOutputsOfEverySizeComeDownBesideEachOther(t *testing.T) {
	const early, direct = 1 << 17, 1<<21 + 1 // elements: with an event of its own, and past the staging memory
	for _, lengths := range [][]int{{1, 3, 700}, {3, early, 5, early, 1}, {1, direct, 3}, {direct, 5, 7, direct}} {
		d, _ := openWith(t, 1<<27)
		b, out := d.NewBuilder(), []backend.Value{}
		x := b.Input(pair, prim.OnHost)
		for _, length := range lengths {
			x = b.Formula(func(x []expr.Value) expr.Value { return x[0].Neg() }, x)
			x = b.Reduce(prim.Sum, x, []bool{true}).Broadcast([]int{length})
			b.Output(x, prim.OnHost)
			out = append(out, backend.Value{Host: get(array.New(x.Spec))})
		}
		s := get(d.Load(b.Graph))
		for run := range 3 {
			if err := s.Run(0, onHost(float64(run), 1), out); err != nil {
				t.Fatal(err)
			}
			want := -float64(run + 1)
			for i, length := range lengths {
				if got := array.Elements[float64](&out[i].Host); slices.Min(got) != want || slices.Max(got) != want {
					t.Errorf("output %d of %v is from %v to %v, want %v", i, lengths, slices.Min(got), slices.Max(got), want)
				}
				want *= -float64(length)
			}
		}
	}
}

func lent(t *testing.T, s backend.Session, values ...float64) *backend.Resident {
	out := []backend.Value{{Host: array.Array{Spec: pair}}}
	if err := s.Run(0, onHost(values...), out); err != nil {
		t.Fatal(err)
	}
	return out[0].Resident
}

func TestALoanEndsWithTheNextRun(t *testing.T) {
	d, _ := open(t)
	s := negation(d, prim.OnDevice)
	first := lent(t, s, 1, 2)
	holds(t, get(first.Host()), -1, -2)
	holds(t, get(lent(t, s, 3, 4).Host()), -3, -4)
	if _, err := first.Host(); !errors.Is(err, errs.ErrReleased) {
		t.Errorf("got %v", err)
	}
}

func TestATotalOutlastsItsLenderOnAFullDevice(t *testing.T) {
	d, _ := open(t)
	s, total := negation(d, prim.OnDevice), get(d.UploadTotal(&onHost()[0].Host))
	if err := total.Add(lent(t, s, 1, 2)); err != nil {
		t.Fatal(err)
	}
	free, _, err := d.Memory()
	rest := get(d.New(array.Spec{Type: dtype.Uint8, Shape: []int{get(free, err)}}))
	defer rest.Free()
	s.Close()
	holds(t, get(total.Host()), -1, -2)
}
