package files

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// A sample looks at no more files than these, on disk and in S3, and at no more rows of Parquet.
const (
	sampleFiles   = 1000
	sampleObjects = 100
	sampleRows    = 1000
)

// Sample gives the first records of files that are spread evenly over the input.
func (s *Source) Sample(ctx context.Context, limit int, wait bool) ([]*stream.Chunk, error) {
	if s.pipe != nil {
		return s.pipe.sample(ctx, limit, wait)
	}
	for {
		var err error
		if s.listing == nil {
			if s.listing, err = s.list(ctx, false); err != nil {
				return nil, err
			}
		}
		sample, err := s.sampleListing(ctx, limit)
		hasRecords := slices.ContainsFunc(sample, func(c *stream.Chunk) bool {
			return len(c.Data) > 0 || c.Layout != nil && c.Layout.Format() == decode.Parquet
		})
		if err != nil || hasRecords || !wait || !s.opts.Follow {
			return sample, err
		}
		s.listing = nil
		if err := retry.Sleep(ctx, s.pollPause()); err != nil {
			return nil, err
		}
	}
}

func (s *Source) sampleListing(ctx context.Context, limit int) ([]*stream.Chunk, error) {
	entries := slices.DeleteFunc(slices.Clone(s.listing), func(e *entry) bool { return e.size == 0 })
	if len(entries) == 0 {
		return nil, nil
	}
	most := sampleFiles
	if entries[0].remote() {
		most = sampleObjects
	}
	var heads int64
	for _, e := range entries {
		heads += min(e.size, decode.HeadSize)
	}
	count := max(min(len(entries), most, int(int64(limit)*int64(len(entries))/heads)), 1)
	parts := make([][]*stream.Chunk, count)
	chosen := make([]*entry, count)
	for i := range chosen {
		chosen[i] = entries[i*(len(entries)-1)/max(count-1, 1)]
	}
	err := each(ctx, chosen, func(_ context.Context, i int) (err error) {
		if parts[i], err = s.sampleFile(ctx, chosen[i], limit/count, i == 0); s.mayPass(err) {
			return nil
		}
		return err
	})
	return slices.Concat(parts...), err
}

// mayPass reports whether a file may yet become readable by itself.
func (s *Source) mayPass(err error) bool {
	return errors.Is(err, errReplaced) || s.opts.Follow && errors.Is(err, decode.ErrCutOff)
}

func (s *Source) sampleFile(ctx context.Context, e *entry, limit int, first bool) (sample []*stream.Chunk, err error) {
	f, err := s.open(ctx, e)
	if err != nil {
		return nil, err
	}
	defer f.release()
	if f.isParquet() && first {
		return f.sampleParquet(sampleRows)
	}
	if f.isParquet() {
		return f.sampleParquet(0) // its footer tells the types
	}
	c, err := f.newCutter()
	if err != nil {
		return nil, err
	}
	defer c.close()
	for size := 0; size == 0 || size+decode.HeadSize/2 < limit; {
		c.size = min(max(limit-size, decode.HeadSize/2), stream.ChunkSize)
		chunk, err := c.next(ctx)
		if err == io.EOF && size == 0 {
			return c.headerOnly(), nil
		}
		if err == io.EOF {
			break
		}
		if err != nil {
			return sample, err
		}
		sample, size = append(sample, own(chunk)), size+max(chunk.Size(), 1)
	}
	return sample, nil
}

// newCutter cuts the file from its start.
func (f *file) newCutter() (*cutter, error) {
	if err := f.seek(0); err != nil {
		return nil, err
	}
	c := f.source.newCutter(f.path, f.name, f.fill)
	c.growing, c.seen.inode = f.source.opts.Follow && !f.remote(), f.inode
	return c, nil
}
