//go:build !linux || !(amd64 || arm64)

package cuda

import "errors"

var errPlatform = errors.New("the GPU needs Linux on amd64 or arm64")

func dlopen(string) (uintptr, error) { return 0, errPlatform }
func dlclose(uintptr)                {}

func isLoaded(string) bool                   { return false }
func dlsym(uintptr, string) (uintptr, error) { return 0, errPlatform }
func (function) call(...uintptr) uintptr     { return 0 }
func trimHeap()                              {}
func keepingSignals(f func())                { f() }
