package ops

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// LossOption is an option of [CrossEntropy] or another loss. All take [Summed] and [Unreduced].
type LossOption func(*lossSettings)

type lossSettings struct {
	lower.CrossEntropy
	weights  G.Nodes
	positive *G.Node
	delta    float64
	given    particular
}

func lossOption(name string, set LossOption) LossOption {
	return func(s *lossSettings) {
		s.given = append(s.given, name)
		set(s)
	}
}

func lossOptions(opts []LossOption, allowed ...string) (lossSettings, error) {
	s, err := configured(lossSettings{CrossEntropy: lower.CrossEntropy{Ignored: -100}, delta: 1}, opts)
	return s, cmp.Or(err, s.given.only(allowed))
}

// IgnoreLabel leaves out the rows that have that integer label. The default is -100.
func IgnoreLabel(label int) LossOption {
	return lossOption("IgnoreLabel", func(s *lossSettings) { s.Ignored = label })
}

// ClassWeights has one for each class. In [CrossEntropy] they get no gradient.
func ClassWeights(weights *G.Node) LossOption {
	return lossOption("ClassWeights", func(s *lossSettings) { s.weights = G.Nodes{weights} })
}

// Smoothing spreads that share of each label evenly over all classes.
func Smoothing(share float64) LossOption {
	return lossOption("Smoothing", func(s *lossSettings) { s.Smoothing = share })
}

// Summed gives the sum of the losses, and not their mean.
func Summed() LossOption { return func(s *lossSettings) { s.Total = lower.SummedLoss } }

// Unreduced gives each loss. Those of [CrossEntropy] have the shape of integer labels.
func Unreduced() LossOption { return func(s *lossSettings) { s.Total = lower.EachLoss } }

// CrossEntropy returns the mean loss of logits of (classes), or of (batch, classes, ...). The labels are integers without
// the axis of classes, or probabilities in the shape of the logits. The run fails with [ErrRange] on an integer that is no
// class. The mean of integer labels is over their weights. 16-bit floats give a float32.
//
// A logit may be -∞, as long as the label gives its class nothing.
func CrossEntropy(logits, labels *G.Node, opts ...LossOption) (*G.Node, error) {
	s, err := lossOptions(opts, "IgnoreLabel", "ClassWeights", "Smoothing")
	if err != nil {
		return nil, errs.In("ops.CrossEntropy", err)
	}
	return construct("CrossEntropy", "cross_entropy", append(G.Nodes{logits, labels}, s.weights...), nil, func(c construction) (*G.Node, error) {
		in, weights := specOf(logits), append(s.weights, nil)[0]
		rows, err := s.fit(in, specOf(labels))
		if err = cmp.Or(err, sameFloats(logits), floatsOfShape("the class weights", weights, s.Length), share("the smoothing", s.Smoothing)); err != nil {
			return nil, err
		}
		out := array.Spec{Type: in.Type.Work()}
		if s.Total == lower.EachLoss {
			out.Shape = rows
		}
		operands := G.Nodes{logits, c.beside(labels, in.Type), c.orNumber(weights, in.Type, 1)}
		return vm.Add(vm.New(c.op(s.CrossEntropy, out, operands...)), operands...), nil
	})
}

// fit sets the extents, and returns the shape without the classes.
func (s *lossSettings) fit(logits, labels array.Spec) (rows []int, err error) {
	axis := min(len(logits.Shape)-1, 1)
	if axis < 0 || logits.Shape[axis] == 0 || logits.Shape[axis] > lower.MostClasses {
		return nil, errs.New(errs.ErrShape, "logits of %v do not have from 1 to %d classes", logits, lower.MostClasses)
	}
	s.Extents, rows = prim.ExtentsAlong(logits.Shape, axis), slices.Delete(slices.Clone(logits.Shape), axis, axis+1)
	if labels.Type.IsInt() && slices.Equal(labels.Shape, rows) || labels.Type.IsFloat() && slices.Equal(labels.Shape, logits.Shape) {
		return rows, nil
	}
	return nil, errs.New(errs.ErrShape, "logits of %v, whose classes are along axis %d, need integers of %v or probabilities of %v, not %v",
		logits, axis, tensor.Shape(rows), tensor.Shape(logits.Shape), labels)
}
