package exec

import (
	"context"
	"slices"
	"sync"

	"github.com/gorgems/gorgems/internal/backend"
	"github.com/gorgems/gorgems/kernels/cpu"
)

// The limits on a function's sessions.
const (
	// Streams is how many runs overlap on a device. On the host as many do as there are processors.
	Streams = 4
	// MostIdleBytes bounds the memory of the sessions that wait for a run, beyond the one that was used last.
	MostIdleBytes = 1 << 30
	mostIdle      = 256
)

// pool lets a bounded number of runs go at once, and keeps their sessions for the next.
type pool struct {
	// turns has a token for each run that is under way.
	turns chan struct{}

	mu sync.Mutex
	// busy says which turns are taken. The lowest that is free is taken first, so a lone caller always has one stream.
	busy []bool
	// idle has the oldest first.
	idle []backend.Session
}

func newPool(d *backend.Device) *pool {
	turns := Streams
	if d == nil {
		turns = cpu.Processors()
	}
	return &pool{turns: make(chan struct{}, turns), busy: make([]bool, turns)}
}

// await returns a turn, counted from 1, which the caller must pass on.
func (p *pool) await(ctx context.Context) (turn int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	free := slices.Index(p.busy, false)
	p.busy[free] = true
	return free + 1, nil
}

func (p *pool) pass(turn int) {
	p.mu.Lock()
	p.busy[turn-1] = false
	p.mu.Unlock()
	<-p.turns
}

// take prefers the session that was used last, whose memory is likely still in the cache.
func (p *pool) take(code backend.Code) backend.Session {
	p.mu.Lock()
	for i, s := range slices.Backward(p.idle) {
		if s.Adopt(code) {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.mu.Unlock()
			return s
		}
	}
	p.mu.Unlock()
	return code.NewSession()
}

func (p *pool) give(s backend.Session) {
	for _, surplus := range p.keep(s) {
		surplus.Close()
	}
}

// keep returns the sessions that no longer fit.
func (p *pool) keep(s backend.Session) (surplus []backend.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	bytes, first := 0, len(p.idle)
	for ; first > 0 && len(p.idle)-first < mostIdle; first-- {
		if bytes += p.idle[first-1].Bytes(); bytes > MostIdleBytes {
			break
		}
	}
	surplus = append(surplus, p.idle[:first]...)
	p.idle = append(slices.Delete(p.idle, 0, first), s)
	return surplus
}
