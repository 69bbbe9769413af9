package rig

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
)

// What another engine does to a table, through iceberg-go alone.

// Create makes a table with columns as --schema takes them, and none of ingest's properties.
func (l *Lake) Create(name, columns string, options ...icecat.CreateTableOpt) *table.Table {
	l.t.Helper()
	schema, err := catalog.ParseSchema(columns)
	check(l.t, err)
	id := icecat.ToIdentifier(name)
	if err := l.engine().CreateNamespace(l.t.Context(), icecat.NamespaceFromIdent(id), nil); !errors.Is(err, icecat.ErrNamespaceAlreadyExists) {
		check(l.t, err)
	}
	tbl, err := l.engine().CreateTable(l.t.Context(), id, schema, options...)
	check(l.t, err)
	return tbl
}

// Drop drops a table, and leaves its files.
func (l *Lake) Drop(name string) {
	l.t.Helper()
	check(l.t, l.engine().DropTable(l.t.Context(), icecat.ToIdentifier(name)))
}

// Change commits a transaction, and makes it anew from the table's head after each conflict.
func (l *Lake) Change(name string, change func(*table.Table, *table.Transaction) error) (changed *table.Table) {
	l.t.Helper()
	Eventually(l.t, "a commit to "+name+" to win", func() bool {
		tbl := l.existing(name)
		tx := tbl.NewTransaction()
		err := change(tbl, tx)
		if err == nil {
			changed, err = tx.Commit(l.t.Context())
		}
		if errors.Is(err, table.ErrCommitFailed) {
			return false
		}
		check(l.t, err)
		return true
	})
	return changed
}

// Append adds the rows of JSON Lines.
func (l *Lake) Append(name, lines string) *table.Table {
	l.t.Helper()
	return l.Change(name, func(tbl *table.Table, tx *table.Transaction) error {
		schema, err := stream.ArrowSchema(tbl.Schema())
		if err != nil {
			return err
		}
		rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(lines), array.WithMultipleDocs())
		if err != nil {
			return err
		}
		defer rows.Release()
		reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{rows})
		if err != nil {
			return err
		}
		defer reader.Release()
		return tx.Append(l.t.Context(), reader, nil)
	})
}

// Delete removes the rows that match, as the table's write.delete.mode says.
func (l *Lake) Delete(name string, filter iceberg.BooleanExpression) *table.Table {
	l.t.Helper()
	return l.Change(name, func(_ *table.Table, tx *table.Transaction) error { return tx.Delete(l.t.Context(), filter, nil) })
}

// Compact rewrites the files of each partition, with their deletes applied.
func (l *Lake) Compact(name string) *table.Table {
	l.t.Helper()
	return l.Change(name, func(tbl *table.Table, tx *table.Transaction) error {
		tasks, err := tbl.Scan().PlanFiles(l.t.Context())
		if err != nil {
			return err
		}
		var groups []table.CompactionTaskGroup
		places := map[string]int{}
		for _, task := range tasks {
			key := fmt.Sprint(task.File.SpecID(), task.File.Partition())
			if _, found := places[key]; !found {
				places[key] = len(groups)
				groups = append(groups, table.CompactionTaskGroup{PartitionKey: key})
			}
			group := &groups[places[key]]
			group.Tasks, group.TotalSizeBytes = append(group.Tasks, task), group.TotalSizeBytes+task.Length
		}
		_, err = tx.RewriteDataFiles(l.t.Context(), groups, table.RewriteDataFilesOptions{})
		return err
	})
}

// Expire removes all but the newest snapshots, and the files that only they reached.
func (l *Lake) Expire(name string, keep int) *table.Table {
	l.t.Helper()
	time.Sleep(2 * time.Millisecond) // ages count in milliseconds
	return l.Change(name, func(_ *table.Table, tx *table.Transaction) error {
		return tx.ExpireSnapshots(table.WithRetainLast(keep), table.WithOlderThan(time.Millisecond))
	})
}

// Rollback points the main branch at an earlier snapshot.
func (l *Lake) Rollback(name string, snapshotID int64) *table.Table {
	l.t.Helper()
	return l.Change(name, func(_ *table.Table, tx *table.Transaction) error { return tx.RollbackToSnapshot(snapshotID) })
}

// SetBranch makes or moves a branch: a fork, or a fast-forward.
func (l *Lake) SetBranch(name, branch string, snapshotID int64) {
	l.t.Helper()
	update := table.NewSetSnapshotRefUpdate(branch, snapshotID, table.BranchRef, 0, 0, 0)
	_, _, err := l.engine().CommitTable(l.t.Context(), icecat.ToIdentifier(name), nil, []table.Update{update})
	check(l.t, err)
}
