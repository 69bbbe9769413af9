package kafka

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// A ledger is the positions of a Sink, as its group's offsets hold them.
//
// The metadata of each offset is an entry with that partition's whole position. In every commit
// one entry also carries the reserved positions, under a rising serial number. Brokers allow 4096
// bytes of metadata, so what does not fit goes on in the groups GROUP:1, GROUP:2 and so on.
type ledger struct {
	positions stream.Positions
	serial    int64
}

// An entry is a stored format.
type entry struct {
	Version  int             `json:"ingest"`
	Position stream.Position `json:"position,omitzero"`
	Serial   int64           `json:"serial,omitempty"`
	// Reserved is the first page of the reserved positions as JSON, zlib and base64. More counts the others.
	Reserved string `json:"reserved,omitempty"`
	More     int    `json:"more,omitempty"`
}

const (
	entryVersion = 1
	pageSize     = 3500
)

func (s *Sink) pageGroup(page int) string { return fmt.Sprintf("%s:%d", s.group, page) }

func (s *Sink) readLedger(ctx context.Context, stable bool) (ledger, error) {
	for attempt := 0; ; attempt++ {
		l, err := s.readPages(ctx, stable)
		if !errors.Is(err, errTorn) {
			return l, err
		}
		if attempt == 5 {
			return l, stream.Stopf("the state in consumer groups %s and %[1]s:* is incomplete; delete them, and choose a --start", s.group)
		}
	}
}

// errTorn says that the pages do not belong together, as happens when a commit falls between their reads.
var errTorn = errors.New("torn")

func (s *Sink) readPages(ctx context.Context, stable bool) (ledger, error) {
	l := ledger{positions: stream.Positions{}}
	offsets, err := s.kafka.groupOffsets(ctx, s.group, stable)
	if err != nil {
		return l, err
	}
	var carrier string
	var newest entry
	for split, o := range offsets {
		var e entry
		if json.Unmarshal([]byte(o.metadata), &e) != nil || e.Version == 0 {
			// Kafka's own tools have set this offset.
			e.Position = stream.Position{Offset: o.offset}
			if o.offset == 0 {
				e.Position.Offset = stream.Start
			}
		}
		if e.Version > entryVersion {
			return l, stream.Stopf("the offsets of group %s were written by a newer ingest; upgrade this one", s.group)
		}
		l.positions.Apply([]stream.Move{{Split: split, To: e.Position}})
		if e.Serial > newest.Serial {
			carrier, newest = split, e
		}
	}
	if l.serial = newest.Serial; newest.Reserved == "" {
		return l, nil
	}
	text := newest.Reserved
	for page := 1; page <= newest.More; page++ {
		if offsets, err = s.kafka.groupOffsets(ctx, s.pageGroup(page), stable); err != nil {
			return l, err
		}
		text += offsets[carrier].metadata
	}
	packed, err := zlib.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return l, errTorn
	}
	if plain, err := io.ReadAll(packed); err != nil || json.Unmarshal(plain, &l.positions) != nil {
		return l, errTorn
	}
	return l, nil
}

// pages packs the reserved positions. There are none without any.
func (l ledger) pages() ([]string, error) {
	reserved := maps.Clone(l.positions)
	maps.DeleteFunc(reserved, func(split string, _ stream.Position) bool { return !stream.Reserved(split) })
	if len(reserved) == 0 {
		return nil, nil
	}
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(reserved), packer.Close()); err != nil {
		return nil, err
	}
	var pages []string
	for page := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), pageSize) {
		pages = append(pages, string(page))
	}
	return pages, nil
}

// commit ends the open transaction, with the moves in it.
func (s *Sink) commit(ctx context.Context, out *producer, moves []stream.Move) error {
	next := ledger{maps.Clone(out.ledger.positions), out.ledger.serial + 1}
	entries := map[string]entry{}
	for _, m := range moves {
		if next.positions[m.Split] != m.From {
			return fmt.Errorf("%s: %w", m.Split, stream.ErrDisplaced)
		}
		next.positions.Apply([]stream.Move{m})
		if !stream.Reserved(m.Split) {
			entries[m.Split] = entry{Position: m.To}
		}
	}
	// Offsets can be committed only for partitions that exist.
	existing := s.from.watch.latest().splits()
	// In a group without members each offset expires by its own age, and a quiet partition would
	// then be read again.
	for _, split := range existing {
		if at, stored := next.positions[split]; stored && !out.renewed {
			entries[split] = entry{Position: at}
		}
	}
	candidates := append(sortedKeys(entries), existing...)
	if len(candidates) == 0 {
		return fmt.Errorf("%s has no partition to store the positions with; create a topic first", s.from.kafka.Config)
	}
	carrier := candidates[0]
	pages, err := next.pages()
	if err != nil {
		return err
	}
	carried := entry{Position: next.positions[carrier], Serial: next.serial}
	if len(pages) > 0 {
		carried.Reserved, carried.More = pages[0], len(pages)-1
	}
	entries[carrier] = carried

	offsets := map[string]groupOffset{}
	for split, e := range entries {
		e.Version = entryVersion
		metadata, err := json.Marshal(e)
		if err != nil {
			return err
		}
		offsets[split] = groupOffset{max(e.Position.Offset, 0), string(metadata)}
	}
	if err := out.flush(ctx); err != nil {
		return err
	}
	if err := out.offer(ctx, s.group, offsets); err != nil {
		return err
	}
	for page := 1; page < len(pages); page++ {
		if err := out.offer(ctx, s.pageGroup(page), map[string]groupOffset{carrier: {offsets[carrier].offset, pages[page]}}); err != nil {
			return err
		}
	}
	if err := out.commit(ctx); err != nil {
		return err
	}
	out.ledger, out.renewed = next, true
	return nil
}
