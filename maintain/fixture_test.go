package maintain

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/writer"
)

type props = map[string]string

// forgetful keeps only the newest snapshot.
var forgetful = props{table.MinSnapshotsToKeepKey: "1", table.MaxSnapshotAgeMsKey: "0"}

type fixture struct {
	*testing.T
	cat      *catalog.Catalog
	branch   *checkpoint.Branch
	pool     *writer.Pool
	keeper   *Keeper
	outcomes []Outcome
}

func newFixture(t *testing.T, d catalog.Definition) *fixture {
	cat := must.Get(catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir()}))
	t.Cleanup(func() { _ = cat.Close() })
	if d.Schema == nil {
		d.Schema = must.Get(catalog.ParseSchema("id long, part int"))
	}
	tbl := must.Get(cat.Create(t.Context(), catalog.Identifier("db", "t"), d))
	f := &fixture{T: t, cat: cat, branch: checkpoint.NewBranch(cat, tbl, table.MainBranch), pool: writer.NewPool(64 << 20)}
	f.keeper = f.newKeeper(true)
	return f
}

func (f *fixture) newKeeper(thorough bool) *Keeper {
	return New(f.cat, f.head().Table, f.branch, Options{
		Pool: f.pool, Memory: 64 << 20, Thorough: thorough, Term: time.Minute, RejectsSuffix: "_rejects",
		Report: func(o Outcome) { f.outcomes = append(f.outcomes, o) },
	})
}

func (f *fixture) head() *checkpoint.Head { return must.Get(f.branch.Load(f.Context())) }

func (f *fixture) contents() *contents { return must.Get(new(inventory).read(f.Context(), f.head())) }

func (f *fixture) change(change checkpoint.Change) *checkpoint.Head {
	return must.Get(f.branch.Commit(f.Context(), func(context.Context, *checkpoint.Attempt) (*checkpoint.Change, error) { return &change, nil }))
}

func (f *fixture) update(updates ...table.Update) {
	f.change(checkpoint.Change{NoSnapshot: true, Updates: updates})
}

func (f *fixture) tidy() {
	f.Helper()
	time.Sleep(2 * time.Millisecond) // Ages count in milliseconds.
	f.outcomes = nil
	if err := f.keeper.Tidy(f.Context()); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(lines string) []iceberg.DataFile {
	tbl := f.head().Table
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, must.Get(stream.ArrowSchema(tbl.Schema())), strings.NewReader(lines), array.WithMultipleDocs())
	must.Do(err)
	w := must.Get(f.pool.New(f.Context(), tbl, writer.Options{}))
	must.Do(w.Write(f.Context(), rows))
	return must.Get(w.Close(f.Context()))
}

func lines(ids ...int64) (text string) {
	for _, id := range ids {
		text += fmt.Sprintf(`{"id":%d,"part":%d}`, id, id%2)
	}
	return text
}

func span(first, end int64) (ids []int64) {
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

// fill commits files of ten rows each, one at a time.
func (f *fixture) fill(first, end int64) (head *checkpoint.Head) {
	for ids := range slices.Chunk(span(first, end), 10) {
		head = f.change(checkpoint.Change{Add: f.write(lines(ids...))})
	}
	return head
}

// delete takes rows by their positions, and drops a file that has none left.
func (f *fixture) delete(ids ...int64) {
	tbl := f.head().Table
	reader := must.Get(scan.NewReader(f.Context(), tbl))
	var change checkpoint.Change
	for _, file := range f.contents().files {
		d, fresh := writer.Deletes{File: file.DataFile}, false
		must.Do(reader.Read(f.Context(), file, tbl.Schema(), func(b scan.Batch) error {
			for row, id := range b.Rows.Column(0).(*array.Int64).Int64Values() {
				if was := b.Deleted != nil && b.Deleted[row]; was || slices.Contains(ids, id) {
					d.Rows, fresh = append(d.Rows, b.First+int64(row)), fresh || !was
				}
			}
			return nil
		}))
		if !fresh {
			continue
		}
		own := slices.DeleteFunc(file.Deletes, func(d iceberg.DataFile) bool { return scan.Target(d) == "" })
		if change.Remove = append(change.Remove, own...); int64(len(d.Rows)) == file.Count() {
			change.Remove = append(change.Remove, file.DataFile)
		} else {
			change.Add = append(change.Add, must.Get(f.pool.WriteDeletes(f.Context(), tbl, []writer.Deletes{d}))...)
		}
	}
	f.change(change)
}

func (f *fixture) deleteEqual(ids ...int64) {
	data := f.write(lines(ids...))[0]
	deletes := must.Get(iceberg.NewDataFileBuilder(f.head().Table.Spec(), iceberg.EntryContentEqDeletes, data.FilePath(),
		iceberg.ParquetFile, data.Partition(), nil, nil, data.Count(), data.FileSizeBytes())).EqualityFieldIDs([]int{1}).Build()
	f.change(checkpoint.Change{Add: []iceberg.DataFile{deletes}})
}

// rows reads with iceberg-go's scanner, in the order of the files.
func (f *fixture) rows(options ...table.ScanOption) (rows []map[string]json.RawMessage) {
	_, batches, err := f.head().Table.Scan(options...).ToArrowRecords(f.Context())
	must.Do(err)
	for batch, err := range batches {
		var some []map[string]json.RawMessage
		must.Do(json.Unmarshal(must.Get(must.Get(batch, err).MarshalJSON()), &some))
		rows = append(rows, some...)
	}
	return rows
}

func (f *fixture) ids(options ...table.ScanOption) (ids []int64) {
	for _, row := range f.rows(options...) {
		ids = append(ids, must.Get(json.Number(row["id"]).Int64()))
	}
	return ids
}

func (f *fixture) expect(want []int64, options ...table.ScanOption) {
	f.Helper()
	if got := slices.Sorted(slices.Values(f.ids(options...))); !slices.Equal(got, want) {
		f.Fatalf("the table holds\n%v\nand not\n%v", got, want)
	}
}

func (f *fixture) expectFiles(data, deletes int) {
	f.Helper()
	if c := f.contents(); len(c.files) != data || len(c.deletes) != deletes {
		f.Fatalf("the table has %d data files and %d delete files, not %d and %d", len(c.files), len(c.deletes), data, deletes)
	}
}

func without(ids []int64, gone ...int64) []int64 {
	return slices.DeleteFunc(ids, func(id int64) bool { return slices.Contains(gone, id) })
}

func (f *fixture) folder() string { return storage.LocalPath(f.head().Table.Location()) }

// stored lists the files in the table's folder.
func (f *fixture) stored() (paths []string) {
	must.Do(filepath.WalkDir(f.folder(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// reached lists the files that the table's metadata leads to.
func (f *fixture) reached() []string {
	tbl := f.head().Table
	files := must.Get(tbl.FS(f.Context()))
	paths := map[string]bool{}
	add := func(location string) { paths[normal(location)] = true }
	add(tbl.MetadataLocation())
	for old := range tbl.Metadata().PreviousFiles() {
		add(old.MetadataFile)
	}
	for _, s := range tbl.Metadata().Snapshots() {
		add(s.ManifestList)
		for _, m := range must.Get(s.Manifests(files)) {
			add(m.FilePath())
			for entry, err := range m.Entries(files, true) {
				add(must.Get(entry, err).DataFile().FilePath())
			}
		}
	}
	return slices.Collect(maps.Keys(paths))
}

// expectStored fails unless the folder has just what the table reaches, and the other files.
func (f *fixture) expectStored(others ...string) {
	f.Helper()
	want, got := append(f.reached(), others...), f.stored()
	for _, path := range want {
		if !slices.Contains(got, path) {
			f.Errorf("%s is missing", path)
		}
	}
	for _, path := range got {
		if !slices.Contains(want, path) {
			f.Errorf("%s is left over", path)
		}
	}
}

func (f *fixture) plant(name string) string {
	path := filepath.Join(f.folder(), name)
	must.Do(os.MkdirAll(filepath.Dir(path), 0o777))
	must.Do(os.WriteFile(path, []byte("x"), 0o666))
	return path
}

func (f *fixture) age(by time.Duration) {
	for _, path := range f.stored() {
		must.Do(os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
	}
}
