package query

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
	"github.com/ingest-dev/ingest/internal/scan"
	"github.com/ingest-dev/ingest/storage"
)

// batchesAhead is how far the reader of each open file may run ahead of the query.
const batchesAhead = 2

// selectFiles is the table's view. DuckDB's own Parquet reader is the faster, and skips row groups,
// so it gets the files unless it could misread any. Otherwise they are read by scan.
func (r *relation) selectFiles(byScan string) string {
	if len(r.files) == 0 || !r.matchesByName() || slices.ContainsFunc(r.files, needsScan) {
		return byScan
	}
	var paths, columns []string
	for _, f := range r.files {
		paths = append(paths, duck.Literal(storage.LocalPath(f.FilePath())))
	}
	for _, field := range r.schema.Fields() {
		name, _ := duck.TypeName(field.Type) // byScan has them all.
		columns = append(columns, fmt.Sprintf("%d: {name: %s, type: %s, default_value: NULL}", field.ID, duck.Literal(field.Name), duck.Literal(name)))
	}
	// Without can_have_nan, DuckDB would skip row groups by bounds that leave out NaN.
	return fmt.Sprintf("SELECT * FROM read_parquet([%s], hive_partitioning = false, can_have_nan = true, schema = MAP {%s})",
		strings.Join(paths, ", "), strings.Join(columns, ", "))
}

func needsScan(f scan.File) bool {
	path := storage.LocalPath(f.FilePath())
	return len(f.Deletes) > 0 || f.FileFormat() != iceberg.ParquetFile || strings.Contains(path, "://") || strings.ContainsAny(path, `*?[\`)
}

// plainName is a name that no writer respells in Parquet.
var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// matchesByName reports whether DuckDB finds the right columns. It matches the top level by field
// id, but the fields of structs by name, and knows no name mapping and no defaults.
func (r *relation) matchesByName() bool {
	meta := r.table.Metadata()
	schemas := meta.Schemas()
	whole := !slices.ContainsFunc(schemas, func(s *iceberg.Schema) bool { return s.ID >= len(schemas) })
	for _, field := range r.schema.Fields() {
		if field.InitialDefault != nil {
			return false
		}
		if _, nested := field.Type.(iceberg.NestedType); !nested {
			continue
		}
		if !whole || !plainNames(field.Type) || slices.ContainsFunc(schemas, func(s *iceberg.Schema) bool {
			other, ok := s.FindFieldByID(field.ID)
			return ok && !sameFields(field.Type, other.Type)
		}) {
			return false
		}
	}
	return meta.NameMapping() == nil
}

func fieldsOf(t iceberg.Type) []iceberg.NestedField {
	if nested, ok := t.(iceberg.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

func plainNames(t iceberg.Type) bool {
	return !slices.ContainsFunc(fieldsOf(t), func(f iceberg.NestedField) bool {
		return !plainName.MatchString(f.Name) || f.InitialDefault != nil || !plainNames(f.Type)
	})
}

func sameFields(a, b iceberg.Type) bool {
	return slices.EqualFunc(fieldsOf(a), fieldsOf(b), func(x, y iceberg.NestedField) bool {
		return x.ID == y.ID && x.Name == y.Name && sameFields(x.Type, y.Type)
	})
}

// A part is some of a file's rows, or why there are no more.
type part struct {
	rows arrow.RecordBatch
	err  error
}

// scan reads the planned files a few at a time, and hands their rows over in order.
func (r *relation) scan(ctx context.Context) duck.Scan {
	return func(columns []int) (func() (arrow.RecordBatch, error), func()) {
		fields := make([]iceberg.NestedField, len(columns))
		for i, column := range columns {
			fields[i] = r.schema.Field(column)
		}
		schema := iceberg.NewSchema(r.schema.ID, fields...)
		ctx, cancel := context.WithCancel(ctx)
		reader, err := scan.NewReader(ctx, r.table)
		var running sync.WaitGroup
		var open []chan part
		waiting := r.files
		next := func() (arrow.RecordBatch, error) {
			for err == nil {
				for ; len(waiting) > 0 && len(open) < min(runtime.GOMAXPROCS(0)+1, 8); waiting = waiting[1:] {
					file, parts := waiting[0], make(chan part, batchesAhead)
					open = append(open, parts)
					running.Go(func() { readFile(ctx, reader, file, schema, parts) })
				}
				if len(open) == 0 {
					break
				}
				if p, ok := <-open[0]; ok {
					return p.rows, p.err
				}
				open, err = open[1:], ctx.Err()
			}
			return nil, err
		}
		return next, func() {
			cancel()
			running.Wait()
		}
	}
}

func readFile(ctx context.Context, reader *scan.Reader, file scan.File, schema *iceberg.Schema, parts chan<- part) {
	defer close(parts)
	send := func(p part) error {
		select {
		case parts <- p:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := reader.Read(ctx, file, schema, func(b scan.Batch) error {
		rows, err := b.Live()
		if err != nil {
			return err
		}
		return send(part{rows: rows})
	})
	if err != nil {
		_ = send(part{err: err})
	}
}
