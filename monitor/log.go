package monitor

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

func (m *Monitor) logHandler(verbose bool) slog.Handler {
	opts := &slog.HandlerOptions{Level: slog.LevelInfo, ReplaceAttr: m.redactAttr}
	if verbose {
		opts.Level = slog.LevelDebug
	}
	if m.json {
		return slog.NewJSONHandler(m.console, opts)
	}
	// The text handler is left to write the attributes. It omits the zero time by itself.
	opts.ReplaceAttr = func(groups []string, a slog.Attr) slog.Attr {
		if _, isLevel := a.Value.Any().(slog.Level); isLevel || a.Equal(slog.String(slog.MessageKey, "")) {
			return slog.Attr{}
		}
		return m.redactAttr(groups, a)
	}
	attrs := new(lockedBuffer)
	return plainHandler{slog.NewTextHandler(attrs, opts), attrs, m}
}

// redactAttr turns every value that could hold text into redacted text.
func (m *Monitor) redactAttr(_ []string, a slog.Attr) slog.Attr {
	switch a.Value.Kind() {
	case slog.KindString, slog.KindDuration, slog.KindAny:
		if raw, ok := a.Value.Any().([]byte); ok {
			return slog.String(a.Key, m.Redact(string(raw)))
		}
		return slog.String(a.Key, m.Redact(a.Value.String()))
	}
	return a
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

// A plainHandler writes lines for people: `warning: the message key=value`.
type plainHandler struct {
	slog.Handler
	attrs   *lockedBuffer
	monitor *Monitor
}

func (h plainHandler) Handle(ctx context.Context, r slog.Record) error {
	var prefix string
	if !h.monitor.console.live() {
		prefix = r.Time.UTC().Format(time.RFC3339) + " "
	}
	switch {
	case r.Level >= slog.LevelError:
		prefix += "error: "
	case r.Level >= slog.LevelWarn:
		prefix += "warning: "
	case r.Level < slog.LevelInfo:
		prefix += "debug: "
	}
	// Further lines are indented, so that none can pass for a record of its own.
	message := strings.ReplaceAll(h.monitor.Redact(r.Message), "\n", "\n  ")

	h.attrs.Lock()
	defer h.attrs.Unlock()
	h.attrs.Reset()
	r.Time, r.Message = time.Time{}, ""
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	if h.attrs.Len() > len("\n") {
		message += " "
	}
	_, err := fmt.Fprint(h.monitor.console, prefix+message+h.attrs.String())
	return err
}

func (h plainHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h plainHandler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}
