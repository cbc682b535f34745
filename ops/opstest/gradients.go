package opstest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/gorgonia/private"
	"github.com/gorgems/gorgems/internal/gorgonia/vm"
)

func (c *check) gradients(model Model) error {
	if err := c.takes(); err != nil {
		return err
	}
	in, err := c.fuse(model, c.where("the model"))
	if err != nil {
		return err
	}
	if err := in.checkBound(nil); err != nil {
		return err
	}
	return c.differences(in, in.initial, c.tolerance)
}

// differences compares each weight's gradient with finite differences of the cost. The tolerance may be nil.
func (c *check) differences(in *instance, from state, tolerance *float64) error {
	costs, weights := slices.Collect(maps.Keys(private.Costs(in.graph.AllNodes()))), in.those(node.isWeight)
	if len(costs) != 1 || len(weights) == 0 {
		return errs.New(errs.ErrArgument, "finite differences need one cost, and variables with its gradients: call G.Grad or ops.Grad once")
	}
	ran, err := in.run(from, resultsOnly)
	if err != nil {
		return err
	}
	for _, place := range slices.Backward(weights) {
		name := in.slotOf(in.nodes[place].Node).name
		s := slope{x: from.values[name], gradient: ran[point{gradientOf, place}], tolerance: tolerance, f: in.costOf(costs[0], from, name)}
		switch v, err := s.check(); {
		case err != nil:
			return err
		case v.wrong != "":
			return fmt.Errorf("the gradient of %s differs from finite differences\n\t%s%s", in.title(place), v.wrong, in.blame(from, place, tolerance))
		case !v.resolved:
			c.note("finite differences", fmt.Sprintf("they are too coarse to check the gradient of %s, which may be 0", in.title(place)))
		}
	}
	return nil
}

// costOf returns the cost as a function of one variable.
func (in *instance) costOf(cost *G.Node, from state, variable string) objective {
	return func(x *array.Array) (f, uncertainty float64, err error) {
		if err := in.execute(state{map[string]*array.Array{variable: x}, from.step}.over(from)); err != nil {
			return 0, 0, err
		}
		a, err := in.fetch(point{valueOf, in.placeOf[cost]})
		if err != nil {
			return 0, 0, err
		}
		f = floats(a)[0]
		return f, precisions[a.Type].epsilon * math.Abs(f), nil
	}
}

// blame looks for the last node before a weight whose gradient does not follow from those of its readers. It runs each of
// them by itself.
func (in *instance) blame(from state, weight int, tolerance *float64) string {
	ran, err := in.run(from, everyNode)
	if err != nil {
		return ""
	}
	if in.unfused != nil {
		in, _ = in.unfused() // which has just run
	}
	has, readers := func(p point) bool { return ran[p] != nil }, in.readersNow()
	for _, place := range slices.Backward(in.after(weight)) {
		s := slope{x: ran[point{valueOf, place}], gradient: ran[point{gradientOf, place}], tolerance: tolerance, f: in.throughReaders(place, readers[place], ran)}
		if s.x == nil || s.gradient == nil || len(readers[place]) == 0 {
			continue
		}
		if v, err := s.check(); err == nil && v.wrong != "" {
			return "\n\tthe first to differ is " + in.describePoint(point{gradientOf, place}, has)
		}
	}
	return ""
}

// after returns a node and all that its gradient comes back through, in order.
func (in *instance) after(start int) []int {
	found := map[int]bool{start: true}
	for place := start; place < len(in.nodes); place++ {
		for _, reader := range in.differentiatedReaders(place) {
			found[reader] = found[reader] || found[place]
		}
	}
	maps.DeleteFunc(found, func(_ int, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(found))
}

// readersNow returns the nodes that read each one after the rewrite, and pass a gradient to it.
func (in *instance) readersNow() map[int][]int {
	readers := map[int][]int{}
	for _, reader := range in.those(func(n node) bool { return n.differentiated && !private.IsRetired(n.Node) }) {
		for _, operand := range vm.Operands(in.nodes[reader].Node) {
			if place, wasBuilt := in.placeOf[operand]; wasBuilt && !slices.Contains(readers[place], reader) {
				readers[place] = append(readers[place], reader)
			}
		}
	}
	return readers
}

// throughReaders returns the function of a node whose gradient the node's should be: the sum of its readers' values, each
// element weighted by its gradient.
func (in *instance) throughReaders(place int, readers []int, ran trace) objective {
	return func(x *array.Array) (f, uncertainty float64, err error) {
		for _, reader := range readers {
			y, err := in.rerun(reader, place, x)
			gradient := ran[point{gradientOf, reader}]
			if err != nil || gradient == nil {
				return 0, 0, cmp.Or(err, errs.ErrReleased)
			}
			weights := floats(gradient)
			terms := floats(&y)
			for i := range terms {
				terms[i] *= weights[i]
				f += terms[i]
			}
			uncertainty += precisions[y.Type].epsilon * sizeOf(terms).rms * math.Sqrt(float64(len(terms)))
		}
		return f, uncertainty, nil
	}
}

// rerun runs a node's op with another value for one of its operands.
func (in *instance) rerun(place, operand int, x *array.Array) (array.Array, error) {
	n := in.nodes[place]
	var operands []array.Array
	for _, o := range vm.Operands(n.Node) {
		a := x
		if o != in.nodes[operand].Node {
			spec, err := private.Spec(o)
			if err == nil {
				a, err = fetch(o.Value(), spec)
			}
			if err != nil {
				return array.Array{}, err
			}
		}
		operands = append(operands, *a)
	}
	return vm.RunOpaque(vm.OpOf(n.Node), operands, n.spec)
}
