// Package files reads local files, S3 objects and standard input as a stream.Source.
//
// A split is a file's resolved path. Its position says how many bytes were consumed, after inflating
// and decoding, and holds their checksum. These invariants hold:
//
//   - A position lies between two records.
//   - Reading goes on from a position only in a file that still begins with the bytes before it.
//   - A position follows its bytes: when they leave one path for another, one chunk moves it there.
//   - A file's end is clean only if all that the file announced has arrived.
package files

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// Options say what to read.
type Options struct {
	// From holds files, folders, globs and s3:// locations; or just "-", for Stdin.
	From  []string
	Stdin io.Reader
	// Properties reach S3, under Iceberg's names.
	Properties map[string]string
	// Follow keeps looking for new files and appended lines.
	Follow bool
	// Exclude lists folders that are never searched, such as the warehouse.
	Exclude []string
	Layout  decode.FileOptions
}

// A Source reads what its Options name.
type Source struct {
	opts    Options
	layouts *decode.Layouts
	// encoding is nil for UTF-8.
	encoding encoding.Encoding
	store    *storage.Store

	// Either pipe or places is set.
	pipe    *pipe
	places  []place
	exclude []string
	// listing is what New found, until the first Read takes it.
	listing []*entry

	mu sync.Mutex
	// held are the open files that chunks still read from.
	held map[*file]bool
}

var _ stream.Source = (*Source)(nil)

// New checks the options and lists the files.
func New(ctx context.Context, opts Options) (*Source, error) {
	layouts, err := decode.NewLayouts(opts.Layout)
	if err != nil {
		return nil, err
	}
	s := &Source{opts: opts, layouts: layouts, store: storage.NewStore(opts.Properties, nil), held: map[*file]bool{}}
	if name := opts.Layout.Encoding; name != "" {
		if s.encoding, err = htmlindex.Get(name); err != nil {
			return nil, stream.Usagef("--encoding %s is unknown; use a name such as windows-1252, utf-16le or shift_jis", name)
		}
		if s.encoding == unicode.UTF8 {
			s.encoding = nil
		}
	}
	for _, from := range opts.From {
		if isPipe(from) {
			if len(opts.From) > 1 {
				return nil, stream.Usagef("--from %s is a pipe, which cannot be read together with other input; load it by itself", from)
			}
			s.pipe = newPipe(s, from)
			return s, nil
		}
		p, err := parsePlace(from)
		if err != nil {
			return nil, err
		}
		s.places = append(s.places, p)
	}
	for _, folder := range opts.Exclude {
		s.exclude = append(s.exclude, folderPrefix(folder))
	}
	s.listing, err = s.list(ctx, true)
	return s, err
}

// Read sends every record beyond the stored positions.
func (s *Source) Read(ctx context.Context, feed stream.Feed) error {
	var err error
	if s.pipe != nil {
		err = s.pipe.read(ctx, feed)
	} else {
		err = s.readFiles(ctx, feed)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Bounded reports whether Read ends by itself.
func (s *Source) Bounded() bool { return !s.opts.Follow || s.pipe != nil }

// Close ends all reading.
func (s *Source) Close() error {
	if s.pipe != nil {
		s.pipe.stop()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for f := range s.held {
		err = errors.Join(err, f.close())
	}
	clear(s.held)
	return err
}
