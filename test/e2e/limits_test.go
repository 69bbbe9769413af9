package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/rig"
)

// loadWithin loads a file into a new table, and fails past one and a half times the default --memory, where /proc tells.
func loadWithin(t *testing.T, name, content string) rig.Result {
	t.Helper()
	lake, peak := rig.Local(t), regexp.MustCompile(`VmHWM:\s*(\d+)`)
	p := lake.Start("--from", lake.WriteFile(name, content), "--table", "t", "--write-parallelism", "2")
	p.Until("it ends", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
		if match := peak.FindSubmatch(status); match != nil {
			if kib, _ := strconv.Atoi(string(match[1])); kib > 768<<10 {
				t.Fatalf("loading %s took %d MiB", name, kib>>10)
			}
		}
		return !p.Running()
	})
	return p.Wait()
}

func zstdOf(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func gzipOf(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestARecordLoadsUpToTheSizeLimit(t *testing.T) {
	record := func(size int) string { return zstdOf(`{"s":"` + strings.Repeat("a", size-8) + "\"}\n") }
	small := strings.Repeat(record(10), 3)
	loadWithin(t, "at.jsonl.zst", small+record(stream.MaxRecordSize)).Expect(0, "wrote 4 rows")
	loadWithin(t, "past.jsonl.zst", small+record(stream.MaxRecordSize+1)).Expect(0, "wrote 3 rows", "limit of 64 MiB")
}

func TestALineThatInflatesHugelyIsOneReject(t *testing.T) {
	for name, pack := range map[string]func(string) string{"in.jsonl.gz": gzipOf, "in.jsonl.zst": zstdOf} {
		content := pack(rig.Lines(0, 5)+`{"name":"`) + strings.Repeat(pack(strings.Repeat("a", 1<<20)), 600) + pack("\"}\n"+rig.Lines(5, 9))
		loadWithin(t, name, content).Expect(0, "wrote 9 rows", "limit of 64 MiB")
	}
}

func TestAZstdWindowIsReadUpToTheLimit(t *testing.T) {
	frame := func(windowLog byte) string { // one raw block
		const line = `{"id":1}` + "\n"
		return "\x28\xb5\x2f\xfd\x00" + string([]byte{(windowLog - 10) << 3, byte(len(line)<<3 | 1), 0, 0}) + line
	}
	loadWithin(t, "at.jsonl.zst", frame(27)).Expect(0, "wrote 1 row")
	loadWithin(t, "past.jsonl.zst", frame(28)).Expect(1, "limit of 128 MiB")
}

func TestARecordLoadsUpToTheNestingLimit(t *testing.T) {
	nested := func(levels int) string {
		return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) + "\n"
	}
	content := strings.Repeat(nested(stream.MaxNesting), 3) + nested(stream.MaxNesting+1) + nested(1_000_000)
	loadWithin(t, "in.jsonl", content).Expect(0, "wrote 3 rows", "100 levels")
}

func TestEmptyStructsCannotOutgrowMemory(t *testing.T) {
	fields := make([]string, 1000)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"c%d":1`, i)
	}
	list := func(length int) string {
		return `{"l":[` + strings.Repeat("{},", length-1) + "{" + strings.Join(fields, ",") + "}]}\n"
	}
	loadWithin(t, "in.jsonl", list(1)+list(200_000)+list(15_984)+list(16_001)+list(2)).Expect(0, "wrote 3 rows", "16 million values")
}

// parquetOf makes a file in which each of the columns holds the value in every row.
func parquetOf(t *testing.T, columns, rows int, value string) string {
	t.Helper()
	fields := make(schema.FieldList, columns)
	for i := range fields {
		fields[i] = schema.NewByteArrayNode(fmt.Sprint("c", i), parquet.Repetitions.Required, -1)
	}
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, schema.MustGroup(schema.NewGroupNode("root", parquet.Repetitions.Required, fields, -1)),
		file.WithWriterProps(parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithStats(false))))
	group, err := w.AppendRowGroupChecked()
	if err != nil {
		t.Fatal(err)
	}
	values := []parquet.ByteArray{[]byte(value)}
	for range columns {
		column, err := group.NextColumn()
		for i := 0; i < rows && err == nil; i++ {
			_, err = column.(*file.ByteArrayColumnChunkWriter).WriteBatch(values, nil, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFilesLoadUpToTheColumnLimit(t *testing.T) {
	csv := func(columns int) string {
		header := "id"
		for i := range columns - 1 {
			header += fmt.Sprint(",c", i)
		}
		return header + "\n1" + strings.Repeat(",1", columns-1) + "\n"
	}
	loadWithin(t, "at.csv", csv(stream.MaxColumns)).Expect(0, "wrote 1 row")
	loadWithin(t, "past.csv", csv(stream.MaxColumns+1)).Expect(2, "limit of 2000")
	loadWithin(t, "at.parquet", parquetOf(t, stream.MaxColumns, 1, "a")).Expect(0, "wrote 1 row")
	loadWithin(t, "past.parquet", parquetOf(t, stream.MaxColumns+1, 1, "a")).Expect(2, "limit of 2000")
}

func TestAParquetDictionaryThatInflatesHugelyLoads(t *testing.T) {
	loadWithin(t, "in.parquet", parquetOf(t, 1, 8000, strings.Repeat("a", 64<<10))).Expect(0, "wrote 8,000 rows")
}

func TestAvroBlocksLoadUpToTheLimitHoweverFarTheyInflate(t *testing.T) {
	long := func(n int) string { return string(binary.AppendVarint(nil, int64(n))) }
	text := func(s string) string { return long(len(s)) + s }
	const marker = "0123456789abcdef"
	block := func(records int) string { // of 64 KiB each
		return long(records) + text(zstdOf(strings.Repeat(text(strings.Repeat("a", 64<<10-3)), records))) + marker
	}
	header := "Obj\x01" + long(2) + text("avro.codec") + text("zstandard") + text("avro.schema") + text(`"string"`) + long(0) + marker
	loadWithin(t, "in.avro", header+strings.Repeat(block(1024), 8)+block(1025)).Expect(0, "wrote 8,192 rows", "limit of 64 MiB")
}
