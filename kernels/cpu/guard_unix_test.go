//go:build unix

package cpu

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// guarded returns at least n bytes between two pages that fault when they are touched.
func guarded(t *testing.T, n int) []byte {
	page := os.Getpagesize()
	n = ceilDiv(n, page) * page
	all, err := unix.Mmap(-1, 0, n+2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(all) })
		err = errors.Join(unix.Mprotect(all[:page], unix.PROT_NONE), unix.Mprotect(all[page+n:], unix.PROT_NONE))
	}
	if err != nil {
		t.Fatal(err)
	}
	return all[page : page+n : page+n]
}
