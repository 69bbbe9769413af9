package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

var (
	compactionCommits = rig.Appends.With(`"operation":"replace"`)
	expiryCommits     = rig.Commits.With(`"remove-snapshots"`)
)

func TestUpkeepOutlastsLostReplies(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	l.loads(1, "--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=0")
	for _, fault := range []rig.Fault{rig.FailAfter(500), rig.FailAfter(503), rig.FailAfter(409), rig.CutHalf, rig.LoseReply, rig.Repeat} {
		l.Append(keptTable, rig.Lines(1000, 1001))
		l.Delete(keptTable, iceberg.EqualTo(iceberg.Reference("id"), int64(1000)))
		l.loads(1)
		compaction := l.CatalogProxy.Add(rig.Rule{Match: compactionCommits, Times: 1, Fault: fault})
		expiry := l.CatalogProxy.Add(rig.Rule{Match: expiryCommits, Times: 1, Fault: fault})

		l.maintain("--sort-by", "id").Expect(0)

		if compaction.Fired() != 1 || expiry.Fired() != 1 {
			t.Fatalf("%d compactions and %d expiries met the fault", compaction.Fired(), expiry.Fired())
		}
		l.audit()
	}
}

func TestACompactionThatLandsAfterAKillFindsItsFiles(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	l.loads(3)
	gate := rig.NewGate()
	l.CatalogProxy.Add(rig.Rule{Match: compactionCommits, Times: 1, Fault: gate.Hold})
	p := l.Start("maintain", "--table", "events")
	p.Until("the commit is held", func() bool { return gate.Held() == 1 })
	p.Stop()
	gate.Release()
	l.expectDataFiles(1)
	l.audit()
}

func TestAStuckCompactionHoldsUpNoCheckpoint(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	gate := rig.NewGate()
	l.CatalogProxy.Add(rig.Rule{Match: compactionCommits, Fault: gate.Hold})
	held := 0
	l.generate("checkpoints pass the held commit", func() bool {
		if gate.Held() == 0 {
			held = l.commits()
		}
		return l.commits() > held+10
	})
	gate.Release()
	l.Audit(keptTable, rig.Want{})
}

func TestFailingUpkeepDoesNotFailTheRun(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	refused := l.CatalogProxy.Add(rig.Rule{Match: expiryCommits, Fault: rig.Fail(403)})
	l.generate("expiry is refused twice", func() bool { return refused.Fired() >= 2 }, shortHistory...).Expect(0, "upkeep has failed")
	l.Audit(keptTable, rig.Want{})
}

func TestRowsUpsertedWhileCompactionIsPausedDoNotComeBack(t *testing.T) {
	onEachFormatVersion(t, func(t *testing.T, version ...string) {
		log := newUpsertLog(t, rig.Remote(t), version...)
		for first := int64(0); first < 60; first += 20 {
			log.load(log.putAll(first, first+20, "old")...)
		}
		gate := rig.NewGate()
		log.S3Proxy.Add(rig.Rule{Match: dataUploads, Times: 1, Fault: gate.Hold})
		p := log.Start("maintain", "--table", "t")
		p.Until("the new file is held", func() bool { return gate.Held() == 1 })
		log.load(append(log.putAll(15, 25, "new"), log.remove(59))...)
		gate.Release()

		if out := p.Wait().Expect(0).Stdout; !strings.Contains(out, "rewritten") {
			t.Fatalf("the compaction did not get through: %s", out)
		}
		log.audit()
		log.load(log.putAll(10, 30, "newer")...)
		log.audit()
	})
}

func TestExpiryBesideAPausedCompactionLeavesEveryRefWhole(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	l.loads(2, shortHistory...)
	l.SetBranch(keptTable, "fork", l.Table(keptTable).CurrentSnapshot().SnapshotID)
	l.loads(2)
	gate := rig.NewGate()
	l.S3Proxy.Add(rig.Rule{Match: dataUploads, Times: 1, Fault: gate.Hold})
	paused := l.Start("maintain", "--table", "events")
	paused.Until("the new file is held", func() bool { return gate.Held() == 1 })
	l.maintain().Expect(0)
	l.loads(2)
	l.maintain().Expect(0)
	gate.Release()
	paused.Wait().Expect(0)
	l.audit()
	l.Audit(keptTable, rig.Want{Branch: "fork", IDs: rig.IDs(0, 10)})
}

func TestARefThatIsSetDuringExpiryKeepsItsFiles(t *testing.T) {
	for _, ref := range []string{"moved", "new"} {
		l := newKeptLake(t, rig.Remote(t))
		l.loads(1, shortHistory...)
		first := l.Table(keptTable).CurrentSnapshot().SnapshotID
		l.loads(3)
		l.SetBranch(keptTable, "moved", l.Table(keptTable).CurrentSnapshot().SnapshotID)
		gate := rig.NewGate()
		l.CatalogProxy.Add(rig.Rule{Match: expiryCommits, Times: 1, Fault: gate.Hold})
		p := l.Start("maintain", "--table", "events")
		p.Until("the expiry is held", func() bool { return gate.Held() == 1 })
		l.SetBranch(keptTable, ref, first)
		gate.Release()
		p.Wait().Expect(0)
		l.audit()
		l.Audit(keptTable, rig.Want{Branch: ref, IDs: rig.IDs(0, 5)})
	}
}

func TestAManifestCutBetweenBlocksIsNotTakenForWhole(t *testing.T) {
	// Avro's header ends with the marker that ends each block.
	header := func(body []byte) int { return bytes.Index(body, body[len(body)-16:]) + 16 }
	for _, file := range []string{"-m0.avro", "/snap-"} {
		l := newKeptLake(t, rig.Remote(t))
		l.loads(4, shortHistory...)
		l.Change(keptTable, func(_ *table.Table, tx *table.Transaction) error {
			return tx.SetProperties(iceberg.Properties{table.WriteDeleteModeKey: table.WriteModeMergeOnRead})
		})
		l.Delete(keptTable, iceberg.EqualTo(iceberg.Reference("id"), int64(0)))
		var seen []string
		firstReads := func(x *rig.Exchange) bool {
			first := rig.Requests(http.MethodGet, file)(x) && !slices.Contains(seen, x.URL.Path)
			if first {
				seen = append(seen, x.URL.Path)
			}
			return first
		}
		cut := l.S3Proxy.Add(rig.Rule{Match: firstReads, Fault: rig.CutAt(header)})

		l.maintain().Expect(0)

		cut.Remove()
		if cut.Fired() < 4 {
			t.Fatalf("only %d reads were cut", cut.Fired())
		}
		l.expectDataFiles(1)
		l.Audit(keptTable, rig.Want{IDs: rig.IDs(1, l.rows)})
	}
}

func TestFilesUnderAnotherSchemeAreInUse(t *testing.T) {
	l := newKeptLake(t, rig.Remote(t))
	l.loads(1, "--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=0")
	l.Change(keptTable, func(tbl *table.Table, tx *table.Transaction) error {
		tasks, err := tbl.Scan().PlanFiles(t.Context())
		if err != nil {
			return err
		}
		path := tasks[0].File.FilePath()
		return tx.ReplaceDataFiles(t.Context(), []string{path}, []string{strings.Replace(path, "s3://", "s3a://", 1)}, nil)
	})
	if out := l.maintain().Expect(0).Stdout; !strings.Contains(out, "expired") {
		t.Fatalf("nothing expired: %s", out)
	}
	l.audit()
}
