package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

func (m *messageDecoder) decodeTombstone(rec *record) error {
	// Debezium's tombstone only follows its delete, and is all that a file's null can be.
	if len(m.keys) == 0 || rec.key == nil && m.opener.opts.CDC != "" {
		m.endTombstone()
		return nil
	}
	if bad := m.appendMessageKey(rec.key); bad != nil {
		return m.reject(rec, fmt.Errorf("cannot tell which row the tombstone deletes: %w", bad))
	}
	return m.endDelete(rec.span, nil)
}

// appendKey sets the key columns, and no others, from a record's fields.
func (m *messageDecoder) appendKey(p payload) error {
	bad := p.members(func(name string, value payload) error {
		if c := m.root.field(name); c != nil && slices.Contains(m.keys, c) {
			return m.appendValue(c, value)
		}
		return nil
	})
	if bad != nil {
		return bad
	}
	return m.checkKey()
}

func (m *messageDecoder) checkKey() error {
	for i, c := range m.keys {
		if c == nil || c.n <= m.row() || c.isNull(m.row()) {
			return errors.New("there is no value for " + m.opener.opts.Key[i] + ", which --upsert-key names")
		}
	}
	return nil
}

// appendMessageKey sets the key columns from a message's key, however that is encoded.
func (m *messageDecoder) appendMessageKey(key []byte) error {
	if key == nil {
		return errors.New("the message has no key")
	}
	var only *column
	if len(m.keys) == 1 {
		if only = m.keys[0]; only == nil {
			return m.checkKey()
		}
		only.seek(m.row())
		if n, ok := binaryInteger(key); ok && (only.kind == kindLong || only.kind == kindInt) {
			return only.appendInt(n)
		}
	}
	p, bad := m.opener.unwrap(key, true), error(nil)
	var scan parser
	switch first := at(p.data, 0); {
	case isFramed(key) && (m.opener.opts.Registry != nil || only == nil || !holdsBytes(only, key)):
		if p, bad = m.opener.unframe(key); bad != nil {
			return bad
		}
	case only == nil || p.typ != anyType && string(key) != "null":
	case (first == '{' || first == '"') && scan.skip(p.data, 0, 0) == len(p.data):
	case holdsBytes(only, key):
		return only.appendBytes(key)
	default:
		return only.appendText(key, textStyle{})
	}
	if p.isRecord() {
		return m.appendKey(p)
	}
	if only == nil {
		return errors.New("the message's key is one value, but --upsert-key names several columns")
	}
	if bad := m.appendValue(only, p); bad != nil {
		return bad
	}
	return m.checkKey()
}

func holdsBytes(c *column, b []byte) bool {
	return c.kind == kindBinary || (c.kind == kindFixed || c.kind == kindUUID) && len(b) == c.size
}

// binaryInteger reads what Kafka's IntegerSerializer and LongSerializer write, where that can be
// neither text nor a registry's frame, whose id is never 0.
func binaryInteger(key []byte) (int64, bool) {
	switch {
	case len(key) == 4 && (key[0] < '\t' || key[0] == 0xff):
		return int64(int32(binary.BigEndian.Uint32(key))), true
	case len(key) == 8 && (binary.BigEndian.Uint64(key) < 1<<24 || key[0] == 0xff):
		return int64(binary.BigEndian.Uint64(key)), true
	}
	return 0, false
}
