package catalog_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/rig"
)

func TestANewTableIsAsDefined(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		id := catalog.Identifier("a.b", "my events+é")
		_, err := c.Load(t.Context(), id)
		equal(t, errors.Is(err, catalog.ErrNoSuchTable), true)
		d := catalog.Definition{
			Schema:      schema("tags list<string>, user struct<id: long, name: string>, ts timestamptz"),
			PartitionBy: []string{"days(TS), bucket(4", "user.id)"}, SortBy: []string{"ts desc"}, Key: []string{"USER.id"},
			Properties: map[string]string{"format-version": "3", "write.parquet.compression-codec": "snappy"},
		}
		must(c.Create(t.Context(), id, d))
		must(c.Create(t.Context(), events, plain()))
		tbl := must(rig.Open(t, lake.Config).Load(t.Context(), id))
		equal(t, catalog.FormatSchema(tbl.Schema()), "tags list<string>, user struct<id: long not null, name: string> not null, ts timestamptz")
		equal(t, d.Agrees(tbl), nil)
		equal(t, len(tbl.Schema().IdentifierFieldIDs), 1)
		equal(t, tbl.SortOrder().Field(0).NullOrder, table.NullsLast)
		equal(t, tbl.Metadata().Version(), 3)
		equal(t, tbl.Properties()["write.parquet.compression-codec"]+tbl.Properties()[catalog.CreatedProperty], "snappytrue")
		equal(t, fmt.Sprint(must(c.Tables(t.Context()))), "[[a b my events+é] [db events]]")
	})
}

func TestRacingCreatorsGetOneTable(t *testing.T) {
	for _, lake := range []*rig.Lake{rig.Local(t), rig.Remote(t)} {
		made := make([]*table.Table, 8)
		var racers sync.WaitGroup
		for i := range made {
			racers.Go(func() { made[i] = must(rig.Open(t, lake.Config).Create(t.Context(), events, plain())) })
		}
		racers.Wait()
		for _, tbl := range made {
			equal(t, tbl.Metadata().TableUUID(), lake.Table("db.events").Metadata().TableUUID())
		}
	}
}

func TestRacingCommitsLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		d := plain()
		d.Properties = map[string]string{"write.metadata.previous-versions-max": "1"}
		must(c.Create(t.Context(), events, d))
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() {
				own := rig.Open(t, lake.Config)
				for won := 0; won < 10; {
					if _, err := commitOn(t, own, must(own.Load(t.Context(), events)), "main"); err == nil {
						won++
					} else if !catalog.IsConflict(err) {
						t.Error(err)
						return
					}
				}
			})
		}
		racers.Wait()
		equal(t, lake.Snapshots("db.events"), 40)
	})
}

func TestAStaleCommitIsAConflict(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		stale := must(c.Create(t.Context(), events, plain()))
		must(commitOn(t, c, must(commitOn(t, c, stale, "main")), "other"))
		_, err := commitOn(t, c, stale, "new")
		equal(t, catalog.IsConflict(err), true)
		for _, branch := range []string{"main", "other"} { // the other's head is right, but its sequence number is taken
			stale = must(c.Load(t.Context(), events))
			must(commitOn(t, c, stale, "main"))
			_, err := commitOn(t, c, stale, branch)
			equal(t, catalog.IsConflict(err) && !catalog.IsOutage(err), true)
		}
		equal(t, lake.Snapshots("db.events"), 4)
	})
}

func TestARecreatedTableIsLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		old := must(c.Create(t.Context(), events, plain()))
		lake.Drop("db.events")
		_, err := commitOn(t, c, old, "main")
		equal(t, errors.Is(err, catalog.ErrNoSuchTable), true)
		fresh := lake.Create("db.events", "ts timestamptz, name string, id long")
		_, err = commitOn(t, c, old, "main")
		equal(t, catalog.IsConflict(err), true)
		_, err = c.Widen(t.Context(), old, schema("extra int"))
		_, stops := errors.AsType[*stream.StopError](err)
		equal(t, stops, true)
		equal(t, lake.Table("db.events").MetadataLocation(), fresh.MetadataLocation())
		equal(t, fresh.Location() != old.Location(), true)
	})
}

func TestWidenAddsAndPromotesOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Lake, c *catalog.Catalog) {
		stale := must(c.Create(t.Context(), events, catalog.Definition{Key: []string{"id"}, Schema: schema(
			"id int, f float, n long, p decimal(5,2), q decimal(5,2), l list<struct<a: int>>, m map<int, struct<a: int>>")}))
		must(c.Widen(t.Context(), stale, schema("other string")))
		wanted := schema("ID long, f double, n double, p decimal(9,2), q decimal(9,3), L list<struct<b: date not null>>, " +
			"m map<long, struct<A: long>>, s struct<x: list<int not null> not null> not null")
		tbl := must(c.Widen(t.Context(), stale, wanted))
		equal(t, catalog.FormatSchema(tbl.Schema()), "id long not null, f double, n long, p decimal(9, 2), q decimal(5, 2), "+
			"l list<struct<a: int, b: date>>, m map<int, struct<a: long>>, other string, s struct<x: list<int>>")
		equal(t, fmt.Sprint(tbl.Schema().IdentifierFieldIDs), "[1]")
		equal(t, len(must(iceberg.IndexByID(tbl.Schema()))), tbl.Metadata().LastColumnID())
		equal(t, must(c.Widen(t.Context(), tbl, wanted)).MetadataLocation(), tbl.MetadataLocation())
	})
}

func TestWidenRefusesAPartitionFieldsName(t *testing.T) {
	c, d := rig.Open(t, rig.Local(t).Config), plain()
	d.PartitionBy = []string{"day(ts)"}
	_, err := c.Widen(t.Context(), must(c.Create(t.Context(), events, d)), schema("ts_day string"))
	says(t, err, "name of a partition field")
}

func TestConfigureCommitsOnlyChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Lake, c *catalog.Catalog) {
		tbl := must(c.Create(t.Context(), events, plain()))
		for _, step := range []struct {
			sort string
			id   int
		}{{"id", 1}, {"ts desc", 2}, {"id", 1}} {
			d := catalog.Definition{SortBy: []string{step.sort}, Properties: map[string]string{"owner": "me", "format-version": "3"}}
			tbl = must(c.Configure(t.Context(), tbl, d))
			equal(t, fmt.Sprint(tbl.SortOrder().OrderID(), tbl.Metadata().Version(), tbl.Properties()["owner"]), fmt.Sprint(step.id, 3, "me"))
			equal(t, must(c.Configure(t.Context(), tbl, d)).MetadataLocation(), tbl.MetadataLocation())
		}
		_, err := c.Configure(t.Context(), tbl, catalog.Definition{Properties: map[string]string{"format-version": "2"}})
		says(t, err, "cannot be lowered")
	})
}

func TestOldMetadataFilesGoAsTheTableSays(t *testing.T) {
	for enabled, want := range map[string]int{"true": 11, "false": 21} {
		c, d := rig.Open(t, rig.Local(t).Config), plain()
		d.Properties = map[string]string{"write.metadata.delete-after-commit.enabled": enabled, "write.metadata.compression-codec": "gzip"}
		tbl := must(c.Create(t.Context(), events, d))
		for range 20 {
			tbl = must(commitOn(t, c, tbl, "main"))
		}
		equal(t, len(must(filepath.Glob(storage.LocalPath(tbl.Location())+"/metadata/*.gz.metadata.json"))), want)
		equal(t, len(must(rig.Open(t, catalog.Config{Warehouse: c.String()}).Load(t.Context(), events)).Metadata().Snapshots()), 20)
	}
}

func TestAnUnchangedTableIsNotParsedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		committed := must(commitOn(t, c, must(c.Create(t.Context(), events, plain())), "main"))
		equal(t, must(c.Load(t.Context(), events)).Metadata(), committed.Metadata())
		must(rig.Open(t, lake.Config).Commit(t.Context(), committed, nil, setting("by", "another")))
		equal(t, must(c.Load(t.Context(), events)).Properties()["by"], "another")
	})
}

func TestAReaderMakesNoFile(t *testing.T) {
	lake := rig.Local(t)
	listing := func() string {
		return fmt.Sprint(must(filepath.Glob(lake.Dir+"/*")), must(filepath.Glob(lake.Dir+"/*/*")))
	}
	for tables := range 2 {
		before := listing()
		c := must(catalog.Open(t.Context(), catalog.Config{Warehouse: lake.Config.Warehouse, ReadOnly: true}))
		equal(t, len(must(c.Tables(t.Context()))), tables)
		_, err := c.Load(t.Context(), events)
		equal(t, errors.Is(err, catalog.ErrNoSuchTable), tables == 0)
		_, err = c.Create(t.Context(), events, plain())
		says(t, err, "reading only")
		equal(t, c.Close(), nil)
		equal(t, listing(), before)

		c = must(catalog.Open(t.Context(), lake.Config))
		must(c.Create(t.Context(), events, plain()))
		equal(t, c.Close(), nil)
	}
}

func TestAWarehousesNameIsTakenLiterally(t *testing.T) {
	t.Chdir(t.TempDir())
	const folder = "my dätä #1? 50%20"
	tbl := must(rig.Open(t, catalog.Config{Warehouse: folder}).Create(t.Context(), events, plain()))
	root := "file://" + must(filepath.Abs(folder)) + "/db/events"
	locations := must(catalog.Locations(tbl))
	equal(t, locations.NewDataLocation("a=x%2Fy/1.parquet"), root+"/data/a=x%2Fy/1.parquet")
	equal(t, locations.NewMetadataLocation("1.avro"), root+"/metadata/1.avro")
	must(os.Stat(folder + "/catalog.db"))
	equal(t, strings.HasPrefix(tbl.MetadataLocation(), root+"/metadata/00000-"), true)
	equal(t, len(must(os.ReadDir("."))), 1)
}

func TestCatalogsOverOneBucketShareNoFolder(t *testing.T) {
	config := catalog.Config{Warehouse: "s3://" + rig.Bucket + "/wh/", S3Endpoint: rig.NewS3(t).URL}
	var folders [2]string
	for i := range folders {
		t.Chdir(t.TempDir())
		folders[i] = must(rig.Open(t, config).Create(t.Context(), events, plain())).Location()
		must(os.Stat("warehouse/s3/lake/wh/catalog.db"))
	}
	equal(t, folders[0], "s3://lake/wh/db/events")
	equal(t, strings.HasPrefix(folders[1], folders[0]+"-"), true)
}

func TestBadAddressesAreUsageErrors(t *testing.T) {
	for _, config := range []catalog.Config{{URI: "localhost:8181"}, {URI: "http://me:hunter2@localhost"}, {Warehouse: "gs://bucket"}, {Warehouse: "s3://"}} {
		_, err := catalog.Open(t.Context(), config)
		if _, usage := errors.AsType[stream.UsageError](err); !usage || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", config, err)
		}
	}
	_, err := rig.Open(t, rig.Local(t).Config).Create(t.Context(), catalog.Identifier("db", "../x"), plain())
	says(t, err, "not a table's name")
}

// BenchmarkCommit loads and commits to a table that stays at 500 snapshots.
func BenchmarkCommit(b *testing.B) {
	summary := iceberg.Properties{"ingest.commit": strings.Repeat("c", 36), "ingest.ranges": `{"faker":[100000,200000]}`}
	for i := range 12 {
		summary[fmt.Sprint("total-data-files-", i)] = "1234567"
	}
	for name, open := range map[string]func(testing.TB) *rig.Lake{"embedded": rig.Local, "rest": rig.Remote} {
		b.Run(name, func(b *testing.B) {
			c := rig.Open(b, open(b).Config)
			tbl := must(c.Create(b.Context(), events, plain()))
			var all []table.Update
			for range 500 {
				_, updates := advance(tbl, "main", summary)
				tbl, all = table.New(events, must(table.UpdateTableMetadata(tbl.Metadata(), updates, "")), "", nil, nil), append(all, updates...)
			}
			must(c.Commit(b.Context(), tbl, nil, all))
			var ids []int64
			for _, snapshot := range tbl.Metadata().Snapshots() {
				ids = append(ids, snapshot.SnapshotID)
			}
			for b.Loop() {
				tbl = must(c.Load(b.Context(), events))
				reqs, updates := advance(tbl, "main", summary)
				tbl = must(c.Commit(b.Context(), tbl, reqs, append(updates, table.NewRemoveSnapshotsUpdate(ids[:1], false))))
				ids = append(ids[1:], tbl.CurrentSnapshot().SnapshotID)
			}
		})
	}
}
