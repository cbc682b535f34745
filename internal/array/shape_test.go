package array

import (
	"errors"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/errs"
)

// FuzzViewShape checks ViewShape against arithmetic that cannot overflow.
func FuzzViewShape(f *testing.F) {
	for _, s := range [][5]int{
		{6, 3, -1, 1, 3}, {0, -1, 0, 5, 3}, {0, 5, -1, 0, 2}, {6, -1, -1, 1, 2}, {1, 0, 0, 0, 0}, {4, -2, -2, 0, 2},
		{0, math.MaxInt, 2, 0, 3}, {4, 1 << 30, 1 << 30, -1, 3}, {6, 4, -1, 0, 2},
	} {
		f.Add(uint32(s[0]), s[1], s[2], s[3], uint8(s[4]))
	}
	f.Fuzz(func(t *testing.T, count uint32, a, b, c int, rank uint8) {
		shape := []int{a, b, c}[:rank%4]
		known, nonZero, free, negative := big.NewInt(1), big.NewInt(1), 0, false
		for _, d := range shape {
			if d == -1 {
				free++
				continue
			}
			negative = negative || d < 0
			known.Mul(known, big.NewInt(int64(d)))
			nonZero.Mul(nonZero, big.NewInt(int64(max(d, 1))))
		}
		valid := !negative && free <= 1 && nonZero.Cmp(big.NewInt(int64(maxCount))) <= 0
		if k := known.Int64(); valid {
			valid = k == int64(count) || free == 1 && k > 0 && int64(count)%k == 0
		}
		got, err := ViewShape([]int{int(count)}, shape)
		if !valid {
			if !errors.Is(err, errs.ErrShape) {
				t.Fatalf("%d elements as %v gave %v, %v", count, shape, got, err)
			}
			return
		}
		if err != nil || Count(got) != int(count) || !slices.EqualFunc(got, shape, func(g, s int) bool { return g >= 0 && (s == -1 || g == s) }) {
			t.Fatalf("%d elements as %v gave %v, %v", count, shape, got, err)
		}
	})
}
