// Package query runs DuckDB's SQL over a catalog's tables. It changes no table.
package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// Config describes a query. Its fields are the flags of `ingest query`.
type Config struct {
	SQL     string
	Catalog catalog.Config
	// Database holds the tables that the query gives bare names.
	Database string
	// Branch, which may be a tag, Snapshot and AsOf choose the version to read.
	Branch   string
	Snapshot *int64
	AsOf     time.Time
	Memory   int64
}

// A session is one query, with the views that it needs.
type session struct {
	Config
	catalog *catalog.Catalog
	db      *duck.DB
	conn    *duck.Conn
	// listed caches the catalog's tables.
	listed []table.Identifier
	tables []*relation
	// text is the statement whose result is shown.
	text string
}

// Run prints the query's result in one of render's formats.
func Run(ctx context.Context, config Config, format string, out io.Writer) error {
	return with(ctx, config, func(s *session, q *duck.Query) error {
		printer := render.NewPrinter(out, format, q.Arrow)
		if err := q.Run(ctx, printer.Print); err != nil {
			if changedView.MatchString(err.Error()) {
				return s.mistake(err)
			}
			return withAdvice(err)
		}
		return printer.Close()
	})
}

// Explain describes what Run would read, and DuckDB's plans.
func Explain(ctx context.Context, config Config) (string, error) {
	var text strings.Builder
	err := with(ctx, config, func(s *session, q *duck.Query) error {
		for _, r := range s.tables {
			render.Section(&text, "Table: "+r.String(), catalog.FormatColumns(r.schema))
			render.Section(&text, "Files: "+nameOf(r.table), r.describeFiles())
		}
		render.Section(&text, "Result", catalog.FormatColumns(q.Schema))
		plans, err := s.conn.Plans(ctx, s.text)
		for _, plan := range plans {
			render.Section(&text, "Query plan: "+plan.Name, plan.Text)
		}
		return err
	})
	return strings.TrimSuffix(text.String(), "\n"), err
}

func with(ctx context.Context, config Config, use func(*session, *duck.Query) error) (err error) {
	s := &session{Config: config}
	s.Catalog.ReadOnly = true
	if s.catalog, err = catalog.Open(ctx, s.Catalog); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.catalog.Close()) }()
	// The rest is for the files that are read ahead.
	if s.db, err = duck.Open(ctx, duck.Options{Memory: config.Memory * 3 / 4}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.db.Close()) }()
	if s.conn, err = s.db.Connect(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.conn.Close()) }()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	q, err := s.conn.Show(s.text)
	if err != nil {
		return s.mistake(err)
	}
	defer q.Close()
	return use(s, q)
}

// prepare makes the views, and runs the statements that come before the last.
func (s *session) prepare(ctx context.Context) error {
	statements, err := s.statements(ctx)
	if err != nil {
		return stream.Usagef("%w", err)
	}
	if len(statements) == 0 {
		return stream.Usagef("the query is empty; try 'SHOW TABLES'")
	}
	last := len(statements) - 1
	s.text = statements[last]
	tree, err := s.conn.Parse(ctx, s.text)
	if err != nil && !errors.Is(err, duck.ErrNotSelect) {
		return err
	}
	if listing, ok, err := s.show(ctx, tree); ok {
		s.text = listing
		return err
	}
	if err := s.findTables(ctx, tree, last == 0); err != nil {
		return err
	}
	if err := s.defineSnapshots(ctx, tree); err != nil {
		return err
	}
	if err := s.defineViews(ctx); err != nil {
		return err
	}
	for _, statement := range statements[:last] {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return s.mistake(err)
		}
	}
	if tree == nil && pivots.MatchString(s.text) {
		// A PIVOT that finds its own columns is several statements to DuckDB, and cannot be prepared.
		if _, err := s.conn.ExecContext(ctx, "CREATE TEMP TABLE pivoted AS FROM (\n"+s.text+"\n)"); err != nil {
			return s.mistake(err)
		}
		s.text = "FROM temp.pivoted"
	}
	return nil
}

var pivots = regexp.MustCompile(`(?is)^(PIVOT|(SELECT|FROM|WITH)\b.*\bPIVOT)\b`)

// statements cuts up the SQL. It quotes the name of the default database, which is a keyword.
func (s *session) statements(ctx context.Context) ([]string, error) {
	text := s.SQL
	for {
		statements, err := s.conn.Statements(text)
		if err == nil {
			return statements, nil
		}
		var at int
		position := "SELECT (json_serialize_sql(" + duck.Literal(text) + ")->>'position')::INTEGER"
		if s.conn.QueryRowContext(ctx, position).Scan(&at) != nil {
			return nil, err
		}
		rest := text[min(at, len(text)):]
		if !defaultDatabase.MatchString(rest) {
			return nil, err
		}
		text = text[:at] + `"default"` + rest[len("default"):]
	}
}

var (
	defaultDatabase = regexp.MustCompile(`(?i)^default(\.|\s*;?\s*$)`)
	missingTable    = regexp.MustCompile(`^Catalog Error: Table with name "?(.+?)"? does not exist`)
	// DuckDB knows the catalog's tables as views, and refuses a change to one in those terms.
	changedView = regexp.MustCompile(`^(Binder|Catalog) Error: (Can only (delete from|update) base table|Can only modify view|.* is not an? table|Existing object .* is of type View)`)
)

// mistake reports DuckDB's refusal of a statement.
func (s *session) mistake(err error) error {
	if name := missingTable.FindStringSubmatch(err.Error()); name != nil {
		return s.noTable(name[1])
	}
	if changedView.MatchString(err.Error()) {
		return stream.Usagef("a query only reads the catalog's tables; to change rows, load with --upsert-key or --overwrite, or use another engine")
	}
	return stream.Usagef("%w", err)
}

func withAdvice(err error) error {
	if !duck.OutOfMemory(err) {
		return err
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("%s; raise --memory", first)
}
