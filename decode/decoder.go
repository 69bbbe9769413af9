package decode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/stream"
)

// Options say how records are read.
type Options struct {
	// Format is --format for Kafka messages: "", "json" or "avro".
	Format string
	// Declared is --schema. Only the fields that it names are read; the others are left out, and
	// named once in the log. If it is nil, unknown fields become columns.
	Declared *iceberg.Schema
	// Frozen leaves unknown fields out, and names them once in the log.
	Frozen bool
	// Quiet does not log the fields that are left out.
	Quiet bool
	// DateFormat is --date-format: strftime directives, or epoch, epoch_ms, epoch_us or epoch_ns.
	DateFormat string
	// Key is --upsert-key. With it a tombstone deletes; without it tombstones are counted.
	Key []string
	// Registry, if not nil, gives the schemas of messages that begin with a schema's id.
	Registry *Registry
	// CDC is --cdc: "" or "debezium". With it, records are change events, and rows are their after.
	CDC string
	// Widen gets the schema plus new fields, with meaningless ids, and returns the schema to use
	// from now on. Calls come one at a time. Nil is the same as Frozen.
	Widen func(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error)
}

// A format is a Layout that this package can read. The package comment shows how to write one.
type format interface {
	stream.Layout
	// decode ends every record of the chunk with d.endRow or one of its kin.
	decode(d *Decoder, chunk *stream.Chunk) error
	// infer shows the chunk's values to root. It runs beside other calls, each with its own root.
	infer(ctx context.Context, root *shape, chunk *stream.Chunk) error
}

func formatOf(chunk *stream.Chunk, opts *Options) (format, error) {
	if opts.CDC != "" && chunk.Layout != nil && chunk.Layout.Format() != JSON && chunk.Layout.Format() != Avro {
		return nil, stream.Usagef("--cdc reads JSON and Avro, but %s is %s", chunk.Split, chunk.Layout.Format())
	}
	if chunk.Messages != nil || opts.CDC != "" {
		return messages{}, nil
	}
	switch layout := chunk.Layout.(type) {
	case nil:
		return jsonLines{}, nil
	case format:
		return layout, nil
	default:
		return nil, fmt.Errorf("decode %s: no decoder for the format %q", chunk.Split, layout.Format())
	}
}

// Decoders holds what the workers of one pipeline share.
type Decoders struct {
	opts  Options
	dates *dateFormat

	newest atomic.Pointer[iceberg.Schema]
	// widening serialises the calls of Widen.
	widening sync.Mutex
	// keepTypes is set once Widen has declined to promote a type.
	keepTypes atomic.Bool

	logging sync.Mutex
	logged  map[string]bool
	// passedOver holds the kinds of change event that the log has named.
	passedOver sync.Map
}

// New prepares to decode into schema.
func New(schema *iceberg.Schema, opts Options) (*Decoders, error) {
	dates, err := parseDateFormat(opts.DateFormat)
	if err != nil {
		return nil, err
	}
	if _, err := stream.ArrowSchema(schema); err != nil {
		return nil, fmt.Errorf("prepare to decode: %w", err)
	}
	s := &Decoders{opts: opts, dates: dates, logged: map[string]bool{}}
	s.newest.Store(schema)
	return s, s.Decoder().adopt(schema)
}

// Decoder makes the decoder for one worker.
func (s *Decoders) Decoder() *Decoder { return &Decoder{shared: s} }

// evolves reports whether unknown fields become columns.
func (s *Decoders) evolves() bool {
	return s.opts.Declared == nil && !s.opts.Frozen && s.opts.Widen != nil
}

// leaveOut names a field that is not read, once. Ever-new names are not logged without end.
func (s *Decoders) leaveOut(parent *column, name string) {
	if s.opts.Quiet {
		return
	}
	path := joinPath(parent.path, name)
	s.logging.Lock()
	defer s.logging.Unlock()
	if folded := strings.ToLower(path); !s.logged[folded] && len(s.logged) < stream.MaxColumns {
		s.logged[folded] = true
		slog.Warn("leaving out a field that the schema does not name", "field", excerpt(path))
	}
}

// A Decoder reuses its buffers from batch to batch. It is not safe for concurrent use.
type Decoder struct {
	shared *Decoders

	schema *iceberg.Schema
	arrow  *arrow.Schema
	// root is the struct of the top-level columns. Its shape gathers the fields that it lacks.
	root *column
	// cache is for formats to keep what they derive from root. It is emptied when root changes.
	cache map[any]any

	// These hold during one call of Decode or Conform.
	ctx   context.Context
	emit  stream.Emit
	chunk *stream.Chunk
	rows
	_ apart
}

// apart ends a struct that is written for every record. The next in memory is often another worker's, and a
// cache line in common would pass from core to core all the time. Processors fetch lines in pairs.
type apart [128]byte

// adopt builds empty columns for a schema.
func (d *Decoder) adopt(schema *iceberg.Schema) error {
	arrowSchema, err := stream.ArrowSchema(schema)
	if err != nil {
		return fmt.Errorf("prepare to decode: %w", err)
	}
	var declared iceberg.Type
	if s := d.shared.opts.Declared; s != nil {
		declared = &iceberg.StructType{FieldList: s.Fields()}
	}
	known := shapeOf(schema, &d.shared.opts, d.shared.dates)
	known.tree.keepTypes = d.shared.keepTypes.Load()
	d.schema, d.arrow, d.cache = schema, arrowSchema, map[any]any{}
	d.root = newColumn(known, arrow.StructOf(arrowSchema.Fields()...), declared)
	known.tree.json.decoder = d
	for _, name := range d.shared.opts.Key {
		c := d.root.field(name)
		if c == nil {
			return stream.Usagef("--upsert-key: there is no column %q among those read (%s); name one of them, or add it with --schema",
				name, excerpt(strings.Join(d.root.fieldNames(), ", ")))
		}
		if !c.required {
			d.root.musts = append(d.root.musts, c)
		}
		c.required, c.isKey = true, true
	}
	return nil
}

// begin starts a call on the newest schema.
func (d *Decoder) begin(ctx context.Context, chunk *stream.Chunk, emit stream.Emit) error {
	d.ctx, d.chunk, d.emit, d.emitted, d.spanless = ctx, chunk, emit, 0, false
	if newest := d.shared.newest.Load(); newest != d.schema || d.grown() {
		return d.adopt(newest)
	}
	return nil
}

// end lets go of the caller's memory.
func (d *Decoder) end() { d.ctx, d.chunk, d.emit = nil, nil, nil }

// grown reports whether the input has fields that the schema must make room for.
func (d *Decoder) grown() bool { return d.root.shape.tree.grown }

// Decode emits the chunk's records as one batch or more; none if it has no records.
func (d *Decoder) Decode(ctx context.Context, chunk *stream.Chunk, emit stream.Emit) error {
	defer d.end()
	layout, err := formatOf(chunk, &d.shared.opts)
	if err != nil {
		return err
	}
	if err := d.begin(ctx, chunk, emit); err != nil {
		return err
	}
	return d.passes(chunk.Rejects, func() error {
		d.bindConstants(chunk.Constants)
		return layout.decode(d, chunk)
	})
}

// passes emits the rejects and the records that read ends, reading again after each widening.
func (d *Decoder) passes(rejects []stream.Reject, read func() error) error {
	for {
		d.startPass()
		for _, r := range rejects {
			if err := d.endRefused(r); err != nil {
				return err
			}
		}
		if err := read(); err != nil {
			return err
		}
		if !d.grown() {
			return d.flush()
		}
		if err := d.widen(); err != nil {
			return err
		}
	}
}

// widen moves on to a newer schema, which drops the rows in hand. It asks for one only if no other
// Decoder has done so meanwhile, so the caller must then look again for what is missing.
func (d *Decoder) widen() error {
	s := d.shared
	s.widening.Lock()
	defer s.widening.Unlock()
	if newest := s.newest.Load(); newest != d.schema {
		return d.adopt(newest)
	}
	wider, err := s.opts.Widen(d.ctx, d.root.shape.schema())
	if err != nil {
		return err
	}
	if wider.Equals(d.schema) {
		if d.root.shape.tree.keepTypes {
			return errors.New("add columns: the schema came back without them; name the fields to read with --schema")
		}
		s.keepTypes.Store(true)
	}
	s.newest.Store(wider)
	return d.adopt(wider)
}

// need makes room for the fields of a typed format, or names those that are left out. After it,
// root.field may still give nil: pass over such a field. An error is the reason to reject the
// records that have these fields.
func (d *Decoder) need(fields []iceberg.NestedField) error {
	record := &iceberg.StructType{FieldList: fields}
	if !d.shared.evolves() {
		d.leaveOutOf(d.root, record)
		return nil
	}
	return d.root.shape.settle(d.root.shape.observeType(record))
}

func (d *Decoder) leaveOutOf(c *column, t iceberg.Type) {
	switch t := t.(type) {
	case *iceberg.StructType:
		if c.kind != kindStruct {
			return
		}
		for _, f := range t.FieldList {
			if child := c.field(f.Name); child != nil {
				d.leaveOutOf(child, f.Type)
			} else {
				d.shared.leaveOut(c, f.Name)
			}
		}
	case *iceberg.ListType:
		if c.kind == kindList {
			d.leaveOutOf(c.elem, t.Element)
		}
	case *iceberg.MapType:
		if c.kind == kindMap {
			d.leaveOutOf(c.elem, t.ValueType)
		}
	}
}
