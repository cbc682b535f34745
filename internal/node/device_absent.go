//go:build !cuda

package node

import (
	G "gorgonia.org/gorgonia"

	"github.com/gorgems/gorgems/internal/errs"
)

// deviceBody asks nothing of a body.
type deviceBody any

// CUDADo fails: no machine calls it without -tags cuda.
func (op *Op) CUDADo(G.External, G.Device, G.Value, ...G.Value) (G.Value, error) {
	return nil, errs.New(errs.ErrDevice, "%s: the program was built without -tags cuda", op.traits.Name)
}
