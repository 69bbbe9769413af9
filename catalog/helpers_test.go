package catalog_test

import (
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": rig.AccessKey, "AWS_SECRET_ACCESS_KEY": rig.SecretKey,
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

var events = catalog.Identifier("db", "events")

func schema(text string) *iceberg.Schema { return must.Get(catalog.ParseSchema(text)) }

func plain() catalog.Definition { return catalog.Definition{Schema: schema(rig.LinesSchema)} }

// onBoth runs a test on the embedded catalog and on a REST catalog.
func onBoth(t *testing.T, test func(*testing.T, *rig.Lake, *catalog.Catalog)) {
	for name, open := range map[string]func(testing.TB) *rig.Lake{"embedded": rig.Local, "rest": rig.Remote} {
		t.Run(name, func(t *testing.T) {
			lake := open(t)
			test(t, lake, rig.Open(t, lake.Config))
		})
	}
}

func setting(key, value string) []table.Update {
	return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{key: value})}
}

// advance is the commit of one more snapshot, without files, on a branch.
func advance(tbl *table.Table, branch string, summary iceberg.Properties) ([]table.Requirement, []table.Update) {
	next := tbl.Metadata().LastSequenceNumber() + 1
	snapshot := &table.Snapshot{
		SnapshotID: rand.Int64(), SequenceNumber: next, TimestampMs: time.Now().UnixMilli(),
		ManifestList: tbl.Location() + "/metadata/snap-5213407719238650112-0-0198a2c4-61b0-7c3e-9d55-3f1f0a6b7c11.avro",
		Summary:      &table.Summary{Operation: table.OpAppend, Properties: summary},
	}
	if head := tbl.SnapshotByName(branch); head != nil {
		snapshot.ParentSnapshotID = &head.SnapshotID
	}
	return []table.Requirement{table.AssertRefSnapshotID(branch, snapshot.ParentSnapshotID)},
		[]table.Update{table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate(branch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0)}
}

func commitOn(t testing.TB, c *catalog.Catalog, tbl *table.Table, branch string) (*table.Table, error) {
	reqs, updates := advance(tbl, branch, nil)
	return c.Commit(t.Context(), tbl, reqs, updates)
}
