package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/stream"
)

// A relation is one version of a table, and what the query needs of it.
type relation struct {
	table *table.Table
	// snapshot is nil if the table is empty.
	snapshot *table.Snapshot
	schema   *iceberg.Schema
	// path names the view as the query does, and uses are all the places that read it.
	path []string
	uses []use

	files []scan.File
	// total counts the snapshot's data files.
	total int64
}

func (r *relation) String() string {
	if r.snapshot == nil {
		return nameOf(r.table) + ", empty"
	}
	return fmt.Sprintf("%s, snapshot %d of %s", nameOf(r.table), r.snapshot.SnapshotID, moment(r.snapshot.TimestampMs))
}

func moment(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }

// findTables loads the tables that the query names. A name that the catalog lacks is left to
// DuckDB, since it may be a file's or a WITH clause's.
func (s *session) findTables(ctx context.Context, tree duck.Node, alone bool) error {
	uses, complete := usesIn(tree)
	if !alone || !complete {
		// Without a tree that shows all, any table whose name is in the text may be read whole.
		ids, err := s.list(ctx)
		if err != nil {
			return err
		}
		uses = nil
		for _, id := range ids {
			if mentions(s.SQL, id[len(id)-1]) {
				uses = append(uses, use{path: id, rows: allRows})
			}
		}
	}
	for _, u := range uses {
		path := s.qualify(u.path)
		i := slices.IndexFunc(s.tables, func(r *relation) bool { return slices.EqualFunc(r.path, path, strings.EqualFold) })
		if i >= 0 {
			s.tables[i].uses = append(s.tables[i].uses, u)
			continue
		}
		tbl, err := s.load(ctx, path)
		if err != nil {
			return err
		}
		if tbl != nil {
			s.tables = append(s.tables, &relation{table: tbl, path: path, uses: []use{u}})
		}
	}
	slices.SortFunc(s.tables, func(a, b *relation) int { return slices.Compare(a.path, b.path) })
	return s.chooseVersions()
}

func (s *session) qualify(path []string) []string {
	if len(path) == 1 {
		return catalog.Identifier(s.Database, path[0])
	}
	return path
}

// load finds a table without regard to case, as SQL does. It gives nil if there is none.
func (s *session) load(ctx context.Context, path []string) (*table.Table, error) {
	path = s.qualify(path)
	last := len(path) - 1
	if strings.ContainsAny(path[last], "/*") {
		return nil, nil // It is a file.
	}
	id := catalog.Identifier(strings.Join(path[:last], "."), path[last])
	tbl, err := s.catalog.Load(ctx, id)
	if !errors.Is(err, catalog.ErrNoSuchTable) {
		return tbl, err
	}
	// Whoever may not list the catalog can still give exact names.
	ids, _ := s.list(ctx)
	if i := slices.IndexFunc(ids, func(other table.Identifier) bool { return slices.EqualFunc(id, other, strings.EqualFold) }); i >= 0 {
		return s.catalog.Load(ctx, ids[i])
	}
	return nil, nil
}

// chooseVersions applies a branch or a snapshot to the tables that have it, so that those can be
// joined to others.
func (s *session) chooseVersions() error {
	found := false
	var names []string
	for _, r := range s.tables {
		meta := r.table.Metadata()
		r.snapshot, r.schema = meta.CurrentSnapshot(), meta.CurrentSchema()
		names = append(names, nameOf(r.table))
		past, onMain := false, true
		for name, ref := range meta.Refs() {
			if name == s.Branch && name != table.MainBranch {
				r.snapshot, past, onMain, found = meta.SnapshotByID(ref.SnapshotID), ref.SnapshotRefType == table.TagRef, false, true
			}
		}
		if s.Snapshot != nil && meta.SnapshotByID(*s.Snapshot) != nil {
			r.snapshot, past, found = meta.SnapshotByID(*s.Snapshot), true, true
		}
		if !s.AsOf.IsZero() {
			if r.snapshot, past = r.asOf(s.AsOf.UnixMilli(), onMain), true; r.snapshot == nil {
				return stream.Usagef("%s has no snapshot as of %s, or it has expired; \"FROM snapshots('%[1]s')\" lists those that it has",
					nameOf(r.table), moment(s.AsOf.UnixMilli()))
			}
		}
		// The past is read with the columns that it had.
		for _, schema := range meta.Schemas() {
			if past && r.snapshot.SchemaID != nil && *r.snapshot.SchemaID == schema.ID {
				r.schema = schema
			}
		}
	}
	switch {
	case found || len(names) == 0:
	case s.Snapshot != nil:
		return stream.Usagef("there is no snapshot %d in %s; \"FROM snapshots('%s')\" lists them", *s.Snapshot, strings.Join(names, " or "), names[0])
	case s.Branch != table.MainBranch:
		return stream.Usagef("there is no branch or tag %s in %s; \"FROM snapshots('%s')\" lists them under refs", s.Branch, strings.Join(names, " or "), names[0])
	}
	return nil
}

// asOf finds the snapshot that was the head at a time. Only main has a log, which knows of rollbacks.
func (r *relation) asOf(ms int64, onMain bool) (head *table.Snapshot) {
	meta := r.table.Metadata()
	if onMain {
		for entry := range meta.SnapshotLogs() {
			if entry.TimestampMs <= ms {
				head = meta.SnapshotByID(entry.SnapshotID)
			}
		}
		return head
	}
	for _, snapshot := range table.AncestorsOf(r.snapshot.SnapshotID, meta.SnapshotByID) {
		if snapshot.TimestampMs <= ms {
			return &snapshot
		}
	}
	return nil
}

// defineViews gives each table a view of the files that may hold the query's rows.
func (s *session) defineViews(ctx context.Context) error {
	trial, err := s.db.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = trial.Close() }()
	readers := make([]string, len(s.tables))
	for i, r := range s.tables {
		if readers[i], err = s.db.Function(ctx, r.schema, r.scan(ctx)); err != nil {
			return fmt.Errorf("read %s: %w", nameOf(r.table), err)
		}
	}
	// In one transaction, now() is the same where files are chosen and where rows are.
	home := strings.Split(s.Database, ".")
	if _, err := s.conn.ExecContext(ctx, "BEGIN; "+createSchema(home)+"SET search_path = "+duck.Literal(dotted(home))); err != nil {
		return err
	}
	for i, r := range s.tables {
		if err := r.plan(ctx, filterOf(ctx, r, trial, s.conn)); err != nil {
			return fmt.Errorf("read %s: %w", nameOf(r.table), err)
		}
		view := "CREATE VIEW " + dotted(r.path) + " AS " + r.selectFiles(readers[i])
		if _, err := s.conn.ExecContext(ctx, createSchema(r.path[:len(r.path)-1])+view); err != nil {
			return fmt.Errorf("read %s: %w", nameOf(r.table), err)
		}
	}
	return nil
}

func dotted(path []string) string {
	quoted := make([]string, len(path))
	for i, name := range path {
		quoted[i] = duck.Ident(name)
	}
	return strings.Join(quoted, ".")
}

func createSchema(path []string) (statements string) {
	for i := range path {
		statements += "CREATE SCHEMA IF NOT EXISTS " + dotted(path[:i+1]) + "; "
	}
	return statements
}
