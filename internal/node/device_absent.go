//go:build !cuda

package node

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
)

type (
	deviceBody any
	jobCache   struct{}
)

// CUDADo fails: no machine calls it without -tags cuda.
func (op *Op) CUDADo(G.External, G.Device, G.Value, ...G.Value) (G.Value, error) {
	return nil, errs.New(errs.Device, "%s: the program was built without -tags cuda", op.traits.Name)
}
