package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"
)

// Deletes names rows of one data file.
type Deletes struct {
	File iceberg.DataFile
	// Rows are positions in the file, in rising order. On format v3 they must include those of
	// the file's present deletion vector, which the new one replaces.
	Rows []int64
}

// WriteDeletes writes a position delete file for each data file or, on format v3, one Puffin file of
// deletion vectors. It returns an entry for each Deletes that has rows, in their order.
//
// iceberg-go leaves ReferencedDataFile out of v2 manifests. Read back, a position delete file
// names its data file by its file_path bounds, which are whole and equal.
func (p *Pool) WriteDeletes(ctx context.Context, tbl *table.Table, deletes []Deletes) ([]iceberg.DataFile, error) {
	deletes = slices.DeleteFunc(slices.Clone(deletes), func(d Deletes) bool { return len(d.Rows) == 0 })
	if len(deletes) == 0 {
		return nil, nil
	}
	t := &target{table: tbl}
	err := checkDeletes(tbl, deletes)
	if err == nil {
		err = t.init(tbl, iceberg.PositionalDeleteSchema, deleteProperties(tbl.Properties()), min(p.groupMemory(closingFiles), 4<<20))
	}
	var files []iceberg.DataFile
	switch {
	case err != nil:
	case tbl.Metadata().Version() >= 3:
		files, err = t.writeVectors(ctx, deletes)
	default:
		files, err = p.writePositionFiles(ctx, t, deletes)
	}
	if err != nil {
		return nil, t.describe(err)
	}
	return files, nil
}

func checkDeletes(tbl *table.Table, deletes []Deletes) error {
	if tbl.Metadata().Version() < 2 {
		return fmt.Errorf("format version %d has no row deletes: upgrade the table to 2", tbl.Metadata().Version())
	}
	seen := map[string]bool{}
	for _, d := range deletes {
		path := d.File.FilePath()
		switch {
		case seen[path]:
			return fmt.Errorf("the deletes of %s were given twice", path)
		case !slices.IsSorted(d.Rows) || d.Rows[0] < 0 || d.Rows[len(d.Rows)-1] >= d.File.Count():
			return fmt.Errorf("the rows to delete from %s are out of order, or not among its %d", path, d.File.Count())
		case tbl.Metadata().PartitionSpecByID(int(d.File.SpecID())) == nil:
			return fmt.Errorf("%s has partition spec %d, which the table lacks", path, d.File.SpecID())
		}
		seen[path] = true
	}
	return nil
}

// deleteProperties lets write.delete.parquet.* override write.parquet.*, and asks for whole bounds,
// by which readers match a delete file to its data file.
func deleteProperties(props iceberg.Properties) iceberg.Properties {
	out := iceberg.Properties{}
	maps.Copy(out, props)
	for key, value := range props {
		if rest, ok := strings.CutPrefix(key, "write.delete.parquet."); ok {
			out["write.parquet."+rest] = value
		}
	}
	for _, field := range iceberg.PositionalDeleteSchema.Fields() {
		out[table.MetricsModeColumnConfPrefix+"."+field.Name] = "full"
	}
	return out
}

func (t *target) writeVectors(ctx context.Context, deletes []Deletes) ([]iceberg.DataFile, error) {
	fs, err := writableFS(ctx, t.table)
	if err != nil {
		return nil, err
	}
	vectors := dv.NewDVWriter(fs, func(id int32) *iceberg.PartitionSpec { return t.table.Metadata().PartitionSpecByID(int(id)) })
	for _, d := range deletes {
		if err := vectors.Add(d.File.FilePath(), d.Rows, d.File.SpecID(), d.File.Partition()); err != nil {
			return nil, err
		}
	}
	return vectors.Flush(ctx, t.locator.locate(iceberg.UnpartitionedSpec, nil, "-deletes.puffin"))
}

func (p *Pool) writePositionFiles(ctx context.Context, t *target, deletes []Deletes) ([]iceberg.DataFile, error) {
	files := make([]iceberg.DataFile, len(deletes))
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(closingFiles)
	for i, d := range deletes {
		writers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			spec, partition := t.table.Metadata().PartitionSpecByID(int(d.File.SpecID())), d.File.Partition()
			f := t.newFile(t.locator.locate(spec, partition, "-deletes.parquet"))
			defer f.abort()
			s := p.borrow()
			defer p.giveBack(s)
			if err := f.appendPositions(ctx, d, &s.pageEncoder); err != nil {
				return fmt.Errorf("write %s: %w", f.location, err)
			}
			entry, err := f.finish(ctx, iceberg.EntryContentPosDeletes, spec, partition)
			if err != nil {
				return fmt.Errorf("write %s: %w", f.location, err)
			}
			files[i] = entry.ReferencedDataFile(d.File.FilePath()).Build()
			return nil
		})
	}
	return files, writers.Wait()
}

func (f *dataFile) appendPositions(ctx context.Context, d Deletes, e *pageEncoder) error {
	if err := f.open(ctx); err != nil {
		return err
	}
	g := newRowGroup(f.layout, f.settings)
	flush := func() error {
		defer g.reset()
		if err := g.finish(e); err != nil || g.rows == 0 {
			return err
		}
		return f.append(g)
	}
	path, step := []byte(d.File.FilePath()), min(len(d.Rows), 4096)
	starts, ends := make([]int32, step), slices.Repeat([]int32{int32(len(path))}, step)
	for rows := range slices.Chunk(d.Rows, step) {
		n := len(rows)
		vectors := []vector{{rows: n, data: path, starts: starts[:n], ends: ends[:n]}, {rows: n, data: arrow.GetBytes(rows)}}
		if err := g.append(vectors, e, flush); err != nil {
			return err
		}
	}
	return flush()
}
