package checkpoint

import (
	"context"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

func TestAnEmptyPartitionValueIsABoundInTheManifestList(t *testing.T) {
	f := newFixture(t, nil)
	f.tbl = must.Get(f.cat.Create(t.Context(), catalog.Identifier("db", "parted"), catalog.Definition{Schema: must.Get(catalog.ParseSchema("v string")), PartitionBy: []string{"v"}}))
	spec := f.tbl.Spec()
	file := must.Get(iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, f.tbl.Location()+"/data/a.parquet", iceberg.ParquetFile,
		map[int]any{spec.Field(0).FieldID: ""}, nil, nil, 1, 100)).Build()

	head := must.Get(f.ledger("main", "default").Commit(t.Context(), Entry{
		Moves: []stream.Move{{Split: "a", To: stream.Position{Offset: 1}}},
		Files: func(context.Context, *Head) (add, remove []iceberg.DataFile, err error) {
			return []iceberg.DataFile{file}, nil, nil
		},
	}))

	summary := must.Get(head.Snapshot.Manifests(must.Get(head.Table.FS(t.Context()))))[0].Partitions()[0]
	if summary.LowerBound == nil || summary.UpperBound == nil {
		t.Errorf("the bounds are %v and %v, which says that every value is null", summary.LowerBound, summary.UpperBound)
	}
}
