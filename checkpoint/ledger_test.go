package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

type fixture struct {
	*testing.T
	cat *catalog.Catalog
	tbl *table.Table
}

func newFixture(t *testing.T, props map[string]string) fixture {
	cat := must.Get(catalog.Open(t.Context(), catalog.Config{Warehouse: t.TempDir()}))
	t.Cleanup(func() { _ = cat.Close() })
	definition := catalog.Definition{Schema: must.Get(catalog.ParseSchema("id long")), Properties: props}
	return fixture{t, cat, must.Get(cat.Create(t.Context(), catalog.Identifier("db", "t"), definition))}
}

func (f fixture) ledger(branch, name string) *Ledger {
	return NewLedger(NewBranch(f.cat, f.tbl, branch), name)
}

func (f fixture) file(rows int64) iceberg.DataFile {
	path := f.tbl.Location() + "/data/" + uuid.NewString() + ".parquet"
	return must.Get(iceberg.NewDataFileBuilder(f.tbl.Spec(), iceberg.EntryContentData, path, iceberg.ParquetFile, nil, nil, nil, rows, 100)).Build()
}

// advance commits one file for the offsets from..to of a split.
func (f fixture) advance(l *Ledger, split string, from, to int64) (*Head, error) {
	file := f.file(to - from)
	return l.Commit(f.Context(), Entry{
		Moves: []stream.Move{{Split: split, From: stream.Position{Offset: from}, To: stream.Position{Offset: to}}},
		Files: func(context.Context, *Head) (add, remove []iceberg.DataFile, err error) {
			return []iceberg.DataFile{file}, nil, nil
		},
	})
}

func (f fixture) positions(l *Ledger) (stream.Positions, error) {
	return l.Positions(f.Context(), must.Get(l.branch.Load(f.Context())))
}

// update changes the table as another engine would.
func (f fixture) update(updates ...table.Update) {
	must.Get(f.cat.Commit(f.Context(), must.Get(f.cat.Load(f.Context(), f.tbl.Identifier())), nil, updates))
}

func (f fixture) foreignAppend() *Head {
	return must.Get(NewBranch(f.cat, f.tbl, "main").Commit(f.Context(), func(context.Context, *Attempt) (*Change, error) {
		return &Change{Add: []iceberg.DataFile{f.file(1)}}, nil
	}))
}

func (f fixture) rollBack(to *Head) {
	f.update(table.NewSetSnapshotRefUpdate("main", to.Snapshot.SnapshotID, table.BranchRef, 0, 0, 0))
}

func (f fixture) expireAllButHead() {
	tbl := must.Get(f.cat.Load(f.Context(), f.tbl.Identifier()))
	var ids []int64
	for _, s := range tbl.Metadata().Snapshots() {
		if s.SnapshotID != tbl.CurrentSnapshot().SnapshotID {
			ids = append(ids, s.SnapshotID)
		}
	}
	f.update(table.NewRemoveSnapshotsUpdate(ids, false))
}

func (f fixture) reset(l *Ledger, reset Reset) {
	moves := must.Get(l.PlanReset(f.Context(), must.Get(l.branch.Load(f.Context())), reset))
	if err := l.Reset(f.Context(), reset, moves); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) wantOffset(l *Ledger, split string, want int64) {
	f.Helper()
	if positions, err := f.positions(l); err != nil || positions[split].Offset != want {
		f.Fatalf("%s is at %d (%v), want %d", split, positions[split].Offset, err, want)
	}
}

func (f fixture) wantStop(err error, words string) {
	f.Helper()
	var stop *stream.StopError
	if !errors.As(err, &stop) || !strings.Contains(stop.Cause, words) {
		f.Fatalf("got %v, want a stop that says %q", err, words)
	}
}

func TestAMoveFromAStalePositionIsDisplaced(t *testing.T) {
	f := newFixture(t, nil)
	a, b := f.ledger("main", "n"), f.ledger("main", "n")
	must.Get(f.advance(a, "p", 0, 10))
	if _, err := f.advance(b, "p", 0, 5); !errors.Is(err, stream.ErrDisplaced) {
		t.Fatalf("got %v, want a displacement", err)
	}
	must.Get(f.advance(b, "q", 0, 5))
	must.Get(f.advance(f.ledger("main", "other"), "p", 0, 3))
	f.wantOffset(a, "p", 10)
	f.wantOffset(a, "q", 5)
}

func TestRacingWritersCommitEachRangeOnce(t *testing.T) {
	f := newFixture(t, nil)
	const end = 40
	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			l := f.ledger("main", "n")
			for at := int64(0); at < end; at = must.Get(f.positions(l))["p"].Offset {
				if _, err := f.advance(l, "p", at, at+1); err != nil && !errors.Is(err, stream.ErrDisplaced) {
					t.Error(err)
					return
				}
			}
		})
	}
	racers.Wait()
	head := must.Get(f.ledger("main", "n").branch.Load(t.Context()))
	if files := must.Get(head.Files(t.Context())); len(files) != end || head.Totals().Rows != end {
		t.Fatalf("%d files and %d rows, want %d", len(files), head.Totals().Rows, end)
	}
}

func TestPositionsOutliveExpiry(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	must.Get(f.advance(l, "p", 0, 10))
	for range 2 {
		f.foreignAppend()
		f.expireAllButHead()
		f.wantOffset(l, "p", 10)
	}
	must.Get(f.advance(l, "p", 10, 11))
}

func TestARollbackStopsUntilItIsSettled(t *testing.T) {
	for name, after := range map[string]func(fixture){
		"alone":                     func(fixture) {},
		"with the rest expired":     fixture.expireAllButHead,
		"under an append of others": func(f fixture) { f.foreignAppend() },
	} {
		for _, skip := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/skip=", skip), func(t *testing.T) {
				f := newFixture(t, nil)
				l := f.ledger("main", "n")
				kept := must.Get(f.advance(l, "p", 0, 5))
				must.Get(f.advance(l, "p", 5, 10))
				f.rollBack(kept)
				after(f)
				_, err := f.advance(l, "p", 10, 11)
				f.wantStop(err, "rolled back")
				f.reset(l, Reset{Skip: skip})
				f.wantOffset(l, "p", map[bool]int64{false: 5, true: 10}[skip])
			})
		}
	}
}

func TestARollbackShowsThroughOneAppendAndExpiry(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	kept := must.Get(f.advance(l, "p", 0, 5))
	must.Get(f.advance(l, "p", 5, 10))
	f.rollBack(kept)
	f.foreignAppend()
	f.expireAllButHead()
	_, err := f.positions(l)
	f.wantStop(err, "rolled back")
	_, err = l.PlanReset(t.Context(), must.Get(l.branch.Load(t.Context())), Reset{})
	f.wantStop(err, "expired")
}

func TestAForkAndAFastForwardStopAndThenGoOnExactly(t *testing.T) {
	f := newFixture(t, nil)
	main, fork := f.ledger("main", "n"), f.ledger("audit", "n")
	must.Get(f.advance(main, "p", 0, 5))
	_, err := f.advance(fork, "p", 0, 5)
	f.wantStop(err, "forked")
	f.reset(fork, Reset{})
	f.rollBack(must.Get(f.advance(fork, "p", 5, 8)))
	_, err = f.positions(main)
	f.wantStop(err, "fast-forwarded")
	f.reset(main, Reset{})
	f.wantOffset(main, "p", 8)
}

func TestManyPositionsMoveToFilesAndBackAfterARollback(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	random := rand.New(rand.NewPCG(1, 2))
	model := stream.Positions{}
	var kept *Head
	var then stream.Positions
	for round := range 30 {
		var moves []stream.Move
		for _, n := range random.Perm(9000)[:500] {
			m := stream.Move{Split: fmt.Sprintf("/data/some/folder/part-%05d.jsonl", n)}
			if m.From = model[m.Split]; random.IntN(10) > 0 {
				m.To = stream.Position{Offset: m.From.Offset + 1, Fingerprint: "0123456789abcdef"}
			}
			moves = append(moves, m)
		}
		head := must.Get(l.Commit(t.Context(), Entry{Moves: moves}))
		model.Apply(moves)
		if size := len(head.Table.Properties()[l.key()]); size > inlineLimit+1000 {
			t.Fatalf("the property has %d bytes", size)
		}
		if !maps.Equal(must.Get(f.positions(f.ledger("main", "n"))), model) {
			t.Fatalf("round %d: the stored positions differ from the model", round)
		}
		if round == 20 {
			kept, then = head, maps.Clone(model)
		}
	}
	f.rollBack(kept)
	f.reset(l, Reset{})
	if !maps.Equal(must.Get(f.positions(f.ledger("main", "n"))), then) {
		t.Fatal("the reset did not restore the positions of the surviving snapshot")
	}
}

func TestANewerFormatIsRefusedWithNothingChanged(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	f.update(table.NewSetPropertiesUpdate(iceberg.Properties{l.key(): `{"version":2,"positions":[1]}`}))
	before := must.Get(l.branch.Load(t.Context()))
	_, err := f.advance(l, "p", 0, 1)
	f.wantStop(err, "Upgrade ingest")
	if must.Get(l.branch.Load(t.Context())).Table.MetadataLocation() != before.Table.MetadataLocation() {
		t.Fatal("the table was changed")
	}
}

func TestOldFilesAreNeverCommitted(t *testing.T) {
	f := newFixture(t, nil)
	if _, err := f.ledger("main", "n").Commit(t.Context(), Entry{Since: time.Now().Add(-MaxFileAge - time.Minute)}); !errors.Is(err, ErrTooOld) {
		t.Fatalf("got %v, want ErrTooOld", err)
	}
}

func TestManifestsStayFewAndKeepSequenceNumbersAndRowIDs(t *testing.T) {
	f := newFixture(t, map[string]string{"format-version": "3"})
	l := f.ledger("main", "n")
	sequences, firstRows := map[string]int64{}, map[string]int64{}
	for i := range int64(70) {
		head := must.Get(f.advance(l, "p", 2*i, 2*i+2))
		if n := len(must.Get(head.Manifests(t.Context()))); n > mergeFanIn+5 {
			t.Fatalf("%d manifests after %d commits", n, i+1)
		}
		fresh := must.Get(f.ledger("main", "n").branch.Load(t.Context()))
		for _, entry := range must.Get(fresh.Files(t.Context())) {
			path := entry.DataFile().FilePath()
			if _, seen := sequences[path]; !seen {
				sequences[path], firstRows[path] = i+1, *entry.DataFile().FirstRowID()
			}
			if entry.SequenceNum() != sequences[path] || *entry.DataFile().FirstRowID() != firstRows[path] {
				t.Fatalf("commit %d changed the sequence number or the row ids of %s", i, path)
			}
		}
	}
	if len(sequences) != 70 {
		t.Fatalf("saw %d files, want 70", len(sequences))
	}
}

func TestRemovingAFileThatIsGoneFails(t *testing.T) {
	f := newFixture(t, nil)
	file := must.Get(f.foreignAppend().Files(t.Context()))[0].DataFile()
	remove := func(context.Context, *Attempt) (*Change, error) {
		return &Change{Remove: []iceberg.DataFile{file}}, nil
	}
	branch := NewBranch(f.cat, f.tbl, "main")
	if head := must.Get(branch.Commit(t.Context(), remove)); head.Totals() != (Totals{}) || head.Snapshot.Summary.Operation != table.OpDelete {
		t.Fatalf("after the removal: %+v, %s", head.Totals(), head.Snapshot.Summary.Operation)
	}
	if _, err := branch.Commit(t.Context(), remove); !errors.Is(err, ErrNotLive) {
		t.Fatalf("got %v, want ErrNotLive", err)
	}
}

func TestACommitKeepsItsBranchsRetention(t *testing.T) {
	f := newFixture(t, nil)
	f.update(table.NewSetSnapshotRefUpdate("audit", f.foreignAppend().Snapshot.SnapshotID, table.BranchRef, 7000, 8000, 9))
	ref := must.Get(f.advance(f.ledger("audit", "n"), "p", 0, 1)).ref
	if orZero(ref.MaxRefAgeMs) != 7000 || orZero(ref.MaxSnapshotAgeMs) != 8000 || orZero(ref.MinSnapshotsToKeep) != 9 {
		t.Fatalf("the ref became %+v", ref)
	}
}

func TestAForkOfExpiredHistoryGoesOnFromMain(t *testing.T) {
	f := newFixture(t, nil)
	must.Get(f.advance(f.ledger("main", "n"), "p", 0, 5))
	f.foreignAppend()
	f.expireAllButHead()
	fork := f.ledger("audit", "n")
	_, err := f.advance(fork, "p", 0, 5)
	f.wantStop(err, "forked")
	f.reset(fork, Reset{})
	f.wantOffset(fork, "p", 5)
}

func TestAnOverwriteIsFencedByItsTurnAlone(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	overwrite := func(turn int64) error {
		_, err := l.Commit(t.Context(), Entry{Afresh: true, Moves: []stream.Move{
			{Split: stream.WindowSplit, To: stream.Position{Time: 1000}},
			{Split: stream.TurnSplit, From: stream.Position{Offset: turn}, To: stream.Position{Offset: turn + 1}},
		}})
		return err
	}
	if err := errors.Join(overwrite(0), overwrite(1)); err != nil {
		t.Fatal(err)
	}
	if err := overwrite(1); !errors.Is(err, stream.ErrDisplaced) {
		t.Fatalf("got %v, want a displacement", err)
	}
}

func TestSplitNamesKeepTheirBytes(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	names := []string{"/in/caf\xe9.csv", "/in/caf\xe8.csv", "/in/caf\uFFFD.csv", `"/in/caf\xe9.csv"`}
	for i, name := range names {
		must.Get(f.advance(l, name, 0, int64(i+1)))
	}
	for i, name := range names {
		f.wantOffset(l, name, int64(i+1))
	}
}

func TestFilesGetRowIDsWhenTheTableIsUpgradedMidRun(t *testing.T) {
	f := newFixture(t, nil)
	l := f.ledger("main", "n")
	must.Get(must.Get(f.advance(l, "p", 0, 5)).Files(t.Context()))
	f.update(table.NewUpgradeFormatVersionUpdate(3))
	for _, entry := range must.Get(must.Get(f.advance(l, "p", 5, 8)).Files(t.Context())) {
		if entry.DataFile().FirstRowID() == nil {
			t.Errorf("the file of %d rows has no row ids", entry.DataFile().Count())
		}
	}
}
