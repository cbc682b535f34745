package opstest

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

// probe stands in for a built-in op.
type probe struct {
	G.Op
	stock *stock
	in    *instance
	place int
}

func (p probe) SetTraining(trains bool) error {
	if op, hasMode := p.Op.(G.TrainModeOp); hasMode {
		return op.SetTraining(trains)
	}
	return nil
}

// isolated is the probe of the reference.
type isolated struct{ probe }

func (isolated) CallsExtern() bool    { return false }
func (isolated) OverwritesInput() int { return -1 }

func (p isolated) Do(inputs ...G.Value) (G.Value, error) {
	c := call{stock: p.stock, node: p.in.nodes[p.place], place: p.place}
	var operands []array.Array
	for i, v := range inputs {
		a, err := fetch(v, p.in.nodes[c.operands[i]].spec)
		if err != nil {
			return nil, errs.In(p.in.describe(p.place), err)
		}
		c.in, operands = append(c.in, a), append(operands, *a)
	}
	result, err := c.settle(vm.RunOpaque(p.Op, operands, c.spec))
	if err != nil {
		return nil, err
	}
	p.stock.computed[point{valueOf, p.place}] = result
	return ownValue(result), nil
}

// ownValue returns a copy that a machine may overwrite.
func ownValue(a *array.Array) G.Value {
	return private.Value(new(array.Over(a.Clone(), slices.Clone(a.Data))), 0)
}

// inPlace is the probe that leaves the machine its ways. It passes on the reference's value where the op gives another.
type inPlace struct{ probe }

func (p inPlace) Do(inputs ...G.Value) (G.Value, error) { return p.watch(p.Op.Do, inputs), nil }

// UsePreallocDo is how the machine has an op overwrite its operand. It calls Do where that fails.
func (p inPlace) UsePreallocDo(prealloc G.Value, inputs ...G.Value) (G.Value, error) {
	return p.watch(func(inputs ...G.Value) (G.Value, error) {
		if op, can := p.Op.(G.UsePreallocDoer); can {
			if v, err := op.UsePreallocDo(prealloc, inputs...); err == nil {
				return v, nil
			}
		}
		return p.Op.Do(inputs...)
	}, inputs), nil
}

func (p inPlace) watch(do func(...G.Value) (G.Value, error), inputs []G.Value) G.Value {
	want := p.stock.computed[point{valueOf, p.place}]
	v, got, err := tried(do, inputs, p.in.nodes[p.place].spec)
	switch {
	case want == nil: // the reference's machine has taken another node for it
		return v
	case p.stock.overruled[p.place]:
	case err != nil:
		p.stock.corrected(ofTheMachine, fmt.Sprintf("%s\n\tstock fails: %v", p.in.describe(p.place), err))
	case gapOf(got, want).within(precisions[got.Type].tolerance):
		return v
	default:
		p.stock.corrected(ofTheMachine, p.in.describe(p.place)+"\n\t"+gapOf(got, want).show("stock", "the correction"))
	}
	return ownValue(want)
}

func tried(do func(...G.Value) (G.Value, error), inputs []G.Value, spec array.Spec) (v G.Value, copied *array.Array, err error) {
	defer recovering(&err)
	if v, err = do(inputs...); err == nil {
		copied, err = fetch(v, spec)
	}
	return v, copied, err
}
