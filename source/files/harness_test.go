package files

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/klauspost/compress/gzip"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// A table is a feed that decodes and commits each chunk at once.
type table struct {
	t   *testing.T
	dir string

	mu        sync.Mutex
	positions stream.Positions
	rows      []string
	rejects   []stream.Reject
	commits   int
	backlog   stream.Backlog
	decoder   *decode.Decoder
	// crashAfter, if set, is how many more chunks are taken.
	crashAfter int
}

var errCrash = fmt.Errorf("crashed")

func newTable(t *testing.T) *table {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	dir, err := resolve(t.TempDir())
	must(t, err)
	decoders, err := decode.New(iceberg.NewSchema(0), decode.Options{
		Widen: func(_ context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error) { return wanted, nil },
	})
	must(t, err)
	return &table{t: t, dir: dir, positions: stream.Positions{}, decoder: decoders.Decoder()}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (x *table) Stored(context.Context) (stream.Positions, error) {
	return maps.Clone(x.positions), nil
}
func (x *table) Flush(context.Context) error { return nil }
func (x *table) Group() (string, bool)       { return "", false }
func (x *table) Started(string)              {}
func (x *table) Remaining(b stream.Backlog)  { x.backlog = b }

func (x *table) Send(ctx context.Context, chunk *stream.Chunk) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if chunk.Release != nil {
		defer chunk.Release()
	}
	for _, m := range chunk.Moves {
		if x.positions[m.Split] != m.From {
			return fmt.Errorf("%s moves from %v, but stands at %v", m.Split, m.From, x.positions[m.Split])
		}
		if x.positions.Apply([]stream.Move{m}); m.From != m.To {
			x.commits++
		}
	}
	err := x.decoder.Decode(ctx, chunk, func(b *stream.Batch) error {
		x.rejects = append(x.rejects, b.Rejects...)
		if b.Rows != nil {
			json := render.NewJSON(b.Rows.Schema())
			for i := range b.Len() {
				x.rows = append(x.rows, string(json.Append(nil, b.Rows, i)))
			}
		}
		return nil
	})
	if x.crashAfter--; x.crashAfter == 0 && err == nil {
		return errCrash
	}
	return err
}

func (x *table) path(name string) string { return x.dir + "/" + name }

func (x *table) write(name, content string) {
	must(x.t, os.MkdirAll(filepath.Dir(x.path(name)), 0o777))
	must(x.t, os.WriteFile(x.path(name), []byte(content), 0o666))
}

func (x *table) append(name, content string) {
	f, err := os.OpenFile(x.path(name), os.O_APPEND|os.O_WRONLY, 0)
	must(x.t, err)
	_, err = f.WriteString(content)
	must(x.t, err)
	must(x.t, f.Close())
}

func (x *table) move(from, to string) { must(x.t, os.Rename(x.path(from), x.path(to))) }

func (x *table) read(ctx context.Context, opts Options) error {
	source, err := New(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return source.Read(ctx, x)
}

func (x *table) try(from string) error {
	return x.read(x.t.Context(), Options{From: []string{x.path(from)}})
}

func (x *table) load(from string) {
	x.t.Helper()
	must(x.t, x.try(from))
}

// follow reads in the background until the test ends.
func (x *table) follow(from string) {
	ended := make(chan error)
	go func() { ended <- x.read(x.t.Context(), Options{From: []string{x.path(from)}, Follow: true}) }()
	x.t.Cleanup(func() {
		if err := <-ended; err != context.Canceled {
			x.t.Errorf("following ended with %v", err)
		}
	})
}

// await waits until there are as many rows as wanted, and then compares them.
func (x *table) await(want string) {
	x.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		x.mu.Lock()
		n := len(x.rows)
		x.mu.Unlock()
		if n >= strings.Count(want, "\n") {
			break
		}
	}
	x.expect(want)
}

// expect compares the rows, as JSON Lines, and looks for one phrase in the reason of each reject.
func (x *table) expect(want string, reasons ...string) {
	x.t.Helper()
	x.mu.Lock()
	defer x.mu.Unlock()
	if got := strings.Join(append(slices.Clone(x.rows), ""), "\n"); got != want {
		x.t.Fatalf("got %d rows:\n%.600s\nwant %d:\n%.600s", len(x.rows), got, strings.Count(want, "\n"), want)
	}
	if !slices.EqualFunc(x.rejects, reasons, func(r stream.Reject, phrase string) bool { return strings.Contains(r.Reason, phrase) }) {
		x.t.Fatalf("rejects %.600v, want %q", x.rejects, reasons)
	}
}

func lines(first, end int) string {
	var text strings.Builder
	for id := first; id < end; id++ {
		fmt.Fprintf(&text, "{\"id\":%d}\n", id)
	}
	return text.String()
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func expectError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error with %q", err, phrase)
	}
}
