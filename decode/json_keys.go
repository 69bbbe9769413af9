package decode

import (
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/ingest-dev/ingest/stream"
)

// A key is one spelling of a member's name in the objects of one field.
//
// Objects mostly repeat the order of the last one, so a key remembers which key followed it, and
// the very bytes that led from the end of its value to the next value: `, "name": `. Where they
// come again, two or four comparisons stand for all scanning and look-up.
type key struct {
	lead, mask [leadSize / 8]uint64
	size       int
	next       *key

	// column or shape takes the key's values. The column is nil if there is none.
	column *column
	shape  *shape

	// raw is the name as it stands between the quotes. hash is of raw, and id of name.
	raw, name string
	hash, id  uint64
	// leftOut is set once the name has been logged.
	leftOut bool
}

const (
	leadSize = 32
	noLead   = math.MaxInt32
)

var leadMasks = func() (masks [leadSize + 1][leadSize / 8]uint64) {
	for size := range masks {
		for i := range size {
			masks[size][i/8] |= 0xff << (i % 8 * 8)
		}
	}
	return masks
}()

// leads reports whether b[i:] begins with the first 16 bytes of the lead, and may hold all of it.
func (k *key) leads(b []byte, i int) bool {
	return i+leadSize <= cap(b) && i+k.size < len(b) && (word(b, i)^k.lead[0])&k.mask[0]|(word(b, i+8)^k.lead[1])&k.mask[1] == 0
}

// leadsOn compares the rest. It is apart from leads so that the compiler inlines both.
func (k *key) leadsOn(b []byte, i int) bool {
	return k.size <= 16 || (word(b, i+16)^k.lead[2])&k.mask[2]|(word(b, i+24)^k.lead[3])&k.mask[3] == 0
}

// A keyTable finds keys by their raw bytes.
type keyTable struct {
	// start stands before an object's first key. Its lead begins with the brace.
	start *key
	slots []*key
	// weight is roughly the memory that the keys take.
	count, weight int
}

// maxKeyWeight bounds a table against ever-new names: past it, the table starts afresh.
const maxKeyWeight = 4 * stream.MaxColumns * 256

func (t *keyTable) first() *key {
	if t.start == nil {
		t.start, t.slots = &key{size: noLead}, make([]*key, 8)
	}
	return t.start
}

func (t *keyTable) slot(hash uint64, raw string) **key {
	for i := hash; ; i++ {
		if slot := &t.slots[i&uint64(len(t.slots)-1)]; *slot == nil || (*slot).hash == hash && (*slot).raw == raw {
			return slot
		}
	}
}

func (t *keyTable) add(k *key) {
	if t.weight += 200 + len(k.raw); t.weight > maxKeyWeight {
		clear(t.slots)
		t.count, t.weight, *t.start = 0, 0, key{size: noLead}
	}
	if t.count++; 4*t.count > len(t.slots) {
		old := t.slots
		t.slots = make([]*key, 2*len(old))
		for _, k := range old {
			if k != nil {
				*t.slot(k.hash, k.raw) = k
			}
		}
	}
	*t.slot(k.hash, k.raw) = k
}

// shortName finds the end of up to 16 plain bytes at b[i:] and hashes them, with no branch on their number.
// Near the end of memory it gives -1; a name may so come to have two keys, which does no harm.
func shortName(b []byte, i int) (end int, hash uint64) {
	if i+16 > cap(b) {
		return -1, 0
	}
	first, second := word(b, i), word(b, i+8)
	size := bits.TrailingZeros64(stops(first)) >> 3
	size += size >> 3 * (bits.TrailingZeros64(stops(second)) >> 3)
	mask := &leadMasks[size]
	hi, lo := bits.Mul64(first&mask[0]^0x9e3779b97f4a7c15, second&mask[1]^0xd6e8feb86659fd93)
	return i + size, hi ^ lo
}

// member moves from the end of prev's value to the next value, and gives its key; or nil, having
// passed the end of the object. owner, if not nil, is the struct in which to find a new key's column.
func (p *parser) member(t *keyTable, prev *key, owner *column, b []byte, from int) (*key, int) {
	i := from + 1
	if at(b, from) != ',' || at(b, i) != '"' {
		var more bool
		if i, more = p.next(b, from, prev == t.start, '}'); !more {
			return nil, i
		}
		if at(b, i) != '"' {
			return nil, p.unexpected(b, i, wantedKey)
		}
	}
	end, hash := shortName(b, i+1)
	if at(b, end) != '"' {
		if end = p.skipString(b, i) - 1; end < 0 {
			return nil, -1
		}
		hash = xxh3.Hash(b[i+1 : end])
	}
	raw := b[i+1 : end]
	k := *t.slot(hash, view(raw))
	if k == nil {
		name, ok := p.text(b, i, &p.scratch)
		if ok < 0 {
			return nil, ok
		}
		k = &key{size: noLead, raw: string(raw), name: string(name), hash: hash, id: xxh3.Hash(name)}
		if owner != nil {
			k.column = owner.field(k.name)
		}
		t.add(k)
	}
	if i = end + 2; at(b, end+1) != ':' || at(b, i) <= ' ' {
		if i = p.colon(b, end+1); i < 0 {
			return nil, i
		}
	}
	if size := i - from; size <= leadSize && from+leadSize <= cap(b) {
		prev.lead = [...]uint64{word(b, from), word(b, from+8), word(b, from+16), word(b, from+24)}
		prev.mask, prev.size, prev.next = leadMasks[size], size, k
	}
	return k, i
}

// twoSpellings refuses an object that has, say, both "id" and "ID": one would be lost.
func twoSpellings(path string) error {
	return errors.New("two fields differ only in letter case, and would share the column " + strconv.Quote(excerpt(path)) + "; rename one")
}
