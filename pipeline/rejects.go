package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

// RejectsSuffix ends the name of a table's rejects table.
const RejectsSuffix = "_rejects"

var rejectSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "raw", Type: iceberg.PrimitiveTypes.Binary},
	iceberg.NestedField{ID: 2, Name: "split", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 3, Name: "offset", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 4, Name: "line", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 5, Name: "reason", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 6, Name: "time", Type: iceberg.PrimitiveTypes.TimestampTz},
)

// A rejectTable gets each reject exactly once, although two tables cannot share a commit:
//
//   - A checkpoint's rejects are written first, as files that no table holds yet.
//   - The checkpoint's own commit lists them as pending. That decides: others are never appended.
//   - Any instance appends what is pending. To the rejects table the main table is a split, whose
//     offset is a checkpoint's sequence number, so the ledger's fence lets each through once.
type rejectTable struct {
	job   *job
	id    table.Identifier
	split string
	// settled is the sequence number up to which the rejects table is known to be complete.
	settled int64
}

func newRejectTable(j *job, split string) *rejectTable {
	return &rejectTable{job: j, id: catalog.Identifier(j.Database, j.Table+RejectsSuffix), split: split}
}

// open loads the table anew each time, since people drop it once they have dealt with its rows.
func (t *rejectTable) open(ctx context.Context) (*table.Table, *iceberg.Schema, error) {
	tbl, err := t.job.catalog.Load(ctx, t.id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		// Column bounds would copy raw input into the manifests.
		props := map[string]string{"write.metadata.metrics.column.raw": "counts"}
		tbl, err = t.job.catalog.Create(ctx, t.id, catalog.Definition{Schema: rejectSchema, Properties: props})
	}
	if err != nil {
		return nil, nil, err
	}
	var fields []iceberg.NestedField
	for _, want := range rejectSchema.Fields() {
		field, ok := tbl.Schema().FindFieldByName(want.Name)
		if !ok || !field.Type.Equals(want.Type) {
			return nil, nil, stream.Stopf("%s is needed for rejected records, but it has no column %q of type %s; rename that table", catalog.Name(t.id), want.Name, want.Type)
		}
		fields = append(fields, field)
	}
	return tbl, iceberg.NewSchema(tbl.Schema().ID, fields...), nil
}

// settle appends the pending rejects that the table does not have yet.
func (t *rejectTable) settle(ctx context.Context, pending []checkpoint.PendingRejects) error {
	if len(pending) == 0 || pending[len(pending)-1].Sequence <= t.settled {
		return nil
	}
	last := pending[len(pending)-1].Sequence
	for {
		tbl, err := t.job.catalog.Load(ctx, t.id)
		if errors.Is(err, catalog.ErrNoSuchTable) {
			return nil // They stay pending: only a successor to the table proves that their files went with it.
		}
		if err == nil {
			err = t.append(ctx, tbl, pending, last)
		}
		switch {
		case err == nil:
			t.settled = last
			return nil
		case !errors.Is(err, stream.ErrDisplaced) || ctx.Err() != nil: // The cause of ctx's end may be that error too.
			return fmt.Errorf("append to %s: %w", catalog.Name(t.id), err)
		}
	}
}

func (t *rejectTable) append(ctx context.Context, tbl *table.Table, pending []checkpoint.PendingRejects, last int64) error {
	branch := checkpoint.NewBranch(t.job.catalog, tbl, table.MainBranch)
	ledger := checkpoint.NewLedger(branch, "rejects")
	ledger.TrustPositions = true
	head, err := branch.HeadOf(tbl)
	if err != nil {
		return err
	}
	positions, err := ledger.Positions(ctx, head)
	from := positions[t.split]
	if err != nil || from.Offset >= last {
		return err
	}
	var files []iceberg.DataFile
	for _, p := range pending {
		if p.Sequence <= from.Offset || p.Table != branch.UUID().String() {
			continue
		}
		for _, f := range p.Files {
			file, err := restore(ctx, tbl, f)
			if errors.Is(err, fs.ErrNotExist) {
				slog.Error("a file of rejected records was removed before it could be added to its table, perhaps as an orphan", "file", f.Path)
				continue
			}
			if err != nil {
				return err
			}
			files = append(files, file)
		}
	}
	_, err = ledger.Commit(ctx, checkpoint.Entry{
		Moves: []stream.Move{{Split: t.split, From: from, To: stream.Position{Offset: last}}},
		Files: func(context.Context, *checkpoint.Head) (add, remove []iceberg.DataFile, err error) {
			return files, nil, nil
		},
	})
	return err
}

// restore looks for the file too, since it may have been pending for longer than orphans are kept.
func restore(ctx context.Context, tbl *table.Table, f checkpoint.RejectFile) (iceberg.DataFile, error) {
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	file, err := storage.Open(f.Path)
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	spec := tbl.Metadata().PartitionSpecByID(f.Spec)
	if spec == nil {
		return nil, fmt.Errorf("the table no longer has partition spec %d, which %s was written for", f.Spec, f.Path)
	}
	return codec.DecodeDataFile(f.Entry, *spec, tbl.Schema(), f.Format)
}

// rejectFiles is the rejects of one checkpoint.
type rejectFiles struct {
	table *rejectTable

	mu     sync.Mutex
	tbl    *table.Table
	schema *arrow.Schema
	writer *writer.Writer
}

func (r *rejectFiles) begin(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writer != nil {
		return nil
	}
	tbl, schema, err := r.table.open(ctx)
	if err != nil {
		return err
	}
	if r.schema, err = stream.ArrowSchema(schema); err != nil {
		return err
	}
	r.tbl = tbl
	r.writer, err = r.table.job.pool.New(ctx, tbl, writer.Options{Schema: schema, Parallelism: r.table.job.Parallelism})
	return err
}

func (r *rejectFiles) write(ctx context.Context, rejects []stream.Reject) error {
	if len(rejects) == 0 {
		return nil
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, r.schema)
	defer b.Release()
	b.Reserve(len(rejects))
	now := arrow.Timestamp(time.Now().UnixMicro())
	for _, reject := range rejects {
		b.Field(0).(*array.BinaryBuilder).Append(reject.Raw)
		b.Field(1).(*array.StringBuilder).Append(strings.ToValidUTF8(reject.Split, "\uFFFD"))
		b.Field(2).(*array.Int64Builder).Append(reject.Offset)
		if reject.Line > 0 {
			b.Field(3).(*array.Int64Builder).Append(reject.Line)
		} else {
			b.Field(3).AppendNull()
		}
		b.Field(4).(*array.StringBuilder).Append(strings.ToValidUTF8(reject.Reason, "\uFFFD"))
		b.Field(5).(*array.TimestampBuilder).Append(now)
	}
	rows := b.NewRecordBatch()
	defer rows.Release()
	return r.writer.Write(ctx, rows)
}

func (r *rejectFiles) close(ctx context.Context) (pending checkpoint.PendingRejects, err error) {
	if r.writer == nil {
		return pending, nil
	}
	files, err := r.writer.Close(ctx)
	if err != nil {
		return pending, err
	}
	r.writer = nil
	meta := r.tbl.Metadata()
	pending.Table = meta.TableUUID().String()
	for _, f := range files {
		entry, err := codec.EncodeDataFile(f, meta.PartitionSpec(), meta.CurrentSchema(), meta.Version())
		if err != nil {
			return pending, fmt.Errorf("describe %s: %w", f.FilePath(), err)
		}
		pending.Files = append(pending.Files, checkpoint.RejectFile{Path: f.FilePath(), Entry: entry, Spec: int(f.SpecID()), Format: meta.Version()})
	}
	return pending, nil
}

func (r *rejectFiles) abort() {
	if r.writer != nil {
		r.writer.Abort()
	}
}
