package stream

import "bytes"

// Limits on input. They are far above real use, and each is refused with a message that names it.
const (
	MaxRecordSize = 64 << 20
	MaxNesting    = 100
	MaxColumns    = 2000
	// MaxPageSize bounds a Parquet page, compressed or not.
	MaxPageSize = 256 << 20
)

// RawKept is how much of a file's record past MaxRecordSize its reject keeps.
const RawKept = 4 << 10

// ChunkSize is the size that sources aim for: large enough to hide the cost of passing a chunk
// on, small enough to be decoded and encoded while it is in the processor's cache.
const ChunkSize = 512 << 10

// A Chunk is whole, undecoded records of one split. A chunk without records only carries Moves.
type Chunk struct {
	Split string
	// Moves are stored together with the chunk's rows, in one commit.
	Moves []Move

	// Data holds the records of a file. Offset and Line count the bytes and lines before it.
	Data         []byte
	Offset, Line int64
	// Fill, if set, makes Data. The worker that decodes the chunk calls it, so it runs in parallel.
	Fill func(buf []byte) []byte
	// Layout is what the decode package learned when the file was opened, such as a CSV header or
	// a Parquet row group. Nil means JSON Lines in Data, or Messages.
	Layout Layout
	// Constants are columns with one value for all rows, from key=value folders.
	Constants []Constant

	// Messages holds the records of a Kafka partition.
	Messages  []Message
	Topic     string
	Partition int32

	// Rejects are records that the source itself refused, such as one past MaxRecordSize.
	Rejects []Reject

	// Sequence orders the chunks of a run. The pipeline sets it.
	Sequence int64
	// Release, if set, is called once when nothing refers to the chunk's bytes any more.
	Release func()

	counted struct {
		bytes int32
		lines int64
	}
}

// A Layout describes how a file's records are laid out. Only the decode package looks inside.
type Layout interface {
	// Format names the format, as --format spells it.
	Format() string
}

// A Constant is a column whose value is given as text for a whole file.
type Constant struct {
	Name, Value string
	Null        bool
}

// A Message is one Kafka record. A nil Value is a tombstone.
type Message struct {
	Key, Value []byte
	Offset     int64
	// Time is the record's timestamp in Unix milliseconds.
	Time int64
}

// HasRecords reports whether there is anything to decode.
func (c *Chunk) HasRecords() bool {
	return len(c.Data) > 0 || len(c.Messages) > 0 || c.Layout != nil || c.Fill != nil
}

// Size is the number of bytes that the chunk holds.
func (c *Chunk) Size() int {
	size := len(c.Data)
	for i := range c.Messages {
		size += len(c.Messages[i].Key) + len(c.Messages[i].Value)
	}
	return size
}

// A Span finds a record in its chunk: Data[Start:End], or Messages[Start]. In a binary file,
// whose records have no bytes of their own, Start and End are both the row's number in the chunk.
type Span struct{ Start, End int32 }

// OffsetOf is the record's offset in its split.
func (c *Chunk) OffsetOf(s Span) int64 {
	if c.Messages != nil {
		return c.Messages[s.Start].Offset
	}
	return c.Offset + int64(s.Start)
}

// Reject refuses the record at s. The result holds a copy of its bytes.
func (c *Chunk) Reject(s Span, reason string) Reject {
	r := Reject{Split: c.Split, Offset: c.OffsetOf(s), Reason: reason}
	switch {
	case c.Messages != nil:
		r.Raw = bytes.Clone(c.Messages[s.Start].Value)
	case s.End > s.Start:
		if s.End-s.Start > MaxRecordSize {
			s.End = s.Start + RawKept
		}
		r.Raw = bytes.Clone(c.Data[s.Start:s.End])
		r.Line = c.lineAt(s.Start)
	}
	return r
}

// lineAt counts on from the previous answer, so that many rejects cost one pass over the chunk.
func (c *Chunk) lineAt(at int32) int64 {
	if at < c.counted.bytes {
		c.counted.bytes, c.counted.lines = 0, 0
	}
	c.counted.lines += int64(bytes.Count(c.Data[c.counted.bytes:at], []byte{'\n'}))
	c.counted.bytes = at
	return c.Line + c.counted.lines + 1
}
