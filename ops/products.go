package ops

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/lower"
	"github.com/gorgems/gorgems/internal/prim"
)

// MatMul multiplies the matrices in the last two axes of a and b, whose other axes broadcast. A vector counts as one row
// if it is a, and as one column if it is b, and the result lacks that axis.
func MatMul(a, b *G.Node) (*G.Node, error) {
	return construct("MatMul", "matmul", G.Nodes{a, b}, nil, func(c construction) (*G.Node, error) {
		x, y := specOf(a).Shape, specOf(b).Shape
		if len(x) == 0 || len(y) == 0 || x[len(x)-1] != y[max(len(y)-2, 0)] {
			return nil, errs.New(errs.ErrShape, "%v and %v cannot be multiplied", specOf(a), specOf(b))
		}
		ofA, ofB := max(len(x)-2, 0), max(len(y)-2, 0) // leading axes
		rows, depth, cols := x[ofA:len(x)-1], x[len(x)-1], y[ofB+1:]
		batch, err := array.Broadcast(x[:ofA], y[:ofB])
		shape := slices.Concat(batch, rows, cols)
		if err = cmp.Or(err, sameFloats(a, b), array.CheckShape(shape)); err != nil {
			return nil, err
		}
		r := lower.Product{Batch: array.Count(batch), M: array.Count(rows), N: array.Count(cols), K: depth}
		if array.Count(y[:ofB]) == 1 { // all rows meet one matrix
			r.Batch, r.M = 1, r.Batch*r.M
			return c.add(r, shape, a, b), nil
		}
		return c.add(r, shape, c.expand(a, slices.Concat(batch, []int{r.M, depth})...), c.expand(b, slices.Concat(batch, y[ofB:])...)), nil
	})
}

// Linear returns x × weightᵀ + bias, for x of (..., in), a weight of (out, in), and a bias of (out) or nil.
func Linear(x, weight, bias *G.Node) (*G.Node, error) {
	return construct("Linear", "linear", G.Nodes{x, weight}, G.Nodes{bias}, func(c construction) (*G.Node, error) {
		in, w := specOf(x).Shape, specOf(weight).Shape
		if len(in) == 0 || len(w) != 2 || in[len(in)-1] != w[1] {
			return nil, errs.New(errs.ErrShape, "a weight of %v does not fit an input of %v: it must be of (out, in)", specOf(weight), specOf(x))
		}
		rows := in[:len(in)-1]
		shape := slices.Concat(rows, w[:1])
		if err := cmp.Or(sameFloats(x, weight, bias), floatsOfShape("the bias", bias, w[0]), array.CheckShape(shape)); err != nil {
			return nil, err
		}
		r := lower.Product{Batch: 1, M: array.Count(rows), N: w[0], K: w[1], TransB: true}
		if bias == nil {
			return c.add(r, shape, x, weight), nil
		}
		return c.add(lower.Linear{Product: r}, shape, x, weight, bias), nil
	})
}

// Embedding returns the row of a table of (symbols, width) for each of the ids, which may have any shape and integer type.
// The run fails with [ErrRange] on one that is out of range.
func Embedding(ids, table *G.Node) (*G.Node, error) {
	return construct("Embedding", "embedding", G.Nodes{ids, table}, nil, func(c construction) (*G.Node, error) {
		rows := specOf(table).Shape
		if len(rows) != 2 || rows[0] == 0 {
			return nil, errs.New(errs.ErrShape, "the table must be a matrix with rows, not %v: the ids come first", specOf(table))
		}
		shape := slices.Concat(specOf(ids).Shape, rows[1:])
		if err := cmp.Or(integers("the ids", ids), array.CheckShape(shape)); err != nil {
			return nil, err
		}
		return c.add(lower.Gather{Extents: prim.ExtentsAlong(rows, 0)}, shape, table, ids), nil
	})
}
