package transform

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

var events = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.Int64Type{}},
	iceberg.NestedField{ID: 2, Name: "k", Type: iceberg.StringType{}},
	iceberg.NestedField{ID: 3, Name: "v", Type: iceberg.StringType{}},
	iceberg.NestedField{ID: 4, Name: "ts", Type: iceberg.TimestampTzType{}},
	iceberg.NestedField{ID: 5, Name: "tags", Type: &iceberg.ListType{ElementID: 6, Element: iceberg.Int64Type{}}},
)

// origin2024 is a multiple of every window size that the tests use.
var origin2024 = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return origin2024.Add(time.Duration(second) * time.Second) }

type event struct {
	id   int
	k, v string
	ts   time.Time
}

// batchOf is events as a partition's records from an offset on, each stamped with its own time.
func batchOf(partition int, offset int64, all []event) *stream.Batch {
	name := fmt.Sprint("t/", partition)
	chunk := &stream.Chunk{Split: name, Topic: "t", Partition: int32(partition), Moves: []stream.Move{{
		Split: name, From: stream.Position{Offset: offset, ID: "t"}, To: stream.Position{Offset: offset + int64(len(all)), ID: "t"},
	}}}
	batch := &stream.Batch{Schema: events, Chunk: chunk}
	if len(all) == 0 {
		return batch
	}
	var records []string
	for i, e := range all {
		ts := "null"
		if !e.ts.IsZero() {
			ts = fmt.Sprint(e.ts.UnixMicro())
		}
		record := fmt.Sprintf(`{"id":%d,"k":%q,"v":%q,"ts":%s,"tags":[%[1]d,7]}`, e.id, e.k, e.v, ts)
		records = append(records, record)
		chunk.Messages = append(chunk.Messages, stream.Message{Key: []byte(e.k), Value: []byte(record), Offset: offset + int64(i), Time: e.ts.UnixMilli()})
		batch.Spans = append(batch.Spans, stream.Span{Start: int32(i), End: int32(i)})
	}
	var err error
	if batch.Rows, _, err = array.RecordFromJSON(allocator, must.Get(stream.ArrowSchema(events)), strings.NewReader("["+strings.Join(records, ",")+"]")); err != nil {
		panic(err)
	}
	return batch
}

// A rig is a transform between a topic and a table, with a clock that the test moves.
type rig struct {
	*Transform
	t   testing.TB
	now time.Time

	mu                 sync.Mutex
	pending, committed output
	stored             stream.Positions
	next               map[int]int64
}

type output struct {
	rows    []string
	rejects []stream.Reject
}

func start(t testing.TB, opts Options) *rig {
	t.Helper()
	opts.Input = events
	transform, err := New(t.Context(), opts)
	if err != nil {
		t.Fatalf("%s: %v", opts.SQL, err)
	}
	r := &rig{Transform: transform, t: t, now: at(1_000_000), stored: stream.Positions{}, next: map[int]int64{}}
	t.Cleanup(func() { r.check(transform.Close()) })
	if r.windows != nil {
		r.windows.now = func() time.Time { return r.now }
	}
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) emit(batch *stream.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if batch.Schema != r.Output() {
		r.t.Error("a batch has another schema than Output")
	}
	for i := range batch.Len() {
		row := string(render.NewJSON(batch.Rows.Schema()).Append(nil, batch.Rows, i))
		if deletes(batch, i) {
			row = "delete " + row
		}
		for _, cell := range unchangedIn(batch, i) {
			row += " keeps " + batch.Rows.ColumnName(cell.Column)
		}
		r.pending.rows = append(r.pending.rows, row)
	}
	r.pending.rejects = append(r.pending.rejects, batch.Rejects...)
	return nil
}

func (r *rig) feed(batch *stream.Batch) {
	r.t.Helper()
	r.check(r.Apply(r.t.Context(), batch, r.emit))
	r.check(r.Advance(r.t.Context(), batch.Chunk, r.emit))
}

// send reads a partition's next records. With none, it says that the partition is being read.
func (r *rig) send(partition int, all ...event) {
	r.t.Helper()
	r.feed(batchOf(partition, r.next[partition], all))
	r.next[partition] += int64(len(all))
}

func (r *rig) caughtUp(partition int) {
	batch := batchOf(partition, r.next[partition], nil)
	batch.Chunk.Moves[0].CaughtUp = r.now
	r.feed(batch)
}

// cut commits a checkpoint, and returns its moves.
func (r *rig) cut(final bool) []stream.Move {
	r.t.Helper()
	cp := &stream.Checkpoint{Final: final}
	r.check(r.Cut(r.t.Context(), cp, r.emit))
	for _, m := range cp.Moves {
		if m.From != r.stored[m.Split] {
			r.t.Fatalf("%s moves from %+v, but is stored as %+v", m.Split, m.From, r.stored[m.Split])
		}
	}
	r.stored.Apply(cp.Moves)
	r.committed.rows = append(r.committed.rows, r.pending.rows...)
	r.committed.rejects = append(r.committed.rejects, r.pending.rejects...)
	r.pending = output{}
	return cp.Moves
}

// crash loses all that was not committed, and reads the partitions from their stored positions.
func (r *rig) crash(partitions int) {
	r.t.Helper()
	r.pending = output{}
	r.check(r.Resume(r.t.Context(), r.stored))
	for p := range partitions {
		r.next[p] = r.stored[fmt.Sprint("t/", p)].Offset
		r.send(p)
	}
}

// window is a result row of a 10-second window.
func window(start int, rest string) string {
	schema := must.Get(stream.ArrowSchema(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "window_start", Type: iceberg.TimestampTzType{}},
		iceberg.NestedField{ID: 2, Name: "window_end", Type: iceberg.TimestampTzType{}})))
	text := fmt.Sprintf(`[{"window_start":%d,"window_end":%d}]`, at(start).UnixMicro(), at(start+10).UnixMicro())
	rows, _, err := array.RecordFromJSON(allocator, schema, strings.NewReader(text))
	return strings.TrimSuffix(string(render.NewJSON(schema).Append(nil, must.Get(rows, err), 0)), "}") + "," + rest + "}"
}

func (r *rig) wantRows(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.committed.rows, want) {
		r.t.Fatalf("got\n%s\nwant\n%s", strings.Join(r.committed.rows, "\n"), strings.Join(want, "\n"))
	}
}

// wantRejects takes the beginning of each reject's description.
func (r *rig) wantRejects(want ...string) {
	r.t.Helper()
	if !slices.EqualFunc(r.committed.rejects, want, func(got stream.Reject, want string) bool { return strings.HasPrefix(got.String(), want) }) {
		r.t.Fatalf("got rejects %q, want %q", r.committed.rejects, want)
	}
}
