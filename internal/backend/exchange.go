package backend

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels"
)

const (
	// mostStaged is the size up to which a value goes through pinned staging memory, which a replay needs. A larger one
	// takes so long that a replay would gain nothing, and moves directly.
	mostStaged = 16 << 20
	// Between these sizes a stage's inputs go up while the device still works on the last run, which takes their memory twice.
	leastAhead, mostAhead = 64 << 10, 64 << 20
	// alignment is that of device allocations, which the staged values keep.
	alignment  = 256
	faultsSize = int(unsafe.Sizeof(kernels.Faults{}))
)

// exchange is how a stage deals with the host. The staging memory holds the small inputs, then the small outputs, then
// the faults. The values lie the same way in a mirror on the device, so all small inputs go up in one transfer.
type exchange struct {
	up, down          []transfer
	fallible          []int // steps
	upBytes, mirrored int
	direct            bool // some value is not staged

	staging []byte
	mirror  Address
	// twin is a second place for the inputs, if they go up ahead. Runs use the two in turn.
	twin, inUse Address
	event       Event
	unwaited    bool // queued work may still touch the staging memory
}

type transfer struct {
	port   int
	buffer prim.Buffer
	spec   array.Spec
	offset int // in the staging memory, if the value is staged
}

func (t *transfer) staged() bool { return t.spec.Bytes() <= mostStaged }

func newExchange(s *sched.Schedule, st *stage) (e exchange) {
	add := func(list *[]transfer, ports []prim.Port, v prim.View) {
		t := transfer{slices.IndexFunc(ports, func(p prim.Port) bool { return p.Buffer == v.Buffer }), v.Buffer, v.Spec, e.mirrored}
		if *list, e.direct = append(*list, t), e.direct || !t.staged(); t.staged() {
			e.mirrored += (v.Bytes() + alignment - 1) / alignment * alignment
		}
	}
	for i, step := range st.steps {
		switch op := step.Op.(type) {
		case *sched.Upload:
			for _, v := range op.To {
				add(&e.up, s.Inputs, v)
			}
			e.upBytes = e.mirrored
		case *sched.Download:
			add(&e.down, s.Outputs, op.From)
		default:
			if sched.Fallible(op) {
				e.fallible = append(e.fallible, i)
			}
		}
	}
	return e
}

func (p *deviceProgram) allocateExchange(st *stage) error {
	d, recorded := p.device, new(replays)
	st.replays, p.blocks = recorded, append(p.blocks, d.own(&lease{release: recorded.free}))
	if len(st.up)+len(st.down)+len(st.fallible) == 0 {
		return nil
	}
	if err := p.allocateStaging(st); err != nil {
		return err
	}
	for _, t := range slices.Concat(st.up, st.down) {
		if p.at[t.buffer] = st.mirror + Address(t.offset); !t.staged() {
			b, err := p.alloc(t.spec.Bytes())
			if err != nil {
				return err
			}
			p.at[t.buffer] = b.at
		}
	}
	event, err := d.driver.NewEvent(false)
	if err == nil {
		st.event, p.blocks = event, append(p.blocks, d.own(&lease{release: func() { _ = event.Free() }}))
	}
	return err
}

func (p *deviceProgram) allocateStaging(st *stage) error {
	d := p.device
	staging, _, err := pages(st.mirrored + len(st.fallible)*faultsSize)
	if err != nil {
		return err
	}
	mapped, err := d.pin(staging)
	if err != nil {
		return err
	}
	st.staging, p.blocks = staging, append(p.blocks, d.own(&lease{release: func() { _ = d.driver.Unpin(staging) }}))
	for i, step := range st.fallible {
		st.steps[step].faults = mapped + Address(st.mirrored+i*faultsSize)
	}
	mirror, err := p.alloc(st.mirrored)
	if st.mirror = mirror.address(); err != nil || st.upBytes < leastAhead || st.upBytes > mostAhead {
		return err
	}
	twin, err := p.alloc(st.upBytes)
	st.twin, st.inUse = twin.address(), st.mirror
	return cmp.Or(err, d.driver.Wait()) // an upload must not overtake the allocation
}

// uploadAhead fills the place that the last run did not use. The one before is over, as send has waited for the last.
func (p *deviceProgram) uploadAhead(st *stage) error {
	if st.twin == 0 {
		return nil
	}
	st.inUse = st.mirror + st.twin - st.inUse
	for i := range st.up {
		if t := &st.up[i]; t.staged() {
			p.at[t.buffer] = st.inUse + Address(t.offset)
		}
	}
	return p.device.driver.UploadAhead(st.inUse, st.staging[:st.upBytes])
}

func (e *exchange) staged(t *transfer) array.Array { return array.Over(t.spec, e.staging[t.offset:]) }

func (e *exchange) settle(d *Device) error {
	if !e.unwaited {
		return nil
	}
	e.unwaited = false
	return d.await(e.event)
}

// send fills the staging memory, once the last run has done with it, and packs the inputs that move directly.
func (e *exchange) send(d *Device, inputs []Value) error {
	err := e.settle(d)
	for i := 0; i < len(e.up) && err == nil; i++ {
		if t, from := &e.up[i], &inputs[e.up[i].port].Host; t.staged() {
			to := e.staged(t)
			err = kernels.Copy(&to, from)
		} else {
			*from, err = kernels.Pack(from)
		}
	}
	if len(e.fallible) > 0 {
		clear(e.staging[e.mirrored:])
	}
	return err
}

func (p *deviceProgram) upload(st *stage, inputs []Value) (err error) {
	driver := p.device.driver
	if st.upBytes > 0 && st.twin == 0 {
		err = driver.Upload(st.mirror, st.staging[:st.upBytes])
	}
	for i := 0; i < len(st.up) && err == nil; i++ {
		if t := &st.up[i]; !t.staged() {
			err = driver.Upload(p.at[t.buffer], inputs[t.port].Host.Data)
		}
	}
	return err
}

// download needs the host array of an output that is not staged to be packed.
func (p *deviceProgram) download(st *stage, buffer prim.Buffer, outputs []Value) error {
	t := &st.down[slices.IndexFunc(st.down, func(t transfer) bool { return t.buffer == buffer })]
	if t.staged() {
		return p.device.driver.Download(st.staged(t).Data, p.at[buffer])
	}
	return p.device.driver.Download(outputs[t.port].Host.Data, p.at[buffer])
}

// receive waits for the device only if the host needs something of it, and reports the first fault.
func (p *deviceProgram) receive(st *stage, outputs []Value) error {
	if len(st.down)+len(st.fallible) == 0 && !st.direct {
		return nil
	}
	if err := st.settle(p.device); err != nil {
		return err
	}
	for i, step := range st.fallible {
		if err := (*kernels.Faults)(unsafe.Pointer(&st.staging[st.mirrored+i*faultsSize])).Err(); err != nil {
			return errs.In(p.Name(st.steps[step].Step), err)
		}
	}
	for i := range st.down {
		if t := &st.down[i]; t.staged() {
			from := st.staged(t)
			if err := kernels.Copy(&outputs[t.port].Host, &from); err != nil {
				return err
			}
		}
	}
	return nil
}
