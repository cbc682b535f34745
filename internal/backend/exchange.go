package backend

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels/cpu"
)

const (
	// mostStaged is the size up to which a value goes through pinned staging memory, which a replay needs. A larger one
	// moves directly, unless it is an input that fits in mostDoubled with those before it, such as a batch of images.
	mostStaged = 16 << 20
	// From leastAhead on, a stage's inputs go up ahead of it, while the host packs the next ones. If the device may still
	// be working on the last run, that takes their memory twice, which mostDoubled bounds.
	leastAhead, mostDoubled = 64 << 10, 256 << 20
	// leastShared is the size of a stage's outputs from which their copies are worth sharing among threads.
	leastShared = 64 << 10
	// piece is the size from which a transfer is worth overlapping with the host's work on its own.
	// A large value is cut into those of longPiece.
	piece, longPiece = 1 << 20, 8 << 20
	// alignment is that of device allocations, which the staged values keep.
	alignment  = 256
	faultsSize = int(unsafe.Sizeof(prim.Faults{}))
)

// exchange is how a stage deals with the host. The staging memory holds the small inputs, then the small outputs, then
// the faults. They lie the same way in a block on the device, so neighbours move in one transfer.
type exchange struct {
	up, down            []transfer
	fallible            []int // steps
	upBytes, faultsFrom int
	large               bool // some value is not staged

	staging []byte
	// pageable means that the staging memory could not be pinned, so kernels report faults on the device.
	pageable bool
	onDevice Address
	// ahead has the places for inputs that go up ahead: that of the next run, and that of the last.
	ahead    [2]Address
	copies   cpu.Bundle // to or from the staging memory
	event    Event
	unwaited bool // queued work may still touch the staging memory
}

type transfer struct {
	port   int
	buffer prim.Buffer
	spec   array.Spec
	staged bool
	offset int // in the staging memory, if the value is staged
	// arrived follows a download that the host takes while the device still works on later ones.
	arrived Event
}

// Stages reports whether d takes a value through its staging memory. Such an output needs its own only for Finish.
func (d *Device) Stages(spec array.Spec) bool { return d != nil && isStaged(spec) }

func isStaged(spec array.Spec) bool { return spec.Bytes() <= mostStaged }

// replayable reports whether all transfers are of pinned memory.
func (e *exchange) replayable() bool { return !e.large && !e.pageable }

func newExchange(s *sched.Schedule, st *stage) (e exchange) {
	add := func(list *[]transfer, ports []prim.Port, v prim.View, staged bool) {
		port := slices.IndexFunc(ports, func(p prim.Port) bool { return p.Buffer == v.Buffer })
		t := transfer{port: port, buffer: v.Buffer, spec: v.Spec, staged: staged, offset: e.faultsFrom}
		if *list, e.large = append(*list, t), e.large || !t.staged; t.staged {
			e.faultsFrom += (v.Bytes() + alignment - 1) / alignment * alignment
		}
	}
	for i, step := range st.steps {
		switch op := step.Op.(type) {
		case *sched.Upload:
			for _, v := range op.To {
				add(&e.up, s.Inputs, v, isStaged(v.Spec) || e.faultsFrom+v.Bytes() <= mostDoubled)
			}
			e.upBytes = e.faultsFrom
		case *sched.Download:
			for _, v := range op.From {
				add(&e.down, s.Outputs, v, isStaged(v.Spec))
			}
		default:
			if sched.Fallible(op) {
				e.fallible = append(e.fallible, i)
			}
		}
	}
	return e
}

func (p *deviceSession) allocateExchange(st *stage) (err error) {
	recorded := new(replays)
	st.replays, p.blocks = recorded, append(p.blocks, p.device.own(&lease{release: recorded.free}))
	if len(st.up)+len(st.down)+len(st.fallible) == 0 {
		return nil
	}
	if err := p.allocateStaging(st); err != nil {
		return err
	}
	for _, t := range slices.Concat(st.up, st.down) {
		if p.at[t.buffer] = st.onDevice + Address(t.offset); !t.staged {
			b, err := p.alloc(t.spec.Bytes())
			if err != nil {
				return err
			}
			p.at[t.buffer] = b.at
		}
	}
	for i := 0; i < len(st.down)-1 && err == nil; i++ {
		if t := &st.down[i]; t.staged && t.spec.Bytes() >= piece {
			t.arrived, err = p.newEvent()
		}
	}
	if err == nil {
		st.event, err = p.newEvent()
	}
	return cmp.Or(err, p.allocateAhead(st))
}

func (p *deviceSession) newEvent() (Event, error) {
	event, err := p.device.driver.NewEvent(false)
	if err == nil {
		p.blocks = append(p.blocks, p.device.own(&lease{release: func() { _ = event.Free() }}))
	}
	return event, err
}

// allocateStaging makes do with pageable memory where no more can be pinned, as under WSL2.
func (p *deviceSession) allocateStaging(st *stage) error {
	d, size := p.device, st.faultsFrom+len(st.fallible)*faultsSize
	staging, _, err := pages(size)
	if err != nil {
		return err
	}
	onDevice, err := p.alloc(size)
	if err != nil {
		return err
	}
	faults, refusal := d.driver.Pin(staging)
	if st.staging, st.onDevice, st.pageable = staging[:size], onDevice.at, refusal != nil; st.pageable {
		faults = st.onDevice
	} else {
		p.blocks = append(p.blocks, d.own(&lease{release: func() { _ = d.driver.Unpin(staging) }}))
	}
	for i, step := range st.fallible {
		st.steps[step].faults = faults + Address(st.faultsFrom+i*faultsSize)
	}
	return nil
}

func (p *deviceSession) allocateAhead(st *stage) error {
	switch st.ahead = [2]Address{}; {
	case st.pageable || st.upBytes < leastAhead:
		return nil
	case p.endsOnHost():
		st.ahead = [2]Address{st.onDevice, st.onDevice}
	case st.upBytes <= mostDoubled:
		second, err := p.alloc(st.upBytes)
		if err != nil {
			return err
		}
		st.ahead = [2]Address{second.at, st.onDevice}
	}
	return p.device.driver.Wait() // an upload must not overtake the allocation
}

// endsOnHost reports whether the device has done all of a run once the host has its results.
func (p *deviceSession) endsOnHost() bool {
	return len(p.stages) == 1 && !slices.ContainsFunc(p.Outputs, func(port prim.Port) bool { return port.Place == prim.OnDevice })
}

func (e *exchange) staged(t *transfer) array.Array { return array.Over(t.spec, e.staging[t.offset:]) }

func (e *exchange) settle(d *Device) error {
	if !e.unwaited {
		return nil
	}
	e.unwaited = false
	return d.await(e.event)
}
