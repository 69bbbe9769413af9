// Package duck opens the embedded DuckDB and moves Arrow columns in and out of it.
package duck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/duckdb/duckdb-go/v2"
)

const scratchPrefix = "ingest-duckdb-"

// Options bound what a database may use. Zero leaves DuckDB's own default.
type Options struct {
	// Memory is in bytes. Past it, tables and operators spill to disk.
	Memory  int64
	Threads int
}

// A DB is a private in-memory database. It works in UTC and never fetches an extension.
type DB struct {
	*sql.DB
	spill       string
	removeSpill func() error

	mu sync.Mutex
	// owned are the connections behind table functions.
	owned []*Conn
}

// Open starts a database. Close removes all that it spilled.
func Open(ctx context.Context, opts Options) (*DB, error) {
	spill, removeSpill, err := makeScratch()
	if err != nil {
		return nil, fmt.Errorf("make a folder for DuckDB to spill to (set TMPDIR to a writable one): %w", err)
	}
	config := url.Values{
		"autoinstall_known_extensions": {"false"},
		"autoload_known_extensions":    {"false"},
		"allow_community_extensions":   {"false"},
		"temp_directory":               {spill},
	}
	if opts.Memory > 0 {
		config.Set("memory_limit", fmt.Sprintf("%dB", opts.Memory))
		// The limit does not count freed memory that the allocator keeps.
		config.Set("allocator_flush_threshold", fmt.Sprintf("%dB", opts.Memory/16))
		config.Set("allocator_bulk_deallocation_flush_threshold", fmt.Sprintf("%dB", opts.Memory/16))
	}
	if opts.Threads > 0 {
		config.Set("threads", strconv.Itoa(opts.Threads))
	}
	connector, err := duckdb.NewConnector("?"+config.Encode(), nil)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open DuckDB: %w", err), removeSpill())
	}
	db := &DB{DB: sql.OpenDB(connector), spill: spill, removeSpill: removeSpill}
	// The host's locale picks the calendar, as its zone picks the time zone.
	if _, err := db.ExecContext(ctx, "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'"); err != nil {
		return nil, errors.Join(fmt.Errorf("set DuckDB to UTC: %w", err), db.Close())
	}
	return db, nil
}

// Close frees the database.
func (db *DB) Close() error {
	var err error
	for _, conn := range db.owned {
		err = errors.Join(err, conn.Close())
	}
	return errors.Join(err, db.DB.Close(), db.removeSpill())
}

// Scratch is a folder for disposable files, which Close removes.
func (db *DB) Scratch() string { return db.spill }

// Ident quotes a name for SQL.
func Ident(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Literal quotes a string for SQL.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
