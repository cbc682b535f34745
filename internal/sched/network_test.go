package sched

import (
	"math/rand/v2"
	"testing"
)

// The cut must be the cheapest of all, and among those the one with the fewest nodes on the starts' side.
func TestTheCutIsTheSmallest(t *testing.T) {
	const nodes, starts = 8, 0b110
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		n, rooms := newNetwork(nodes), [nodes][nodes]int{}
		for range 16 {
			from, to, room := 1+random.IntN(nodes-1), random.IntN(nodes), 1+random.IntN(5)
			n.connect(from, to, room)
			rooms[from][to] += room
		}
		cost := func(side int) (sum int) {
			for i := range nodes * nodes {
				if from, to := i/nodes, i%nodes; side>>from&1 > side>>to&1 {
					sum += rooms[from][to]
				}
			}
			return sum
		}
		want := starts
		for side := starts; side < 1<<nodes; side += 8 {
			if cost(side) < cost(want) {
				want = side
			}
		}
		n.drain(1)
		n.drain(2)
		for node, got := range n.cutOff {
			if got != (want>>node&1 == 1) {
				t.Fatalf("the cut of %v is %v, want %b", rooms, n.cutOff, want)
			}
		}
	}
}
