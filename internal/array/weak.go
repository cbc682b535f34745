package array

import (
	"runtime"
	"sync/atomic"
	"unsafe"
	"weak"
)

// findObject returns a base of 0 for an address outside Go's heap. Go keeps its signature, as it does mallocgc's.
//
//go:linkname findObject runtime.findObject
func findObject(address, _, _ uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

// Weak is an Array that does not keep its memory from being collected. The zero value has been.
type Weak struct {
	// layout has Data only if that lies outside Go's heap, as a mapped file does: a weak pointer there ends the process.
	layout Array
	heap   weak.Pointer[byte]
	bytes  int
}

// Weak returns a weak reference to an array that is not empty.
func (a *Array) Weak() Weak {
	w := Weak{layout: Array{Spec: a.Clone(), Strides: a.Strides}, bytes: len(a.Data)}
	if base, _, _ := findObject(uintptr(a.Ptr()), 0, 0); base == 0 {
		w.layout.Data = a.Data
	} else {
		w.heap = weak.Make(&a.Data[0])
	}
	return w
}

// Array returns the array, or false once it has been collected.
func (w *Weak) Array() (Array, bool) {
	a := w.layout
	if start := w.heap.Value(); start != nil {
		a.Data = unsafe.Slice(start, w.bytes)
	}
	return a, a.Data != nil
}

// WhenCollected arranges a call of f some time after the memory has been collected.
func (w *Weak) WhenCollected(f func()) (c runtime.Cleanup) {
	if start := w.heap.Value(); start != nil {
		c = runtime.AddCleanup(start, func(f func()) { f() }, f)
	}
	return c
}

// Lent is a Weak whose elements can still be read once all others have dropped them.
type Lent struct {
	Weak
	address uintptr
	// rescued is set by a finalizer. Until that has run, the runtime keeps the memory for it.
	rescued atomic.Pointer[byte]
}

// Lend takes an array that is not empty, and whose memory has no finalizer but that of an earlier Lend.
func (a *Array) Lend() *Lent {
	l := &Lent{Weak: a.Weak(), address: uintptr(a.Ptr())}
	if l.layout.Data == nil {
		runtime.SetFinalizer(&a.Data[0], nil)
		runtime.SetFinalizer(&a.Data[0], l.rescued.Store)
	}
	return l
}

// Use calls f with the memory, and reports whether others still hold it. If they don't, f must not hand it on.
func (l *Lent) Use(f func(data []byte)) (held bool) {
	defer runtime.KeepAlive(l)
	a, held := l.Array()
	if !held {
		a.Data = unsafe.Slice(*(**byte)(unsafe.Pointer(&l.address)), l.bytes)
	}
	f(a.Data)
	return held
}
