package generator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// A recorder is a pipeline that commits every chunk at once.
type recorder struct {
	stream.Feed
	t       *testing.T
	at      stream.Position
	data    []byte
	started string
	backlog stream.Backlog
	caught  time.Time
}

func (r *recorder) Stored(context.Context) (stream.Positions, error) {
	return stream.Positions{stream.GeneratorSplit: r.at}, nil
}

func (r *recorder) Send(_ context.Context, c *stream.Chunk) error {
	move := c.Moves[0]
	if move.From != r.at {
		r.t.Errorf("a move from %v, at %v", move.From, r.at)
	}
	if c.Fill != nil {
		data := c.Fill(nil)
		if rows := int64(bytes.Count(data, []byte("\n"))); c.Offset+rows != move.To.Offset || c.Line != c.Offset {
			r.t.Errorf("%d rows from %d lead to %v", rows, c.Offset, move.To)
		}
		r.data = append(r.data, data...)
	}
	r.at, r.caught = move.To, move.CaughtUp
	return nil
}

func (r *recorder) Started(where string)       { r.started = where }
func (r *recorder) Remaining(b stream.Backlog) { r.backlog = b }
func (r *recorder) rows() int                  { return bytes.Count(r.data, []byte("\n")) }

func (r *recorder) read(ctx context.Context, opts Options) error {
	r.t.Helper()
	g, err := New(opts)
	if err != nil {
		r.t.Fatal(err)
	}
	return g.Read(ctx, r)
}

func (r *recorder) finish(opts Options) *recorder {
	r.t.Helper()
	if err := r.read(r.t.Context(), opts); err != nil {
		r.t.Fatal(err)
	}
	return r
}

func TestRowsAreTheSameAcrossRestartsYearsLater(t *testing.T) {
	clocked := []string{"a=pastdate", "b=futuredate", "c=date", "d=daterange", "e=year", "f=creditcardexp", "g={sequence} {name}"}
	for _, fields := range [][]string{nil, clocked} {
		synctest.Test(t, func(t *testing.T) {
			whole := (&recorder{t: t}).finish(Options{Fields: fields, HasSeed: true, Count: 9000})
			time.Sleep(23 * time.Hour)
			parts := (&recorder{t: t}).finish(Options{Fields: fields, HasSeed: true, Count: 7})
			time.Sleep(1000 * day)
			parts.finish(Options{Fields: fields, Count: 9000})
			if whole.rows() != 9000 || !bytes.Equal(whole.data, parts.data) {
				t.Errorf("%v: %d rows at once differ from %d in two runs", fields, whole.rows(), parts.rows())
			}
			if want := (stream.Backlog{Total: 8993, Unit: "records"}); parts.backlog != want || !strings.Contains(parts.started, "after row 7") {
				t.Errorf("backlog %v, started %q", parts.backlog, parts.started)
			}
			before := parts.at
			if parts.finish(Options{Fields: fields, Count: 10}); parts.rows() != 9000 || parts.at != before {
				t.Errorf("a count that was reached gave %d rows, at %v", parts.rows(), parts.at)
			}
		})
	}
}

func TestSightingsCoverTheNamesAndFiveCenturies(t *testing.T) {
	r := (&recorder{t: t}).finish(Options{Count: 20000, HasSeed: true, Seed: 1})
	o, err := parseOrigin(r.at.ID)
	if err != nil {
		t.Fatal(err)
	}
	who, where, years := map[string]bool{}, map[string]bool{}, map[int]bool{}
	for line := range bytes.Lines(r.data) {
		var row struct {
			Character, Location string
			Time                time.Time `json:"event_time"`
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		if row.Time.Nanosecond() != 0 || !row.Time.Before(o.day) || row.Time.Before(o.day.AddDate(-500, 0, 0)) {
			t.Fatalf("time out of range: %s", line)
		}
		who[row.Character], where[row.Location], years[row.Time.Year()] = true, true, true
	}
	if len(who) != len(characters) || len(where) != len(locations) || len(years) < 499 || !who["Éowyn"] {
		t.Errorf("%d characters, %d places, %d years", len(who), len(where), len(years))
	}
}

func TestAnotherSeedStopsUntilAReset(t *testing.T) {
	r := (&recorder{t: t}).finish(Options{Count: 5, HasSeed: true, Seed: 1})
	first, other := string(r.data), Options{Count: 5, HasSeed: true, Seed: 2}
	var stop *stream.StopError
	if err := r.read(t.Context(), other); !errors.As(err, &stop) || stop.ReadAgain == "" || !strings.Contains(stop.Cause, "--seed 1") {
		t.Fatalf("got %v", err)
	}
	r = (&recorder{t: t, at: stream.Position{Offset: stream.Start}}).finish(other)
	if r.rows() != 5 || string(r.data) == first {
		t.Errorf("from the start: %s", r.data)
	}
	r = (&recorder{t: t, at: stream.Position{Offset: stream.End}}).finish(other)
	if r.rows() != 0 || r.at.Offset != 5 || r.at.ID == "" {
		t.Errorf("from the end: %d rows, at %v", r.rows(), r.at)
	}
}

func TestPaceHoldsAndARestartBringsNoBurst(t *testing.T) {
	for _, c := range []struct {
		interval, run time.Duration
		rows          int
	}{
		{5 * time.Second, time.Millisecond, 1},
		{5 * time.Second, 11 * time.Second, 3},
		{250 * time.Microsecond, time.Second + time.Millisecond, 4001},
		{7300 * time.Microsecond, 731 * time.Millisecond, 101},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &recorder{t: t}
			for run := 1; run <= 2; run++ {
				ctx, cancel := context.WithTimeout(t.Context(), c.run)
				err := r.read(ctx, Options{Count: -1, Interval: c.interval})
				cancel()
				if !errors.Is(err, context.DeadlineExceeded) || r.rows() != run*c.rows || time.Since(r.caught) > longestSleep {
					t.Errorf("%+v, run %d: %d rows, caught up at %v, %v", c, run, r.rows(), r.caught, err)
				}
				time.Sleep(time.Hour)
			}
		})
	}
}

func TestSampleIsTheFirstRows(t *testing.T) {
	g, err := New(Options{Count: 3})
	if err != nil {
		t.Fatal(err)
	}
	r := &recorder{t: t}
	chunks, err := g.Sample(t.Context(), 1<<20, true)
	if err := errors.Join(err, g.Read(t.Context(), r)); err != nil || !bytes.Equal(chunks[0].Data, r.data) {
		t.Errorf("sampled %s, read %s, %v", chunks[0].Data, r.data, err)
	}
}

func BenchmarkSightings(b *testing.B) {
	var buf []byte
	for row := int64(0); b.Loop(); row += 1000 {
		buf = sightings{}.appendRows(buf[:0], origin{1, time.Unix(1.8e9, 0).UTC()}, row, row+1000)
	}
}
