package catalog_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
	"github.com/ingest-dev/ingest/test/rig"
)

func refused(t *testing.T, err error, text string) {
	t.Helper()
	must.Say(t, err, text)
	if _, usage := errors.AsType[stream.UsageError](err); !usage {
		t.Errorf("%v is not a usage error", err)
	}
}

func TestSchemasAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"id long not null, tags list<string>, user struct<name: string>": "id long not null, tags list<string>, user struct<name: string>",
		"(ID BIGINT NOT NULL, n VarChar(20) NULL, d DOUBLE PRECISION,)":  "ID long not null, n string, d double",
		"a timestamp(3) with time zone, b timestamp without time zone":   "a timestamptz, b timestamp",
		"a: numeric(9), b decimal(9,2), c fixed[16], d timestamp(9)":     "a decimal(9, 0), b decimal(9, 2), c fixed(16), d timestamp_ns",
		"a int[][], b array<row(x int not null)>, c map(text, bool)":     "a list<list<int>>, b list<struct<x: int not null>>, c map<string, boolean>",
		"\"a \"\"b\"\"\" int, `c,d` uuid comment 'it''s', größe-1 date":  `"a ""b""" int, "c,d" uuid, größe-1 date`,
		"\ufeff-- clicks\r\nid long, -- the key\r\nat time\r\n":          "id long, at time",
	} {
		got := schema(text)
		must.Equal(t, catalog.FormatSchema(got), want)
		must.Equal(t, catalog.FormatSchema(schema(want)), want)
		must.Equal(t, schema(string(must.Get(json.Marshal(got)))).Equals(got), true)
	}
}

func TestSchemaMistakesArePointedAt(t *testing.T) {
	for text, want := range map[string]string{
		"id long, name strng":           "character 15: unknown type \"strng\"",
		"id long,\nname string ts date": "line 2, character 13: expected \",\"\n  name string ts date\n              ^",
		"":                              "a column's name",
		"id":                            "expected a type",
		"a int, A int":                  "named twice",
		"a list<int":                    `expected ">"`,
		"a decimal":                     "decimal(18, 2)",
		"a decimal(39, 2)":              "from 1 to 38",
		"a decimal(2, 3)":               "from 0 to 2",
		`{"type":"struct","fields":[]}`: "no columns",
		`{"fields":[{"name":"a"}]`:      "schema JSON",
	} {
		_, err := catalog.ParseSchema(text)
		refused(t, err, want)
	}
}

func TestSchemaLimitsHoldFromBothSides(t *testing.T) {
	nested := func(n int) string { return "a " + strings.Repeat("list<", n) + "int" + strings.Repeat(">", n) }
	wide := func(n int) (text string) {
		for i := range n {
			text += fmt.Sprintf("c%d int,", i)
		}
		return text
	}
	schema(nested(stream.MaxNesting))
	schema(wide(stream.MaxColumns))
	for _, text := range []string{nested(stream.MaxNesting + 1), nested(100_000), wide(stream.MaxColumns + 1)} {
		_, err := catalog.ParseSchema(text)
		refused(t, err, "limit")
	}
}

func TestAnyTextIsRefusedOrRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a ", "b ", "int ", "int", "list<", "map<", "struct<", "decimal(", "3", ">", ")", "(", ",", "[]", `"`, ":", "not null", "day(", "bucket["}
	for range 10_000 {
		text := "a "
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		if got, err := catalog.ParseSchema(text); err == nil {
			must.Equal(t, catalog.FormatSchema(schema(catalog.FormatSchema(got))), catalog.FormatSchema(got))
		} else {
			refused(t, err, "--schema")
		}
		if err := (catalog.Definition{PartitionBy: []string{text[2:]}}).Check(); err != nil {
			refused(t, err, "--partition-by")
		}
	}
}

func TestEverySpellingOfASpecAgrees(t *testing.T) {
	c := rig.Open(t, rig.Local(t).Config)
	tbl := must.Get(c.Create(t.Context(), events, catalog.Definition{
		Schema: schema("id long, name string, ts timestamptz, ts_day int, region string"), Key: []string{"id, region"},
		PartitionBy: []string{"day(ts)", "bucket(16, id)", "truncate(4, name)", "region"},
	}))
	for _, text := range []string{
		"", "DAYS(Ts), bucket(id, 16), truncate(name,4), identity(region)", `"region", date(ts) as d, bucket[16](id), trunc(4, name)`,
	} {
		must.Equal(t, catalog.Definition{PartitionBy: strings.Split(text, ","), Key: []string{"REGION", "id"}}.Agrees(tbl), nil)
	}
	refused(t, catalog.Definition{PartitionBy: []string{"hour(ts)"}}.Agrees(tbl), "is partitioned by day(ts), bucket(16, id), truncate(4, name), region, but")
	refused(t, catalog.Definition{Key: []string{"id"}}.Agrees(tbl), "has the key id, region")
}

func TestDefinitionMistakesAreFoundBeforeAnythingIsMade(t *testing.T) {
	for want, d := range map[string]catalog.Definition{
		"unknown transform": {PartitionBy: []string{"week(ts)"}},
		"bucket(16, id)":    {PartitionBy: []string{"bucket(id)"}},
		"from 1 to":         {PartitionBy: []string{"bucket(0, id)"}},
		"not a column":      {PartitionBy: []string{"region"}},
		"of type long":      {PartitionBy: []string{"day(id)"}},
		"of type date":      {PartitionBy: []string{"hour(day)"}},
		"by time twice":     {PartitionBy: []string{"year(ts), month(ts)"}},
		"duplicate":         {PartitionBy: []string{"id, id"}},
		"which is a list":   {SortBy: []string{"tags"}},
		"--sort-by, at":     {SortBy: []string{"id downward"}},
		"no double":         {Key: []string{"score"}},
		"use 2 or 3":        {Properties: map[string]string{"format-version": "9"}},
	} {
		d.Schema = schema("id long, ts timestamptz, day date, score double, tags list<string>")
		refused(t, d.Check(), want)
	}
	refused(t, catalog.Definition{Schema: schema("ts timestamp_ns")}.Check(), "v3")
}
