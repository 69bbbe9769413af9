package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Want is what a table must hold. With neither IDs nor Rows, any rows will do.
type Want struct {
	// Branch is main if empty.
	Branch string
	// IDs are the values of the column id, in any order.
	IDs []int64
	// Rows are compared in any order, as they print, in the columns that they name.
	Rows []Row
	// Read, unless 0, counts the records of the input. Each must be a row, a row of TABLE_rejects,
	// or one of those Absorbed: tombstones, deletes, and the rows that were replaced or aggregated.
	Read, Absorbed int
}

// Audit fails the test unless Inspect finds nothing.
func (l *Lake) Audit(name string, want Want) {
	l.t.Helper()
	if err := l.Inspect(name, want); err != nil {
		l.t.Fatalf("audit of %s:\n%v", name, err)
	}
}

// Inspect checks a table that nothing is writing to, and its rejects:
//
//  1. The rows are the wanted ones.
//  2. Every file that a retained snapshot reaches exists, with its recorded size.
//  3. No file is live twice in a snapshot, and no object was overwritten.
//  4. Filtered scans return what a full scan, filtered afterwards, returns.
//  5. Every record that was read is accounted for.
func (l *Lake) Inspect(name string, want Want) error {
	l.t.Helper()
	ctx := l.t.Context()
	tbl, err := onBranch(l.existing(name), cmp.Or(want.Branch, table.MainBranch))
	if err != nil {
		return err
	}
	if err := checkFiles(ctx, tbl); err != nil {
		return err
	}
	rows, err := scan(ctx, tbl)
	if err != nil {
		return err
	}
	problems := []error{checkFilters(ctx, tbl, rows)}
	if want.IDs != nil {
		ids := make([]Row, len(want.IDs))
		for i, id := range want.IDs {
			ids[i] = Row{"id": id}
		}
		problems = append(problems, Compare(rows, ids))
	}
	if want.Rows != nil {
		problems = append(problems, Compare(rows, want.Rows))
	}
	if l.S3 != nil {
		for _, location := range l.S3.Overwritten() {
			if strings.HasPrefix(location, l.Config.Warehouse+"/") {
				problems = append(problems, fmt.Errorf("%s was overwritten", location))
			}
		}
	}
	var rejected []Row
	if rejects := l.Table(name + "_rejects"); rejects != nil {
		rejected, err = scan(ctx, rejects)
		problems = append(problems, err, checkFiles(ctx, rejects))
	}
	if want.Read != 0 && want.Read != len(rows)+len(rejected)+want.Absorbed {
		problems = append(problems, fmt.Errorf("%d records were read, but there are %d rows, %d rejects and %d absorbed",
			want.Read, len(rows), len(rejected), want.Absorbed))
	}
	return errors.Join(problems...)
}

// Compare tells how rows differ from the wanted ones, in any order, in the columns that those name.
func Compare(got, want []Row) error {
	columns := Row{}
	for _, row := range want {
		maps.Copy(columns, row)
	}
	names, balance := slices.Sorted(maps.Keys(columns)), map[string]int{}
	for sign, rows := range map[int][]Row{1: got, -1: want} {
		for _, row := range rows {
			var text []byte
			for _, name := range names {
				text = fmt.Appendf(text, " %s=%v", name, row[name])
			}
			balance["{"+string(text)+" }"] += sign
		}
	}
	var extra, missing []string
	for text, n := range balance {
		extra = append(extra, slices.Repeat([]string{text}, max(n, 0))...)
		missing = append(missing, slices.Repeat([]string{text}, max(-n, 0))...)
	}
	if len(extra)+len(missing) == 0 {
		return nil
	}
	slices.Sort(extra)
	slices.Sort(missing)
	return fmt.Errorf("%d rows, want %d: %d too many %v, %d missing %v", len(got), len(want),
		len(extra), extra[:min(5, len(extra))], len(missing), missing[:min(5, len(missing))])
}

func checkFiles(ctx context.Context, tbl *table.Table) error {
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	contents := map[string][]string{}
	for _, snapshot := range tbl.Metadata().Snapshots() {
		manifests, err := snapshot.Manifests(files)
		if err != nil {
			return fmt.Errorf("snapshot %d: %w", snapshot.SnapshotID, err)
		}
		live := map[string]bool{}
		for _, manifest := range manifests {
			if _, known := contents[manifest.FilePath()]; !known {
				if contents[manifest.FilePath()], err = checkManifest(files, manifest); err != nil {
					return fmt.Errorf("snapshot %d: %w", snapshot.SnapshotID, err)
				}
			}
			for _, file := range contents[manifest.FilePath()] {
				if live[file] {
					return fmt.Errorf("snapshot %d: %s is live twice", snapshot.SnapshotID, file)
				}
				live[file] = true
			}
		}
	}
	return nil
}

// checkManifest returns the names of the live files. A deletion vector is named for its data file, which may have only one.
func checkManifest(files iceio.IO, manifest iceberg.ManifestFile) (live []string, err error) {
	if err := checkSize(files, manifest.FilePath(), manifest.Length()); err != nil {
		return nil, err
	}
	for entry, err := range manifest.Entries(files, true) {
		if err != nil {
			return nil, err
		}
		file := entry.DataFile()
		if err := checkSize(files, file.FilePath(), file.FileSizeBytes()); err != nil {
			return nil, err
		}
		if file.ContentOffset() != nil && file.ReferencedDataFile() != nil {
			live = append(live, "a deletion vector of "+*file.ReferencedDataFile())
		} else {
			live = append(live, file.FilePath())
		}
	}
	return live, nil
}

func checkSize(files iceio.IO, location string, recorded int64) error {
	file, err := files.Open(location)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err == nil && info.Size() != recorded {
		err = fmt.Errorf("%s has %d bytes, but %d are recorded", location, info.Size(), recorded)
	}
	return err
}

// checkFilters looks, in each simple column, for its least and its greatest value, which wrong bounds
// and partitions hide first, and for its nulls.
func checkFilters(ctx context.Context, tbl *table.Table, rows []Row) error {
	var problems []error
	for _, field := range tbl.Schema().Fields() {
		var values []any
		counts := map[any]int{}
		for _, row := range rows {
			if v := row[field.Name]; v == nil {
				counts[nil]++
			} else if equalTo(field, v) != nil {
				values = append(values, v)
				counts[v]++
			}
		}
		if len(values) == 0 {
			continue
		}
		filters := map[any]iceberg.BooleanExpression{}
		for _, v := range []any{slices.MinFunc(values, order), slices.MaxFunc(values, order)} {
			filters[v] = equalTo(field, v)
		}
		if counts[nil] > 0 {
			filters[nil] = iceberg.IsNull(iceberg.Reference(field.Name))
		}
		for v, filter := range filters {
			var found []Row
			var err error
			if counts[nil] == 0 {
				found, err = scan(ctx, tbl, table.WithRowFilter(filter), withColumn(tbl, field.Name))
			} else { // iceberg-go takes a row group that is exactly half null for all null, and skips it
				found, err = scanFiles(ctx, tbl, field.Name, filter)
				found = slices.DeleteFunc(found, func(row Row) bool { return row[field.Name] != v })
			}
			if err == nil && len(found) != counts[v] {
				err = fmt.Errorf("found %d rows, but a full scan holds %d", len(found), counts[v])
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("filter %s: %w", filter, err))
			}
		}
	}
	return errors.Join(problems...)
}

// equalTo returns nil for a value that is not filtered on.
func equalTo(field iceberg.NestedField, v any) iceberg.BooleanExpression {
	column := iceberg.Reference(field.Name)
	switch field.Type.(type) {
	case iceberg.Int32Type, iceberg.Int64Type:
		return iceberg.EqualTo(column, v.(int64))
	case iceberg.StringType, iceberg.DateType:
		return iceberg.EqualTo(column, v.(string))
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.EqualTo(column, iceberg.Timestamp(v.(time.Time).UnixMicro()))
	case iceberg.Float64Type:
		if f := v.(float64); f < 0 || f > 0 { // engines differ on NaN and the two zeros
			return iceberg.EqualTo(column, f)
		}
	}
	return nil
}

func order(a, b any) int {
	switch a := a.(type) {
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		return cmp.Compare(a, b.(float64))
	case time.Time:
		return a.Compare(b.(time.Time))
	}
	return cmp.Compare(a.(string), b.(string))
}
