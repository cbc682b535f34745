package rewrite

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/internal/node"
)

// A region is bounded, which bounds compile times and the registers and scratch that a kernel needs.
const (
	maxRegionNodes    = 32
	maxRegionOperands = 12
)

// region is pointwise nodes that become one. Only its root is read from outside.
type region struct {
	root     *item
	members  []*item // readers first
	operands int
}

// claim says that all readers of an item seen so far are in one region, which reads it by the same axes.
type claim struct {
	region *region // nil once that is not so
	axes   array.Axes
}

// fuseRegions grows regions from their roots toward the operands, in one walk. A node joins the region that all its
// readers are in, unless the region would repeat its work by broadcasting it.
func fuseRegions(m *model) {
	claims := map[*item]claim{}
	var regions []*region
	for _, it := range slices.Backward(m.items) {
		c, p := claims[it], node.AsPointwise(it.op)
		if p == nil {
			for _, o := range it.operands {
				claims[o] = claim{}
			}
			continue
		}
		if !c.admits(it, claims) {
			c = claim{&region{root: it, operands: 1}, array.Aligned(it.spec.Shape, len(it.spec.Shape))}
			regions = append(regions, c.region)
		}
		c.region.operands += c.region.growth(it, claims)
		c.region.members = append(c.region.members, it)
		for i, o := range it.operands {
			ours := claim{c.region, c.axes.Through(p.Axes[i])}
			if other, seen := claims[o]; seen && (other.region != ours.region || !slices.Equal(other.axes, ours.axes)) {
				ours = claim{}
			}
			claims[o] = ours
		}
	}
	for _, r := range regions {
		m.merge(r)
	}
}

func (c claim) admits(it *item, claims map[*item]claim) bool {
	r, count := c.region, it.spec.Count()
	return r != nil && !it.kept && (count == r.root.spec.Count() || count == 1 && r.root.spec.Count() > 0) &&
		len(r.members) < maxRegionNodes && r.operands+r.growth(it, claims) <= maxRegionOperands
}

// growth returns at least how many more operands the region has with the item as a member.
func (r *region) growth(it *item, claims map[*item]claim) int {
	growth := -1
	for _, o := range it.operands {
		if _, constant := scalarConstant(o); !constant && claims[o].region != r {
			growth++
		}
	}
	return growth
}

// merge gives the root one program for the whole region, with scalar constants written into it. Each node's program
// is copied as it is, roundings included, so the result keeps its bits.
func (m *model) merge(r *region) {
	var (
		b        expr.Builder
		operands []*item
		reads    []array.Axes
		embed    = true
	)
	values := make(map[*item]expr.Value, len(r.members))
	var valueOf func(it *item, axes array.Axes) expr.Value
	valueOf = func(it *item, axes array.Axes) expr.Value {
		if v, done := values[it]; done {
			return v
		}
		if slices.Contains(r.members, it) {
			p := node.AsPointwise(it.op)
			args := make([]expr.Value, len(it.operands))
			for i, o := range it.operands {
				args[i] = valueOf(o, axes.Through(p.Axes[i]))
			}
			values[it] = b.Inline(p.Program, args)
			return values[it]
		}
		if a, ok := scalarConstant(it); ok && embed {
			return b.Const(dtype.Operand{Type: a.Type}, bitsOf(a.Data))
		}
		index := 0
		for index < len(operands) && (operands[index] != it || !slices.Equal(reads[index], axes)) {
			index++
		}
		if index == len(operands) {
			operands, reads = append(operands, it), append(reads, axes)
		}
		return b.Input(index, dtype.Operand{Type: it.spec.Type})
	}
	root := r.root
	whole := array.Aligned(root.spec.Shape, len(root.spec.Shape))
	result := valueOf(root, whole)
	if len(operands) == 0 { // a node needs an operand
		embed = false
		clear(values)
		result = valueOf(root, whole)
	}
	if len(r.members) == 1 && slices.Equal(operands, root.operands) {
		return
	}
	p, used := b.Finish(result)
	in, axes, sources := make([]array.Spec, len(used)), make([]array.Axes, len(used)), make([]*item, len(used))
	for i, u := range used {
		in[i], axes[i], sources[i] = operands[u].spec, reads[u], operands[u]
	}
	name := root.op.(*node.Op).Name()
	if len(r.members) > 1 {
		name = r.name()
		m.Fused = append(m.Fused, Change{root.node, name.Label, fmt.Sprint(len(r.members), " nodes in one")})
	}
	root.become(node.NewPointwise(name, p, root.spec.Shape, in, axes), sources, "fused into its reader")
}

// name lists the region's distinct ops.
func (r *region) name() node.Name {
	var ops []string
	for _, it := range slices.Backward(r.members) {
		for op := range strings.SplitSeq(strings.Trim(strings.TrimPrefix(it.op.String(), "fused{"), "}"), " ") {
			if !slices.Contains(ops, op) {
				ops = append(ops, op)
			}
		}
	}
	text := "fused{" + strings.Join(ops, " ") + "}"
	return node.Name{Label: text, Errors: text}
}

func bitsOf(element []byte) uint64 {
	switch len(element) {
	case 1:
		return uint64(element[0])
	case 2:
		return uint64(binary.NativeEndian.Uint16(element))
	case 4:
		return uint64(binary.NativeEndian.Uint32(element))
	}
	return binary.NativeEndian.Uint64(element)
}
