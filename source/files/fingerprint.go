package files

import (
	"encoding/base64"
	"encoding/binary"
	"io/fs"
	"strings"

	"github.com/minio/crc64nvme"

	"github.com/ingest-dev/ingest/stream"
)

// headSize is how many of a file's first bytes have a checksum of their own, by which a moved file
// is found without reading every new one.
const headSize = 1 << 10

// A mark is a point in a file, with checksums of what comes before it. A CRC is its own state, so
// reading can go on from a stored mark without a look back.
type mark struct {
	offset, line int64
	// sum covers all bytes, and head the first headSize; head is 0 until there are that many.
	sum, head uint64
	// open counts the last bytes, if the file ended with them and nothing showed that their record did.
	open int64
}

// wholeFile stands in head where sum identifies a whole Parquet file, and offset counts row groups.
const wholeFile = 1

func (m *mark) advance(data []byte) {
	if short := headSize - m.offset; short > 0 && short <= int64(len(data)) {
		m.head = crc64nvme.Update(m.sum, data[:short])
	}
	m.sum = crc64nvme.Update(m.sum, data)
	m.offset, m.open = m.offset+int64(len(data)), 0
}

func (m mark) sameBytes(other mark) bool {
	return m.sum == other.sum && m.head == other.head && (m.offset == other.offset || m.head == wholeFile)
}

const fingerprintSize = 4 * 8

// position stores a mark with the stamp of the file that it was read from. A fingerprint is the
// base64 of sum, stamp and, as far as they are not 0, head and open.
func (m mark) position(stamp uint64, done bool) stream.Position {
	if m.offset == 0 {
		return stream.Position{}
	}
	raw := make([]byte, 0, fingerprintSize)
	words := []uint64{m.sum, stamp, m.head, uint64(m.open)}
	for len(words) > 2 && words[len(words)-1] == 0 {
		words = words[:len(words)-1]
	}
	for _, word := range words {
		raw = binary.BigEndian.AppendUint64(raw, word)
	}
	return stream.Position{Offset: m.offset, Line: m.line, Fingerprint: base64.RawURLEncoding.EncodeToString(raw), Done: done}
}

// markOf is the reverse of position. It gives the zero mark for a position that is no file's, or was reset.
func markOf(p stream.Position) (m mark, stamp uint64) {
	var raw [fingerprintSize]byte
	if p.Offset <= 0 || p.Fingerprint == "" || len(p.Fingerprint) > base64.RawURLEncoding.EncodedLen(len(raw)) {
		return mark{}, 0
	}
	if _, err := base64.RawURLEncoding.Decode(raw[:], []byte(p.Fingerprint)); err != nil {
		return mark{}, 0
	}
	word := binary.BigEndian.Uint64
	open := min(word(raw[24:]), uint64(p.Offset), longest)
	return mark{offset: p.Offset, line: p.Line, sum: word(raw[:]), head: word(raw[16:]), open: int64(open)}, word(raw[8:])
}

// identityOf is the mark by which a position's file is known. That is where reading goes on, unless
// open windows need the file again from its start.
func identityOf(p stream.Position) (m mark, stamp uint64) {
	if p.Offset == 0 {
		p.Offset = p.Read
	}
	return markOf(p)
}

// stampOf sums up what changes with a file's content, so that an unchanged file need not be opened.
func stampOf(info fs.FileInfo) uint64 {
	facts := binary.BigEndian.AppendUint64(make([]byte, 0, 64), uint64(info.Size()))
	if object, ok := info.(interface{ ETag() string }); ok && object.ETag() != "" {
		return crc64nvme.Checksum(append(facts, strings.Trim(object.ETag(), `"`)...))
	}
	facts = binary.BigEndian.AppendUint64(facts, uint64(info.ModTime().UnixNano()))
	return crc64nvme.Checksum(binary.BigEndian.AppendUint64(facts, inodeOf(info)))
}

// A trail is what this process remembers of a file that it has read. If the same inode has the same
// head and the same bytes just before the position, a followed file was only appended to, and need
// not be summed again from its start.
type trail struct {
	inode uint64
	// size bytes before the position have the checksum sum.
	size int
	sum  uint64
}

func trailOf(inode uint64, consumed []byte) trail {
	tail := consumed[max(len(consumed)-headSize, 0):]
	return trail{inode, len(tail), crc64nvme.Checksum(tail)}
}
