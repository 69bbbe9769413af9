package decode

import (
	"testing"

	"github.com/apache/iceberg-go"
)

func TestAMissingFieldGetsItsWriteDefaultAndANullStaysNull(t *testing.T) {
	with := func(field iceberg.NestedField, value any) iceberg.NestedField {
		field.WriteDefault = value
		return field
	}
	schema := numbered(
		with(requiredField("n", prim.Int64), 1e6),
		with(optionalField("day", prim.Date), "2020-02-03"),
		with(optionalField("raw", prim.Binary), "6869"),
		optionalField("point", structType(with(optionalField("x", prim.String), ""), optionalField("y", prim.Int32))),
	)
	reap(t, decoderFor(t, schema, Options{}), linesChunk(`{}`, `{"n":1,"day":null,"raw":null,"point":{"y":2}}`, `{"n":null}`)).
		expect(t, []string{
			`{"n":1000000,"day":"2020-02-03","raw":"aGk=","point":null}`,
			`{"n":1,"day":null,"raw":null,"point":{"x":"","y":2}}`,
		}, "is required")
}
