package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

const (
	defaultWarehouse = "warehouse"
	sqliteScheme     = "sqlite:///"
)

// embedded is the catalog in a SQLite file. A commit writes a new metadata file durably, and then
// swaps the table's pointer only if it still names the file that the requirements were checked against.
type embedded struct {
	*database // nil where a reader found no file
	file      string
	warehouse string
	props     map[string]string
	store     *storage.Store
	seen      versions
}

func openEmbedded(ctx context.Context, config Config) (*embedded, error) {
	e := &embedded{props: config.StorageProperties()}
	e.store = storage.NewStore(e.props, nil)
	if err := e.place(ctx, config); err != nil {
		return nil, err
	}
	var err error
	if !config.ReadOnly {
		err = storage.MakeDir(filepath.Dir(e.file))
	} else if _, err = os.Stat(e.file); errors.Is(err, fs.ErrNotExist) {
		return e, nil
	}
	if err == nil {
		e.database, err = openDatabase(ctx, e.file, config.ReadOnly)
	}
	if err != nil {
		return nil, fmt.Errorf("open the catalog %s: %w; check --warehouse", e.file, err)
	}
	return e, nil
}

// place finds the warehouse and the catalog's file. SQLite cannot live in S3, so the file of a
// warehouse there is in a local folder of the same name.
func (e *embedded) place(ctx context.Context, config Config) error {
	warehouse := cmp.Or(config.Warehouse, config.Properties["warehouse"], defaultWarehouse)
	if _, err := storage.Open(ctx, warehouse, e.props); err != nil {
		return err
	}
	folder, err := filepath.Abs(storage.LocalPath(warehouse))
	if err != nil {
		return err
	}
	e.warehouse = "file://" + strings.TrimSuffix(filepath.ToSlash(folder), "/")
	if storage.IsS3(warehouse) {
		e.warehouse = strings.TrimRight(warehouse, "/")
		_, bucketAndPrefix, _ := strings.Cut(e.warehouse, "://")
		if !filepath.IsLocal(bucketAndPrefix) {
			return stream.Usagef("--warehouse %s must look like s3://BUCKET/FOLDER", warehouse)
		}
		folder = filepath.Join(defaultWarehouse, "s3", bucketAndPrefix)
	}
	e.file, err = filepath.Abs(cmp.Or(strings.TrimPrefix(config.URI, sqliteScheme), filepath.Join(folder, "catalog.db")))
	return err
}

func (e *embedded) String() string {
	if storage.IsS3(e.warehouse) {
		return fmt.Sprintf("%s (catalog %s)", e.warehouse, e.file)
	}
	return storage.LocalPath(e.warehouse)
}

func (e *embedded) close() error {
	if e.database == nil {
		return nil
	}
	return e.db.Close()
}

func (e *embedded) load(ctx context.Context, id table.Identifier) (version, error) {
	if e.database == nil {
		return version{}, ErrNoSuchTable
	}
	for missing := ""; ; {
		location, err := e.pointer(ctx, id)
		if err != nil {
			return version{}, err
		}
		if last := e.seen.last(id); last.location == location {
			return last, nil
		}
		latest, err := e.read(ctx, location)
		if err == nil {
			return e.seen.keep(id, latest), nil
		}
		// Later commits may have removed the file since the pointer was read.
		if !errors.Is(err, fs.ErrNotExist) || location == missing {
			return version{}, err
		}
		missing = location
	}
}

func (e *embedded) read(ctx context.Context, location string) (version, error) {
	tbl, err := table.NewFromLocation(ctx, nil, location, filesOf(e.store), nil)
	if err != nil {
		return version{}, fmt.Errorf("read %s: %w", location, err)
	}
	return version{location: location, metadata: tbl.Metadata(), store: e.store}, nil
}

func (e *embedded) tables(ctx context.Context) ([]table.Identifier, error) {
	if e.database == nil {
		return nil, nil
	}
	entries, err := e.entries(ctx)
	ids := make([]table.Identifier, len(entries))
	for i, entry := range entries {
		ids[i] = entry.id
	}
	return ids, err
}

func (e *embedded) createNamespace(ctx context.Context, namespace table.Identifier) error {
	return e.CreateNamespace(ctx, namespace, nil)
}

// stage plans a new table, and stores nothing.
func (e *embedded) stage(ctx context.Context, id table.Identifier, request createRequest) (table.Metadata, error) {
	if _, err := e.pointer(ctx, id); !errors.Is(err, ErrNoSuchTable) {
		return nil, cmp.Or(err, icecat.ErrTableAlreadyExists)
	}
	props, err := e.LoadNamespaceProperties(ctx, icecat.NamespaceFromIdent(id))
	if err != nil {
		return nil, err
	}
	location := strings.TrimRight(request.Location, "/")
	if location == "" {
		if location, err = e.freeLocation(ctx, id, props["location"]); err != nil {
			return nil, err
		}
	}
	metadata, err := request.metadata(location)
	if err != nil {
		return nil, invalid{err}
	}
	return metadata, nil
}

func (e *embedded) create(ctx context.Context, id table.Identifier, request createRequest) (version, error) {
	metadata, err := e.stage(ctx, id, request)
	if err != nil {
		return version{}, err
	}
	return e.publish(ctx, id, version{}, metadata)
}

func (e *embedded) commit(ctx context.Context, id table.Identifier, request commitRequest) (version, error) {
	base, err := e.load(ctx, id)
	if err != nil {
		return version{}, err
	}
	next, err := request.apply(base)
	if err != nil {
		return version{}, err
	}
	return e.publish(ctx, id, base, next)
}

// invalid marks a request that can never succeed.
type invalid struct{ error }

func (i invalid) Unwrap() error { return i.error }

// apply checks the requirements, and returns the metadata that follows base.
func (r commitRequest) apply(base version) (table.Metadata, error) {
	for _, requirement := range r.Requirements {
		if err := requirement.Validate(base.metadata); err != nil {
			return nil, conflict(err)
		}
	}
	if len(r.Updates) == 0 {
		return base.metadata, nil
	}
	next, err := table.UpdateTableMetadata(base.metadata, r.Updates, base.location)
	switch {
	case err == nil && next.LastSequenceNumber() < base.metadata.LastSequenceNumber(): // a branch's first snapshot, made long ago
		return nil, conflict(errors.New("the snapshot's sequence number has been passed"))
	case err == nil && r.dropsRef(base.metadata, next):
		return nil, conflict(errors.New("a branch or tag has been set to a snapshot that was to expire"))
	case err == nil:
		return next, nil
	case overtaken(err):
		return nil, conflict(err)
	}
	return nil, invalid{err}
}

// dropsRef reports whether a ref went with its snapshot, unasked. No requirement can cover a ref that is new.
func (r commitRequest) dropsRef(base, next table.Metadata) bool {
	gone := 0
	for name := range base.Refs() {
		if next.SnapshotByName(name) == nil {
			gone++
		}
	}
	for _, update := range r.Updates {
		if update.Action() == table.UpdateRemoveSnapshotRef {
			gone--
		}
	}
	return gone > 0
}

// publish makes next the table's metadata, in place of base. A zero base makes the table.
func (e *embedded) publish(ctx context.Context, id table.Identifier, base version, next table.Metadata) (version, error) {
	if next == base.metadata {
		return base, nil
	}
	files := e.store.FS(ctx)
	location, err := writeMetadata(files, base.location, next)
	if err != nil {
		return version{}, err
	}
	if err := e.swap(ctx, id, base.location, location); err != nil {
		return version{}, err
	}
	latest := e.seen.keep(id, version{location: location, metadata: next, store: e.store})
	for _, old := range forgotten(base.metadata, next) {
		if err := files.Remove(old); err != nil && !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("an old metadata file was left behind", "file", old, "error", err)
		}
	}
	return latest, nil
}
