package writer

import (
	"cmp"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	kzstd "github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/brotli"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/lz4"
	"github.com/parquet-go/parquet-go/compress/snappy"
	"github.com/parquet-go/parquet-go/compress/uncompressed"
	"github.com/parquet-go/parquet-go/compress/zstd"
)

// codecs holds a compress.Codec for each name and level, since a codec pools its encoders.
var codecs sync.Map

func (p *properties) codec() compress.Codec {
	name := strings.ToLower(strings.TrimSpace(cmp.Or(p.values[table.ParquetCompressionKey], "zstd")))
	level := p.number(table.ParquetCompressionLevelKey, -1, -131072, 22)
	var codec compress.Codec
	switch name {
	case "zstd":
		codec = &zstdCodec{Level: kzstd.EncoderLevelFromZstd(level)}
	case "gzip":
		codec = &gzip.Codec{Level: max(-1, min(level, 9))}
	case "brotli":
		codec = &brotli.Codec{Quality: max(0, min(level, 11))}
	case "snappy":
		codec = &snappy.Codec{}
	case "lz4", "lz4_raw":
		codec = &lz4.Codec{}
	case "uncompressed", "none":
		codec = &uncompressed.Codec{}
	default:
		p.refuse(table.ParquetCompressionKey, strconv.Quote(name)+" is not zstd, snappy, gzip, lz4, brotli or uncompressed")
		return nil
	}
	shared, _ := codecs.LoadOrStore(name+strconv.Itoa(level), codec)
	return shared.(compress.Codec)
}

// zstdCodec is parquet-go's, with options that it does not offer: entropy coding even of blocks without
// repeats, such as hashes and dictionary numbers, and a window no larger than pages need.
type zstdCodec struct {
	zstd.Codec
	once    sync.Once
	encoder *kzstd.Encoder // has a state for each core
	err     error
}

func (c *zstdCodec) Encode(dst, src []byte) ([]byte, error) {
	c.once.Do(func() {
		c.encoder, c.err = kzstd.NewWriter(nil, kzstd.WithEncoderLevel(c.Level), kzstd.WithAllLitEntropyCompression(true),
			kzstd.WithWindowSize(512<<10), kzstd.WithZeroFrames(true), kzstd.WithEncoderCRC(false))
	})
	if c.err != nil {
		return nil, c.err
	}
	return c.encoder.EncodeAll(src, dst[:0]), nil
}
