package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

func (s *session) list(ctx context.Context) (ids []table.Identifier, err error) {
	if s.listed == nil {
		s.listed, err = s.catalog.Tables(ctx)
	}
	return s.listed, err
}

// show turns SHOW TABLES and SHOW DATABASES into a SELECT of what the catalog has.
func (s *session) show(ctx context.Context, tree duck.Node) (text string, ok bool, err error) {
	from, _ := tree["from_table"].(duck.Node)
	if from["show_type"] != "SHOW_SPECIAL" && from["show_type"] != "SHOW_FROM" {
		return "", false, nil
	}
	ids, err := s.list(ctx)
	var rows []string
	for _, id := range ids {
		last := len(id) - 1
		rows = append(rows, fmt.Sprintf("{database: %s, name: %s}", duck.Literal(strings.Join(id[:last], ".")), duck.Literal(id[last])))
	}
	text = "FROM (" + selectRows(rows, "database VARCHAR, name VARCHAR") + ")"
	switch path := pathOf(from); {
	case from["show_type"] == "SHOW_FROM":
		text += " WHERE lower(database) = lower(" + duck.Literal(strings.Join(path[:len(path)-1], ".")) + ")"
	case path[0] == `"databases"` || path[0] == `"schemas"`:
		text = "SELECT DISTINCT database " + text
	}
	return text + " ORDER BY ALL", true, err
}

// selectRows spells struct literals as a SELECT with the given columns.
func selectRows(rows []string, columns string) string {
	return "SELECT unnest(r) FROM unnest([" + strings.Join(rows, ", ") + "]::STRUCT(" + columns + ")[]) AS t(r)"
}

const snapshotColumns = `asked VARCHAR, committed_at TIMESTAMPTZ, snapshot_id BIGINT, parent_id BIGINT, operation VARCHAR,
	refs VARCHAR[], summary MAP(VARCHAR, VARCHAR)`

// defineSnapshots provides snapshots('TABLE') for the tables that the query asks it about.
func (s *session) defineSnapshots(ctx context.Context, tree duck.Node) error {
	asked := map[string]bool{}
	duck.Visit(tree, func(node duck.Node) {
		if call, _ := node["function"].(duck.Node); node["type"] == "TABLE_FUNCTION" && isCall(call, "snapshots") {
			name := ""
			if arguments := argumentsOf(call); len(arguments) == 1 {
				name, _ = literal(arguments[0], "STRING")
			}
			asked[name] = true
		}
	})
	if len(asked) == 0 {
		return nil
	}
	var rows []string
	for name := range asked {
		if name == "" {
			return stream.Usagef("snapshots takes a table's name in single quotes, as in snapshots('lor.character_sightings')")
		}
		tbl, err := s.load(ctx, strings.Split(name, "."))
		if err != nil {
			return err
		}
		if tbl == nil {
			return s.noTable(name)
		}
		rows = append(rows, snapshotRows(name, tbl.Metadata())...)
	}
	_, err := s.conn.ExecContext(ctx, "CREATE TEMP MACRO snapshots(name) AS TABLE SELECT * EXCLUDE (asked) FROM ("+
		selectRows(rows, snapshotColumns)+") WHERE asked = name ORDER BY committed_at")
	return err
}

func snapshotRows(asked string, meta table.Metadata) (rows []string) {
	refs := map[int64][]string{}
	for name, ref := range meta.Refs() {
		refs[ref.SnapshotID] = append(refs[ref.SnapshotID], duck.Literal(name))
	}
	for _, snapshot := range meta.Snapshots() {
		parent, operation := "NULL", "NULL"
		if snapshot.ParentSnapshotID != nil {
			parent = fmt.Sprint(*snapshot.ParentSnapshotID)
		}
		var summary []string
		if snapshot.Summary != nil {
			operation = duck.Literal(string(snapshot.Summary.Operation))
			for _, key := range slices.Sorted(maps.Keys(snapshot.Summary.Properties)) {
				summary = append(summary, duck.Literal(key)+": "+duck.Literal(snapshot.Summary.Properties[key]))
			}
		}
		slices.Sort(refs[snapshot.SnapshotID])
		rows = append(rows, fmt.Sprintf("{asked: %s, committed_at: epoch_ms(%d), snapshot_id: %d, parent_id: %s, operation: %s, refs: [%s], summary: MAP {%s}}",
			duck.Literal(asked), snapshot.TimestampMs, snapshot.SnapshotID, parent, operation,
			strings.Join(refs[snapshot.SnapshotID], ", "), strings.Join(summary, ", ")))
	}
	return rows
}

func (s *session) noTable(name string) error {
	return stream.Usagef("there is no table %s in %s; 'SHOW TABLES' lists them. A name without a database is looked up in --database, which is %s",
		name, s.catalog, s.Database)
}

func nameOf(tbl *table.Table) string { return catalog.Name(tbl.Identifier()) }
