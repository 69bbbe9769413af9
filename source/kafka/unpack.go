package kafka

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/stream"
)

// A batch is the bytes of one record batch, or of one message of the formats before Kafka 0.11.
// Only its header is read here; the library checks and decodes it.
type batch []byte

// Where the protocol puts the fields of a batch's header.
const (
	lengthAt, lengthEnd = 8, 12
	epochAt             = 12
	magicAt             = 16
	flagsAt             = 22
	lastDeltaAt         = 23
	producerAt          = 43
	headerSize          = 61

	transactionalFlag, controlFlag = 1 << 4, 1 << 5
)

// batches yields the whole batches of a reply, whose last one a broker may have cut short.
func batches(data []byte) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		for len(data) > magicAt {
			size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
			if size > len(data) || size <= magicAt || !yield(data[:size]) {
				return
			}
			data = data[size:]
		}
	}
}

func (b batch) modern() bool { return b[magicAt] == 2 && len(b) >= headerSize }

// next is the offset after the batch, even where compaction has removed its last records.
func (b batch) next() int64 {
	last := int64(binary.BigEndian.Uint64(b))
	if b.modern() {
		last += int64(binary.BigEndian.Uint32(b[lastDeltaAt:]))
	}
	return last + 1
}

func (b batch) epoch() int32 {
	if !b.modern() {
		return -1
	}
	return int32(binary.BigEndian.Uint32(b[epochAt:]))
}

// aborts follows the aborted transactions of one answer through its batches.
type aborts struct {
	ahead []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open  map[int64]bool
}

func newAborts(a answer) aborts {
	if len(a.AbortedTransactions) == 0 {
		return aborts{}
	}
	slices.SortFunc(a.AbortedTransactions, func(x, y kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(x.FirstOffset, y.FirstOffset)
	})
	return aborts{a.AbortedTransactions, map[int64]bool{}}
}

// hides reports whether the batch is a transaction's marker, or part of an aborted one.
func (a *aborts) hides(b batch) bool {
	if !b.modern() || b[flagsAt]&(transactionalFlag|controlFlag) == 0 {
		return false
	}
	for ; len(a.ahead) > 0 && a.ahead[0].FirstOffset < b.next(); a.ahead = a.ahead[1:] {
		a.open[a.ahead[0].ProducerID] = true
	}
	producer := int64(binary.BigEndian.Uint64(b[producerAt:]))
	if b[flagsAt]&controlFlag != 0 {
		delete(a.open, producer)
		return true
	}
	return a.open[producer]
}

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
	send    func(*stream.Chunk) error
	codecs  kgo.Decompressor
	records []kgo.Record

	// The chunk being filled.
	parcel  *parcel
	rejects []stream.Reject
	size    int
}

// GetRecords implements kgo.PoolRecords: every batch is decoded into the same slice.
func (u *unpacker) GetRecords(n int) []kgo.Record {
	u.records = slices.Grow(u.records[:0], n)
	return u.records[:n:n]
}

// PutRecords implements kgo.PoolRecords.
func (u *unpacker) PutRecords([]kgo.Record) {}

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
	options := kgo.ProcessFetchPartitionOpts{Topic: c.topic, Partition: c.number, Pools: []kgo.Pool{u}}
	// A record from the far future must not make the partition look complete.
	plausible := time.Now().Add(time.Minute).UnixMilli()
	for b := range batches(a.RecordBatches) {
		if u.size >= stream.ChunkSize {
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
		if !hidden.hides(b) {
			options.Offset = to.Offset
			decoded, next := kgo.ProcessFetchPartition(options, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, u, nil)
			if decoded.Err != nil || b.modern() && next < b.next() {
				return unreadable(c.split, to.Offset, decoded.Err)
			}
			for _, r := range decoded.Records {
				if r.Offset >= c.end {
					break
				}
				if stamp := u.add(c, r); stamp > to.Time && stamp <= plausible {
					to.Time = stamp
				}
			}
		}
		if b.next() > to.Offset {
			to.Offset, epoch = min(b.next(), c.end), b.epoch()
		}
	}
	if to.Offset == c.at.Offset {
		c.caughtUp = caughtUp
		return nil
	}
	return u.flush(c, to, epoch, caughtUp)
}

// add returns the record's time.
func (u *unpacker) add(c *cursor, r *kgo.Record) int64 {
	stamp := max(r.Timestamp.UnixMilli(), -1) // -1 is Kafka's "none"
	if len(r.Value) > stream.MaxRecordSize {
		reason := fmt.Sprintf("the record is larger than the limit of %d MiB", stream.MaxRecordSize>>20)
		u.rejects = append(u.rejects, stream.Reject{Raw: bytes.Clone(r.Value), Split: c.split, Offset: r.Offset, Reason: reason})
	} else {
		u.parcel.messages = append(u.parcel.messages, stream.Message{Key: r.Key, Value: r.Value, Offset: r.Offset, Time: stamp})
	}
	u.size += len(r.Key) + len(r.Value) + messageOverhead
	return stamp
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
	switch {
	case cause == nil:
		cause = errors.New("it holds fewer records than it declares")
	case errors.As(cause, new(*kgo.ErrDecompressTooLarge)):
		cause = fmt.Errorf("it decompresses to more than the limit of %d MiB", maxBatchSize>>20)
	}
	return &stream.StopError{
		Cause: fmt.Sprintf("the batch of %s at offset %d cannot be read: %v", split, offset, cause), Skip: skipToEnd, Splits: []string{split},
	}
}
