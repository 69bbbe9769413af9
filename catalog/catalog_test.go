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
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func TestANewTableIsAsDefined(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		id := catalog.Identifier("a.b", "my events+é")
		_, err := c.Load(t.Context(), id)
		must.Equal(t, errors.Is(err, catalog.ErrNoSuchTable), true)
		d := catalog.Definition{
			Schema:      schema("tags list<string>, user struct<id: long, name: string>, ts timestamptz"),
			PartitionBy: []string{"days(TS), bucket(4", "user.id)"}, SortBy: []string{"ts desc"}, Key: []string{"USER.id"},
			Properties: map[string]string{"format-version": "3", "write.parquet.compression-codec": "snappy"},
		}
		must.Get(c.Create(t.Context(), id, d))
		must.Get(c.Create(t.Context(), events, plain()))
		tbl := must.Get(rig.Open(t, lake.Config).Load(t.Context(), id))
		must.Equal(t, catalog.FormatSchema(tbl.Schema()), "tags list<string>, user struct<id: long not null, name: string> not null, ts timestamptz")
		must.Equal(t, d.Agrees(tbl), nil)
		must.Equal(t, len(tbl.Schema().IdentifierFieldIDs), 1)
		must.Equal(t, tbl.SortOrder().Field(0).NullOrder, table.NullsLast)
		must.Equal(t, tbl.Metadata().Version(), 3)
		must.Equal(t, tbl.Properties()["write.parquet.compression-codec"]+tbl.Properties()[catalog.CreatedProperty], "snappytrue")
		must.Equal(t, fmt.Sprint(must.Get(c.Tables(t.Context()))), "[[a b my events+é] [db events]]")
	})
}

func TestRacingCreatorsGetOneTable(t *testing.T) {
	for _, lake := range []*rig.Lake{rig.Local(t), rig.Remote(t)} {
		made := make([]*table.Table, 8)
		var racers sync.WaitGroup
		for i := range made {
			racers.Go(func() { made[i] = must.Get(rig.Open(t, lake.Config).Create(t.Context(), events, plain())) })
		}
		racers.Wait()
		for _, tbl := range made {
			must.Equal(t, tbl.Metadata().TableUUID(), lake.Table("db.events").Metadata().TableUUID())
		}
	}
}

func TestRacingCommitsLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		d := plain()
		d.Properties = map[string]string{"write.metadata.previous-versions-max": "1"}
		must.Get(c.Create(t.Context(), events, d))
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() {
				own := rig.Open(t, lake.Config)
				for won := 0; won < 10; {
					if _, err := commitOn(t, own, must.Get(own.Load(t.Context(), events)), "main"); err == nil {
						won++
					} else if !catalog.IsConflict(err) {
						t.Error(err)
						return
					}
				}
			})
		}
		racers.Wait()
		must.Equal(t, lake.Snapshots("db.events"), 40)
	})
}

func TestAStaleCommitIsAConflict(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		stale := must.Get(c.Create(t.Context(), events, plain()))
		must.Get(commitOn(t, c, must.Get(commitOn(t, c, stale, "main")), "other"))
		_, err := commitOn(t, c, stale, "new")
		must.Equal(t, catalog.IsConflict(err), true)
		for _, branch := range []string{"main", "other"} { // the other's head is right, but its sequence number is taken
			stale = must.Get(c.Load(t.Context(), events))
			must.Get(commitOn(t, c, stale, "main"))
			_, err := commitOn(t, c, stale, branch)
			must.Equal(t, catalog.IsConflict(err) && !catalog.IsOutage(err), true)
		}
		must.Equal(t, lake.Snapshots("db.events"), 4)
	})
}

func TestARecreatedTableIsLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		old := must.Get(c.Create(t.Context(), events, plain()))
		lake.Drop("db.events")
		_, err := commitOn(t, c, old, "main")
		must.Equal(t, errors.Is(err, catalog.ErrNoSuchTable), true)
		fresh := lake.Create("db.events", "ts timestamptz, name string, id long")
		_, err = commitOn(t, c, old, "main")
		must.Equal(t, catalog.IsConflict(err), true)
		_, err = c.Widen(t.Context(), old, schema("extra int"))
		_, stops := errors.AsType[*stream.StopError](err)
		must.Equal(t, stops, true)
		must.Equal(t, lake.Table("db.events").MetadataLocation(), fresh.MetadataLocation())
		must.Equal(t, fresh.Location() != old.Location(), true)
	})
}

func TestWidenAddsAndPromotesOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Lake, c *catalog.Catalog) {
		stale := must.Get(c.Create(t.Context(), events, catalog.Definition{Key: []string{"id"}, Schema: schema(
			"id int, f float, n long, p decimal(5,2), q decimal(5,2), l list<struct<a: int>>, m map<int, struct<a: int>>")}))
		must.Get(c.Widen(t.Context(), stale, schema("other string")))
		wanted := schema("ID long, f double, n double, p decimal(9,2), q decimal(9,3), L list<struct<b: date not null>>, " +
			"m map<long, struct<A: long>>, s struct<x: list<int not null> not null> not null")
		tbl := must.Get(c.Widen(t.Context(), stale, wanted))
		must.Equal(t, catalog.FormatSchema(tbl.Schema()), "id long not null, f double, n long, p decimal(9, 2), q decimal(5, 2), "+
			"l list<struct<a: int, b: date>>, m map<int, struct<a: long>>, other string, s struct<x: list<int>>")
		must.Equal(t, fmt.Sprint(tbl.Schema().IdentifierFieldIDs), "[1]")
		must.Equal(t, len(must.Get(iceberg.IndexByID(tbl.Schema()))), tbl.Metadata().LastColumnID())
		must.Equal(t, must.Get(c.Widen(t.Context(), tbl, wanted)).MetadataLocation(), tbl.MetadataLocation())
	})
}

func TestWidenRefusesAPartitionFieldsName(t *testing.T) {
	c, d := rig.Open(t, rig.Local(t).Config), plain()
	d.PartitionBy = []string{"day(ts)"}
	_, err := c.Widen(t.Context(), must.Get(c.Create(t.Context(), events, d)), schema("ts_day string"))
	must.Say(t, err, "name of a partition field")
}

func TestConfigureCommitsOnlyChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Lake, c *catalog.Catalog) {
		tbl := must.Get(c.Create(t.Context(), events, plain()))
		for _, step := range []struct {
			sort string
			id   int
		}{{"id", 1}, {"ts desc", 2}, {"id", 1}} {
			d := catalog.Definition{SortBy: []string{step.sort}, Properties: map[string]string{"owner": "me", "format-version": "3"}}
			tbl = must.Get(c.Configure(t.Context(), tbl, d))
			must.Equal(t, fmt.Sprint(tbl.SortOrder().OrderID(), tbl.Metadata().Version(), tbl.Properties()["owner"]), fmt.Sprint(step.id, 3, "me"))
			must.Equal(t, must.Get(c.Configure(t.Context(), tbl, d)).MetadataLocation(), tbl.MetadataLocation())
		}
		_, err := c.Configure(t.Context(), tbl, catalog.Definition{Properties: map[string]string{"format-version": "2"}})
		must.Say(t, err, "cannot be lowered")
	})
}

func TestOldMetadataFilesGoAsTheTableSays(t *testing.T) {
	for enabled, want := range map[string]int{"true": 11, "false": 21} {
		c, d := rig.Open(t, rig.Local(t).Config), plain()
		d.Properties = map[string]string{"write.metadata.delete-after-commit.enabled": enabled, "write.metadata.compression-codec": "gzip"}
		tbl := must.Get(c.Create(t.Context(), events, d))
		for range 20 {
			tbl = must.Get(commitOn(t, c, tbl, "main"))
		}
		must.Equal(t, len(must.Get(filepath.Glob(storage.LocalPath(tbl.Location())+"/metadata/*.gz.metadata.json"))), want)
		must.Equal(t, len(must.Get(rig.Open(t, catalog.Config{Warehouse: c.String()}).Load(t.Context(), events)).Metadata().Snapshots()), 20)
	}
}

func TestAnUnchangedTableIsNotParsedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, lake *rig.Lake, c *catalog.Catalog) {
		committed := must.Get(commitOn(t, c, must.Get(c.Create(t.Context(), events, plain())), "main"))
		must.Equal(t, must.Get(c.Load(t.Context(), events)).Metadata(), committed.Metadata())
		must.Get(rig.Open(t, lake.Config).Commit(t.Context(), committed, nil, setting("by", "another")))
		must.Equal(t, must.Get(c.Load(t.Context(), events)).Properties()["by"], "another")
	})
}

func TestAReaderMakesNoFile(t *testing.T) {
	lake := rig.Local(t)
	listing := func() string {
		return fmt.Sprint(must.Get(filepath.Glob(lake.Dir+"/*")), must.Get(filepath.Glob(lake.Dir+"/*/*")))
	}
	for tables := range 2 {
		before := listing()
		c := must.Get(catalog.Open(t.Context(), catalog.Config{Warehouse: lake.Config.Warehouse, ReadOnly: true}))
		must.Equal(t, len(must.Get(c.Tables(t.Context()))), tables)
		_, err := c.Load(t.Context(), events)
		must.Equal(t, errors.Is(err, catalog.ErrNoSuchTable), tables == 0)
		_, err = c.Create(t.Context(), events, plain())
		must.Say(t, err, "reading only")
		must.Equal(t, c.Close(), nil)
		must.Equal(t, listing(), before)

		c = must.Get(catalog.Open(t.Context(), lake.Config))
		must.Get(c.Create(t.Context(), events, plain()))
		must.Equal(t, c.Close(), nil)
	}
}

func TestAWarehousesNameIsTakenLiterally(t *testing.T) {
	t.Chdir(t.TempDir())
	const folder = "my dätä #1? 50%20"
	tbl := must.Get(rig.Open(t, catalog.Config{Warehouse: folder}).Create(t.Context(), events, plain()))
	root := "file://" + must.Get(filepath.Abs(folder)) + "/db/events"
	locations := must.Get(catalog.Locations(tbl))
	must.Equal(t, locations.NewDataLocation("a=x%2Fy/1.parquet"), root+"/data/a=x%2Fy/1.parquet")
	must.Equal(t, locations.NewMetadataLocation("1.avro"), root+"/metadata/1.avro")
	must.Get(os.Stat(folder + "/catalog.db"))
	must.Equal(t, strings.HasPrefix(tbl.MetadataLocation(), root+"/metadata/00000-"), true)
	must.Equal(t, len(must.Get(os.ReadDir("."))), 1)
}

func TestCatalogsOverOneBucketShareNoFolder(t *testing.T) {
	config := catalog.Config{Warehouse: "s3://" + rig.Bucket + "/wh/", S3Endpoint: rig.NewS3(t).URL}
	var folders [2]string
	for i := range folders {
		t.Chdir(t.TempDir())
		folders[i] = must.Get(rig.Open(t, config).Create(t.Context(), events, plain())).Location()
		must.Get(os.Stat("warehouse/s3/lake/wh/catalog.db"))
	}
	must.Equal(t, folders[0], "s3://lake/wh/db/events")
	must.Equal(t, strings.HasPrefix(folders[1], folders[0]+"-"), true)
}

func TestBadAddressesAreUsageErrors(t *testing.T) {
	for _, config := range []catalog.Config{{URI: "localhost:8181"}, {URI: "http://me:hunter2@localhost"}, {Warehouse: "gs://bucket"}, {Warehouse: "s3://"}} {
		_, err := catalog.Open(t.Context(), config)
		if _, usage := errors.AsType[stream.UsageError](err); !usage || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", config, err)
		}
	}
	_, err := rig.Open(t, rig.Local(t).Config).Create(t.Context(), catalog.Identifier("db", "../x"), plain())
	must.Say(t, err, "not a table's name")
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
			tbl := must.Get(c.Create(b.Context(), events, plain()))
			var all []table.Update
			for range 500 {
				_, updates := advance(tbl, "main", summary)
				tbl, all = table.New(events, must.Get(table.UpdateTableMetadata(tbl.Metadata(), updates, "")), "", nil, nil), append(all, updates...)
			}
			must.Get(c.Commit(b.Context(), tbl, nil, all))
			var ids []int64
			for _, snapshot := range tbl.Metadata().Snapshots() {
				ids = append(ids, snapshot.SnapshotID)
			}
			for b.Loop() {
				tbl = must.Get(c.Load(b.Context(), events))
				reqs, updates := advance(tbl, "main", summary)
				tbl = must.Get(c.Commit(b.Context(), tbl, reqs, append(updates, table.NewRemoveSnapshotsUpdate(ids[:1], false))))
				ids = append(ids[1:], tbl.CurrentSnapshot().SnapshotID)
			}
		})
	}
}
