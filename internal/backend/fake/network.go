package fake

import (
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// network connects drivers. The work of a rank blocks its queue until all have come to theirs.
type network struct {
	sync.Mutex
	changed sync.Cond
	ranks   []*rank
	// arrived has the memory of those that wait, and round counts the times that all have come.
	arrived map[int]request
	round   int
}

type request struct {
	how    backend.Combination
	arrays []array.Array
}

type rank struct {
	*network
	number int
	driver *Driver
	gone   bool
}

// Connect returns a communicator for each driver. One that is aborted or closed breaks the connections of those that wait for it.
func Connect(drivers ...*Driver) (comms []backend.Communicator) {
	n := &network{arrived: map[int]request{}}
	n.changed.L = n
	for i, d := range drivers {
		n.ranks = append(n.ranks, &rank{network: n, number: i, driver: d})
		comms = append(comms, n.ranks[i])
	}
	return comms
}

func (r *rank) Combine(how backend.Combination, spans []backend.Span) error {
	d := r.driver
	return d.queue("Combine", func() func() {
		d.counts.Exchanges++
		return func() {
			own := request{how: how}
			for _, s := range spans {
				own.arrays = append(own.arrays, array.Over(s.Spec, d.reach(s.At, s.Bytes())))
				d.counts.BytesExchanged += s.Bytes()
			}
			if !r.arrive(own) {
				_ = d.breach("the ranks have asked for different exchanges")
			}
		}
	})
}

// arrive spoils the memory if the rank is aborted, and reports whether the ranks agree.
func (r *rank) arrive(own request) (agree bool) {
	r.Lock()
	defer r.Unlock()
	defer r.changed.Broadcast()
	round := r.round
	if r.arrived[r.number] = own; len(r.arrived) == len(r.ranks) {
		return r.combine()
	}
	for r.round == round && !r.gone {
		r.changed.Wait()
	}
	for i := 0; r.round == round && i < len(own.arrays); i++ {
		delete(r.arrived, r.number)
		copy(own.arrays[i].Data, slices.Repeat([]byte{junk}, len(own.arrays[i].Data)))
	}
	return true
}

func (n *network) combine() (agree bool) {
	defer clear(n.arrived)
	n.round++
	first := n.arrived[0]
	for _, other := range n.arrived {
		if other.how != first.how || !slices.EqualFunc(other.arrays, first.arrays, func(a, b array.Array) bool { return a.Equal(b.Spec) }) {
			return false
		}
	}
	for i := range first.arrays {
		all := make([]array.Array, len(n.ranks))
		for number := range all {
			all[number] = n.arrived[number].arrays[i]
		}
		combineInFirst(first.how, all)
		for _, a := range all[1:] {
			copy(a.Data, all[0].Data)
		}
	}
	return true
}

func combineInFirst(how backend.Combination, all []array.Array) {
	switch how {
	case backend.OfRankZero:
	case backend.Greatest:
		for _, a := range all[1:] {
			for i, v := range array.Elements[int64](&a) {
				array.Elements[int64](&all[0])[i] = max(array.Elements[int64](&all[0])[i], v)
			}
		}
	case backend.Mean:
		mean, _ := expr.Formula(all[0].Type, len(all), func(x []expr.Value) []expr.Value {
			sum := x[0]
			for _, v := range x[1:] {
				sum = sum.Add(v)
			}
			return []expr.Value{sum.Div(sum.Num(float64(len(x))))}
		})
		_ = cpu.Compile(mean).Run(&all[0], all) // which cannot fail
	}
}

func (r *rank) Failure() error {
	r.Lock()
	defer r.Unlock()
	_, waits := r.arrived[r.number]
	if i := slices.IndexFunc(r.ranks, func(other *rank) bool { return other.gone }); i >= 0 && waits {
		return errs.New(errs.ErrDevice, "rank %d has gone", i)
	}
	return nil
}

func (r *rank) Abort() {
	r.Lock()
	defer r.Unlock()
	r.gone = true
	r.changed.Broadcast()
}

func (r *rank) Close() { r.Abort() }
