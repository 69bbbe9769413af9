// Package catalog finds, creates and changes tables in a REST catalog or in the embedded one,
// and serves the embedded one to other engines.
//
// A commit is sent once. When it fails, nothing is deleted, as it may still have landed or yet land.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	icecat "github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// Config says which catalog to open.
type Config struct {
	// URI is a REST catalog's address, or sqlite:///FILE to place the embedded catalog's file.
	URI        string
	Warehouse  string
	S3Endpoint string
	Properties map[string]string
	// ReadOnly creates no file or folder, and refuses all changes.
	ReadOnly bool
}

// StorageProperties are the properties for storage.Open.
func (c Config) StorageProperties() map[string]string {
	props := map[string]string{}
	maps.Copy(props, c.Properties)
	if c.S3Endpoint != "" {
		props["s3.endpoint"] = c.S3Endpoint
	}
	return props
}

// A version is one state of a table.
type version struct {
	location string
	metadata table.Metadata
	store    *storage.Store
	etag     string
}

// versions remembers the last version that was seen of each table, so that none is parsed twice.
type versions struct{ byName sync.Map }

func (v *versions) last(id table.Identifier) version {
	found, _ := v.byName.Load(strings.Join(id, separator))
	last, _ := found.(version)
	return last
}

func (v *versions) keep(id table.Identifier, latest version) version {
	v.byName.Store(strings.Join(id, separator), latest)
	return latest
}

func (v *versions) forget(id table.Identifier) { v.byName.Delete(strings.Join(id, separator)) }

// A backend makes one attempt at each operation.
type backend interface {
	fmt.Stringer
	load(ctx context.Context, id table.Identifier) (version, error)
	create(ctx context.Context, id table.Identifier, request createRequest) (version, error)
	commit(ctx context.Context, id table.Identifier, request commitRequest) (version, error)
	createNamespace(ctx context.Context, namespace table.Identifier) error
	tables(ctx context.Context) ([]table.Identifier, error)
	close() error
}

// A Catalog is safe for concurrent use.
type Catalog struct {
	backend  backend
	readOnly bool
}

// Open connects to the REST catalog at the URI or, without one, opens the embedded catalog.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	c := &Catalog{readOnly: config.ReadOnly}
	var err error
	if config.URI == "" || strings.HasPrefix(config.URI, sqliteScheme) {
		c.backend, err = openEmbedded(ctx, config)
	} else {
		c.backend, err = openREST(ctx, config)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close releases the catalog's file or connections.
func (c *Catalog) Close() error { return c.backend.close() }

// String says where the catalog is, without secrets.
func (c *Catalog) String() string { return c.backend.String() }

// Identifier names a table. Dots in database separate the levels of a namespace.
func Identifier(database, name string) table.Identifier {
	return append(strings.Split(database, "."), name)
}

// Name spells an identifier as db.table.
func Name(id table.Identifier) string { return strings.Join(id, ".") }

func checkName(id table.Identifier) error {
	if icecat.ValidateTableIdentifier(id) != nil {
		return stream.Usagef("%q is not a table's name: give a database and a table, without slashes or control characters", Name(id))
	}
	return nil
}

// Load returns the table as it is now, and waits out outages.
func (c *Catalog) Load(ctx context.Context, id table.Identifier) (*table.Table, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	var latest version
	err := retry.Do(ctx, "load table "+Name(id), IsOutage, func() (err error) {
		latest, err = c.backend.load(ctx, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.table(id, latest), nil
}

// Tables lists the tables of all namespaces, in order.
func (c *Catalog) Tables(ctx context.Context) (ids []table.Identifier, err error) {
	err = retry.Do(ctx, "list tables", IsOutage, func() error {
		ids, err = c.backend.tables(ctx)
		return err
	})
	slices.SortFunc(ids, slices.Compare)
	return ids, err
}

// Commit makes exactly one attempt, which always asserts the table's UUID. After an error for which
// IsConflict or IsOutage holds, only the table itself can tell whether the commit has landed.
func (c *Catalog) Commit(ctx context.Context, tbl *table.Table, reqs []table.Requirement, updates []table.Update) (*table.Table, error) {
	sameTable := table.AssertTableUUID(tbl.Metadata().TableUUID())
	if !requires(reqs, sameTable) {
		reqs = append([]table.Requirement{sameTable}, reqs...)
	}
	latest, err := c.commit(ctx, tbl.Identifier(), reqs, updates)
	if err != nil {
		return nil, err
	}
	return c.table(tbl.Identifier(), latest), nil
}

func (c *Catalog) commit(ctx context.Context, id table.Identifier, reqs []table.Requirement, updates []table.Update) (version, error) {
	if c.readOnly {
		return version{}, errReadOnly
	}
	return c.backend.commit(ctx, id, commitRequest{nameOf(id), reqs, append(table.Updates{}, updates...)})
}

// requires reports whether there is a requirement of the same kind.
func requires(reqs []table.Requirement, kind table.Requirement) bool {
	return slices.ContainsFunc(reqs, func(r table.Requirement) bool { return r.GetType() == kind.GetType() })
}

func (c *Catalog) table(id table.Identifier, v version) *table.Table {
	return table.New(id, v.metadata, v.location, filesOf(v.store), tableCatalog{c})
}

func filesOf(store *storage.Store) table.FSysF {
	return func(ctx context.Context) (iceio.IO, error) { return store.FS(ctx), nil }
}

// tableCatalog is the catalog as iceberg-go's tables see it.
type tableCatalog struct{ c *Catalog }

func (t tableCatalog) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	return t.c.Load(ctx, id)
}

func (t tableCatalog) CommitTable(ctx context.Context, id table.Identifier, reqs []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	latest, err := t.c.commit(ctx, id, reqs, updates)
	return latest.metadata, latest.location, err
}

// ErrNoSuchTable says that the table, or its namespace, does not exist.
var ErrNoSuchTable = icecat.ErrNoSuchTable

var errReadOnly = errors.New("the catalog was opened for reading only")

// An outage is a failure that may pass, of a request that may have taken effect.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// IsOutage reports whether the service is down or the outcome of a request is unknown.
func IsOutage(err error) bool {
	_, passing := errors.AsType[outage](err)
	return passing || isBusy(err)
}

// IsConflict reports whether a commit was refused because the table had changed.
func IsConflict(err error) bool { return errors.Is(err, table.ErrCommitFailed) }

func conflict(cause error) error { return fmt.Errorf("%w: %w", table.ErrCommitFailed, cause) }

// overtaken recognises a snapshot that a commit on another branch has outrun. No requirement covers
// that, and both iceberg-go and Java report it only in words.
func overtaken(err error) bool {
	text := err.Error()
	return strings.Contains(text, "add snapshot with sequence number") || strings.Contains(text, "is behind table next-row-id")
}
