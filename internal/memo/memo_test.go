package memo

import (
	"slices"
	"testing"
)

func TestTheValueThatWasUsedLongestAgoGoes(t *testing.T) {
	m, built := New[int, int](2), []int{}
	for _, key := range []int{1, 2, 1, 3, 1, 2} {
		if got := m.Get(key, func() int { built = append(built, key); return -key }); got != -key {
			t.Errorf("got %d for %d", got, key)
		}
	}
	if !slices.Equal(built, []int{1, 2, 3, 2}) || m.Len() != 2 {
		t.Errorf("it has built %v, and holds %d", built, m.Len())
	}
}
