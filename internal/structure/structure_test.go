package structure

import (
	"math"
	"testing"
)

type record struct {
	Lists [][]int
	Next  *record
	Rule  any
	Notes string `structure:"-"`
}

type metres int

func TestValuesThatDifferHaveOtherKeys(t *testing.T) {
	seen := map[string]any{}
	for _, v := range []any{
		nil, 0, 1, -1, metres(1), uint(1), true, 0.0, math.Copysign(0, -1), "", []string{"a", "bc"}, []string{"ab", "c"},
		record{}, &record{}, record{Next: &record{}}, record{Rule: 1}, record{Rule: metres(1)},
		record{Lists: [][]int{{1}, {2}}}, record{Lists: [][]int{{1, 2}, {}}},
	} {
		key := string(Append(nil, v))
		if other, taken := seen[key]; taken {
			t.Errorf("%#v and %#v have one key", v, other)
		}
		seen[key] = v
	}
}

func TestAKeyIsOfTheDataAndNotOfItsPlace(t *testing.T) {
	a, b := record{Next: &record{Lists: [][]int{{1}}}, Notes: "a"}, record{Next: &record{Lists: [][]int{{1}}}, Notes: "b"}
	if string(Append(nil, a)) != string(Append(nil, b)) {
		t.Error("the keys differ")
	}
}
