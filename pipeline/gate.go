package pipeline

import (
	"context"
	"sync"
)

// A gate lets the holders of consecutive numbers through one at a time, in order.
type gate struct {
	mu      sync.Mutex
	next    int64
	waiting map[int64]chan struct{}
}

// enter waits until all lower numbers have left. Its holder may call it again.
func (g *gate) enter(ctx context.Context, number int64) error {
	g.mu.Lock()
	if g.next == number {
		g.mu.Unlock()
		return nil
	}
	if g.waiting == nil {
		g.waiting = map[int64]chan struct{}{}
	}
	turn := make(chan struct{})
	g.waiting[number] = turn
	g.mu.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// leave lets the next number in.
func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next++
	if turn, ok := g.waiting[g.next]; ok {
		delete(g.waiting, g.next)
		close(turn)
	}
}
