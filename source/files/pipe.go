package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

const (
	// linger is how long a pipe's first bytes wait for more to fill their chunk.
	linger = 20 * time.Millisecond
	// sampleTime is how long a pipe's first record waits for more to infer a schema from.
	sampleTime = time.Second
)

func isPipe(from string) bool {
	info, err := os.Stat(from)
	return from == "-" || err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice|fs.ModeSocket) != 0
}

// A pipe is input that can be read only once: standard input, or a named pipe.
type pipe struct {
	source *Source
	from   string
	cutter *cutter

	// A goroutine does the reading, as a read of a pipe cannot be interrupted.
	start   sync.Once
	pieces  chan piece
	stopped context.Context
	stop    func()
	current piece

	// sampled are the chunks that Sample took, for Read to send first.
	sampled []*stream.Chunk
	// cut is where the chunks so far end, and sent where those that Read has sent do.
	cut, sent stream.Position
}

type piece struct {
	data []byte
	buf  *buffer
	err  error
}

func newPipe(s *Source, from string) *pipe {
	p := &pipe{source: s, from: from, pieces: make(chan piece, 8)}
	p.stopped, p.stop = context.WithCancel(context.Background())
	p.cutter = s.newCutter("stdin:"+strings.ToLower(rand.Text()[:13]), "", p.fill)
	return p
}

func (p *pipe) pump() {
	in := p.source.opts.Stdin
	var err error
	if p.from != "-" {
		var named *os.File
		if named, err = os.Open(p.from); err == nil {
			defer func() { _ = named.Close() }()
		}
		in = named
	}
	if err == nil {
		in, err = p.source.text(&explained{r: in}, inflaters.Get().(*inflater))
	}
	for more := true; more; more = err == nil {
		next := piece{buf: buffers.Get().(*buffer)}
		if err == nil {
			var n int
			n, err = in.Read(next.buf[:])
			next.data = next.buf[:n]
		}
		next.err = err
		select {
		case p.pieces <- next:
		case <-p.stopped.Done():
			return
		}
	}
}

// fill waits for some bytes, and then a moment for more.
func (p *pipe) fill(ctx context.Context, into []byte) (n int, err error) {
	p.start.Do(func() { go p.pump() })
	var enough <-chan time.Time
	for {
		copied := copy(into[n:], p.current.data)
		n, p.current.data = n+copied, p.current.data[copied:]
		if len(p.current.data) > 0 {
			return n, nil
		}
		if p.current.buf != nil {
			buffers.Put(p.current.buf)
			p.current.buf = nil
		}
		if p.current.err != nil || n == len(into) {
			return n, p.current.err
		}
		if n > 0 && enough == nil {
			enough = time.After(linger)
		}
		select {
		case p.current = <-p.pieces:
		case <-enough:
			return n, nil
		case <-ctx.Done():
			if n > 0 {
				return n, nil
			}
			return 0, ctx.Err()
		}
	}
}

func (p *pipe) next(ctx context.Context) (*stream.Chunk, error) {
	chunk, err := p.cutter.next(ctx)
	if err != nil {
		if err != io.EOF && ctx.Err() == nil {
			err = fmt.Errorf("read %s: %w", p.describe(), err)
		}
		return nil, err
	}
	to := stream.Position{Offset: p.cutter.at.offset, Line: p.cutter.at.line}
	chunk.Moves, p.cut = []stream.Move{{Split: chunk.Split, From: p.cut, To: to}}, to
	return chunk, nil
}

func (p *pipe) describe() string {
	if p.from == "-" {
		return "standard input"
	}
	return p.from
}

func (p *pipe) sample(ctx context.Context, limit int, wait bool) ([]*stream.Chunk, error) {
	size := 0
	for _, chunk := range p.sampled {
		size += chunk.Size()
	}
	var deadline time.Time
	for size < limit {
		if deadline.IsZero() && (!wait || len(p.sampled) > 0) {
			deadline = time.Now().Add(sampleTime)
		}
		chunk, err := p.nextBy(ctx, deadline)
		if err == io.EOF || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			break
		}
		if err != nil {
			return nil, err
		}
		p.sampled, size = append(p.sampled, own(chunk)), size+chunk.Size()
	}
	sample := make([]*stream.Chunk, len(p.sampled))
	for i, chunk := range p.sampled {
		twin := *chunk
		twin.Moves, sample[i] = nil, &twin
	}
	if len(sample) == 0 && p.cutter.done() {
		return p.cutter.headerOnly(), nil
	}
	return sample, nil
}

func (p *pipe) nextBy(ctx context.Context, deadline time.Time) (*stream.Chunk, error) {
	if !deadline.IsZero() {
		var cancel func()
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return p.next(ctx)
}

func (p *pipe) read(ctx context.Context, feed stream.Feed) error {
	split := p.cutter.split
	stored, err := feed.Stored(ctx)
	if err != nil {
		return err
	}
	if stored[split].Offset != p.sent.Offset {
		return fmt.Errorf("read %s: another writer displaced this one after line %d, and a pipe cannot be read again; send the lines after it once more",
			p.describe(), stored[split].Line)
	}
	feed.Started("from the start")
	for {
		var chunk *stream.Chunk
		if len(p.sampled) > 0 {
			chunk, p.sampled[0], p.sampled = p.sampled[0], nil, p.sampled[1:]
		} else if chunk, err = p.next(ctx); err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		p.sent = chunk.Moves[0].To
		if err := feed.Send(ctx, chunk); err != nil {
			return err
		}
	}
	if p.sent == (stream.Position{}) {
		return nil
	}
	// No later run can resume this split, so its position would only pile up.
	return feed.Send(ctx, &stream.Chunk{Split: split, Moves: []stream.Move{{Split: split, From: p.sent}}})
}
