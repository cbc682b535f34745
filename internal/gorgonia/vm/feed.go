package vm

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
)

// Source gives a small value that is new in each run, and that an op shares with its gradient. It is their last operand.
type Source interface {
	// String tells sources apart.
	fmt.Stringer
	Spec() array.Spec
	// Next fills a packed array of the Spec.
	Next(into *array.Array)
}

// Feed is the op of a node without operands that gives a Source's next value. As a node, it hands an op and its
// gradient the same value in each run, also where clones of the graph run side by side.
type Feed struct {
	private.Stub
	Source Source
}

// NewFeed returns the op of a feed.
func NewFeed(source Source) Feed { return Feed{private.Stub(source.String()), source} }

// Do returns a new tensor.
func (f Feed) Do(...G.Value) (G.Value, error) {
	a, err := array.New(f.Source.Spec())
	if err != nil {
		return nil, err
	}
	f.Source.Next(&a)
	return a.Dense(0), nil
}

// Draws is the Source of a random op: its key, and how often it has drawn.
type Draws struct {
	key, count atomic.Uint64
	// rank changes the key, so that the ranks of a world draw different numbers from one checkpoint.
	rank atomic.Uint64
}

// DrawsOf returns those that an op feeds, or nil.
func DrawsOf(op G.Op) *Draws {
	feed, _ := op.(Feed)
	draws, _ := feed.Source.(*Draws)
	return draws
}

// Restart makes the op draw the numbers that belong to a key, from their start.
func (d *Draws) Restart(key uint64) { d.Resume([2]uint64{key, 0}) }

// Position returns the key and the count.
func (d *Draws) Position() [2]uint64 { return [2]uint64{d.key.Load(), d.count.Load()} }

// Resume goes on from a Position.
func (d *Draws) Resume(position [2]uint64) {
	d.key.Store(position[0])
	d.count.Store(position[1])
}

// Spec is that of a prim.Uniform's operand.
func (*Draws) Spec() array.Spec { return array.Spec{Type: dtype.Int64, Shape: []int{2}} }

// Next counts a draw.
func (d *Draws) Next(into *array.Array) {
	const odd = 0x9e3779b97f4a7c15
	copy(array.Elements[uint64](into), []uint64{d.key.Load() + odd*d.rank.Load(), d.count.Add(1)})
}

// NewDraws returns one with a random key.
func NewDraws() *Draws {
	d := new(Draws)
	d.Restart(rand.Uint64())
	return d
}

func (d *Draws) String() string { return fmt.Sprintf("draws at %p", d) }

// AddDraws returns a node that gives new draws in each run.
func AddDraws(g *G.ExprGraph) *G.Node {
	draws := NewDraws()
	return private.Insert(g, NewFeed(draws), nil, private.Type(draws.Spec()), draws.Spec().Shape)
}
