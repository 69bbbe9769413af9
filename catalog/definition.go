package catalog

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/stream"
)

// CreatedProperty is "true" on the tables that Create made.
const CreatedProperty = "ingest.created"

// defaultProperties keep a table that is committed to all day small and quick to commit to.
var defaultProperties = map[string]string{
	CreatedProperty:                              "true",
	"format-version":                             "2",
	"write.parquet.compression-codec":            "zstd",
	"history.expire.min-snapshots-to-keep":       "500",
	"history.expire.max-snapshot-age-ms":         "3600000",
	"write.metadata.delete-after-commit.enabled": "true",
	"write.metadata.previous-versions-max":       "10",
	"commit.manifest-merge.enabled":              "true",
}

// A Definition is the table that the flags ask for. PartitionBy, SortBy and Key are as users type
// them, perhaps with commas: day(ts), bucket(16, id), region, ts desc nulls last.
type Definition struct {
	Schema                   *iceberg.Schema
	PartitionBy, SortBy, Key []string
	Properties               map[string]string
}

// Check finds the mistakes that would stop Create. Without a Schema it checks only the spelling.
func (d Definition) Check() error {
	if d.Schema != nil {
		_, err := d.request("")
		return err
	}
	_, partitionErr := parseTerms("--partition-by", d.PartitionBy, partitionSuffix)
	_, sortErr := parseTerms("--sort-by", d.SortBy, sortSuffix)
	_, versionErr := d.formatVersion()
	return errors.Join(partitionErr, sortErr, versionErr)
}

// formatVersion is 0 where none was asked for.
func (d Definition) formatVersion() (int, error) {
	text, given := d.Properties[table.PropertyFormatVersion]
	version := slices.Index([]string{"1", "2", "3"}, text) + 1
	if given && version == 0 {
		return 0, stream.Usagef("--table-property format-version=%s is not supported; use 2 or 3", text)
	}
	return version, nil
}

func (d Definition) request(name string) (createRequest, error) {
	r := createRequest{Name: name, Properties: maps.Clone(defaultProperties)}
	maps.Copy(r.Properties, d.Properties)
	if d.Schema == nil || d.Schema.NumFields() == 0 {
		return r, stream.Usagef("a table needs at least one column; declare them with --schema")
	}
	if _, err := d.formatVersion(); err != nil {
		return r, err
	}
	if d.Properties["encryption.key-id"] != "" {
		return r, stream.Usagef("--table-property encryption.key-id is not supported, as ingest writes only plain files; use the bucket's own encryption")
	}
	var err error
	if r.Schema, err = d.keyedSchema(); err != nil {
		return r, err
	}
	spec, err := d.spec(r.Schema)
	if err != nil {
		return r, err
	}
	order, err := d.order(r.Schema)
	if err != nil {
		return r, err
	}
	r.Spec, r.Order = &iceberg.UnboundPartitionSpec{PartitionSpec: spec}, &table.UnboundSortOrder{SortOrder: order}
	if _, err := r.metadata("file:///table"); err != nil {
		return r, stream.Usagef("the table cannot be made as asked: %w; change --schema or --table-property", err)
	}
	return r, nil
}

// KeyIDs are the field ids of the key's columns in a table's schema.
func (d Definition) KeyIDs(schema *iceberg.Schema) ([]int, error) {
	columns, _, err := d.key(schema)
	return columns, err
}

// key returns the ids of the key's columns, and of the structs around them.
func (d Definition) key(schema *iceberg.Schema) (columns, around []int, err error) {
	for _, entry := range d.Key {
		names := []string{entry}
		if pathTo(schema.Fields(), entry) == nil {
			names = strings.Split(entry, ",")
		}
		for _, name := range names {
			path, err := findColumn("--upsert-key", schema, strings.TrimSpace(name))
			if err != nil {
				return nil, nil, err
			}
			field := path[len(path)-1]
			if field.Type == iceberg.PrimitiveTypes.Float32 || field.Type == iceberg.PrimitiveTypes.Float64 {
				return nil, nil, stream.Usagef("--upsert-key cannot use %q, as Iceberg allows no %s in a key; declare another type with --schema", field.Name, field.Type)
			}
			if !slices.Contains(columns, field.ID) {
				columns = append(columns, field.ID)
			}
			for _, outer := range path[:len(path)-1] {
				around = append(around, outer.ID)
			}
		}
	}
	return columns, around, nil
}

// keyedSchema numbers the fields afresh, and makes the key's columns required identifier fields.
func (d Definition) keyedSchema() (*iceberg.Schema, error) {
	schema, err := iceberg.AssignFreshSchemaIDs(d.Schema, nil)
	if err != nil {
		return nil, stream.Usagef("the table cannot have these columns: %w", err)
	}
	key, around, err := d.key(schema)
	if err != nil || key == nil {
		return schema, err
	}
	return iceberg.NewSchemaWithIdentifiers(0, key, required(schema.Fields(), slices.Concat(key, around))...), nil
}

func required(fields []iceberg.NestedField, ids []int) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, field := range fields {
		if slices.Contains(ids, field.ID) {
			fields[i].Required = true
			if inner, ok := field.Type.(*iceberg.StructType); ok {
				fields[i].Type = &iceberg.StructType{FieldList: required(inner.FieldList, ids)}
			}
		}
	}
	return fields
}

func (d Definition) spec(schema *iceberg.Schema) (spec iceberg.PartitionSpec, err error) {
	const flag = "--partition-by"
	terms, err := parseTerms(flag, d.PartitionBy, partitionSuffix)
	if err != nil {
		return spec, err
	}
	var options []iceberg.PartitionOption
	timed := map[int]bool{}
	for _, t := range terms {
		source, err := t.source(flag, schema)
		if err != nil {
			return spec, err
		}
		if _, ok := t.transform.(iceberg.TimeTransform); ok {
			if timed[source.ID] { // Java refuses such a spec
				return spec, stream.Usagef("%s divides %q by time twice; keep the finer one", flag, t.column)
			}
			timed[source.ID] = true
		}
		name, err := iceberg.GeneratePartitionFieldName(schema, iceberg.PartitionField{SourceIDs: []int{source.ID}, Name: t.name, Transform: t.transform})
		if err != nil {
			return spec, err
		}
		for t.name == "" && t.transform != (iceberg.IdentityTransform{}) && indexOf(schema.Fields(), name) >= 0 {
			name += "_"
		}
		options = append(options, iceberg.AddPartitionFieldBySourceID(source.ID, name, t.transform, schema, nil))
	}
	if spec, err = iceberg.NewPartitionSpecOpts(options...); err != nil {
		return spec, stream.Usagef("%s: %w", flag, err)
	}
	return spec, nil
}

func (d Definition) order(schema *iceberg.Schema) (table.SortOrder, error) {
	const flag = "--sort-by"
	terms, err := parseTerms(flag, d.SortBy, sortSuffix)
	if err != nil || terms == nil {
		return table.UnsortedSortOrder, err
	}
	fields := make([]table.SortField, len(terms))
	for i, t := range terms {
		source, err := t.source(flag, schema)
		if err != nil {
			return table.UnsortedSortOrder, err
		}
		fields[i] = table.SortField{SourceIDs: []int{source.ID}, Transform: t.transform, Direction: t.direction, NullOrder: t.nulls}
	}
	return table.NewSortOrder(table.InitialSortOrderID, fields)
}

// Agrees checks that an existing table has the partitioning and the key that were asked for, if any were.
func (d Definition) Agrees(tbl *table.Table) error {
	schema, name := tbl.Schema(), Name(tbl.Identifier())
	if tbl.Properties()["encryption.key-id"] != "" {
		return stream.Usagef("table %s is encrypted (it has the property encryption.key-id), and ingest writes only plain files; write to another table", name)
	}
	spec, err := d.spec(schema)
	if err != nil {
		return err
	}
	if wanted, has := specTerms(spec, schema), specTerms(tbl.Spec(), schema); wanted != nil && !sameSet(wanted, has) {
		state := "is not partitioned"
		if has != nil {
			state = "is partitioned by " + strings.Join(has, ", ")
		}
		return stream.Usagef("table %s %s, but --partition-by asks for %s; leave the flag out, or write to another table", name, state, strings.Join(wanted, ", "))
	}
	key, _, err := d.key(schema)
	if err != nil {
		return err
	}
	if wanted, has := columnNames(key, schema), columnNames(schema.IdentifierFieldIDs, schema); wanted != nil && has != nil && !sameSet(wanted, has) {
		return stream.Usagef("table %s has the key %s, but --upsert-key asks for %s; give the table's key, or write to another table",
			name, strings.Join(has, ", "), strings.Join(wanted, ", "))
	}
	_, err = d.order(schema)
	return err
}

// RefuseAppends keeps a forgotten --upsert-key from doubling the keys of a table that was created with one.
// Other engines' tables may have identifier fields and still be meant for appends.
func RefuseAppends(tbl *table.Table) error {
	key := columnNames(tbl.Schema().IdentifierFieldIDs, tbl.Schema())
	if key == nil || tbl.Properties()[CreatedProperty] == "" {
		return nil
	}
	return stream.Usagef("table %s holds one row for each key, and this run would append beside them; give --upsert-key %s, or write to another table",
		Name(tbl.Identifier()), strings.Join(key, ","))
}

// specTerms leaves out void fields, which is what format 1 turns dropped ones into.
func specTerms(spec iceberg.PartitionSpec, schema *iceberg.Schema) (terms []string) {
	for _, field := range spec.Fields() {
		if field.Transform != (iceberg.VoidTransform{}) {
			column, _ := schema.FindColumnName(field.SourceID())
			terms = append(terms, formatTerm(field.Transform, column))
		}
	}
	return terms
}

func columnNames(ids []int, schema *iceberg.Schema) (names []string) {
	for _, id := range ids {
		name, _ := schema.FindColumnName(id)
		names = append(names, name)
	}
	return names
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
