package importer

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// period is what the bounds of a slice are hashed modulo.
const period = 256

// cutPart is a built-in slice of the user's, and how often it was built.
type cutPart struct {
	*item
	start, length, times int
}

// cutAxis is an axis of an item that has been sliced.
type cutAxis struct {
	of   *item
	axis int
}

func (m *model) findMergedSlices() {
	var axes []cutAxis
	parts := map[cutAxis][]cutPart{}
	for _, it := range m.items {
		if at, p, ok := partOf(it); ok {
			if parts[at] == nil {
				axes = append(axes, at)
			}
			parts[at] = append(parts[at], p)
		}
	}
	for _, at := range axes {
		m.checkParts(parts[at], at.of.node.Shape()[at.axis])
	}
}

// partOf leaves out the slices of an axis that is too short for any to merge.
func partOf(it *item) (at cutAxis, p cutPart, ok bool) {
	if it.kind != private.Slice || private.IsGradient(it.node) {
		return at, p, false
	}
	d, err := private.Describe[private.SliceOp](it.op)
	shape := it.operands[0].node.Shape()
	if err != nil || *d.Range == nil || d.Along >= len(shape) || shape[d.Along] <= period {
		return at, p, false
	}
	start, end := (*d.Range).Start(), min((*d.Range).End(), shape[d.Along])
	return cutAxis{it.operands[0], d.Along}, cutPart{it, start, end - start, private.TimesBuilt(it.node)}, end > start
}

// checkParts cannot tell a slice that was written twice from two that have merged. But where the repeats are just those
// that cutting a range into neighbouring parts would give, that is what was written.
func (m *model) checkParts(parts []cutPart, size int) {
	first := slices.IndexFunc(parts, func(p cutPart) bool {
		return p.times > 1 && (p.start >= period || p.start+p.length+period <= size)
	})
	if first < 0 {
		return
	}
	certain := false
	lowest := slices.MinFunc(parts, func(a, b cutPart) int { return cmp.Compare(a.start, b.start) }).start
	for each := 1; each < parts[first].times && !certain; each++ {
		for _, from := range []int{lowest, lowest % period} {
			end, fits := tile(parts, from, each)
			certain = certain || fits && end <= size && (len(parts) > 1 || from == 0 && end == size && m.needsAll(parts[0].item))
		}
	}
	m.signOf(parts[first].item, mergedSlices, certain)
}

// tile lays parts end to end, each where its hash would be the same, and each once for so many times that it was built.
// It reports whether that uses them all, with each in its own place among others.
func tile(parts []cutPart, from, each int) (end int, fits bool) {
	left, home, byHash := make([]int, len(parts)), 0, map[int][]int{}
	for i, p := range parts {
		if left[i], byHash[p.start%period] = p.times/each, append(byHash[p.start%period], i); p.times%each != 0 {
			return 0, false
		}
	}
	for end = from; ; {
		candidates := byHash[end%period]
		at := slices.IndexFunc(candidates, func(i int) bool { return left[i] > 0 && parts[i].start == end })
		if at >= 0 {
			home++
		} else if at = slices.IndexFunc(candidates, func(i int) bool { return left[i] > 0 }); at < 0 {
			return end, home == len(parts) && slices.Max(left) == 0
		}
		left[candidates[at]]--
		end += parts[candidates[at]].length
	}
}

// needsAll reports whether a model makes no sense with only this one slice of a tensor: it has computed the rest and uses
// it nowhere, or it takes both the sigmoid and the tanh of the slice, as of two gates.
func (m *model) needsAll(slice *item) bool {
	sources := []*item{slice.operands[0]}
	for whole := sources[0]; whole.kind == private.Slice && whole.spec.Equal(whole.operands[0].spec); whole = whole.operands[0] {
		sources = append(sources, whole.operands[0])
	}
	computed, functions := len(sources[len(sources)-1].operands) > 0, map[string]bool{}
	for _, it := range m.items {
		if slices.Contains(it.operands, slice) {
			functions[it.symbol] = true
		}
		if it != slice && !slices.Contains(sources, it) && it.kind != private.SizeOf && it.kind != private.SliceGradient &&
			!private.IsGradient(it.node) && slices.ContainsFunc(it.operands, func(o *item) bool { return slices.Contains(sources, o) }) {
			computed = false
		}
	}
	return computed || functions["sigmoid"] && functions["tanh"]
}

// HasMergedParts reports whether G.Grad has given one operand of a built-in concatenation the gradient of an earlier one.
func HasMergedParts(op G.Op, concat *G.Node) bool {
	d, err := private.Describe[private.AxisOp](op)
	if err != nil || concat.Deriv() == nil {
		return false
	}
	start, seen := 0, map[[2]int]bool{}
	for _, o := range vm.Operands(concat) {
		hashed := [2]int{start % period, o.Shape()[d.Axis]}
		if seen[hashed] && o.Deriv() != nil {
			return true
		}
		seen[hashed], start = true, start+hashed[1]
	}
	return false
}
