package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEachBlockOfAShareIsTakenOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for count := range int64(200) {
		s, taken := &share{first: 3, count: count}, []int{}
		for range count + 2 {
			for block, end := s.take(r.IntN(2) == 0); block < end; block++ {
				taken = append(taken, block-3)
			}
		}
		slices.Sort(taken)
		if len(taken) != int(count) || count > 0 && (taken[0] != 0 || taken[count-1] != int(count)-1 || len(slices.Compact(taken)) != int(count)) {
			t.Fatalf("of %d blocks, these were taken: %v", count, taken)
		}
	}
}
