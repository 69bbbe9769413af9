package decode

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go"
)

// defaultText spells a field's write-default as appendText reads it, or gives nil if it has none.
func defaultText(field iceberg.NestedField) []byte {
	if field.WriteDefault == nil {
		return nil
	}
	value := asInput(field.Type, field.WriteDefault)
	if text, ok := value.(string); ok {
		return append([]byte{}, text...)
	}
	text, _ := json.Marshal(value) // It came from JSON.
	return text
}

// asInput respells Iceberg's single-value JSON, in which bytes are hex and a map is two lists.
func asInput(t iceberg.Type, value any) any {
	switch t := t.(type) {
	case iceberg.BinaryType, iceberg.FixedType:
		if text, ok := value.(string); ok {
			if raw, err := hex.DecodeString(text); err == nil {
				return base64.StdEncoding.EncodeToString(raw)
			}
		}
	case *iceberg.ListType:
		if items, ok := value.([]any); ok {
			list := make([]any, len(items))
			for i, item := range items {
				list[i] = asInput(t.Element, item)
			}
			return list
		}
	case *iceberg.MapType:
		if lists, ok := value.(map[string]any); ok {
			keys, _ := lists["keys"].([]any)
			values, _ := lists["values"].([]any)
			pairs := map[string]any{}
			for i := range min(len(keys), len(values)) {
				pairs[fmt.Sprint(asInput(t.KeyType, keys[i]))] = asInput(t.ValueType, values[i])
			}
			return pairs
		}
	}
	return value
}

// appendDefault fills in a field that its record lacks. A default is in ISO form, whatever --date-format says.
func (c *column) appendDefault(row int) error {
	dates := c.dates
	defer func() { c.dates = dates }()
	c.dates = &isoDates
	c.seek(row)
	return c.appendText(c.fallback, textStyle{})
}

var isoDates dateFormat
