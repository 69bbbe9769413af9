// Package retry waits out the outages of catalogs, object stores and registries, and says so.
package retry

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 10 * time.Second
)

type patienceKey struct{}

// WithPatience limits how long each operation under ctx is retried. Without it there is no limit:
// a running stream outlasts an outage, while a person at a terminal wants an answer.
func WithPatience(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, limit)
}

// Do calls try until it succeeds or fails with an error that passing does not accept.
// what names the operation and its object: "load table lor.sightings".
func Do(ctx context.Context, what string, passing func(error) bool, try func() error) error {
	backoff := Backoff{What: what}
	for {
		err := try()
		if err == nil {
			backoff.Recovered()
			return nil
		}
		if !passing(err) {
			return fmt.Errorf("%s: %w", what, err)
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// A Backoff paces the attempts of one operation.
type Backoff struct {
	What  string
	pause time.Duration
	since time.Time
}

// Wait logs the failure and pauses. It returns an error when no more attempts should be made.
func (b *Backoff) Wait(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", b.What, context.Cause(ctx))
	}
	if b.since.IsZero() {
		b.since = time.Now()
	}
	if limit, ok := ctx.Value(patienceKey{}).(time.Duration); ok && time.Since(b.since) >= limit {
		return fmt.Errorf("%s: %w; gave up after %s, check that the service is up and its address is right", b.What, cause, limit)
	}
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	pause := b.pause/2 + rand.N(b.pause/2)
	slog.Warn(b.What+" failed; trying again", "in", pause.Round(time.Millisecond), "error", cause)
	return Sleep(ctx, pause)
}

// Recovered logs the end of an outage, if there was one.
func (b *Backoff) Recovered() {
	if !b.since.IsZero() {
		slog.Info(b.What+" succeeded", "after", time.Since(b.since).Round(time.Millisecond))
	}
}

// Sleep pauses, or returns early with the cause of ctx's end.
func Sleep(ctx context.Context, pause time.Duration) error {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
