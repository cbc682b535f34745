package ops

import (
	"cmp"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// AttentionOption is an option of [Attention].
type AttentionOption func(*attentionSettings)

type attentionSettings struct {
	prim.Attention
	mask, lengths *G.Node
	scaled        bool
}

// Causal lets the i-th query see only the keys up to the i-th.
func Causal() AttentionOption { return func(s *attentionSettings) { s.Causal = true } }

// Mask broadcasts to (..., heads, queries, keys). It has bools, of which false hides a key, or floats that are added to the
// scores. The gradient of those, if it is wanted, takes memory for all scores.
func Mask(mask *G.Node) AttentionOption {
	return func(s *attentionSettings) { s.mask, s.Masked = mask, true }
}

// Lengths has an integer for each entry of the batch. The keys and values from that index on are hidden, and never read.
// The run fails with [ErrRange] on one that is negative, or more than there are keys.
func Lengths(lengths *G.Node) AttentionOption {
	return func(s *attentionSettings) { s.lengths, s.Limited = lengths, true }
}

// Scale multiplies the scores. The default is one over the root of the size of a key.
func Scale(scale float64) AttentionOption {
	return func(s *attentionSettings) { s.Scale, s.scaled = scale, true }
}

// DropoutRate drops that share of the probabilities in training.
func DropoutRate(rate float64) AttentionOption {
	return func(s *attentionSettings) { s.Dropout = rate }
}

// Attention returns softmax(scale × q kᵀ + mask) v, as PyTorch's scaled_dot_product_attention does. Each operand is of
// (..., heads, length, size), and their leading axes broadcast. With fewer heads in k and v, each serves a group of
// neighbouring query heads. A query with nothing to attend to gives zeros.
//
// Its memory grows with the lengths, and not with their product.
func Attention(q, k, v *G.Node, opts ...AttentionOption) (*G.Node, error) {
	s, err := configured(attentionSettings{}, opts)
	if err != nil {
		return nil, errs.In("ops.Attention", err)
	}
	return construct("Attention", "attention", append(G.Nodes{q, k, v}, s.extras()...), nil, func(c construction) (*G.Node, error) {
		shapes, err := attentionShapes(specOf(q), specOf(k), specOf(v))
		if err = cmp.Or(err, sameFloats(q, k, v)); err != nil {
			return nil, err
		}
		if err = s.complete(shapes); err != nil {
			return nil, err
		}
		return c.attention(s, shapes, q, k, v), nil
	})
}

func (s *attentionSettings) extras() (nodes G.Nodes) {
	if s.Masked {
		nodes = append(nodes, s.mask)
	}
	if s.Limited {
		nodes = append(nodes, s.lengths)
	}
	return nodes
}

// attentionShapes returns those that the operands broadcast to. They have an axis of heads unless all are matrices.
func attentionShapes(operands ...array.Spec) (shapes [3][]int, err error) {
	misfit := errs.New(errs.ErrShape, "q of %v, k of %v and v of %v do not fit", operands[0], operands[1], operands[2])
	var batch []int
	rank := 0
	for i, s := range operands {
		if len(s.Shape) < 2 {
			return shapes, misfit
		}
		shapes[i], rank = slices.Concat([]int{1}, s.Shape)[len(s.Shape)-2:], max(rank, len(s.Shape))
		if batch, err = array.Broadcast(batch, s.Shape[:max(len(s.Shape)-3, 0)]); err != nil {
			return shapes, misfit
		}
	}
	q, k, v := shapes[0], shapes[1], shapes[2]
	keyHeads, err := array.Broadcast(k[:1], v[:1])
	if err != nil || q[2] != k[2] || k[1] != v[1] || keyHeads[0] == 0 || q[0]%keyHeads[0] != 0 && q[0] != 1 {
		return shapes, misfit
	}
	if k[0], v[0] = keyHeads[0], keyHeads[0]; q[0] == 1 {
		q[0] = k[0]
	}
	for i, shape := range shapes {
		shapes[i] = slices.Concat(batch, shape)[len(batch)+3-rank:]
		err = cmp.Or(err, array.CheckShape(shapes[i]))
	}
	return shapes, err
}

// complete checks the options against the shapes, and gives the scale its default.
func (s *attentionSettings) complete(shapes [3][]int) error {
	q, last := shapes[0], len(shapes[0])-1
	if !s.scaled {
		s.Scale = 1 / math.Sqrt(float64(max(q[last], 1)))
	}
	if !(math.Abs(s.Scale) <= math.MaxFloat32) {
		return errs.New(errs.ErrArgument, "the scale is %v", s.Scale)
	}
	if scores := append(slices.Clone(q[:last]), shapes[1][last-1]); s.Masked {
		mask := specOf(s.mask)
		if both, err := array.Broadcast(scores, mask.Shape); err != nil || !slices.Equal(both, scores) {
			return errs.New(errs.ErrShape, "a mask of %v does not broadcast to scores of %v", mask, tensor.Shape(scores))
		}
		if mask.Type.IsInt() {
			return errs.New(errs.ErrDtype, "a mask has bools or floats, not %v: use ops.Cast", mask.Type)
		}
	}
	if batch := q[:max(last-2, 0)]; s.Limited {
		if lengths := specOf(s.lengths); lengths.Count() != array.Count(batch) {
			return errs.New(errs.ErrShape, "lengths of %v do not fit a batch of %v, which is the axes before the heads", lengths, tensor.Shape(batch))
		}
		if err := integers("the lengths", s.lengths); err != nil {
			return err
		}
	}
	return share("the dropout rate", s.Dropout)
}

func (c construction) attention(s attentionSettings, shapes [3][]int, q, k, v *G.Node) *G.Node {
	t, last := specOf(q).Type, len(shapes[0])-1
	if s.Masked {
		s.mask = c.beside(s.mask, t)
	}
	operands := append(G.Nodes{c.expand(q, shapes[0]...), c.expand(k, shapes[1]...), c.expand(v, shapes[2]...)}, s.extras()...)
	r := lower.Attention{Attention: s.Attention, Batch: array.Count(shapes[0][:max(last-2, 0)]), Heads: 1, KeyHeads: 1}
	if last >= 2 {
		r.Heads, r.KeyHeads = shapes[0][last-2], shapes[1][last-2]
	}
	shape := append(slices.Clone(shapes[0][:last]), shapes[2][last])
	if s.Dropout == 0 {
		return c.add(r, shape, operands...)
	}
	operands = append(operands, vm.AddDraws(c.graph))
	return vm.Add(vm.NewLayer(c.op(r, array.Spec{Type: t, Shape: shape}, operands...)), operands...)
}
