package writer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

// A hookedFile runs a function in place of Close.
type hookedFile struct {
	storage.FileWriter
	close func() error
}

func (h hookedFile) Close() error { return h.close() }
func (h hookedFile) Abort() error { return nil }

// unsynced spares a test of many files the wait for the disk. The collector closes the file.
func unsynced(f storage.FileWriter) storage.FileWriter {
	return hookedFile{f, func() error { return nil }}
}

// longs makes a batch of long columns: the first from key, and the rest the row's number.
func longs(schema *iceberg.Schema, from, rows int, key func(row int) int) arrow.RecordBatch {
	b := builderFor(schema)
	for row := from; row < from+rows; row++ {
		b.Field(0).(*array.Int64Builder).Append(int64(key(row)))
		for _, column := range b.Fields()[1:] {
			column.(*array.Int64Builder).Append(int64(row))
		}
	}
	return b.NewRecordBatch()
}

func longSchema(columns int) *iceberg.Schema {
	return flatSchema(slices.Repeat([]iceberg.Type{types.Int64}, columns)...)
}

var byIdentity = []iceberg.Transform{iceberg.IdentityTransform{}}

func TestEachPartitionGetsOneFile(t *testing.T) {
	for name, c := range map[string]struct {
		batches, rows, partitions int
		key                       func(row int) int
	}{
		"no rows":          {3, 0, 0, nil},
		"a trickle":        {40, 1, 2, func(row int) int { return row % 2 }},
		"one hot":          {40, 5000, 1, func(int) int { return 0 }},
		"several hot":      {40, 5000, 4, func(row int) int { return row % 4 }},
		"in order of time": {100, 5000, 10, func(row int) int { return row / 50_000 }},
		"in order, twice":  {160, 5000, 10, func(row int) int { return row / 40_000 % 10 }},
	} {
		t.Run(name, func(t *testing.T) {
			tbl := fixture{schema: longSchema(8), by: byIdentity}.table(t)
			w := ok(writer.NewPool(16<<20).New(t.Context(), tbl, writer.Options{Parallelism: 4}))
			var workers errgroup.Group
			workers.SetLimit(4)
			for i := range c.batches {
				workers.Go(func() error { return w.Write(t.Context(), longs(tbl.Schema(), i*c.rows, c.rows, c.key)) })
			}
			must.Do(workers.Wait())
			files, seen := ok(w.Close(t.Context())), make([]bool, c.batches*c.rows)
			for _, f := range files {
				for _, row := range readLongs(t, f, 7) {
					if seen[row] || f.Partition()[1000] != int64(c.key(int(row))) {
						t.Fatalf("row %d is repeated, or in %v", row, f.Partition())
					}
					seen[row] = true
				}
			}
			if len(files) != c.partitions || slices.Contains(seen, false) {
				t.Errorf("%d files; first missing row %d", len(files), slices.Index(seen, false))
			}
		})
	}
}

func TestManyWidePartitionsOnASlowStoreStayWithinTheBudget(t *testing.T) {
	const budget, partitions, rows = 16 << 20, 400, 40_000 // six times the budget
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	var mu sync.Mutex
	var peak int64
	sample := func() {
		mu.Lock()
		defer mu.Unlock()
		peak = max(peak, heap())
	}
	var closed, closing, together atomic.Int64
	tbl := fixture{
		schema: longSchema(300), by: byIdentity, props: iceberg.Properties{"write.metadata.metrics.default": "none"},
		create: func(f storage.FileWriter) storage.FileWriter {
			return hookedFile{f, func() error {
				if closing.Add(1) > 1 {
					together.Add(1)
				}
				defer closing.Add(-1)
				if time.Sleep(5 * time.Millisecond); closed.Add(1)%50 == 0 {
					sample()
				}
				return f.Close()
			}}
		},
	}.table(t)
	r := rand.New(rand.NewPCG(3, 0))
	batch := longs(tbl.Schema(), 0, 400, func(row int) int { return row * 7 % partitions })
	runtime.GC()
	before := heap()
	w := ok(writer.NewPool(budget).New(t.Context(), tbl, writer.Options{}))
	for range rows / 400 {
		if must.Do(w.Write(t.Context(), batch)); r.IntN(10) == 0 {
			sample()
		}
	}
	files := ok(w.Close(t.Context()))
	runtime.KeepAlive(batch)
	if len(files) != partitions || len(readRows(t, files[0])) != rows/partitions || together.Load() == 0 {
		t.Errorf("%d files, of which %d closed beside another", len(files), together.Load())
	}
	// Each core has a compressor of its own.
	if allowed := int64(budget + runtime.GOMAXPROCS(0)*2<<20); peak-before > allowed {
		t.Errorf("the heap grew by %d MiB, past %d", (peak-before)>>20, allowed>>20)
	}
}

func TestSortedRowsKeepTheirOrderAndFilesRollAtTheTarget(t *testing.T) {
	const target = 200_000
	order := ok(table.NewSortOrder(1, []table.SortField{{
		SourceIDs: []int{2}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst,
	}}))
	tbl := fixture{schema: longSchema(4), by: byIdentity, order: order, props: iceberg.Properties{"write.target-file-size-bytes": fmt.Sprint(target)}}.table(t)
	schema := iceberg.NewSchema(0, append(longSchema(4).Fields(), iceberg.RowID(), iceberg.LastUpdatedSequenceNumber())...)
	w := ok(writer.NewPool(0).New(t.Context(), tbl, writer.Options{Sorted: true, Schema: schema}))
	for i := range 100 {
		must.Do(w.Write(t.Context(), longs(schema, i*2000, 2000, func(row int) int { return row / 3000 % 2 })))
	}
	ids, small := map[any][]int64{}, 0
	for _, f := range ok(w.Close(t.Context())) {
		ids[f.Partition()[1000]] = append(ids[f.Partition()[1000]], readLongs(t, f, 4)...)
		if *f.SortOrderID() != 1 || f.FileSizeBytes() > target*3/2 || f.LowerBoundValues()[iceberg.RowIDFieldID] == nil {
			t.Errorf("a file of %d bytes has sort order %d", f.FileSizeBytes(), *f.SortOrderID())
		}
		if f.FileSizeBytes() < target/2 {
			small++
		}
	}
	if even, odd := ids[int64(0)], ids[int64(1)]; !slices.IsSorted(even) || !slices.IsSorted(odd) || len(even)+len(odd) != 200_000 || small > 2 {
		t.Errorf("rows are out of order or missing, or %d files are small", small)
	}
}

func TestLocationsFollowTheTablesProperties(t *testing.T) {
	elsewhere := t.TempDir() + "/a #b"
	for want, props := range map[string]iceberg.Properties{
		`/my table/data/p0=a%2Fb/[-0-9a-f]{36}\.parquet$`:   nil,
		`/a #b/p0=a%2Fb/[-0-9a-f]{36}\.parquet$`:            {"write.data.path": elsewhere + "/"},
		`/data/([01]{4}/){3}[01]{8}/p0=a%2Fb/[-0-9a-f]{36}`: {"write.object-storage.enabled": "true"},
		`/data/([01]{4}/){3}[01]{8}-[-0-9a-f]{36}`:          {"write.object-storage.enabled": "true", "write.object-storage.partitioned-paths": "false"},
	} {
		tbl := fixture{schema: flatSchema(types.String), by: byIdentity, props: props}.table(t)
		if f := writeAll(t, tbl, columnOf(tbl.Schema(), "a/b"))[0]; !regexp.MustCompile(want).MatchString(f.FilePath()) || len(readRows(t, f)) != 1 {
			t.Errorf("%s does not match %s", f.FilePath(), want)
		}
	}
}

func TestBadPropertiesAreUsageErrors(t *testing.T) {
	for key, value := range map[string]string{
		"write.parquet.compression-codec": "rar", "write.target-file-size-bytes": "1GB", "write.metadata.metrics.default": "truncate(0)",
	} {
		_, err := writer.NewPool(0).New(t.Context(), fixture{schema: longSchema(1), props: iceberg.Properties{key: value}}.table(t), writer.Options{})
		if !errors.As(err, &stream.UsageError{}) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}

func TestBatchesThatDoNotFitTheSchemaAreRefused(t *testing.T) {
	tbl := fixture{schema: iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64, Required: true})}.table(t)
	w := ok(writer.NewPool(0).New(t.Context(), tbl, writer.Options{}))
	defer w.Abort()
	for want, batch := range map[string]arrow.RecordBatch{
		"id is required": columnOf(longSchema(1), "1", "(null)"),
		"id came as":     columnOf(flatSchema(types.Float64), "1"),
		"has 2 columns":  longs(longSchema(2), 0, 1, func(int) int { return 0 }),
	} {
		if err := w.Write(t.Context(), batch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAWriterThatFailsOrIsAbortedReturnsNoFiles(t *testing.T) {
	full := errors.New("the disk is full")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, how := range []string{"store", "cancel", "abort"} {
		f := fixture{schema: longSchema(4), props: iceberg.Properties{"write.parquet.row-group-limit": "10000"}}
		if how == "store" {
			f.create = func(f storage.FileWriter) storage.FileWriter {
				return hookedFile{f, func() error { return errors.Join(full, f.Abort()) }}
			}
		}
		tbl, ctx := f.table(t), t.Context()
		w := ok(writer.NewPool(0).New(ctx, tbl, writer.Options{}))
		batch := longs(tbl.Schema(), 0, 55_000, func(int) int { return 0 })
		must.Do(w.Write(ctx, batch))
		onDisk := func() int { return len(ok(filepath.Glob(tbl.Location() + "/data/*"))) }
		if onDisk() != 1 {
			t.Fatal("the upload has not begun")
		}
		switch how {
		case "cancel":
			ctx = cancelled
		case "abort":
			w.Abort()
		}
		if files, err := w.Close(ctx); err == nil || files != nil || onDisk() != 0 || errors.Is(err, full) != (how == "store") {
			t.Errorf("%s: Close gave %v and %v, and left %d files", how, files, err, onDisk())
		}
		if w.Write(t.Context(), batch) == nil {
			t.Errorf("%s: a later Write succeeded", how)
		}
	}
}

func TestDeletesNameTheirDataFile(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		tbl := fixture{schema: longSchema(2), by: byIdentity, props: iceberg.Properties{"format-version": version, "write.metadata.metrics.default": "none"}}.table(t)
		data := writeAll(t, tbl, longs(tbl.Schema(), 0, 30_000, func(row int) int { return row % 3 }))
		many := make([]int64, 5000)
		for i := range many {
			many[i] = int64(2 * i)
		}
		deletes := []writer.Deletes{{File: data[0], Rows: []int64{7}}, {File: data[1], Rows: many}, {File: data[2]}}
		files := ok(writer.NewPool(0).WriteDeletes(t.Context(), tbl, deletes))
		if len(files) != 2 || (files[0].FilePath() == files[1].FilePath()) != (version == "3") {
			t.Fatalf("v%s: %d delete files", version, len(files))
		}
		for i, f := range files {
			path := data[i].FilePath()
			if f.ContentType() != iceberg.EntryContentPosDeletes || *f.ReferencedDataFile() != path || f.Partition()[1000] != data[i].Partition()[1000] {
				t.Errorf("v%s: the entry is %+v", version, f)
			}
			var rows []int64
			if version == "3" {
				for row := range ok(dv.ReadDV(ok(tbl.FS(t.Context())), f)).Positions() {
					rows = append(rows, int64(row))
				}
			} else if rows = readLongs(t, f, 1); string(f.LowerBoundValues()[2147483546]) != path ||
				string(f.UpperBoundValues()[2147483546]) != path || !strings.Contains(readRows(t, f)[0], path) {
				t.Errorf("the bounds or rows of %s do not name %s", f.FilePath(), path)
			}
			if !slices.Equal(rows, deletes[i].Rows) {
				t.Errorf("v%s: %d rows are deleted, want %d", version, len(rows), len(deletes[i].Rows))
			}
		}
		if _, err := writer.NewPool(0).WriteDeletes(t.Context(), tbl, []writer.Deletes{{File: data[0], Rows: []int64{10_000}}}); err == nil {
			t.Errorf("v%s: a row past the file's end was deleted", version)
		}
	}
}
