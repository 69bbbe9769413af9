package decode

import (
	"bytes"
	"cmp"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/ingest-dev/ingest/stream"
)

// An avroFile is the Framer and the Layout of an Avro container file: a header, then blocks of
// a count, a size, the records and the header's marker.
//
//   - A chunk holds whole blocks, still compressed, so a position is always the start of a block.
//   - Damage within a block makes one reject of what is left of it. Damage between blocks is an
//     error, as nothing after it can be trusted to be a block.
type avroFile struct {
	messages
	typ     *writerType
	marker  []byte
	inflate inflater
}

func (*avroFile) Format() string { return Avro }

const (
	avroMagic      = "Obj\x01"
	avroMarkerSize = 16
)

func beginAvro(head []byte, last bool) (Framer, int, error) {
	if !bytes.HasPrefix(head, []byte(avroMagic)) {
		return nil, 0, stream.Usagef("it does not begin as an Avro container file does; check --format")
	}
	r := newAvroReader(head)
	r.take(int64(len(avroMagic)))
	meta := map[string][]byte{"avro.codec": []byte("null")}
	for left := int64(0); r.more(&left); {
		name := r.take(r.long())
		meta[string(name)] = r.take(r.long())
	}
	f := &avroFile{marker: bytes.Clone(r.take(avroMarkerSize)), inflate: avroCodecs[string(meta["avro.codec"])]}
	switch {
	case r.bad == errAvroShort && !last:
		return nil, 0, ErrShort
	case r.bad != nil:
		return nil, 0, errors.New("its Avro header is damaged or cut off; fetch the file again")
	case f.inflate == nil:
		return nil, 0, stream.Usagef("its Avro codec %q is unknown; write it with deflate, snappy, zstandard, bzip2, xz or none",
			excerpt(string(meta["avro.codec"])))
	}
	var err error
	if f.typ, err = parseAvroSchema(string(meta["avro.schema"]), nil); err != nil {
		return nil, 0, err
	}
	return f, r.at, nil
}

var errAvroBlock = errors.New("an Avro block does not end with the file's marker, so the file is damaged; fetch it again")

// block reads the block at the start of data, and gives its length: 0 if it is not all there.
func (f *avroFile) block(data []byte) (count int64, packed []byte, n int, err error) {
	r := newAvroReader(data)
	count = r.long()
	size := r.long()
	if size > stream.MaxRecordSize {
		return 0, nil, 0, fmt.Errorf("an Avro block is past the limit of %d MiB, or the file is damaged", stream.MaxRecordSize>>20)
	}
	packed = r.take(size)
	switch marker := r.take(avroMarkerSize); {
	case r.bad == errAvroShort && size >= 0:
		return 0, nil, 0, nil
	case count < 0 || !bytes.Equal(marker, f.marker):
		return 0, nil, 0, errAvroBlock
	}
	return count, packed, r.at, nil
}

func (f *avroFile) Cut(data []byte, _ bool) (int, stream.Layout, error) {
	for end := 0; ; {
		_, _, n, err := f.block(data[end:])
		if err != nil && end == 0 {
			return 0, nil, err
		}
		if n == 0 {
			return end, f, nil
		}
		end += n
	}
}

var avroBuffers = sync.Pool{New: func() any { return new([]byte) }}

// A blockReader goes through the records of one chunk.
type blockReader struct {
	*avroFile
	visit func(*record) error
	// decoder, if set, takes good records straight from their block, and leaves the rest to visit.
	decoder *messageDecoder
	record  record
	records int32
}

func (b *blockReader) each(chunk *stream.Chunk) error {
	buf := avroBuffers.Get().(*[]byte)
	defer avroBuffers.Put(buf)
	for data := chunk.Data; ; {
		count, packed, n, err := b.block(data)
		if n == 0 {
			return err
		}
		data = data[n:]
		if records, bad := b.inflate(buf, packed); bad != nil {
			err = b.damaged(packed, count, bad)
		} else {
			err = b.eachInBlock(records, count)
		}
		if err != nil {
			return err
		}
	}
}

func (b *blockReader) eachInBlock(data []byte, count int64) error {
	r := newAvroReader(data)
	if count > int64(r.spare) {
		return b.damaged(data, count, errAvroItems)
	}
	for ; count > 0; count-- {
		var err error
		r.spare += spareItems
		start := r.at
		if m := b.decoder; m != nil && m.takeAvro(b.typ, &r) {
			err = m.accept(b.advance(), false)
		} else if r.skip(b.typ, 0); r.bad == nil {
			err = b.next(avroPayload(b.typ, data[start:r.at]), nil)
		} else {
			return b.damaged(data[start:], count, r.bad)
		}
		if err != nil {
			return err
		}
		if b.decoder != nil { // a chunk's size says nothing of what it inflates to
			b.decoder.extra += (r.at - start) / 8
		}
	}
	if r.at < len(data) {
		return b.damaged(data[r.at:], 0, errAvroLong)
	}
	return nil
}

// advance gives the span of the next record.
func (b *blockReader) advance() stream.Span {
	b.records++
	return stream.Span{Start: b.records - 1, End: b.records - 1}
}

func (b *blockReader) next(value payload, bad error) error {
	b.record = record{span: b.advance(), value: value, bad: bad}
	return b.visit(&b.record)
}

func (b *blockReader) damaged(rest []byte, unread int64, why error) error {
	why = fmt.Errorf("an Avro block is damaged, with %d of its records unread: %w", unread, why)
	return b.next(payload{typ: nullType, avro: true, data: rest}, why)
}

// An inflater gives a block's records, for which it may use and grow *buf.
type inflater func(buf *[]byte, packed []byte) ([]byte, error)

var errAvroInflated = fmt.Errorf("it inflates past the limit of %d MiB", stream.MaxRecordSize>>20)

var avroCodecs = map[string]inflater{
	"null":      func(_ *[]byte, packed []byte) ([]byte, error) { return packed, nil },
	"deflate":   inflateStream(func(r io.Reader) (io.Reader, error) { return flate.NewReader(r), nil }),
	"bzip2":     inflateStream(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }),
	"xz":        inflateStream(func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }),
	"snappy":    inflateSnappy,
	"zstandard": inflateZstd,
}

func inflateStream(open func(io.Reader) (io.Reader, error)) inflater {
	return func(buf *[]byte, packed []byte) ([]byte, error) {
		r, err := open(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		out := bytes.NewBuffer((*buf)[:0])
		n, err := out.ReadFrom(io.LimitReader(r, stream.MaxRecordSize+1))
		if *buf = out.Bytes(); n > stream.MaxRecordSize {
			return nil, errAvroInflated
		}
		return *buf, err
	}
}

// inflateSnappy reads a block that ends with the CRC-32 of its records.
func inflateSnappy(buf *[]byte, packed []byte) ([]byte, error) {
	end := max(len(packed)-crc32.Size, 0)
	if n, err := snappy.DecodedLen(packed[:end]); err != nil || n > stream.MaxRecordSize {
		return nil, cmp.Or(err, errAvroInflated)
	}
	out, err := snappy.Decode((*buf)[:cap(*buf)], packed[:end])
	if err != nil {
		return nil, err
	}
	if *buf = out; crc32.ChecksumIEEE(out) != binary.BigEndian.Uint32(packed[end:]) {
		return nil, errors.New("its checksum is wrong")
	}
	return out, nil
}

var avroZstd = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(stream.MaxRecordSize))
})

func inflateZstd(buf *[]byte, packed []byte) ([]byte, error) {
	decoder, err := avroZstd()
	if err != nil {
		return nil, err
	}
	if *buf, err = decoder.DecodeAll(packed, (*buf)[:0]); errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return nil, errAvroInflated
	}
	return *buf, err
}
