package importer

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/graph"
	"github.com/gorgems/gorgems/internal/lower"
)

// With -tags cuda, the layers of package ops/nn differ from their forms on the CPU: the convolution flips its filters and
// mixes up its gradients, and the batch norm gives zeros. So each becomes what it is on the CPU.

// layer is one of those.
type layer struct {
	label string
	// build makes the CPU's form from the first so many operands.
	operands int
	build    func(op G.Op, x G.Nodes) (*G.Node, error)
}

var layers = map[string]layer{
	"activation": {"rectify", 1, func(_ G.Op, x G.Nodes) (*G.Node, error) { return G.Rectify(x[0]) }},
	"convolution": {"conv", 2, func(op G.Op, x G.Nodes) (*G.Node, error) {
		d, err := private.Describe[private.ConvLayer](op)
		if err != nil {
			return nil, err
		}
		return G.Conv2d(x[0], x[1], x[1].Shape()[2:], d.Pad, d.Stride, d.Dilation)
	}},
	"maxpool": {"max_pool", 1, func(op G.Op, x G.Nodes) (*G.Node, error) {
		pool := op.(private.PoolLayer)
		return G.MaxPool2D(x[0], pool.Shape(), pool.Padding(), pool.Strides())
	}},
	"dropout": {"dropout", 1, func(op G.Op, x G.Nodes) (*G.Node, error) {
		probability, err := private.DropoutOf(op)
		if err != nil {
			return nil, err
		}
		return G.Dropout(x[0], probability)
	}},
	"BatchNormOp": {"batch_norm", 3, func(op G.Op, x G.Nodes) (*G.Node, error) {
		d, err := private.Describe[private.BatchNormLayer](op)
		if err != nil {
			return nil, err
		}
		y, _, _, _, err := G.BatchNorm(x[0], x[1], x[2], d.Momentum, d.Epsilon)
		return y, err
	}},
}

// layerGradient is the op that G.Grad adds for one operand of a layer. Its own operands include the gradient of the
// layer's result, and for a batch norm the nodes that it fills with the gradients of the next operands.
type layerGradient struct {
	label             string
	operand, incoming int
	fills             []int
}

var layerGradients = map[string]layerGradient{
	"activationDiff": {"rectify", 0, 2, nil}, "maxpoolDiff": {"max_pool", 0, 2, nil}, "dropoutDiff": {"dropout", 0, 0, nil},
	"convDiffIm": {"conv", 0, 1, nil}, "convDiffFilter": {"conv", 1, 1, nil}, "batchNormDiffOp": {"batch_norm", 0, 4, []int{2, 3}},
}

// layerLabel returns the name in a report of such an op, or "".
func layerLabel(op G.Op) string {
	kind, _ := private.Layer(op)
	return cmp.Or(layers[kind].label, layerGradients[kind].label)
}

// form is a layer as it was built in a graph of its own, with the copy in this model of each item there.
type form struct {
	*apart
	copies map[*item]*item
}

func swapLayers(m *model) {
	forms := map[uintptr]*form{}
	for _, it := range m.items {
		kind, address := private.Layer(it.op)
		if l, ok := layers[kind]; ok && m.eligible(it) {
			f, err := m.formOf(it, l)
			if forms[address] = f; err != nil {
				it.leftFor = err.Error()
				continue
			}
			m.swapForCopy(it, f.copies[f.result])
		} else if g, ok := layerGradients[kind]; ok && forms[address] != nil {
			m.swapLayerGradient(it, g, forms[address])
		} else if ok {
			it.leftFor = "it is the gradient of a layer that is left"
		}
	}
}

func (m *model) formOf(it *item, l layer) (*form, error) {
	specs := make([]array.Spec, l.operands)
	for i := range specs {
		specs[i] = it.operands[i].spec
	}
	built, err := buildApart(specs, func(_ *G.ExprGraph, x G.Nodes) (*G.Node, error) { return l.build(it.op, x) })
	if err != nil {
		return nil, err
	}
	if !built.result.spec.Equal(it.spec) {
		return nil, errs.New(errs.ErrShape, "on the CPU it gives %v, not %v", built.result.spec, it.spec)
	}
	copies := copyItems(built, it.operands, func(from *item, operands []*item) *item {
		shareMode(from.op, it.op)
		return m.add(from.op, from.spec, operands...)
	})
	return &form{built, copies}, nil
}

// shareMode lets the op that the user holds switch a batch norm.
func shareMode(op, layer G.Op) {
	if ours, ok := op.(*vm.Op); ok {
		if d, err := private.Describe[private.BatchNormLayer](layer); err == nil {
			if norm, hasMode := ours.Live.(*vm.Layer); hasMode {
				norm.Training = d.Training
			}
		}
	}
}

func (m *model) swapForCopy(it, of *item) {
	m.swap(it, vm.New(lower.NewReshape(lower.Named(it.label), of.spec, of.spec.Shape)), []*item{of}, "its layer no longer needs it")
}

func (m *model) swapLayerGradient(it *item, g layerGradient, f *form) {
	incoming := it.operands[g.incoming]
	for i, filled := range pick(it.operands, g.fills) {
		gradient := m.gradientThrough(f, incoming, g.operand+1+i)
		filled.spec, filled.specErr, filled.shapeless, filled.label = gradient.spec, nil, true, it.label
		m.swapForCopy(filled, gradient)
	}
	m.swapForCopy(it, m.gradientThrough(f, incoming, g.operand))
}

// gradientThrough returns the gradient of one of a form's operands, from that of its result.
func (m *model) gradientThrough(f *form, gradient *item, operand int) *item {
	through := &formGradients{itemGradients: itemGradients{m}, form: f}
	path := graph.Path(f.items, f.result, func(it *item) bool { return it == f.standIns[operand] })
	_ = graph.Backward(path, gradient, through) // which does not fail
	return through.last
}

// formGradients walks a form's own items, and adds the gradients of their copies.
type formGradients struct {
	itemGradients
	*form
	last *item
}

func (f *formGradients) Complete(_, sum *item) (*item, error) {
	f.last = sum
	return sum, nil
}

func (f *formGradients) Terms(it, gradient *item, wanted []bool) ([]*item, error) {
	return f.itemGradients.Terms(f.copies[it], gradient, wanted)
}
