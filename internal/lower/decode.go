package lower

import (
	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/dtype"
	"github.com/gorgems/gorgems/internal/prim"
)

// decodes reports whether attention is that of a step of generation, which must not copy the cache that holds its keys.
func (r Attention) decodes(q, k, v prim.View) bool {
	const mostQueries, mostRows = 4, 1 << 20
	size := lastSize(q)
	return r.Attention == prim.Attention{Scale: r.Scale, Limited: true, Dropout: r.Dropout} && !r.Training && !q.Immediate &&
		q.Shape[len(q.Shape)-2] <= mostQueries && q.Count() <= size*mostRows && size > 1 && size <= prim.WidestHead && size == lastSize(v) &&
		k.Type == v.Type && k.Strides[len(k.Shape)-1] == 1 && v.Strides[len(v.Shape)-1] == 1
}

func (r Attention) decode(b *prim.Builder, in []prim.View) prim.View {
	heads := func(v prim.View, count int) prim.View {
		return b.Unmerged(v, append([]int{r.Batch, count}, v.Shape[len(v.Shape)-2:]...))
	}
	q, lengths := heads(in[0], r.Heads), b.Stored(b.Reshape(in[3], []int{r.Batch}), dtype.Int, []int{0})
	if !b.TensorCores {
		q = b.Widen(q)
	}
	q = b.Pack(q)
	return b.Make(&prim.Call{
		Routine: prim.Attention{Scale: r.Scale, Limited: true, Decodes: true},
		In:      []prim.View{q, heads(in[1], r.KeyHeads), heads(in[2], r.KeyHeads), lengths},
		Out:     []prim.View{b.New(array.Spec{Type: q.Type, Shape: q.Shape})},
	})[0]
}
