package backend

import (
	"cmp"
	"iter"
	"slices"
	"unsafe"

	"github.com/gorgems/gorgems/internal/array"
	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/prim"
	"github.com/gorgems/gorgems/internal/sched"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// This file has what an exchange does in each run.

// send fills the staging memory, once the last run has done with it, and packs the inputs that move directly. Each full
// piece goes up at once if it may. It returns how many bytes have.
func (e *exchange) send(d *Device, inputs []Value) (sent int, err error) {
	err = e.settle(d)
	for i := 0; i < len(e.up) && err == nil; i++ {
		t, from := &e.up[i], &inputs[e.up[i].port].Host
		if !t.staged {
			*from, err = cpu.Pack(from)
			continue
		}
		for offset, part := range piecesOf(from) {
			if offset += t.offset; err == nil && e.ahead[0] != 0 && offset-sent >= piece && e.upBytes-offset >= piece/4 {
				err, sent = e.sendPiece(d, sent, offset), offset
			}
			e.copies.Send(new(array.Over(part.Spec, e.staging[offset:])), part)
		}
	}
	err = cmp.Or(err, e.copies.Run(cpu.All))
	if len(e.fallible) > 0 {
		clear(e.staging[e.faultsFrom:])
	}
	return sent, err
}

// piecesOf cuts an array that is large and packed, and gives the offset of each piece in bytes.
func piecesOf(a *array.Array) iter.Seq2[int, *array.Array] {
	return func(yield func(int, *array.Array) bool) {
		if a.Bytes() <= longPiece || !a.Packed() {
			yield(0, a)
			return
		}
		for offset := 0; offset < a.Bytes(); offset += longPiece {
			part := array.Over(array.Spec{Type: a.Type, Shape: []int{min(longPiece, a.Bytes()-offset) / a.Type.Size()}}, a.Data[offset:])
			if !yield(offset, &part) {
				return
			}
		}
	}
}

func (e *exchange) sendPiece(d *Device, from, to int) error {
	if err := e.copies.Run(cpu.All); err != nil {
		return err
	}
	return d.Do(func(driver Driver) error { return e.uploadAhead(driver, from, to) })
}

// uploadAhead fills a place that no queued work reads. The run before the last is over, as send has waited for the last.
func (e *exchange) uploadAhead(driver Driver, from, to int) error {
	return driver.UploadAhead(e.ahead[0]+Address(from), e.staging[from:to])
}

// sendRest queues what has to come before a stage's steps.
func (p *deviceSession) sendRest(st *stage, sent int) error {
	driver := p.device.driver
	if st.pageable && len(st.fallible) > 0 {
		return driver.Zero(st.onDevice+Address(st.faultsFrom), len(st.staging)-st.faultsFrom)
	}
	if st.ahead[0] == 0 {
		return nil
	}
	for i := range st.up {
		if t := &st.up[i]; t.staged {
			p.at[t.buffer] = st.ahead[0] + Address(t.offset)
		}
	}
	defer slices.Reverse(st.ahead[:])
	return st.uploadAhead(driver, sent, st.upBytes)
}

func (p *deviceSession) upload(st *stage, inputs []Value) (err error) {
	driver := p.device.driver
	if st.upBytes > 0 && st.ahead[0] == 0 {
		err = driver.Upload(st.onDevice, st.staging[:st.upBytes])
	}
	for i := 0; i < len(st.up) && err == nil; i++ {
		if t := &st.up[i]; !t.staged {
			err = driver.Upload(p.at[t.buffer], inputs[t.port].Host.Data)
		}
	}
	return err
}

// download needs the host array of an output that is not staged to be packed.
func (p *deviceSession) download(st *stage, op *sched.Download, outputs []Value) (err error) {
	i := slices.IndexFunc(st.down, func(t transfer) bool { return t.buffer == op.From[0].Buffer })
	driver, last := p.device.driver, &st.down[i+len(op.From)-1]
	from, to := st.down[i].offset, last.offset
	if last.staged {
		to += last.spec.Bytes()
	} else {
		err = driver.Download(outputs[last.port].Host.Data, p.at[last.buffer])
	}
	if err == nil && from < to {
		err = driver.Download(st.staging[from:to], st.onDevice+Address(from))
	}
	if err != nil || last.arrived == nil {
		return err
	}
	return last.arrived.Record()
}

// signal tells the host that all is there that it needs of a stage.
func (p *deviceSession) signal(st *stage) (err error) {
	if st.pageable && len(st.fallible) > 0 {
		err = p.device.driver.Download(st.staging[st.faultsFrom:], st.onDevice+Address(st.faultsFrom))
	}
	return cmp.Or(err, st.event.Record())
}

// receive waits for the device only if the host needs something of it, and reports the first fault.
func (p *deviceSession) receive(st *stage, outputs []Value) error {
	if len(st.down)+len(st.fallible) == 0 && !st.large {
		return nil
	}
	if err := cmp.Or(p.unstage(st, outputs, true), st.settle(p.device)); err != nil {
		return err
	}
	for i, step := range st.fallible {
		if err := (*prim.Faults)(unsafe.Pointer(&st.staging[st.faultsFrom+i*faultsSize])).Err(); err != nil {
			return errs.In(p.Name(st.steps[step].Step), err)
		}
	}
	return p.unstage(st, outputs, false)
}

// unstage copies the outputs that have an event of their own as each arrives, or else the others.
func (p *deviceSession) unstage(st *stage, outputs []Value, early bool) (err error) {
	for i := 0; i < len(st.down) && err == nil; i++ {
		t := &st.down[i]
		if !t.staged || (t.arrived != nil) != early {
			continue
		}
		if early {
			err = cmp.Or(st.copies.Run(cpu.All), p.device.await(t.arrived))
		}
		if to, from := &outputs[t.port].Host, st.staged(t); st.faultsFrom-st.upBytes < leastShared && to.Packed() {
			copy(to.Data, from.Data)
		} else {
			st.copies.Copy(to, &from)
		}
	}
	return cmp.Or(err, st.copies.Run(cpu.All))
}
