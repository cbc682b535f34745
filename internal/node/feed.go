package node

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/upstream"
)

// Feed is the op of a node without operands that gives a lower.Feed's next value. As a node, it hands an op and its
// gradient the same value in each run, also where clones of the graph run side by side.
type Feed struct {
	upstream.Stub
	Source lower.Feed
}

// NewFeed returns the op of a feed.
func NewFeed(source lower.Feed) Feed { return Feed{upstream.Stub(source.String()), source} }

// Do returns a new tensor.
func (f Feed) Do(...G.Value) (G.Value, error) {
	a, err := array.New(f.Source.Spec())
	if err != nil {
		return nil, err
	}
	f.Source.Next(&a)
	return a.Dense(0), nil
}
