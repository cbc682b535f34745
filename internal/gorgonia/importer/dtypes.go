package importer

import (
	"errors"
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// guardOtherDtypes looks after the nodes that stay built in because of their dtype. It keeps them from overwriting their
// operands, has their indices checked, and refuses those that would still be wrong.
func guardOtherDtypes(m *model) {
	for _, it := range m.items {
		if it.kind == "" || private.IsConstant(it.op) || private.IsStatement(it.node) || !it.hasOtherDtype() || m.skips(it.label) {
			continue
		}
		if !it.isRightInAnyDtype() {
			m.fault(it, wrongDtype)
		}
		for _, o := range it.operands {
			o.held = o.held || !it.feeds
		}
		if it.kind == private.ByIndices {
			m.checkIndices(it)
		}
	}
}

func (it *item) hasOtherDtype() bool {
	isOther := func(it *item) bool { return errors.Is(it.specErr, errs.ErrDtype) }
	return errors.Is(it.refusal, errs.ErrDtype) || isOther(it) || slices.ContainsFunc(it.operands, isOther)
}

// isRightInAnyDtype also holds for an op that gives an error. Those that are not listed give zeros, or have not been tried.
func (it *item) isRightInAnyDtype() bool {
	if it.specErr != nil && it.node.IsScalar() && it.kind != private.SizeOf { // it panics on making such a scalar
		return false
	}
	switch it.kind {
	case private.Sum, private.Max:
		d, err := private.Describe[private.ReductionOp](it.op)
		return err == nil && !reducesDeepAxis(d.Along, it.operands[0].node.Dims())
	case private.Reshape, private.Transpose, private.Slice, private.Concat, private.Repeat, private.Upsample, private.SizeOf,
		private.ByIndices, private.Product, private.Tensordot, private.Softmax, private.Im2Col, private.Convert:
		return true
	}
	return it.pointwise
}

// reducesDeepAxis reports whether Gorgonia, which takes the axes in order, comes to one that is neither of the first two
// nor the last. It reads the wrong elements there.
func reducesDeepAxis(along []int, rank int) bool {
	for done, axis := range slices.Sorted(slices.Values(along)) {
		if axis-done > 1 && axis < rank-1 {
			return true
		}
	}
	return false
}

func (m *model) checkIndices(it *item) {
	d, err := private.Describe[private.AxisOp](it.op)
	indices := it.operands[1]
	if _, checked := indices.op.(vm.IndexCheck); err == nil && !checked && indices.specErr == nil {
		check := vm.NewIndexCheck(it.operands[0].node.Shape()[d.Axis])
		it.become(it.op, []*item{it.operands[0], m.add(check, indices.spec, indices)}, "")
	}
}

// retypeConstants undoes the merging of constants that print alike, such as 0.1 in float32 and in float64. A built-in op
// has operands of one dtype, and the constant's name has the number that was written.
func retypeConstants(m *model) {
	for _, it := range m.items {
		if it.kind != private.Binary || it.operands[0].spec.Type == it.operands[1].spec.Type || !m.eligible(it) {
			continue
		}
		for i, c := range it.operands {
			other := it.operands[1-i]
			number, err := strconv.ParseFloat(private.OwnName(c.node), 64)
			if err != nil || c.kind != private.ScalarConstant || private.IsConstant(other.op) || !other.spec.Type.IsFloat() {
				continue
			}
			value := map[dtype.Type]G.Value{dtype.Float32: G.NewF32(float32(number)), dtype.Float64: G.NewF64(number)}[other.spec.Type]
			if value != nil {
				operands := slices.Clone(it.operands)
				operands[i] = m.add(private.ConstantOp(value), array.Spec{Type: other.spec.Type})
				it.become(it.op, operands, "its readers need another dtype")
			}
		}
	}
}
