package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingest-dev/ingest/stream"
)

// Options are the flags that bear on a Source.
type Options struct {
	// Start is --start, as it was typed.
	Start string
	// UntilEnd stops at the end offsets that NewSource saw. Such a run reads every partition
	// itself, so that its end means that all is stored.
	UntilEnd bool
	// Memory is the budget for this source's buffers.
	Memory int64
}

// A Source reads committed records. Its splits are named "topic/partition".
type Source struct {
	kafka *cluster
	opts  Options
	start start
	// begins is what --start stood for, and ends where the logs ended, when the source was made.
	begins, ends map[string]int64
	// toKafka says that a Sink keeps the positions, in the group's offsets.
	toKafka   bool
	announced bool

	watch  *watch
	echo   echo
	member atomic.Pointer[member]

	stop       context.CancelFunc
	background sync.WaitGroup
}

// NewSource connects, and fixes the moment that --start latest and --until-end refer to.
func NewSource(ctx context.Context, c Config, opts Options) (*Source, error) {
	opts.Memory = cmp.Or(opts.Memory, 64<<20)
	s := &Source{opts: opts, echo: echo{unsent: map[string]int64{}, wake: make(chan struct{}, 1)}}
	var err error
	if s.start, err = parseStart(opts.Start, time.Now()); err != nil {
		return nil, err
	}
	if _, late := c.newcomers.Load(c.spelled); late {
		s.start = start{text: "earliest"}
	}
	if s.kafka, err = connect(ctx, c); err != nil {
		return nil, err
	}
	if err := s.survey(ctx); err != nil {
		s.kafka.Close()
		return nil, err
	}
	lasting, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.background.Go(func() { s.watch.run(lasting) })
	s.background.Go(func() { s.keepEchoing(lasting) })
	return s, nil
}

func (s *Source) survey(ctx context.Context) error {
	parts, err := s.kafka.existing(ctx)
	if err != nil {
		return err
	}
	if err := s.kafka.noteNoMatch(parts, s.opts.UntilEnd); err != nil {
		return err
	}
	s.watch = newWatch(s.kafka, parts)
	moment := time.Now()
	logEnds, err := s.kafka.offsets(ctx, parts, logEnd)
	if err != nil {
		return err
	}
	for split, end := range logEnds {
		s.watch.saw(split, end, moment)
	}
	if s.ends, err = s.kafka.offsets(ctx, parts, stableEnd); err != nil {
		return err
	}
	s.begins, err = s.start.resolve(ctx, s.kafka, parts, s.ends)
	return err
}

// Bounded implements stream.Source.
func (s *Source) Bounded() bool { return s.opts.UntilEnd }

// Read implements stream.Source. The source stays in its group from one Read to the next.
func (s *Source) Read(ctx context.Context, feed stream.Feed) error {
	err := s.read(ctx, feed)
	if stop, ok := errors.AsType[*stream.StopError](err); ok && s.toKafka && stop.Splits != nil {
		group, _ := feed.Group()
		return stream.Stopf("%v; to go on, move the offsets of group %s with kafka-consumer-groups --reset-offsets", stop, group)
	}
	return err
}

func (s *Source) read(ctx context.Context, feed stream.Feed) error {
	stored, err := feed.Stored(ctx)
	if err != nil {
		return err
	}
	parts, err := s.watch.refresh(ctx)
	if err != nil {
		return err
	}
	placed, err := s.place(ctx, parts, stored)
	if err != nil {
		return err
	}
	if !s.announced {
		s.announced = true
		feed.Started(s.announce(ctx, parts, stored, placed))
	}

	group, exclusive := feed.Group()
	s.echo.mu.Lock()
	s.echo.group = group
	s.echo.mu.Unlock()
	if group != "" && !s.opts.UntilEnd && s.member.Load() == nil {
		m, err := join(ctx, s.kafka, group, exclusive || s.toKafka)
		if err != nil {
			return err
		}
		s.member.Store(m)
	}
	r := &reader{Source: s, feed: feed, group: s.member.Load(), storedAtFirst: stored}
	return r.run(ctx)
}

// Close sends the last offsets to the group and leaves it.
func (s *Source) Close() error {
	s.stop()
	s.background.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.sendEcho(ctx)
	if m := s.member.Swap(nil); m != nil {
		m.leave()
	}
	s.kafka.Close()
	return nil
}
