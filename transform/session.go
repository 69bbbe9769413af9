package transform

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// A session is a database that knows the user's macros, the relation input and the query.
type session struct {
	db      *duck.DB
	input   *input
	query   *query
	output  *iceberg.Schema
	planner *runner
	// analyst sees standIn as input.
	analyst *duck.Conn

	mu sync.Mutex
	// closers run last to first.
	closers []func() error
}

// A query is the user's SELECT.
type query struct {
	text string
	// width counts its columns, and picks are those that make the result.
	width int
	picks []int
	// schema describes the picked columns.
	schema *iceberg.Schema
	// plan is not optimized: it shows what the query means.
	plan *operator
}

func openSession(ctx context.Context, opts Options) (*session, error) {
	// With one thread a query, rows reach it in order, and a sum of floats is the same every time.
	db, err := duck.Open(ctx, duck.Options{Memory: opts.Memory, Threads: 1})
	if err != nil {
		return nil, err
	}
	s := &session{db: db}
	s.onClose(db.Close)
	if err := s.bind(ctx, opts); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *session) onClose(closer func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

func (s *session) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.closers = nil
	return err
}

func (s *session) connect(ctx context.Context) (*duck.Conn, error) {
	conn, err := s.db.Connect(ctx)
	if err == nil {
		s.onClose(conn.Close)
	}
	return conn, err
}

// prepare plans a statement for as long as the session lasts.
func (s *session) prepare(conn *duck.Conn, text string, schema *iceberg.Schema) (*duck.Query, error) {
	q, err := conn.Select(text, schema)
	if err == nil {
		s.onClose(func() error { q.Close(); return nil })
	}
	return q, err
}

var macroStart = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*.*?\*/)*CREATE\s+(?:OR\s+REPLACE\s+)?(?:TEMP(?:ORARY)?\s+)?(?:MACRO|FUNCTION)\b`)

func (s *session) bind(ctx context.Context, opts Options) (err error) {
	opts.SQL = strings.TrimPrefix(opts.SQL, "\uFEFF")
	if s.input, err = newInput(opts.Input, metadataNamedIn(opts.SQL+" "+opts.EventTime, opts.Input)); err != nil {
		return err
	}
	if s.planner, err = s.newRunner(ctx); err != nil {
		return err
	}
	if s.analyst, err = s.connect(ctx); err != nil {
		return err
	}
	if _, err := s.analyst.CreateTable(ctx, standIn, s.input.schema); err != nil {
		return err
	}
	conn := s.planner.conn
	statements, err := conn.Statements(opts.SQL)
	if err != nil {
		return badSQL(err)
	}
	if len(statements) == 0 {
		return stream.Usagef("--sql is empty; give a query such as 'SELECT * FROM input'")
	}
	text := statements[len(statements)-1]
	for i, statement := range statements[:len(statements)-1] {
		start := macroStart.FindString(statement)
		if start == "" {
			return stream.Usagef("statement %d of --sql is not CREATE MACRO, and only macros may come before the one SELECT", i+1)
		}
		// A temporary macro would be unknown to the other connections.
		if _, err := conn.ExecContext(ctx, "CREATE OR REPLACE MACRO"+statement[len(start):]); err != nil {
			return badSQL(err)
		}
	}
	tree, err := parse(ctx, conn, text)
	if err != nil {
		return stream.Usagef("--sql must end in one SELECT over the relation input: %w", err)
	}
	if err := conn.Check(text); err != nil {
		return badSQL(err)
	}
	if text, err = loadLookups(ctx, conn, text); err != nil {
		return badSQL(err)
	}
	if err := s.hideUnneededMetadata(ctx, text); err != nil {
		return err
	}
	return s.describe(ctx, text, tree)
}

// hideUnneededMetadata keeps out of * those names that the query uses for something else, as it
// does in "SELECT *, id AS _key".
func (s *session) hideUnneededMetadata(ctx context.Context, text string) error {
	for _, name := range s.input.metadata {
		s.input.hidden = append(s.input.hidden, name)
		if err := defineInput(ctx, s.planner.conn, s.planner.scan, s.input); err != nil {
			return err
		}
		if s.planner.conn.Check(text) != nil {
			s.input.hidden = s.input.hidden[:len(s.input.hidden)-1]
		}
	}
	return defineInput(ctx, s.planner.conn, s.planner.scan, s.input)
}

func (s *session) describe(ctx context.Context, text string, tree *tree) error {
	conn := s.planner.conn
	schema, err := conn.Describe(text)
	if err != nil {
		return badSQL(err)
	}
	q := &query{text: text, width: schema.NumFields()}
	var fields []iceberg.NestedField
	for i, field := range schema.Fields() {
		if slices.ContainsFunc(fields, named(field.Name)) {
			if slices.Contains(s.input.metadata, field.Name) && !tree.hasAlias(field.Name) {
				continue // "SELECT *, _offset" has it twice.
			}
			return stream.Usagef("--sql gives two columns named %s; rename one with AS, or leave it out with * EXCLUDE (%[1]s)", field.Name)
		}
		fields, q.picks = append(fields, field), append(q.picks, i)
	}
	q.schema = iceberg.NewSchema(0, fields...)
	if q.plan, err = s.planOf(ctx, text, false); err != nil {
		return badSQL(err)
	}
	if len(q.plan.columnsRead()) == 0 {
		return stream.Usagef("--sql does not read the source; select FROM input")
	}
	optimized, err := s.planOf(ctx, text, true)
	if err != nil {
		return badSQL(err)
	}
	s.input.queried = optimized.columnsRead()
	s.input.read = slices.Clone(s.input.queried)
	s.query, s.output = q, q.schema
	return nil
}

func named(name string) func(iceberg.NestedField) bool {
	return func(field iceberg.NestedField) bool { return strings.EqualFold(field.Name, name) }
}

func badSQL(err error) error {
	if strings.Contains(err.Error(), `"window_start"`) || strings.Contains(err.Error(), `"window_end"`) {
		return stream.Usagef("--sql: %w\n--window runs the query for each window, and puts window_start and window_end before its columns; leave them out of the query", err)
	}
	if strings.Contains(err.Error(), "Table with name") {
		return stream.Usagef("--sql: %w\nthe source's rows are named input", err)
	}
	return stream.Usagef("--sql: %w", err)
}

// alias names a subquery of width columns result, and its columns c0, c1 and so on.
func alias(width int) string {
	names := make([]string, width)
	for i := range names {
		names[i] = fmt.Sprint("c", i)
	}
	return "result(" + strings.Join(names, ", ") + ")"
}

// picked lists the result's columns, as alias names them.
func (q *query) picked() string {
	names := make([]string, len(q.picks))
	for i, pick := range q.picks {
		names[i] = fmt.Sprint("c", pick)
	}
	return strings.Join(names, ", ")
}

// result is the SELECT of just the picked columns.
func (q *query) result() string {
	if len(q.picks) == q.width {
		return q.text
	}
	return "SELECT " + q.picked() + " FROM (\n" + q.text + "\n) " + alias(q.width)
}
