package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
)

// A Lake is a catalog, a warehouse, and a folder to run the binary in. Its methods name tables as
// db.table, and reach them past the proxies.
type Lake struct {
	Dir string
	// Config opens the catalog as the binary does.
	Config catalog.Config
	// S3 and the proxies are nil in a Local lake.
	S3                    *S3
	CatalogProxy, S3Proxy *Proxy

	t      testing.TB
	served func() string
	engine func() *rest.Catalog
}

// Local makes a lake with the embedded catalog in Dir/warehouse. Nothing is there until it is used.
func Local(t testing.TB) *Lake {
	l := &Lake{t: t, Dir: t.TempDir()}
	l.Config.Warehouse = filepath.Join(l.Dir, "warehouse")
	l.connect(l.Config)
	return l
}

// Remote makes a lake with a REST catalog and S3, each behind a proxy.
func Remote(t testing.TB) *Lake {
	t.Helper()
	return Mixed(t, true, true)
}

// Mixed makes a lake with a REST catalog or the embedded one, over S3 or disk. Each server is behind a proxy.
func Mixed(t testing.TB, rest, s3 bool) *Lake {
	t.Helper()
	l := &Lake{t: t, Dir: t.TempDir()}
	server := catalog.Config{URI: "sqlite:///" + filepath.Join(t.TempDir(), "catalog.db"), Warehouse: filepath.Join(l.Dir, "warehouse")}
	if l.Config = server; s3 {
		l.S3 = NewS3(t)
		l.S3Proxy = NewProxy(t, l.S3.URL)
		server.Warehouse, server.Properties = "s3://"+Bucket+"/wh", S3Properties(l.S3.URL)
		l.Config.Warehouse, l.Config.S3Endpoint, l.Config.Properties = server.Warehouse, l.S3Proxy.URL, S3Properties(l.S3Proxy.URL)
	}
	if l.connect(server); rest {
		l.CatalogProxy = NewProxy(t, l.served())
		l.Config.URI = l.CatalogProxy.URL
	}
	return l
}

func (l *Lake) connect(server catalog.Config) {
	l.served = sync.OnceValue(func() string { return Serve(l.t, server, "") })
	l.engine = sync.OnceValue(func() *rest.Catalog {
		engine, err := rest.NewCatalog(l.t.Context(), "engine", l.served(), rest.WithAdditionalProps(server.Properties))
		check(l.t, err)
		l.t.Cleanup(func() { _ = engine.Close() })
		return engine
	})
}

// Open opens a catalog until the test ends.
func Open(t testing.TB, config catalog.Config) *catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// Serve starts a REST catalog over an embedded one, and returns its URL.
func Serve(t testing.TB, config catalog.Config, token string) string {
	t.Helper()
	c, listener, ended := Open(t, config), listen(t), make(chan error)
	ctx, stop := context.WithCancel(context.Background())
	go func() { ended <- catalog.Serve(ctx, c, listener, token) }()
	t.Cleanup(func() {
		stop()
		check(t, <-ended)
	})
	return "http://" + listener.Addr().String()
}

// Engine is iceberg-go's own client of the lake's catalog.
func (l *Lake) Engine() *rest.Catalog { return l.engine() }

// Flags point the binary at the lake.
func (l *Lake) Flags() []string {
	flags := []string{"--warehouse", l.Config.Warehouse}
	if l.Config.URI != "" {
		flags = append(flags, "--uri", l.Config.URI)
	}
	if l.S3 != nil {
		flags = append(flags, "--s3-endpoint", l.Config.S3Endpoint)
	}
	return flags
}

// Command is the binary with these arguments and the lake's Flags, in Dir.
func (l *Lake) Command(args ...string) Command {
	return Command{Args: slices.Concat(args, l.Flags()), Dir: l.Dir}
}

// Run runs a Command to its end.
func (l *Lake) Run(args ...string) Result {
	l.t.Helper()
	return l.Command(args...).Run(l.t)
}

// Start runs a Command in the background.
func (l *Lake) Start(args ...string) *Process {
	l.t.Helper()
	return l.Command(args...).Start(l.t)
}

// WriteFile writes a file below Dir, and returns its path.
func (l *Lake) WriteFile(name, content string) string {
	l.t.Helper()
	path := filepath.Join(l.Dir, name)
	check(l.t, os.MkdirAll(filepath.Dir(path), 0o777))
	check(l.t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

// Table loads a table, or returns nil if there is none.
func (l *Lake) Table(name string) *table.Table {
	l.t.Helper()
	tbl, err := l.engine().LoadTable(l.t.Context(), icecat.ToIdentifier(name))
	if errors.Is(err, icecat.ErrNoSuchTable) {
		return nil
	}
	check(l.t, err)
	return tbl
}

func (l *Lake) existing(name string) *table.Table {
	l.t.Helper()
	tbl := l.Table(name)
	if tbl == nil {
		l.t.Fatalf("there is no table %s", name)
	}
	return tbl
}

// Snapshots counts a table's snapshots; 0 if there is no table.
func (l *Lake) Snapshots(name string) int {
	l.t.Helper()
	if tbl := l.Table(name); tbl != nil {
		return len(tbl.Metadata().Snapshots())
	}
	return 0
}

// LinesSchema declares the columns of Lines.
const LinesSchema = "id long, name string, ts timestamptz"

// Lines is JSON Lines with the ids from first up to end, over seven days.
func Lines(first, end int) string {
	var lines strings.Builder
	for id := first; id < end; id++ {
		fmt.Fprintf(&lines, `{"id":%d,"name":"name-%d","ts":"2024-03-%02dT12:00:%02dZ"}`+"\n", id, id%10, 1+id%7, id%60)
	}
	return lines.String()
}

// IDs lists the numbers from first up to end.
func IDs(first, end int) []int64 {
	ids := make([]int64, 0, end-first)
	for id := first; id < end; id++ {
		ids = append(ids, int64(id))
	}
	return ids
}
