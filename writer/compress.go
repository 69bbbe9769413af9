package writer

import (
	"sync/atomic"

	kzstd "github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/compress"
)

// Most of zstd's time goes to looking for repeats. Dictionary numbers, hashes and measurements have none worth
// finding, and those of counters and times are all in one place. So at zstd's fastest level a page is now and then
// compressed in every way, and the pages of its kind that follow get the least effort that did about as well.
type effort int32

const (
	matched effort = iota // zstd's own search
	coded                 // Huffman codes alone
	strided               // each word repeats the high bytes of the last
	stored                // the bytes as they are
)

const (
	trialEvery = 16
	// A smaller page says little about the next, and costs little.
	leastTrial = 4 << 10
)

// shortcuts are in order of speed. Each may add a part of the size that a search gives.
var shortcuts = []struct {
	effort effort
	part   int
}{{stored, 32}, {strided, 6}, {coded, 6}}

// A habit is how one kind of page of one column is compressed. All row groups share it.
type habit struct{ pages, effort atomic.Int32 }

type habits struct{ head, indexed, plain habit }

// A compressor leaves its result in compressed.
type compressor struct {
	compressed []byte
	framer
}

func (c *compressor) compress(codec compress.Codec, page []byte, h *habit) (err error) {
	z, isZstd := codec.(*zstdCodec)
	adapts := isZstd && z.Level == kzstd.SpeedFastest && len(page) >= leastTrial
	onTrial := adapts && h.pages.Add(1)%trialEvery == 1
	if e := effort(h.effort.Load()); adapts && !onTrial && e != matched {
		c.frame(page, e)
		c.compressed, c.out = c.out, c.compressed
		return nil
	}
	if c.compressed, err = codec.Encode(c.compressed[:0], page); err != nil || !onTrial {
		return err
	}
	least := matched
	for _, s := range shortcuts {
		if c.frame(page, s.effort); len(c.out) <= len(c.compressed)+len(c.compressed)/s.part {
			least = s.effort
			break
		}
	}
	h.effort.Store(int32(least))
	return nil
}
