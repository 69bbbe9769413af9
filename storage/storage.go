// Package storage reads and writes the files of tables and sources, on local disk and in S3.
// Importing it registers both with iceberg-go.
//
// A file that was closed without an error is durable. A read ends cleanly only at the file's true end.
// Locations are taken literally, as Iceberg's Java library takes them: %20 is three characters.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"sync"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/ingest-dev/ingest/stream"
)

// FS reaches files by their full locations. A missing file gives fs.ErrNotExist.
//
// Create returns a FileWriter. WalkDir yields plain paths on disk, and only objects (no folders) in S3,
// where an entry's Info costs no request and has an ETag() string method.
type FS interface {
	iceio.WriteFileIO
	iceio.ListableIO
	iceio.ReadFileIO
}

// A FileWriter is a file being written.
type FileWriter interface {
	iceio.FileWriter
	// Abort discards the file. After a successful Close it does nothing.
	Abort() error
}

func init() {
	for _, scheme := range []string{"", "file", "s3", "s3a", "s3n"} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, location *url.URL, props map[string]string) (iceio.IO, error) {
			return Open(ctx, location.String(), props)
		})
	}
}

// stores holds a *Store for each set of properties given to Open.
var stores sync.Map

// Open returns the FS for a location, with properties under Iceberg's names. Its requests end with ctx.
func Open(ctx context.Context, location string, props map[string]string) (FS, error) {
	if _, err := (files{}).at(location); err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q", s3Properties(props))
	store, ok := stores.Load(key)
	if !ok {
		store, _ = stores.LoadOrStore(key, NewStore(props, nil))
	}
	return store.(*Store).FS(ctx), nil
}

// IsS3 reports whether a location names an S3 bucket or something in one.
func IsS3(location string) bool {
	switch scheme(location) {
	case "s3", "s3a", "s3n":
		return true
	}
	return false
}

func scheme(location string) string {
	name, _, found := strings.Cut(location, "://")
	if !found || strings.Contains(name, "/") {
		return ""
	}
	return strings.ToLower(name)
}

type backend interface {
	open(name string) (iceio.File, error)
	create(name string) (FileWriter, error)
	remove(name string) error
	walk(root string, fn fs.WalkDirFunc) error
}

// files picks the backend by each name, since one table may spell its locations in several ways.
type files struct{ s3 objects }

func (f files) at(name string) (backend, error) {
	switch kind := scheme(name); {
	case IsS3(name):
		return f.s3, nil
	case kind == "" || kind == "file":
		return disk{}, nil
	default:
		return nil, stream.Usagef("%s:// storage is not supported; use a local path or s3://", kind)
	}
}

func (f files) Open(name string) (iceio.File, error) {
	b, err := f.at(name)
	if err != nil {
		return nil, err
	}
	return b.open(name)
}

func (f files) Create(name string) (iceio.FileWriter, error) {
	b, err := f.at(name)
	if err != nil {
		return nil, err
	}
	return b.create(name)
}

func (f files) Remove(name string) error {
	b, err := f.at(name)
	if err != nil {
		return err
	}
	return b.remove(name)
}

func (f files) WalkDir(root string, fn fs.WalkDirFunc) error {
	b, err := f.at(root)
	if err != nil {
		return err
	}
	return b.walk(root, fn)
}

func (f files) WriteFile(name string, content []byte) error {
	w, err := f.Create(name)
	if err != nil {
		return err
	}
	if _, err := w.Write(content); err != nil {
		return errors.Join(err, w.(FileWriter).Abort())
	}
	return w.Close()
}

func (f files) ReadFile(name string) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, err
	}
	return content, nil
}
