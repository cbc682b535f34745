package importer

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// builtin is a node that has one of Gorgonia's own ops.
type builtin struct {
	Op  G.Op
	In  []array.Spec
	Out array.Spec
	// Computed says, for each operand, that it is neither a variable nor a constant.
	Computed []bool
	// FirstOperandOp is the op that the firstOnly operand had.
	FirstOperandOp G.Op

	// A recogniser sets these for an op that has state. Ops that have the same sourceKey must get the same source.
	live      vm.Live
	source    vm.Source
	sourceKey string
}

// recogniser returns the rule of a built-in op, or why the node must stay as it is.
type recogniser func(n *builtin) (lower.Rule, error)

// family is how to recognise one type of built-in op.
type family struct {
	label     string
	recognise recogniser
	// reads picks the rule's operands from the built-in op's. Without it the rule reads them all.
	reads []int
}

// as returns the recogniser that makes a rule of what another function finds.
func as[T any](find func(*builtin) (T, error), rule func(T) lower.Rule) recogniser {
	return func(n *builtin) (lower.Rule, error) {
		found, err := find(n)
		return rule(found), err
	}
}

func itself[R lower.Rule](r R) lower.Rule { return r }

var firstOnly = []int{0}

// families is keyed by private.Kind.
var families = map[string]family{
	private.Reshape:   {"reshape", recogniseReshape, firstOnly},
	"Iop":             {"reshape", recogniseReshape, firstOnly},
	private.Convert:   {"convert", recogniseConversion, firstOnly},
	private.Transpose: {"transpose", recogniseRearrangement, firstOnly},
	private.Repeat:    {"broadcast", recogniseBroadcast, firstOnly},
	private.Upsample:  {"upsample", func(n *builtin) (lower.Rule, error) { return recogniseRepeat(n, n.In[0], n.Out) }, firstOnly},
	"upsampleDiffOp":  {"upsample", recogniseUnrepeat, []int{2}},
	private.Concat:    {"concat", recogniseConcat, nil},
	"diagFlatOp":      {"diag_flat", func(*builtin) (lower.Rule, error) { return lower.Diagonal{}, nil }, firstOnly},

	private.Slice:         {"slice", recogniseCut, firstOnly},
	private.SliceGradient: {"slice", recognisePad, []int{1}},
	"atOp":                {"at", recogniseAt, firstOnly},
	private.ByIndices:     {"by_indices", recogniseGather, nil},
	"byIndicesOpDiffOp":   {"by_indices", recogniseScatter, []int{1, 2}},

	private.Sum:       {"sum", recogniseReduction(prim.Sum), firstOnly},
	private.Max:       {"reduce_max", recogniseReduction(prim.Max), firstOnly},
	private.Product:   {"matmul", recogniseProduct, nil},
	private.Tensordot: {"tensordot", recogniseTensordot, nil},
	private.Softmax:   {"softmax", as(recogniseSoftmax, itself), firstOnly},
	"softmaxDiffOp":   {"softmax", as(recogniseSoftmax, func(r lower.Softmax) lower.Rule { return lower.SoftmaxGradient(r) }), []int{1, 2}},
	private.Sparsemax: {"sparsemax", func(n *builtin) (lower.Rule, error) { return recogniseSparsemax(n, n.Op) }, firstOnly},
	"sparsemaxDiffOp": {"sparsemax", recogniseSparsemaxGradient, []int{0, 1}},

	private.Im2Col:        {"conv", recogniseIm2Col, firstOnly},
	private.Col2Im:        {"conv", recogniseCol2Im, firstOnly},
	"maxPoolOp":           {"max_pool", as(recognisePool, func(s lower.Sweep) lower.Rule { return lower.Result{Of: lower.MaxPool{Sweep: s}} }), firstOnly},
	"maxPoolDiffOp":       {"max_pool", as(recognisePool, func(s lower.Sweep) lower.Rule { return lower.MaxUnpool{Sweep: s} }), []int{0, 2}},
	"avgPoolOp":           {"average_pool", as(recognisePool, func(s lower.Sweep) lower.Rule { return lower.AveragePool{Sweep: s} }), firstOnly},
	"avgPoolDiffOp":       {"average_pool", as(recognisePool, func(s lower.Sweep) lower.Rule { return lower.AverageUnpool{Sweep: s} }), []int{2}},
	"globalAveragePoolOp": {"average_pool", recogniseGlobalPool, firstOnly},

	private.GroupNorm: {"group_norm", as(recogniseGroupNorm, func(r lower.Norm) lower.Rule { return lower.Result{Of: r} }), firstOnly},
	"groupNormDiffOp": {"group_norm", as(recogniseGroupNorm, func(r lower.Norm) lower.Rule { return lower.NormGradient(r) }), []int{0, 1}},
	private.BatchNorm: {"batch_norm", as(recogniseBatchNorm, itself), firstOnly},
	"batchnormDiffOp": {"batch_norm", as(recogniseBatchNorm, func(r lower.BatchNorm) lower.Rule { return lower.BatchNormGradient(r) }), []int{0, 1}},
	private.Dropout:   {"dropout", recogniseDropout, firstOnly},
	"dropoutDiffOp":   {"dropout", recogniseDropout, []int{2}},
	private.Random:    {"random", recogniseRandom, nil},
}

func isFamily(label string) bool {
	for _, f := range families {
		if f.label == label {
			return true
		}
	}
	return false
}

// recognised is what takes a built-in op's place.
type recognised struct {
	op *vm.Op
	// reads picks its operands from the built-in op's. source, if not nil, gives one more.
	reads     []int
	source    vm.Source
	sourceKey string
}

// recognise is for an item that has a family, and is eligible.
func (it *item) recognise() (recognised, error) {
	n, f := it.builtin(), families[it.kind]
	rule, err := f.recognise(n)
	if err != nil {
		return recognised{}, err
	}
	r := recognised{reads: f.reads, source: n.source, sourceKey: n.sourceKey}
	for i := 0; f.reads == nil && i < len(n.In); i++ {
		r.reads = append(r.reads, i)
	}
	op := &lower.Op{Name: lower.Named(f.label), Rule: rule, In: pick(n.In, r.reads), Out: n.Out}
	if n.source != nil {
		op.In = append(op.In, n.source.Spec())
	}
	r.op = vm.New(op)
	if r.op.Live = n.live; it.kind == private.Slice && n.live != nil {
		r.op.Builtin = it.op
	}
	return r, nil
}

func (n *builtin) misfit() error {
	return errs.New(errs.ErrShape, "operands of %v do not give a result of %v", n.In, n.Out)
}

func (n *builtin) wideFloats() error {
	if slices.ContainsFunc(n.In, func(s array.Spec) bool { return s.Type != n.Out.Type }) {
		return n.misfit()
	}
	return lower.WideFloat(n.Out)
}
