package simd

import (
	"errors"
	"slices"
	"testing"

	"github.com/gorgems/gorgems/internal/errs"
)

// The kernels themselves are tested against their twins in package cpu, which has those.

func TestANameChoosesItsSetOrTheBest(t *testing.T) {
	for _, set := range Supported {
		if choose(set.Name).Name != set.Name || checkName(set.Name) != nil {
			t.Errorf("%s is not chosen", set.Name)
		}
	}
	if best := Supported[len(Supported)-1].Name; choose("").Name != best || !errors.Is(checkName("AVX"), errs.ErrArgument) {
		t.Errorf("without a name it is not %s, or a wrong one is taken", best)
	}
}

func TestEachWidthOfTilesComesDownToOneRow(t *testing.T) {
	for _, set := range Supported {
		for _, size := range []int{4, 8} {
			tiles := set.Products[size].Tiles
			for _, tile := range tiles {
				if !slices.ContainsFunc(tiles, func(low Tile) bool { return low.Cols == tile.Cols && low.Rows == 1 }) {
					t.Errorf("%s has no row of %d", set.Name, tile.Cols)
				}
			}
		}
	}
}
