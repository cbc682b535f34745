// Package graph holds the tests that use the module as its users do. The same tests run on the CPU with go test, and
// on the GPU with gocuda test.
package graph
