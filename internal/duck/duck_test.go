package duck

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/test/must"
)

func connect(t *testing.T) (*DB, *Conn) {
	db := must.Get(Open(t.Context(), Options{Threads: 1}))
	conn := must.Get(db.Connect(t.Context()))
	t.Cleanup(func() {
		if err := errors.Join(conn.Close(), db.Close()); err != nil {
			t.Error(err)
		}
	})
	return db, conn
}

func lines(ctx context.Context, q *Query) (out []string, err error) {
	defer q.Close()
	json := render.NewJSON(q.Arrow)
	err = q.Run(ctx, func(rows arrow.RecordBatch) error {
		for i := range int(rows.NumRows()) {
			out = append(out, string(json.Append(nil, rows, i)))
		}
		return nil
	})
	return out, err
}

func TestResultTypesMapToIcebergOrAreRefusedByName(t *testing.T) {
	_, conn := connect(t)
	for expression, want := range map[string]string{
		"1::TINYINT":                    "int 1",
		"4000000000::UINTEGER":          "long 4000000000",
		"sum(2)":                        "long 2",
		"18446744073709551615::UBIGINT": "decimal(20, 0) 18446744073709551615",
		"5::UHUGEINT":                   "decimal(38, 0) 5",
		"1.25":                          "decimal(3, 2) 1.25",
		"NULL":                          "string null",
		"'a'::ENUM('a', 'b')":           `string "a"`,
		"'{}'::JSON":                    `string "{}"`,
		"'2020-01-02'::TIMESTAMP_S":     `timestamp "2020-01-02T00:00:00`,
		"[1, 2]::SMALLINT[2]":           "list<int> [1,2]",
		"['00112233-4455-6677-8899-aabbccddeeff'::UUID]": `list<uuid> ["00112233-4455-6677-8899-aabbccddeeff"]`,
		"INTERVAL 1 DAY":           `column "x": a table cannot hold the type INTERVAL`,
		"{'a': [INTERVAL 1 DAY]}":  `column "x": a table cannot hold the type INTERVAL`,
		"(1, 2)":                   `column "x": a table cannot hold its type`,
		"1::VARIANT":               `column "x": a table cannot hold the type VARIANT`,
		"1::HUGEINT << 70":         "bad value",
		"['infinity'::DATE]":       "bad value",
		"'-infinity'::TIMESTAMPTZ": "bad value",
		"'24:00:00'::TIME":         "bad value",
	} {
		text := "SELECT " + expression + " AS x"
		var got string
		if schema, err := conn.Describe(text); err != nil {
			got = err.Error()
		} else if rows, err := lines(t.Context(), must.Get(conn.Select(text, schema))); BadValue(err) {
			got = "bad value"
		} else {
			got = schema.Field(0).Type.String() + " " + strings.TrimPrefix(must.Get(rows, err)[0], `{"x":`)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestShowTakesAnyStatement(t *testing.T) {
	_, conn := connect(t)
	for text, want := range map[string]string{
		"SELECT INTERVAL 1 DAY AS a, 1::HUGEINT << 70 AS a": `{"a":"1 day","a":1180591620717411303424}`,
		"DESCRIBE SELECT 1 AS a":                            `"column_type":"INTEGER"`,
		"EXPLAIN SELECT 1":                                  "physical_plan",
	} {
		if got := must.Get(lines(t.Context(), must.Get(conn.Show(text))))[0]; !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

const everyType = `SELECT i, i % 2 = 0 AS b, i::INT AS n, i::FLOAT AS f, (i / 4)::DECIMAL(9, 2) AS d, i::DECIMAL(30, 3) AS wide,
	DATE '1969-01-01' + i::INT AS day, TIME '01:00' + to_seconds(i) AS t, make_timestamp(i) AS ts, to_timestamp(i) AS tz,
	make_timestamp_ns(i) AS ns, '2020-01-01 00:00:00.123456789Z'::TIMESTAMPTZ_NS AS tzns,
	CASE WHEN i % 3 > 0 THEN repeat('é', i % 20) END AS s, encode(i::VARCHAR) AS bytes,
	CASE WHEN i % 5 > 0 THEN md5(i::VARCHAR)::UUID END AS u,
	CASE WHEN i % 7 > 0 THEN {'a': nullif(i % 4, 0), 'l': [{'x': i::VARCHAR}, NULL], 's': {'y': i % 3 = 0}} END AS nested,
	CASE WHEN i % 11 > 0 THEN MAP {'k': range(i % 3)} END AS m
	FROM range(5003) r(i)`

func TestEveryTypeSurvivesTablesAndScans(t *testing.T) {
	db, conn := connect(t)
	ctx := t.Context()
	schema := must.Get(conn.Describe(everyType))
	want := must.Get(lines(ctx, must.Get(conn.Select(everyType, schema))))
	source := must.Get(conn.Select(everyType, schema))
	defer source.Close()
	var parts []arrow.RecordBatch
	if err := source.Run(ctx, func(rows arrow.RecordBatch) error {
		// Slices at odd offsets, as bitmaps and nested columns must then be shifted.
		parts = append(parts, rows.NewSlice(0, 13), rows.NewSlice(13, rows.NumRows()))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	appender := must.Get(conn.CreateTable(ctx, "copied", schema))
	for _, part := range parts {
		if err := errors.Join(appender.Append(part), appender.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	must.Get(conn.ExecContext(ctx, "CREATE VIEW scanned AS "+must.Get(db.Function(ctx, schema, scanOf(parts)))))
	for _, from := range []string{"copied", "scanned"} {
		if got := must.Get(lines(ctx, must.Get(conn.Select("FROM "+from, schema)))); !slices.Equal(got, want) {
			t.Errorf("%s differs: %d rows of %d", from, len(got), len(want))
		}
		got := must.Get(lines(ctx, must.Get(conn.Show("SELECT count(*) AS n, (SELECT count(*) FROM "+from+") AS total FROM "+from+" a JOIN "+from+" b USING (u) WHERE a.i < 10"))))
		if got[0] != `{"n":8,"total":5003}` {
			t.Errorf("a self-join of %s gives %s", from, got)
		}
	}
}

func scanOf(parts []arrow.RecordBatch) Scan {
	return func(columns []int) (func() (arrow.RecordBatch, error), func()) {
		left := parts
		return func() (arrow.RecordBatch, error) {
			if len(left) == 0 {
				return nil, nil
			}
			rows := left[0]
			left = left[1:]
			var fields []arrow.Field
			var arrays []arrow.Array
			for _, i := range columns {
				fields, arrays = append(fields, rows.Schema().Field(i)), append(arrays, rows.Column(i))
			}
			return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, rows.NumRows()), nil
		}, nil
	}
}

func TestFixedColumnsComeBackFixed(t *testing.T) {
	_, conn := connect(t)
	q := must.Get(conn.Select("SELECT 'ab'::BLOB", iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "x", Type: iceberg.FixedTypeOf(2)})))
	defer q.Close()
	var got string
	err := q.Run(t.Context(), func(rows arrow.RecordBatch) error {
		got = string(rows.Column(0).(*array.FixedSizeBinary).Value(0))
		return nil
	})
	if err != nil || got != "ab" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailureLateInAResultIsReported(t *testing.T) {
	_, conn := connect(t)
	q := must.Get(conn.Show("SELECT CASE WHEN i < 3000000 THEN i ELSE error('late') END FROM range(3000001) r(i)"))
	defer q.Close()
	if err := q.Run(t.Context(), func(arrow.RecordBatch) error { return nil }); !BadValue(err) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingInterruptsAQuery(t *testing.T) {
	_, conn := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q := must.Get(conn.Show("FROM range(1000000000000)"))
	defer q.Close()
	if err := q.Run(ctx, func(arrow.RecordBatch) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStatementsEndOnlyAtRealSemicolons(t *testing.T) {
	_, conn := connect(t)
	got := must.Get(conn.Statements("CREATE MACRO m() AS ';' /* ; */;; SELECT 1 -- a; b\n + 2; -- the; end"))
	if want := []string{"CREATE MACRO m() AS ';' /* ; */", "SELECT 1 -- a; b\n + 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
