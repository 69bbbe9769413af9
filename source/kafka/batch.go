package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingest-dev/ingest/stream"
)

// A batch is the bytes of one record batch, or of one message of the formats before Kafka 0.11.
type batch []byte

// Where the protocol puts the fields of a batch's header.
const (
	lengthAt, lengthEnd = 8, 12
	epochAt             = 12
	magicAt             = 16
	crcAt, crcEnd       = 17, 21
	flagsAt             = 22
	lastDeltaAt         = 23
	producerAt          = 43
	headerSize          = 61

	codecMask, appendTimeFlag      = 7, 1 << 3
	transactionalFlag, controlFlag = 1 << 4, 1 << 5
)

const noTime = -1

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

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// check comes before any use of the header, whose flags and offsets decide what is passed over.
func (b batch) check() error {
	if b.modern() && crc32.Checksum(b[crcEnd:], castagnoli) != binary.BigEndian.Uint32(b[crcAt:]) {
		return errors.New("its checksum is wrong")
	}
	return nil
}

// appendRecords decodes the batch. The library's decoder would make an object of each record and
// each header, so it gets only the old formats.
func (b batch) appendRecords(dst []stream.Message, codecs kgo.Decompressor) ([]stream.Message, error) {
	if !b.modern() {
		old, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, codecs, nil)
		for _, r := range old.Records {
			dst = append(dst, stream.Message{Key: r.Key, Value: r.Value, Offset: r.Offset, Time: max(r.Timestamp.UnixMilli(), noTime)})
		}
		return dst, old.Err
	}
	var header kmsg.RecordBatch
	err := header.ReadFrom(b)
	if err != nil || header.NumRecords == 0 {
		return dst, err
	}
	all := kbin.Reader{Src: header.Records}
	if codec := kgo.CompressionCodecType(b[flagsAt] & codecMask); codec != kgo.CodecNone {
		if all.Src, err = codecs.Decompress(all.Src, codec); err != nil {
			return dst, err
		}
	}
	records := all.Src
	for range header.NumRecords {
		r := kbin.Reader{Src: all.VarintBytes()}
		r.Int8() // attributes, of which there are none
		stamp := header.FirstTimestamp + r.Varlong()
		if b[flagsAt]&appendTimeFlag != 0 {
			stamp = header.MaxTimestamp
		}
		offset := header.FirstOffset + int64(r.Varint())
		key, value := r.VarintBytes(), r.VarintBytes()
		if end := len(records) - len(all.Src) - len(r.Src); len(value) > 0 {
			value = records[end-len(value) : end] // With capacity past its end, which the decoder's quick ways need.
		}
		dst = append(dst, stream.Message{Key: key, Value: value, Offset: offset, Time: max(stamp, noTime)})
		if !r.Ok() {
			return dst, errors.New("it holds fewer records than it declares")
		}
	}
	if len(all.Src) > 0 {
		return dst, errors.New("it holds more records than it declares")
	}
	return dst, nil
}
