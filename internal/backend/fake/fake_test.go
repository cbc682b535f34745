package fake

import (
	"strings"
	"testing"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/internal/sched"
)

// The driver's errors are all in what CheckEmpty returns.
//
//nolint:errcheck
func TestEachKindOfMistakeIsCaught(t *testing.T) {
	for want, mistake := range map[string]func(d *Driver, at backend.Address, host []byte){
		"":                               func(d *Driver, at backend.Address, host []byte) { d.Upload(at, host); d.Wait(); host[0]++ },
		"missing wait: the host changed": func(d *Driver, at backend.Address, host []byte) { d.Upload(at, host); host[0]++ },
		"missing wait: memory was unpinned": func(d *Driver, at backend.Address, host []byte) {
			d.Pin(host)
			d.Download(host, at)
			d.Unpin(host)
		},
		"use after free": func(d *Driver, at backend.Address, _ []byte) {
			freed, _ := d.Alloc(8)
			d.Free(freed)
			d.Copy(at, freed, 8)
		},
		"beyond the allocation": func(d *Driver, at backend.Address, _ []byte) { d.Zero(at+1, 8) },
		"leak: 1 allocations":   func(d *Driver, _ backend.Address, _ []byte) { d.Alloc(8) },
		"and 1 events":          func(d *Driver, _ backend.Address, _ []byte) { d.NewEvent(false) },
		"Wait during a capture": func(d *Driver, _ backend.Address, _ []byte) {
			d.Capture(make([]sched.Turn, 1), func(int) error { return d.Wait() })
		},
		"not pinned during a capture": func(d *Driver, at backend.Address, host []byte) {
			d.Capture(make([]sched.Turn, 1), func(int) error { return d.Upload(at, host) })
		},
	} {
		d := New(64)
		d.Enter()
		at, _ := d.Alloc(8)
		mistake(d, at, make([]byte, 8))
		d.Free(at)
		d.Leave()
		if err := d.CheckEmpty(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

//nolint:errcheck
func TestAResultIsNotThereWithoutAWaitOrAnOrder(t *testing.T) {
	d, host := New(64), []byte{1}
	d.Enter()
	at, _ := d.Alloc(1)
	d.Pin(host)
	work := []func() error{func() error { return d.Zero(at, 1) }, func() error { return d.Download(host, at) }}
	for _, c := range []struct {
		after []int
		want  byte
	}{{nil, junk}, {[]int{0}, 0}} {
		r, _ := d.Capture([]sched.Turn{{}, {After: c.after}}, func(i int) error { return work[i]() })
		if r.Replay(); host[0] != junk {
			t.Error("the result is there before a wait")
		}
		if d.Wait(); host[0] != c.want {
			t.Errorf("after %v: got %d, want %d", c.after, host[0], c.want)
		}
	}
}
