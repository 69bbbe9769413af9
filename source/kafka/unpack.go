package kafka

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/stream"
)

// A position's Fingerprint is the leader epoch of the batch before it, which shows a log that was
// truncated and has grown again. It names its offset, since a pipeline may store another.
const fingerprintForm = "%d@%d"

func epochOf(at stream.Position) int32 {
	var epoch int32
	var offset int64
	if _, err := fmt.Sscanf(at.Fingerprint, fingerprintForm, &epoch, &offset); err != nil || offset != at.Offset {
		return -1
	}
	return epoch
}

// A parcel is the reusable memory of one chunk. The messages of uncompressed batches stay in the reply.
type parcel struct {
	messages []stream.Message
	// Decompressed batches stay in their buffers if they fill them well, and else are copied to inflated.
	buffers  [][]byte
	inflated []byte
}

var (
	parcels   = sync.Pool{New: func() any { return new(parcel) }}
	scratches sync.Pool
)

func (p *parcel) release() {
	for _, buffer := range p.buffers {
		scratch{}.PutDecompressBytes(buffer)
	}
	clear(p.messages)
	clear(p.buffers)
	p.messages, p.buffers, p.inflated = p.messages[:0], p.buffers[:0], p.inflated[:0]
	parcels.Put(p)
}

// scratch is the library's pool of buffers to decompress into.
type scratch struct{}

func (scratch) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if buffer, ok := scratches.Get().(*[]byte); ok {
		return *buffer
	}
	return nil
}

func (scratch) PutDecompressBytes(buffer []byte) { scratches.Put(&buffer) }

// An unpacker turns batches into chunks. It takes one batch at a time, so that memory does not
// grow with how well a reply was compressed.
type unpacker struct {
	send      func(*stream.Chunk) error
	codecs    kgo.Decompressor
	chunkSize int
	// sampling passes over what cannot be read, which only stops a run that gets there.
	sampling bool

	// The chunk being filled.
	parcel  *parcel
	rejects []stream.Reject
	size    int
}

// Decompress implements kgo.Decompressor. The result lives as long as the chunk.
func (u *unpacker) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	out, err := u.codecs.Decompress(src, codec)
	if err != nil {
		return nil, err
	}
	if len(out) > cap(out)/3 {
		u.parcel.buffers = append(u.parcel.buffers, out)
		return out, nil
	}
	start := len(u.parcel.inflated)
	u.parcel.inflated = append(u.parcel.inflated, out...)
	scratch{}.PutDecompressBytes(out)
	return u.parcel.inflated[start:], nil
}

// messageOverhead is what a message costs beyond its bytes, so that empty ones fill a chunk too.
const messageOverhead = 64

// unpack sends the answer's records, and moves the cursor past all its batches.
func (u *unpacker) unpack(a answer, caughtUp time.Time) error {
	c, to, epoch, hidden := a.cursor, a.at, int32(-1), newAborts(a)
	var stop error
	for b := range batches(a.RecordBatches) {
		if u.size >= u.chunkSize {
			if err := u.flush(c, to, epoch, time.Time{}); err != nil {
				return err
			}
		}
		if to.Offset >= c.end {
			break
		}
		if u.parcel == nil {
			u.parcel = parcels.Get().(*parcel)
		}
		err := b.check()
		if err == nil && !hidden.hides(b) {
			err = u.add(c, b, &to)
		}
		if err != nil && !u.sampling {
			stop, caughtUp = unreadable(c.split, to.Offset, err), time.Time{}
			break
		}
		if b.next() > to.Offset {
			to.Offset, epoch = min(b.next(), c.end), b.epoch()
		}
	}
	if to.Offset == c.at.Offset {
		c.caughtUp = caughtUp
		return stop
	}
	return cmp.Or(u.flush(c, to, epoch, caughtUp), stop)
}

// add takes the batch's records from to's offset on, or none of them, and moves to's time.
func (u *unpacker) add(c *cursor, b batch, to *stream.Position) error {
	before := len(u.parcel.messages)
	decoded, err := b.appendRecords(u.parcel.messages, u)
	if err != nil {
		return err
	}
	// A record from the far future must not make the partition look complete.
	plausible := time.Now().Add(time.Minute).UnixMilli()
	kept := decoded[:before]
	for _, m := range decoded[before:] {
		if m.Offset < to.Offset || m.Offset >= c.end {
			continue
		}
		if len(m.Value) > stream.MaxRecordSize {
			reason := fmt.Sprintf("the record is larger than the limit of %d MiB", stream.MaxRecordSize>>20)
			u.rejects = append(u.rejects, stream.Reject{Raw: bytes.Clone(m.Value), Split: c.split, Offset: m.Offset, Reason: reason})
		} else {
			kept = append(kept, m)
		}
		if m.Time > to.Time && m.Time <= plausible {
			to.Time = m.Time
		}
		u.size += len(m.Key) + len(m.Value) + messageOverhead
	}
	clear(decoded[len(kept):])
	u.parcel.messages = kept
	return nil
}

func (u *unpacker) flush(c *cursor, to stream.Position, epoch int32, caughtUp time.Time) error {
	if to.Fingerprint = ""; epoch >= 0 {
		to.Fingerprint = fmt.Sprintf(fingerprintForm, epoch, to.Offset)
	}
	chunk := &stream.Chunk{
		Split: c.split, Topic: c.topic, Partition: c.number, Rejects: u.rejects,
		Moves: []stream.Move{{Split: c.split, From: c.at, To: to, CaughtUp: caughtUp}},
	}
	if len(u.parcel.messages) > 0 {
		chunk.Messages, chunk.Release = u.parcel.messages, u.parcel.release
		u.parcel = nil
	}
	u.rejects, u.size = nil, 0
	c.at, c.caughtUp = to, time.Time{}
	return u.send(chunk)
}

func unreadable(split string, offset int64, cause error) error {
	if errors.Is(cause, kgo.ErrMaxDecompress) {
		cause = fmt.Errorf("it decompresses to more than the limit of %d MiB", maxBatchSize>>20)
	}
	return &stream.StopError{
		Cause: fmt.Sprintf("the batch of %s at offset %d cannot be read: %v", split, offset, cause), Skip: skipToEnd, Splits: []string{split},
	}
}
