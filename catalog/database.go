package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	sqlcat "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/ingest-dev/ingest/internal/retry"
)

const (
	catalogName = "default"
	busyTimeout = 10 * time.Second
)

// A database maps the names of tables to their metadata files, in the layout of Iceberg's SQL catalogs.
// iceberg-go keeps the namespaces. Its loads and commits parse the whole metadata file each time,
// so the pointers to those files are read and swapped here.
type database struct {
	*sqlcat.Catalog
	db *sql.DB
}

func openDatabase(ctx context.Context, file string, readOnly bool) (*database, error) {
	options := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"}, "_txlock": {"immediate"}}
	props := iceberg.Properties{sqlcat.SchemaVersionKey: sqlcat.SchemaVersionV1}
	if readOnly { // not mode=ro, which leaves SQLite's side files behind
		options = url.Values{"_pragma": {"busy_timeout(10000)", "query_only(1)"}, "mode": {"rw"}}
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(file), RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	d := &database{db: db}
	if readOnly {
		return d, nil
	}
	// SQLite does not wait for the lock when several processes turn a new file to WAL at once.
	for start := time.Now(); ; {
		if d.Catalog, err = sqlcat.NewCatalog(catalogName, db, sqlcat.SQLite, props); err == nil {
			return d, nil
		}
		if !isBusy(err) || time.Since(start) > busyTimeout || retry.Sleep(ctx, 5*time.Millisecond) != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
}

func isBusy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}

// isBlank recognises a file that another process has made but not yet laid out.
func isBlank(err error) bool { return err != nil && strings.Contains(err.Error(), "no such table") }

const whereTable = " WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?"

func keyOf(id table.Identifier) []any {
	return []any{catalogName, Name(icecat.NamespaceFromIdent(id)), icecat.TableNameFromIdent(id)}
}

func (d *database) pointer(ctx context.Context, id table.Identifier) (location string, err error) {
	err = d.db.QueryRowContext(ctx, "SELECT metadata_location FROM iceberg_tables"+whereTable, keyOf(id)...).Scan(&location)
	if errors.Is(err, sql.ErrNoRows) || isBlank(err) {
		return "", ErrNoSuchTable
	}
	return location, err
}

// An entry is a table and its metadata file.
type entry struct {
	id       table.Identifier
	location string
}

func (d *database) entries(ctx context.Context) ([]entry, error) {
	rows, err := d.db.QueryContext(ctx,
		"SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE catalog_name = ?", catalogName)
	if isBlank(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []entry
	for rows.Next() {
		var namespace, name, location string
		if err := rows.Scan(&namespace, &name, &location); err != nil {
			return nil, err
		}
		all = append(all, entry{Identifier(namespace, name), location})
	}
	return all, rows.Err()
}

var errMoved = conflict(errors.New("another commit came first"))

// swap points a table from one metadata file to the next. An empty from makes the table.
func (d *database) swap(ctx context.Context, id table.Identifier, from, to string) error {
	statement := "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?" + whereTable + " AND metadata_location = ?"
	args, lost := append(append([]any{to, from}, keyOf(id)...), from), errMoved
	if from == "" {
		statement = "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)" +
			" VALUES (?, ?, ?, ?, 'TABLE') ON CONFLICT DO NOTHING"
		args, lost = append(keyOf(id), to), icecat.ErrTableAlreadyExists
	}
	result, err := d.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return lost
	}
	return err
}

func (d *database) rename(ctx context.Context, from, to table.Identifier) error {
	if _, err := d.LoadNamespaceProperties(ctx, icecat.NamespaceFromIdent(to)); err != nil {
		return err
	}
	result, err := d.db.ExecContext(ctx, "UPDATE OR IGNORE iceberg_tables SET catalog_name = ?, table_namespace = ?, table_name = ?"+whereTable,
		append(keyOf(to), keyOf(from)...)...)
	if err != nil {
		return err
	}
	if changed, err := result.RowsAffected(); err != nil || changed > 0 {
		return err
	}
	_, err = d.pointer(ctx, from)
	return cmp.Or(err, icecat.ErrTableAlreadyExists)
}
