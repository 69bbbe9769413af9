package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/klauspost/compress/zstd"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// parquetOf writes JSON Lines with an id and a text as Parquet.
func parquetOf(t testing.TB, rows string, groupRows int64) string {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "text", Type: arrow.BinaryTypes.String}}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows), array.WithMultipleDocs())
	must(t, err)
	var out bytes.Buffer
	must(t, pqarrow.WriteTable(array.NewTableFromRecords(schema, []arrow.RecordBatch{record}), &out, groupRows, nil, pqarrow.DefaultWriterProps()))
	return out.String()
}

func TestFoldersAndGlobsFindDataAndNothingElse(t *testing.T) {
	for from, want := range map[string]string{
		"in [1]":               lines(0, 3),
		"in [1]/*.jsonl":       lines(0, 1),
		"in [1]/**/*.jsonl":    lines(0, 2),
		"in [1]/su*":           lines(1, 3),
		"in [1]/{a,b}.jsonl":   lines(0, 1),
		"in [1]/.*.jsonl":      lines(9, 10),
		"in [1]/sub/c.JSON.gz": lines(2, 3),
	} {
		x := newTable(t)
		x.write("in [1]/a.jsonl", lines(0, 1))
		x.write("in [1]/sub/b.jsonl", lines(1, 2))
		x.write("in [1]/sub/c.JSON.gz", gzipped(lines(2, 3)))
		for _, name := range []string{"_SUCCESS", ".a.jsonl", "_temporary/a.jsonl", "warehouse/a.jsonl"} {
			x.write("in [1]/"+name, lines(9, 10))
		}
		must(t, os.Symlink("..", x.path("in [1]/.loop")))
		must(t, os.Symlink("b.jsonl", x.path("in [1]/sub/link.jsonl")))
		must(t, x.read(t.Context(), Options{From: []string{x.path(from)}, Exclude: []string{x.path("in [1]/warehouse")}}))
		x.expect(want)
	}
}

func TestKeyValueFoldersBecomeColumns(t *testing.T) {
	x := newTable(t)
	x.write("n=1/city=S%C3%A3o Paulo/a.csv", "id\n0\n")
	x.write("n=2/city=__HIVE_DEFAULT_PARTITION__/a.csv", "ID\n1\n")
	x.load(".")
	x.expect(`{"id":0,"n":1,"city":"São Paulo"}` + "\n" + `{"id":1,"n":2,"city":null}` + "\n")
}

func TestMistakesAreUsageErrors(t *testing.T) {
	x := newTable(t)
	x.write("README.md", "# Notes\n")
	x.write("book.csv", "PK\x03\x04....")
	x.write("text.parquet", "id,text\n1,some words\n")
	for from, phrase := range map[string]string{
		"*.jsonl": "matches no file", "none.csv": "no such file", "[": "valid glob",
		"README.md": "--format", "book.csv": "Excel", "text.parquet": "not a Parquet file",
	} {
		err := x.try(from)
		if _, usage := errors.AsType[stream.UsageError](err); !usage {
			t.Errorf("%s gave %v", from, err)
		}
		expectError(t, err, phrase)
	}
}

func TestANamedEncodingIsRead(t *testing.T) {
	x := newTable(t)
	x.write("in.csv", "name\nZo\xeb \x80\n")
	must(t, x.read(t.Context(), Options{From: []string{x.dir}, Layout: decode.FileOptions{Encoding: "latin1"}}))
	x.expect(`{"name":"Zoë €"}` + "\n")
}

func TestACutOffFileNeverEndsCleanly(t *testing.T) {
	packer, err := zstd.NewWriter(nil)
	must(t, err)
	for name, whole := range map[string]string{
		"in.jsonl.gz":  gzipped(lines(0, 3)),
		"in.jsonl.zst": string(packer.EncodeAll([]byte(lines(0, 3)), nil)),
		"in.json":      `[{"id":0},{"id":1},{"id":2}]`,
		"in.parquet":   parquetOf(t, `{"id":0,"text":"x"}`, 1),
	} {
		x := newTable(t)
		for size := 4; size < len(whole); size++ {
			x.write(name, whole[:size])
			expectError(t, x.try(name), "cut off")
			expectError(t, x.try(name), "cut off")
			if x.positions[x.path(name)].Done {
				t.Fatalf("%d bytes of %s count as all", size, name)
			}
		}
		x.write(name, whole)
		if x.load(name); name != "in.parquet" {
			x.expect(lines(0, 3))
		}
	}
}

func TestARecordPastTheLimitIsARejectInBoundedMemory(t *testing.T) {
	const huge = 6 * stream.MaxRecordSize
	middle := strings.Repeat(gzipped(strings.Repeat("x", 1<<20)), huge>>20)
	for name, ends := range map[string][2]string{
		"in.jsonl.gz": {lines(0, 1) + `{"id":"`, "\"}\n" + lines(1, 2)},
		"in.csv.gz":   {"id\n0\n\"\n", "\n\"\n1\n"},
	} {
		x := newTable(t)
		x.write(name, gzipped(ends[0])+middle+gzipped(ends[1]))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		x.load(name)
		runtime.ReadMemStats(&after)
		if x.expect(lines(0, 2), "limit of 64 MiB"); after.TotalAlloc-before.TotalAlloc > 2*stream.MaxRecordSize {
			t.Errorf("%s took %d bytes", name, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func TestASampleIsSpreadOverTheFiles(t *testing.T) {
	x := newTable(t)
	for i := range 20 {
		x.write(fmt.Sprintf("%02d.jsonl", i), lines(0, 20000))
	}
	source, err := New(t.Context(), Options{From: []string{x.dir}})
	must(t, err)
	sample, err := source.Sample(t.Context(), 1<<20, true)
	must(t, err)
	size := 0
	for _, chunk := range sample {
		size += chunk.Size()
	}
	if first, last := sample[0].Split, sample[len(sample)-1].Split; size > 1<<20 || first != x.path("00.jsonl") || last != x.path("19.jsonl") {
		t.Errorf("the sample has %d bytes, from %s to %s", size, first, last)
	}
}

func TestASampleOfParquetHasTheColumnsAndTheFirstRows(t *testing.T) {
	x := newTable(t)
	x.write("a.parquet", parquetOf(t, strings.Repeat(`{"id":1,"text":"x"}`, 2*sampleRows), 2*sampleRows))
	x.write("n=1/b.parquet", parquetOf(t, `{"id":2,"text":"y"}`, 1))
	source, err := New(t.Context(), Options{From: []string{x.dir}})
	must(t, err)
	defer func() { _ = source.Close() }()
	sample, err := source.Sample(t.Context(), 1<<20, true)
	must(t, err)
	schema, err := decode.Infer(t.Context(), sample, decode.Options{})
	if err != nil || schema.NumFields() != 3 {
		t.Fatalf("inferred %v, %v", schema, err)
	}
	for _, chunk := range sample {
		must(t, x.Send(t.Context(), chunk))
	}
	x.expect(strings.Repeat(`{"id":1,"text":"x"}`+"\n", sampleRows))
}

func TestASlowPipeIsReadAsItComesAndThenForgotten(t *testing.T) {
	x := newTable(t)
	in, out := io.Pipe()
	source, err := New(t.Context(), Options{From: []string{"-"}, Stdin: in})
	must(t, err)
	defer func() { _ = source.Close() }()
	go func() { _, _ = io.WriteString(out, lines(0, 2)+`{"id"`) }()
	sample, err := source.Sample(t.Context(), 1<<20, true)
	if err != nil || len(sample) != 1 || string(sample[0].Data) != lines(0, 2) {
		t.Fatalf("the sample is %v, %v", sample, err)
	}
	ended := make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- source.Read(ctx, x) }()
	x.await(lines(0, 2))
	cancel()
	if err := <-ended; err != context.Canceled {
		t.Fatal(err)
	}
	go func() { ended <- source.Read(t.Context(), x) }()
	_, _ = io.WriteString(out, ":2}\n")
	x.await(lines(0, 3))
	must(t, out.Close())
	if must(t, <-ended); len(x.positions) != 0 {
		t.Errorf("positions are left: %v", x.positions)
	}
}

func TestAPipeMayBeCompressed(t *testing.T) {
	x, packed := newTable(t), gzipped(lines(0, 100000))
	must(t, x.read(t.Context(), Options{From: []string{"-"}, Stdin: strings.NewReader(packed)}))
	x.expect(lines(0, 100000))
	expectError(t, x.read(t.Context(), Options{From: []string{"-"}, Stdin: strings.NewReader(packed[:5000])}), "cut off")
}

func TestObjectsAreFetchedManyAtATimeAndOnlyOnce(t *testing.T) {
	x, objects := newTable(t), s3mem.New()
	must(t, objects.CreateBucket("lake"))
	var requests, inFlight atomic.Int32
	var overlapped atomic.Bool
	s3 := gofakes3.New(objects, gofakes3.WithTimeSkewLimit(0)).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Method == http.MethodGet {
			if inFlight.Add(1) > 4 {
				overlapped.Store(true)
			}
			time.Sleep(20 * time.Millisecond)
			inFlight.Add(-1)
		}
		s3.ServeHTTP(w, r)
	}))
	defer server.Close()
	properties := map[string]string{"s3.endpoint": server.URL, "s3.access-key-id": "key", "s3.secret-access-key": "secret"}
	store := storage.NewStore(properties, nil).FS(t.Context())
	load := func(from string) { must(t, x.read(t.Context(), Options{From: []string{from}, Properties: properties})) }

	random, rows := rand.NewChaCha8([32]byte{}), make([]string, 1000)
	for id := range rows {
		text := make([]byte, 3000)
		_, _ = random.Read(text)
		rows[id] = fmt.Sprintf(`{"id":%d,"text":"%x"}`+"\n", id, text)
	}
	all := strings.Join(rows, "")
	for id, row := range rows[:40] {
		must(t, store.WriteFile(fmt.Sprintf("s3://lake/in/a/%02d.jsonl", id), []byte(row)))
	}
	must(t, store.WriteFile("s3://lake/in/b.jsonl", []byte(all)))
	must(t, store.WriteFile("s3://lake/in/c.parquet", []byte(parquetOf(t, all, 300))))
	must(t, store.WriteFile("s3://lake/in/_SUCCESS", []byte("done")))
	must(t, store.WriteFile("s3://lake/in2/a.jsonl", []byte(rows[0])))
	load("s3://lake/in/a/0*.jsonl")
	load("s3://lake/in")
	want := strings.Join(rows[:40], "") + all + all
	if x.expect(want); !overlapped.Load() {
		t.Error("requests were made one after another")
	}
	requests.Store(0)
	if load("s3a://lake/in/"); requests.Load() > 2 {
		t.Errorf("a load with nothing new made %d requests", requests.Load())
	}
	must(t, store.WriteFile("s3://lake/in/d.jsonl", []byte(all+rows[0])))
	must(t, store.Remove("s3://lake/in/b.jsonl"))
	load("s3://lake/in/d.jsonl")
	x.expect(want + rows[0])
}
