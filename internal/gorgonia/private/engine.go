//go:build cuda

package private

import (
	"reflect"

	"gorgonia.org/cu"
	"gorgonia.org/gorgonia/cuda"

	G "gorgonia.org/gorgonia"
)

// closing is a machine's context with a hook on Close. It also keeps the channels that the engine's goroutine
// reads, which the real Close sets to nil without a lock.
type closing struct {
	cu.Context
	work    <-chan func() error
	errs    chan error
	onClose func()
}

func (c *closing) Work() <-chan func() error { return c.work }
func (c *closing) ErrChan() chan error       { return c.errs }

func (c *closing) Close() error {
	c.onClose()
	return c.Context.Close()
}

// OnClose makes the engine's Close call f. It also ends the goroutine that otherwise keeps a closed machine, and
// so its graph and values, in memory for good.
func OnClose(e *cuda.Engine, f func()) (err error) {
	ctx := e.Context()
	signals := *field[chan struct{}](fields{reflect.ValueOf(ctx).Elem(), &err}, "workAvailable")
	if err != nil {
		return err
	}
	hook := &closing{ctx.Context, ctx.Work(), ctx.ErrChan(), func() { f(); close(signals) }}
	return hook.Do(func() error { // on the engine's goroutine, which reads this field
		ctx.Context = hook
		return nil
	})
}

// MoveEngines gives one tape machine the engines of another, which then has none to close.
func MoveEngines(to, from G.External) (err error) {
	source := field[[]cuda.Engine](fieldsOf(from, &err), "engines")
	*field[[]cuda.Engine](fieldsOf(to, &err), "engines"), *source = *source, nil
	return err
}

// TakeArena returns the address of the engine's arena, which the caller must free. The engine must allocate no more.
func TakeArena(e *cuda.Engine) (address uintptr, err error) {
	start := field[uintptr](fields{reflect.ValueOf(e).Elem(), &err}.sub("a"), "start")
	address, *start = *start, 0
	return address, err
}
