package generator

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/brianvoe/gofakeit/v7"
	"github.com/zeebo/xxh3"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/stream"
)

// trials is the number of rows that are made to check the functions and to measure a row.
const trials = 4

// fields are rows as --field describes them.
type fields []field

type field struct {
	iceberg.NestedField
	call call
	// key is the quoted name and the colon.
	key []byte
	// salt comes from the name, so adding or moving a column leaves the others' values as they were.
	salt  uint64
	write writer
}

func parseFields(specs []string, o origin) (fields, error) {
	if len(specs) > stream.MaxColumns {
		return nil, stream.Usagef("there are %d --field flags, and the limit is %d", len(specs), stream.MaxColumns)
	}
	var all fields
	var problems []error
	seen, types := map[string]bool{}, typer{lastID: len(specs)}
	for n, spec := range specs {
		f, err := parseField(spec, o, &types)
		if err == nil && seen[strings.ToLower(f.Name)] {
			err = fmt.Errorf("there is already a column named %s", f.Name)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("--field %s: %w", spec, err))
			continue
		}
		f.ID, seen[strings.ToLower(f.Name)] = n+1, true
		all = append(all, f)
	}
	if len(problems) > 0 {
		return nil, stream.Usagef("%w", errors.Join(problems...))
	}
	return all, nil
}

func parseField(spec string, o origin, types *typer) (f field, err error) {
	name, text, ok := strings.Cut(spec, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return f, errors.New("write NAME=FAKER, as in age=number:18,99")
	}
	f.Name, f.Required = name, true
	f.key, f.salt = append(render.AppendString(nil, name), ':'), xxh3.HashString(name)
	if f.call, err = parseCall(text); err != nil {
		return f, err
	}
	c := &cursor{origin: o}
	var value any
	for row := range int64(trials) {
		c.seek(row, f.salt)
		if value, err = f.call.generate(gofakeit.NewFaker(c, false)); err != nil {
			return f, fmt.Errorf("%w; write %s", err, f.call.usage())
		}
	}
	f.Type, f.write = types.of(reflect.TypeOf(value))

	// Some functions give more than their Go type tells.
	switch c, plain := f.call, f.call.or("format", "") == ""; {
	case c.name == "date" && plain:
		f.Type = iceberg.PrimitiveTypes.TimestampTz
	case c.name == "daterange" && plain:
		f.Type = iceberg.PrimitiveTypes.Date
	case f.Type == iceberg.PrimitiveTypes.Binary && c.info.Category != "image":
		f.Type, f.write = iceberg.PrimitiveTypes.String, writeText
	case f.Type == iceberg.PrimitiveTypes.Int64 && c.outgrowsLong():
		f.Type = iceberg.DecimalTypeOf(20, 0)
	}
	return f, nil
}

// outgrowsLong reports whether the call can give an unsigned number above the largest long.
func (c call) outgrowsLong() bool {
	for _, values := range *c.given {
		for _, value := range values {
			if n, err := strconv.ParseUint(value, 10, 64); err == nil && n>>63 == 1 {
				return true
			}
		}
	}
	return c.name == "uint" || c.name == "uint64"
}

func (all fields) schema() *iceberg.Schema {
	columns := make([]iceberg.NestedField, len(all))
	for n := range all {
		columns[n] = all[n].NestedField
	}
	return iceberg.NewSchema(0, columns...)
}

func (all fields) appendRows(buf []byte, o origin, first, end int64) []byte {
	c := &cursor{origin: o}
	faker := gofakeit.NewFaker(c, false)
	for row := first; row < end; row++ {
		separator := byte('{')
		for n := range all {
			f := &all[n]
			buf, separator = append(append(buf, separator), f.key...), ','
			c.seek(row, f.salt)
			if value, err := f.call.generate(faker); err == nil {
				buf = f.write(buf, reflect.ValueOf(value))
			} else {
				buf = append(buf, "null"...) // The column is required, so the row becomes a reject.
			}
		}
		buf = append(buf, "}\n"...)
	}
	return buf
}
