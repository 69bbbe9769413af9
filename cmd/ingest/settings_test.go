package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingest-dev/ingest/pipeline"
)

func configure(args ...string) (pipeline.Config, []string, error) {
	var root cli
	command, err := newParser(&root, &settings{}).Parse(args)
	if err != nil {
		return pipeline.Config{}, nil, err
	}
	config, err := root.Run.Flags.config()
	if err == nil {
		err = config.Check()
	}
	return config, secrets(args, command), err
}

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlinksFlagsWork(t *testing.T) {
	c, _, err := configure(strings.Fields(`--database lor --table character_sightings --uri http://localhost:8181
		--warehouse s3://warehouse/wh/ --s3-endpoint http://localhost:9000 --io-impl org.apache.iceberg.aws.s3.S3FileIO
		--catalog-impl org.apache.iceberg.rest.RESTCatalog --checkpoint 2500 --event_interval 0.5`)...)
	if err != nil || c.Checkpoint != 2500*time.Millisecond || c.Generator.Interval != 500*time.Microsecond || c.Catalog.S3Endpoint == "" {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestTheCommandLineBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Setenv("INGEST_TABLE", "from_env")
	t.Setenv("INGEST_BRANCH", "from_env")
	t.Setenv("INGEST_FROM", "a,1.csv\nb.csv")
	t.Setenv("SECRET", "p: 'a\n$b")
	t.Setenv("INGEST_CONFIG", configFile(t, `
table: from_file
branch: from_file
name: from_file
event-interval: 7s
follow: true
sql: SELECT json_extract(doc, '$.a') AS a FROM input
catalog-property:
  token: ${SECRET}
`))
	c, hidden, err := configure("--table", "db.from_flag")
	if err != nil {
		t.Fatal(err)
	}
	got := []string{c.Database, c.Table, c.Branch, c.Name, c.Generator.Interval.String(), c.SQL, c.Catalog.Properties["token"], c.From[0]}
	want := []string{"db", "from_flag", "from_env", "from_file", "7s", "SELECT json_extract(doc, '$.a') AS a FROM input", "p: 'a\n$b", "a,1.csv"}
	if !slices.Equal(got, want) || !c.Follow || !slices.Contains(hidden, "p: 'a\n$b") {
		t.Fatalf("got %q, follow %v, secrets %q", got, c.Follow, hidden)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for words, args := range map[string][]string{
		`"tabel" is not a flag`:     {"--config", configFile(t, "tabel: t")},
		"${NOT_SET} is not set":     {"--config", configFile(t, "table: ${NOT_SET}")},
		"nowhere to write":          {"--from", "a.csv"},
		"are for the generator":     {"--from", "a.csv", "--table", "t", "--count", "5"},
		"not a length of time":      {"--table", "t", "--window", "10"},
		"KEY=VALUE":                 {"--table", "t", "--catalog-property", "hunter2"},
		"needs --schema-registry":   {"--table", "t", "--from", "kafka://localhost/t", "--format", "avro"},
		"needs its address":         {"--table", "t", "--catalog-impl", "org.apache.iceberg.rest.RESTCatalog"},
		"must be at least 16MiB":    {"--table", "t", "--memory", "512"},
		"needs --from kafka://":     {"--table", "{topic}"},
		"--cdc needs --upsert-key,": {"--table", "t", "--from", "a.json", "--cdc", "debezium"},
	} {
		if _, _, err := configure(args...); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", args, err, words)
		}
	}
}

func TestAWordOfAResetCommandStaysOneWord(t *testing.T) {
	if got, want := shellQuote("it's $(here)/*"), `'it'\''s $(here)/*'`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
