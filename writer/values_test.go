package writer_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

func TestRandomNestedRowsReadBackWhereTheirTagsSay(t *testing.T) {
	codecs := []string{"zstd", "zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed"}
	for seed := range uint64(42) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			id := 1
			fields := append([]iceberg.NestedField{{ID: 1, Name: "key", Type: types.Int64}},
				randomFields(r, 1+r.IntN(5), 3, func() int { id++; return id })...)
			f := fixture{schema: iceberg.NewSchema(0, fields...), props: iceberg.Properties{"write.parquet.compression-codec": codecs[seed%7]}}
			if r.IntN(2) == 0 {
				f.by = []iceberg.Transform{iceberg.BucketTransform{NumBuckets: 3}}
			}
			for _, key := range []string{"parquet.page-size-bytes", "parquet.dict-size-bytes", "parquet.row-group-size-bytes", "target-file-size-bytes"} {
				if r.IntN(2) == 0 && seed%7 != 3 && seed%7 != 5 {
					f.props["write."+key] = fmt.Sprint(500 * len(key) << r.IntN(3) >> (4 * strings.Count(key, "t.page")))
				}
			}
			tbl := f.table(t)
			values := randomValues{r, []int{1, 2, 10, 1 << 30}[r.IntN(4)], []uint64{1, 20, 3000, 1 << 40}[r.IntN(4)]}
			batch := values.batch(tbl.Schema(), 1500)
			want := rowsOf(batch)

			tagsOf := map[string][]uint64{}
			w := ok(writer.NewPool(8<<20).New(t.Context(), tbl, writer.Options{
				Parallelism: 3, Distribution: writer.Distribution(seed % 2),
				OnFile: func(f iceberg.DataFile, tags []uint64) { tagsOf[f.FilePath()] = tags },
			}))
			var workers errgroup.Group
			workers.SetLimit(3)
			total := 0
			for range 2 + r.IntN(24) {
				from := r.IntN(len(want))
				tags := make([]uint64, r.IntN(len(want)-from+1))
				for i := range tags {
					tags[i] = uint64(total+i)<<32 | uint64(from+i)
				}
				total += len(tags)
				workers.Go(func() error {
					return w.WriteTagged(t.Context(), batch.NewSlice(int64(from), int64(from+len(tags))), tags)
				})
			}
			must.Do(workers.Wait())
			seen := map[uint64]bool{}
			for _, file := range ok(w.Close(t.Context())) {
				for i, row := range readRows(t, file) {
					tag := tagsOf[file.FilePath()][i]
					if row != want[uint32(tag)] || seen[tag] {
						t.Fatalf("%s\nrow %d is\n%.300s\nwant\n%.300s", tbl.Schema(), i, row, want[uint32(tag)])
					}
					seen[tag] = true
				}
			}
			if len(seen) != total {
				t.Fatalf("read %d rows of %d", len(seen), total)
			}
		})
	}
}

func TestEveryTypeReadsBackInOrderAcrossPagesAndRowGroups(t *testing.T) {
	tbl := fixture{schema: flatSchema(primitives...), props: iceberg.Properties{
		"write.parquet.page-size-bytes": "2048", "write.parquet.dict-size-bytes": "4096", "write.parquet.row-group-limit": "5000",
	}}.table(t)
	r := rand.New(rand.NewPCG(1, 0))
	// Few values and then many, so that dictionaries overflow after pages that use them.
	batches := []arrow.RecordBatch{
		randomValues{r, 1, 1}.batch(tbl.Schema(), 2000), randomValues{r, 9, 30}.batch(tbl.Schema(), 2000),
		randomValues{r, 1 << 30, 1 << 40}.batch(tbl.Schema(), 8000),
	}
	files := writeAll(t, tbl, batches...)
	if got := readRows(t, files[0]); !slices.Equal(got, slices.Concat(rowsOf(batches[0]), rowsOf(batches[1]), rowsOf(batches[2]))) {
		t.Fatal("the rows differ")
	}
	footer := openParquet(t, files[0]).MetaData()
	if size := ok(os.Stat(files[0].FilePath())).Size(); size != files[0].FileSizeBytes() || footer.NumRowGroups() != 3 {
		t.Fatalf("%d bytes, recorded as %d, in %d row groups", size, files[0].FileSizeBytes(), footer.NumRowGroups())
	}
	for g := range footer.NumRowGroups() {
		if group := footer.RowGroup(g); group.FileOffset() != files[0].SplitOffsets()[g] || int(group.Ordinal()) != g {
			t.Errorf("row group %d has offset %d and ordinal %d", g, group.FileOffset(), group.Ordinal())
		}
		for i := range primitives {
			chunk := ok(footer.RowGroup(g).ColumnChunk(i))
			if !ok(chunk.Statistics()).HasNullCount() || int(footer.Schema.Column(i).SchemaNode().FieldID()) != i+1 {
				t.Errorf("%s lacks a null count or its field id", primitives[i])
			}
			if primitives[i] == types.String && chunk.HasDictionaryPage() != (g == 0) {
				t.Errorf("row group %d of text has encodings %v", g, chunk.Encodings())
			}
			for _, e := range chunk.Encodings() {
				if e != parquet.Encodings.Plain && e != parquet.Encodings.RLE && e != parquet.Encodings.RLEDict {
					t.Errorf("%s is encoded as %s", primitives[i], e)
				}
			}
		}
	}
}

// literalAt gives a value as iceberg-go holds it.
func literalAt(typ iceberg.Type, a arrow.Array, i int) iceberg.Optional[iceberg.Literal] {
	if a.IsNull(i) {
		return iceberg.Optional[iceberg.Literal]{}
	}
	if extension, is := a.(array.ExtensionArray); is {
		a = extension.Storage()
	}
	var raw []byte
	switch a := a.(type) {
	case *array.Boolean:
		return iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.BoolLiteral(a.Value(i))}
	case *array.Decimal128:
		return iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.DecimalLiteral{Val: a.Value(i), Scale: typ.(iceberg.DecimalType).Scale()}}
	case *array.String:
		return iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.StringLiteral(a.Value(i))}
	case *array.Binary:
		return iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.BinaryLiteral(a.Value(i))}
	default:
		width := a.DataType().(arrow.FixedWidthDataType).Bytes()
		raw = a.Data().Buffers()[1].Bytes()[i*width:][:width]
	}
	return iceberg.Optional[iceberg.Literal]{Valid: true, Val: ok(iceberg.LiteralFromBytes(typ, raw))}
}

func spellPartition(value any) string {
	if literal, is := value.(iceberg.Literal); is {
		value = literal.Any()
	}
	return fmt.Sprintf("%#v", value)
}

func TestPartitionsEqualIcebergsOwnAndSurviveAManifest(t *testing.T) {
	transforms := []iceberg.Transform{
		iceberg.IdentityTransform{}, iceberg.BucketTransform{NumBuckets: 1000}, iceberg.TruncateTransform{Width: 3},
		iceberg.YearTransform{}, iceberg.MonthTransform{}, iceberg.DayTransform{}, iceberg.HourTransform{}, iceberg.VoidTransform{},
	}
	for _, typ := range primitives {
		for _, transform := range transforms {
			if !transform.CanTransform(typ) || transform == (iceberg.VoidTransform{}) && typ != types.Int32 {
				continue
			}
			t.Run(typ.String()+" "+transform.String(), func(t *testing.T) {
				tbl := fixture{schema: flatSchema(typ, types.Bool), by: []iceberg.Transform{transform, iceberg.IdentityTransform{}}, create: unsynced}.table(t)
				batch := randomValues{rand.New(rand.NewPCG(2, 0)), 12, 12}.batch(tbl.Schema(), 60)
				tags := make([]uint64, batch.NumRows())
				for i := range tags {
					tags[i] = uint64(i)
				}
				tagsOf := map[string][]uint64{}
				w := ok(writer.NewPool(0).New(t.Context(), tbl, writer.Options{OnFile: func(f iceberg.DataFile, tags []uint64) { tagsOf[f.FilePath()] = tags }}))
				must.Do(w.WriteTagged(t.Context(), batch.NewSlice(0, 1), tags[:1]))
				must.Do(w.WriteTagged(t.Context(), batch.NewSlice(1, 60), tags[1:]))

				var entries []iceberg.ManifestEntry
				for _, f := range ok(w.Close(t.Context())) {
					entries = append(entries, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, new(int64(1)), nil, nil, f))
				}
				var avro bytes.Buffer
				manifest := ok(iceberg.WriteManifest("m.avro", &avro, 2, tbl.Spec(), tbl.Schema(), 1, entries))
				seen, rows := map[string]bool{}, 0
				for _, entry := range ok(iceberg.ReadManifest(manifest, &avro, true)) {
					f := entry.DataFile()
					got := spellPartition(f.Partition()[1000]) + spellPartition(f.Partition()[1001])
					if below, under := strings.CutPrefix(f.FilePath(), tbl.Location()+"/data/p0="); seen[got] || !under ||
						strings.Count(below, "/") != 2 || strings.ContainsAny(below, "#? ") {
						t.Fatalf("%s is misplaced, or a second file of %s", f.FilePath(), got)
					}
					seen[got] = true
					for _, row := range tagsOf[f.FilePath()] {
						rows++
						want := spellPartition(transform.Apply(literalAt(typ, batch.Column(0), int(row))).Val) +
							spellPartition(literalAt(types.Bool, batch.Column(1), int(row)).Val)
						if got != want {
							t.Fatalf("%s is in partition %.200s, want %.200s", batch.Column(0).ValueStr(int(row)), got, want)
						}
					}
				}
				if rows != len(tags) {
					t.Fatalf("%d rows of %d are in a partition", rows, len(tags))
				}
			})
		}
	}
}
