package writer

import (
	"bytes"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A dictionary is on trial for its first trialValues values, and is given up if fewer than one in
// trialRepeats was a repeat: the column then has some 100,000 distinct values or more.
const (
	trialValues  = 4096
	trialRepeats = 50
	// retrialGroups is how many row groups then go without a trial.
	retrialGroups = 4
)

// A column builds one leaf's chunk of a row group: a dictionary page and the pages that refer to it, then PLAIN pages.
type column struct {
	*leaf
	*settings

	// The page being filled holds numbers while indexing, and else values. While indexing, values of a fixed width
	// wait there to be numbered: many at a time pay once for bringing the dictionary into the processor's cache.
	rows, entries, nulls int
	reps, defs, values   []byte
	numbers              []int32

	indexing bool
	indexed  int // values that went through the dictionary
	dict     dictionary
	barred   int // row groups until the next trial

	head, pages chain // the dictionary page, and the data pages
	chunk       chunk
}

// A chunk is what a footer and a manifest need to know of a finished column chunk.
type chunk struct {
	stats
	headSize, size, rawSize  int64
	indexedPages, plainPages int32
}

func (c *column) reset() {
	c.clearPage()
	c.dict.reset()
	c.head.release()
	c.pages.release()
	c.chunk, c.indexed = chunk{}, 0
	// Iceberg's own writer keeps no dictionary of fixed-length values, so readers seldom meet one.
	c.indexing = c.barred == 0 && c.dictionaries[c.number] && c.physical != format.Boolean && c.physical != format.FixedLenByteArray
}

func (c *column) clearPage() {
	c.rows, c.entries, c.nulls = 0, 0, 0
	c.reps, c.defs, c.values, c.numbers = c.reps[:0], c.defs[:0], c.values[:0], c.numbers[:0]
}

// pending is the size of the page being filled.
func (c *column) pending() int { return len(c.reps) + len(c.defs) + len(c.values) + 4*len(c.numbers) }

// working is the memory that stays with the column from one row group to the next.
func (c *column) working() int {
	return cap(c.reps) + cap(c.defs) + cap(c.values) + 4*cap(c.numbers) + c.dict.held()
}

// append adds rows, and ends pages between rows.
func (c *column) append(v vector, e *pageEncoder) error {
	perRow := v.size(c.leaf)/v.rows + 1
	for v.rows > 0 {
		room := c.pageBytes - c.pending()
		if c.indexing {
			room = min(room, c.dictBytes-len(c.dict.plain)-len(c.values))
		}
		head := v.take(c.leaf, min(max(room/perRow, c.pageBytes/perRow/8, 1), c.pageRows-c.rows))
		before := c.indexed
		c.add(&head)

		full := c.pending() >= c.pageBytes-c.pageBytes/8 || c.rows >= c.pageRows
		if full || c.indexed < trialValues || len(c.dict.plain)+len(c.values) > c.dictBytes {
			c.numberWaiting()
		}
		tried := before < trialValues && c.indexed >= trialValues || full && c.chunk.indexedPages == 0
		if c.indexing && (len(c.dict.plain) > c.dictBytes || tried && c.indexed-c.dict.count < c.indexed/trialRepeats) {
			if err := c.stopIndexing(e); err != nil {
				return err
			}
			if c.chunk.indexedPages == 0 {
				c.barred = retrialGroups + 1
				c.dict, c.numbers = dictionary{}, nil
			}
		}
		if full {
			if err := c.endPage(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *column) add(v *vector) {
	count := v.count(c.leaf)
	c.rows += v.rows
	c.entries += v.entries()
	c.nulls += v.entries() - count
	c.reps, c.defs = append(c.reps, v.reps...), append(c.defs, v.defs...)
	if c.maxDef > 0 && len(v.defs) == 0 {
		fill(extend(&c.defs, v.rows), c.maxDef)
	}
	if c.physical == format.Float || c.physical == format.Double {
		c.chunk.nans += countNaNs(v.data, c.width)
	}
	switch {
	case c.width > 0:
		c.values = append(c.values, v.data...)
	case c.indexing:
		c.index(v)
	default:
		values := c.values
		for i, start := range v.starts {
			values = append(le.AppendUint32(values, uint32(v.ends[i]-start)), v.data[start:v.ends[i]]...)
		}
		c.values = values
	}
}

func (c *column) index(v *vector) {
	count := v.count(c.leaf)
	c.dict.number(v, c.width, extend(&c.numbers, count))
	c.indexed += count
}

func (c *column) numberWaiting() {
	if c.indexing && len(c.values) > 0 {
		c.index(&vector{data: c.values})
		c.values = c.values[:0]
	}
}

// stopIndexing makes the rest of the chunk PLAIN, and all of it if no page refers to the dictionary yet.
func (c *column) stopIndexing(e *pageEncoder) error {
	if c.chunk.indexedPages == 0 && c.plainSize() <= 4*c.pageBytes+len(c.dict.plain) {
		for _, number := range c.numbers {
			c.values = append(c.values, c.dict.entry(number, c.width)...)
		}
		c.numbers, c.indexing = c.numbers[:0], false
		return nil
	}
	return c.endDictionary(e)
}

// plainSize is what the values of the page being filled would take without the dictionary.
func (c *column) plainSize() (size int) {
	if c.width > 0 {
		return c.width * len(c.numbers)
	}
	for _, number := range c.numbers {
		size += len(c.dict.entry(number, 0))
	}
	return size
}

func (c *column) endDictionary(e *pageEncoder) error {
	if err := c.endPage(e); err != nil {
		return err
	}
	c.indexing = false
	c.chunk.observe(c.leaf, c.dict.plain)
	e.header = format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(c.dict.count), Encoding: format.Plain}),
	}
	return c.store(e, c.dict.plain, &c.head, &c.habits[c.number].head)
}

func (c *column) finish(e *pageEncoder) (err error) {
	if c.numberWaiting(); c.indexing {
		indexedSize := len(c.dict.plain) + len(c.numbers)*bits.Len(uint(c.dict.count))/8
		if c.chunk.indexedPages == 0 && indexedSize+dictionaryOverhead >= c.plainSize() {
			err = c.stopIndexing(e)
		} else {
			err = c.endDictionary(e)
		}
	}
	if err == nil {
		err = c.endPage(e)
	}
	c.barred = max(c.barred-1, 0)
	c.chunk.headSize, c.chunk.size = int64(c.head.size), int64(c.head.size+c.pages.size)
	return err
}

// dictionaryOverhead is about what a dictionary page's header, frame and footer entry take.
const dictionaryOverhead = 40

// A pageEncoder is the memory in which one goroutine encodes and compresses pages.
type pageEncoder struct {
	compressor
	body, part  []byte
	header      format.PageHeader
	headerBytes bytes.Buffer
	thrift      *thrift.Encoder
}

func (c *column) endPage(e *pageEncoder) (err error) {
	if c.entries == 0 {
		return nil
	}
	e.body = e.body[:0]
	if err := e.addLevels(c.reps, c.maxRep); err != nil {
		return err
	}
	if err := e.addLevels(c.defs, c.maxDef); err != nil {
		return err
	}
	encoding, values, habit := format.Plain, c.values, &c.habits[c.number].plain
	if c.indexing {
		c.chunk.indexedPages++
		width := bits.Len(uint(max(c.dict.count, 2) - 1))
		if e.part, err = (&rle.Encoding{BitWidth: width}).EncodeInt32(e.part, c.numbers); err != nil {
			return err
		}
		e.body = append(e.body, byte(width))
		encoding, values, habit = format.RLEDictionary, e.part, &c.habits[c.number].indexed
	} else {
		c.chunk.plainPages++
		c.chunk.observe(c.leaf, values)
		if c.physical == format.Boolean {
			values = packBooleans(&e.part, values)
		}
	}
	if len(e.body) > 0 {
		e.body = append(e.body, values...)
		values = e.body
	}
	e.header = format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(c.entries), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(c.nulls)},
	})}
	c.chunk.entries += int64(c.entries)
	c.chunk.nulls += int64(c.nulls)
	c.clearPage()
	return c.store(e, values, &c.pages, habit)
}

func (e *pageEncoder) addLevels(levels []byte, highest byte) (err error) {
	if highest > 0 {
		e.part, err = (&rle.Encoding{BitWidth: bits.Len8(highest)}).EncodeLevels(e.part, levels)
		e.body = append(le.AppendUint32(e.body, uint32(len(e.part))), e.part...)
	}
	return err
}

func packBooleans(space *[]byte, values []byte) []byte {
	packed := sized(space, (len(values)+7)/8)
	clear(packed)
	for i, value := range values {
		packed[i>>3] |= value << (i & 7)
	}
	return packed
}

// store compresses a page and appends it, after e.header, to a chain.
func (c *column) store(e *pageEncoder, page []byte, to *chain, h *habit) error {
	if err := e.compress(c.codec, page, h); err != nil {
		return err
	}
	if e.thrift == nil {
		e.thrift = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(&e.headerBytes))
	}
	e.header.UncompressedPageSize, e.header.CompressedPageSize = int32(len(page)), int32(len(e.compressed))
	e.headerBytes.Reset()
	if err := e.thrift.Encode(&e.header); err != nil {
		return err
	}
	to.append(e.headerBytes.Bytes())
	to.append(e.compressed)
	c.chunk.rawSize += int64(e.headerBytes.Len() + len(page))
	return nil
}
