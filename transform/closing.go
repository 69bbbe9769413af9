package transform

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/stream"
)

// A grid numbers windows: window n begins n slides after the epoch. Times are Unix microseconds.
type grid struct{ size, slide int64 }

// last is the last window that holds a time.
func (g grid) last(t int64) int64 {
	n := t / g.slide
	if t%g.slide < 0 {
		n--
	}
	return n
}

// first is the first window that holds a time, and so the first that it leaves open as a watermark.
func (g grid) first(t int64) int64 { return g.last(t-g.size) + 1 }

func (g grid) end(window int64) int64 { return window*g.slide + g.size }

// bounds selects the start and the end of the window that an SQL expression numbers.
func (g grid) bounds(window string) string {
	return fmt.Sprintf("make_timestamptz(%s * %d::BIGINT), make_timestamptz(%[1]s * %[2]d::BIGINT + %d)", window, g.slide, g.size)
}

// fewWindows is how many windows of a query that failed are run one by one, rather than halved again.
const fewWindows = 16

// A backlog is closed in several queries, whose hash tables and sorts then stay small. There are
// never many, since each reads all held rows if those are in no order.
const (
	rowsPerQuery = 128 << 10
	maxQueries   = 64
)

// A closer runs the query over closed windows.
type closer struct {
	*held
	grid
	// text is the query with all keys of its ORDER BY among its width columns, as order lists them.
	text  string
	width int
	order []string
	// together says that many windows can run as one query, and anyOrder that their rows need no sort.
	together, anyOrder bool
}

func newCloser(ctx context.Context, h *held, g grid) (*closer, error) {
	q := h.query
	var fields []iceberg.NestedField
	for i, name := range []string{"window_start", "window_end"} {
		if slices.ContainsFunc(q.schema.Fields(), named(name)) {
			return nil, stream.Usagef("--window adds the column %s, which --sql gives too; rename it with AS, or leave it out with * EXCLUDE (%[1]s)", name)
		}
		fields = append(fields, iceberg.NestedField{ID: q.schema.HighestFieldID() + 1 + i, Name: name, Type: iceberg.TimestampTzType{}})
	}
	output, err := iceberg.AssignFreshSchemaIDs(iceberg.NewSchema(0, append(fields, q.schema.Fields()...)...), nil)
	if err != nil {
		return nil, err
	}
	h.output = output
	c := &closer{held: h, grid: g, text: q.text, width: q.width, anyOrder: q.plan.onlyTotals()}
	if !q.plan.leansOnArrival() {
		joined := *c
		if err = joined.exposeOrder(ctx); err == nil {
			err = joined.breakTies(ctx)
		}
		if err == nil {
			err = h.conn.Check(joined.many(0, 0))
		}
		if joined.together = err == nil; joined.together {
			return &joined, nil
		}
		slog.Debug("windows will run one by one", "because", err)
	}
	return c, nil
}

func (c *closer) exposeOrder(ctx context.Context) error {
	conn := c.planner.conn
	tree, err := parse(ctx, conn, c.text)
	if err != nil {
		return err
	}
	if tree.modifier("ORDER_MODIFIER") == nil {
		if c.query.plan.endsSorted() {
			return errors.New("the result's order comes from an inner ORDER BY")
		}
		return nil
	}
	if tree, err = editable(ctx, conn, c.text); err != nil {
		return err
	}
	schema, err := conn.Describe(c.text)
	if err != nil {
		return err
	}
	var names []string
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	if c.order, c.width, err = tree.exposeOrder(names); err != nil {
		return err
	}
	c.text, err = conn.Unparse(ctx, tree.top)
	return err
}

// spread selects, for each held row and each of its windows from first to last, the window's
// number and the given columns.
func (c *closer) spread(first, last int64, columns string) string {
	window := fmt.Sprintf("unnest(range(greatest(__first, %d), least(__last, %d) + 1))", first, last)
	if c.size == c.slide {
		window = "__last"
	}
	return fmt.Sprintf("SELECT %s AS __window%s FROM held WHERE __last >= %d AND __first <= %d AND __first <= __last", window, columns, first, last)
}

// numbers selects the windows from first to last that have rows.
func (c *closer) numbers(first, last int64) string {
	return fmt.Sprintf("SELECT DISTINCT unnest(range(greatest(__first, %d), least(__last, %d) + 1)) AS __number FROM "+
		"(SELECT DISTINCT __first, __last FROM held WHERE __last >= %[1]d AND __first <= %[2]d)", first, last)
}

// many is the query for the windows from first to last: each is joined to the query, in which
// input is that window's rows. DuckDB turns this into one grouped query.
// The numbers pass through one list so that DuckDB takes them for few, and streams the rows.
func (c *closer) many(first, last int64) string {
	order, arrival := c.order, ""
	if c.query.plan.across() == "" {
		order, arrival = []string{"__arrival"}, ", row_number() OVER () AS __arrival"
	}
	rows := c.spread(first, last, ", "+c.columns())
	if !c.anyOrder {
		rows += c.inOrder()
	}
	rows = "SELECT * EXCLUDE (__window) FROM (" + rows + ") WHERE __window = __windows.__number"
	return fmt.Sprintf("SELECT %s, %s FROM (SELECT *%s FROM (SELECT unnest(list(__number)) AS __number FROM (%s)) __windows, LATERAL (%s) %s) ORDER BY %s",
		c.bounds("__number"), c.query.picked(), arrival, c.numbers(first, last),
		withInput(rows, c.text), alias(c.width), strings.Join(append([]string{"__number"}, order...), ", "))
}

// closeAll emits the results of the windows from first to last.
func (c *closer) closeAll(ctx context.Context, first, last int64, emit stream.Emit) error {
	if err := c.flush(); err != nil {
		return err
	}
	share := int64(rowsPerQuery)
	if c.anyOrder { // Totals need room for their groups alone.
		share *= 4
	}
	queries := min(1+c.rows*(c.size/c.slide)/share, maxQueries)
	for step := (last-first)/queries + 1; first <= last; first += step {
		if err := c.closeSome(ctx, first, min(first+step-1, last), emit); err != nil {
			return err
		}
	}
	return nil
}

func (c *closer) closeSome(ctx context.Context, first, last int64, emit stream.Emit) error {
	if c.together {
		if failed, err := c.deliver(ctx, c.many(first, last), emit); failed == nil {
			return err
		}
	}
	var windows []int64
	q, err := c.conn.Show(c.numbers(first, last) + " ORDER BY 1")
	if err != nil {
		return failure(err)
	}
	defer q.Close()
	if err := q.Run(ctx, func(rows arrow.RecordBatch) error {
		windows = append(windows, rows.Column(0).(*array.Int64).Int64Values()...)
		return nil
	}); err != nil {
		return failure(err)
	}
	return c.closeApart(ctx, windows, emit)
}

// closeApart takes windows that cannot all run as one query: a row in them fails it, or memory.
func (c *closer) closeApart(ctx context.Context, windows []int64, emit stream.Emit) error {
	if !c.together || len(windows) <= fewWindows {
		for _, window := range windows {
			if err := c.closeOne(ctx, window, emit); err != nil {
				return err
			}
		}
		return nil
	}
	for part := range slices.Chunk(windows, max(len(windows)/fewWindows, fewWindows)) {
		failed, err := c.deliver(ctx, c.many(part[0], part[len(part)-1]), emit)
		if failed != nil {
			err = c.closeApart(ctx, part, emit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *closer) closeOne(ctx context.Context, window int64, emit stream.Emit) error {
	text := fmt.Sprintf("SELECT %s, %s FROM (\n%s\n) %s", c.bounds(fmt.Sprintf("(%d)", window)), c.query.picked(), c.text, alias(c.width))
	failed, err := c.culprits.deliverDespite(ctx, window, text, emit)
	switch {
	case duck.BadValue(failed):
		slog.Warn("a window has no result, since --sql fails on it and no single row is to blame", "window_end", stamp(c.end(window)), "error", reasonFor(failed))
		return c.culprits.rejectRest(ctx, window, reasonFor(failed)+" (in the window that ends at "+stamp(c.end(window))+")", emit)
	case failed != nil:
		return failure(failed)
	}
	return err
}

func stamp(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }
