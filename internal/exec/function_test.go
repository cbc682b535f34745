package exec

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
)

func filled(value float64, shape ...int) backend.Value {
	s := array.Spec{Type: dtype.Float64, Shape: shape}
	a := array.Over(s, make([]byte, s.Bytes()))
	copy(array.Elements[float64](&a), slices.Repeat([]float64{value}, s.Count()))
	return backend.Value{Host: a}
}

// layer multiplies rows of 3 by weights of (3, 2), and counts its models.
type layer struct {
	weights backend.Value
	built   int
}

func (l *layer) build(arguments []array.Spec) (*Model, error) {
	l.built++
	g, in, rows := new(graph.Graph), []array.Spec{arguments[0], l.weights.Host.Spec}, arguments[0].Shape[0]
	op := &lower.Op{Name: lower.Named("matmul"), Rule: lower.Product{Batch: 1, M: rows, N: 2, K: 3}, In: in, Out: filled(0, rows, 2).Host.Spec}
	product := g.Add(graph.Node{Op: graph.NewOp(op), Operands: []graph.Value{g.AddInput(graph.Input{Spec: in[0]}), g.AddInput(graph.Input{Spec: in[1]})}})
	result := g.Add(graph.Node{Op: graph.NewOp(lower.NewReshape(op.Name, op.Out, op.Out.Shape)), Operands: []graph.Value{product}})
	g.Outputs = []graph.Output{{Node: result.Index}}
	weights := &Weight{Name: "weights", Read: func() (backend.Value, error) { return l.weights, nil }}
	return &Model{Graph: g, Sources: []Source{Argument(0), weights}, Arguments: []Parameter{{"x", in[0]}}, Results: 1}, nil
}

func gives(t *testing.T, f *Function, rows int, want float64) {
	t.Helper()
	results, err := f.Run(t.Context(), []backend.Value{filled(1, rows, 3)})
	if err != nil || !slices.Equal(results[0].Data, filled(want, rows, 2).Host.Data) {
		t.Fatalf("%d rows give %v, want %v: %v", rows, results, want, err)
	}
}

func TestOnlyAFrozenFunctionKeepsTheWeightsThatItHasMet(t *testing.T) {
	for frozen, want := range map[bool]float64{false: 6, true: 3} {
		l := &layer{weights: filled(1, 3, 2)}
		f := NewFunction(l.build, Options{Frozen: frozen})
		gives(t, f, 4, 3)
		copy(l.weights.Host.Data, filled(2, 3, 2).Host.Data)
		gives(t, f, 4, want)
		gives(t, f, 5, want)
	}
}

func TestAFunctionKeepsTheShapesThatItUsedLast(t *testing.T) {
	l := &layer{weights: filled(1, 3, 2)}
	f := NewFunction(l.build, Options{})
	for rows := 2; rows < MostShapes+10; rows++ {
		gives(t, f, rows, 3)
		gives(t, f, 1, 3)
	}
	if f.Shapes() != MostShapes || l.built != MostShapes+9 || len(f.sessions.idle) != 1 {
		t.Errorf("it has %d shapes of %d, and %d sessions", f.Shapes(), l.built, len(f.sessions.idle))
	}
}

func TestACallerLeavesABuildThatOthersStillGain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, release := &layer{weights: filled(1, 3, 2)}, make(chan struct{})
		ctx, cancel := context.WithCancel(t.Context())
		f := NewFunction(func(arguments []array.Spec) (*Model, error) {
			cancel()
			<-release
			return l.build(arguments)
		}, Options{})
		if _, err := f.Run(ctx, []backend.Value{filled(1, 4, 3)}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		close(release)
		if gives(t, f, 4, 3); l.built != 1 {
			t.Errorf("it was built %d times", l.built)
		}
	})
}

func TestARunWaitsForATurnUntilItsContextEnds(t *testing.T) {
	p := newPool(new(backend.Device))
	for want := 1; want <= Streams; want++ {
		if turn, err := p.await(t.Context()); turn != want || err != nil {
			t.Fatalf("got turn %d: %v", turn, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, err := p.await(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	p.pass(2)
	if turn, err := p.await(t.Context()); turn != 2 || err != nil {
		t.Errorf("got turn %d: %v", turn, err)
	}
}

// heavy is a session that only has a size.
type heavy struct {
	backend.Session
	bytes  int
	closed bool
}

func (s *heavy) Bytes() int { return s.bytes }
func (s *heavy) Close()     { s.closed = true }

func TestTheOldestIdleSessionsAreClosedBeyondTheLimit(t *testing.T) {
	p, closed := newPool(nil), []bool{}
	sessions := []*heavy{{bytes: 1}, {bytes: MostIdleBytes / 2}, {bytes: MostIdleBytes / 2}, {bytes: MostIdleBytes}}
	for _, s := range sessions {
		p.give(s)
	}
	for _, s := range sessions {
		closed = append(closed, s.closed)
	}
	if !slices.Equal(closed, []bool{true, false, false, false}) {
		t.Errorf("closed: %v", closed)
	}
}
