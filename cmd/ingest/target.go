package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/stream"
)

type catalogFlags struct {
	URI             string `name:"uri" help:"A REST catalog. Without it, the embedded catalog in the warehouse is used." placeholder:"URL"`
	Warehouse       string `help:"Where tables live: a folder or s3://BUCKET/PATH. The embedded catalog's default is ./warehouse." placeholder:"PLACE"`
	S3Endpoint      string `name:"s3-endpoint" help:"The address of MinIO or another S3 store." placeholder:"URL"`
	CatalogProperty pairs  `sep:"none" help:"A catalog or storage property under Iceberg's name, such as token or s3.region." placeholder:"K=V"`
	IOImpl          string `name:"io-impl" help:"For Flink's commands: org.apache.iceberg.aws.s3.S3FileIO." placeholder:"CLASS"`
	CatalogImpl     string `help:"For Flink's commands: org.apache.iceberg.rest.RESTCatalog, which needs --uri." placeholder:"CLASS"`
}

func (f *catalogFlags) config() (catalog.Config, error) {
	c := catalog.Config{URI: f.URI, Warehouse: f.Warehouse, S3Endpoint: f.S3Endpoint, Properties: f.CatalogProperty.byKey()}
	if c.URI == "" {
		c.Warehouse = cmp.Or(c.Warehouse, "./warehouse")
	}
	switch {
	case f.IOImpl != "" && f.IOImpl != "org.apache.iceberg.aws.s3.S3FileIO":
		return c, stream.Usagef("--io-impl %s is not supported; leave it out, since S3 and local disk need none", f.IOImpl)
	case f.CatalogImpl != "" && f.CatalogImpl != "org.apache.iceberg.rest.RESTCatalog":
		return c, stream.Usagef("--catalog-impl %s is not supported; use a REST catalog with --uri, or the embedded one without", f.CatalogImpl)
	case f.CatalogImpl != "" && f.URI == "":
		return c, stream.Usagef("a REST catalog needs its address: add --uri")
	}
	return c, nil
}

type tableFlags struct {
	Database string `default:"default" help:"The table's namespace. It is created if it is missing."`
	Table    string `help:"The table, as NAME or DATABASE.NAME. With {topic} in it, each Kafka topic gets its own." placeholder:"NAME"`
	Branch   string `default:"main" help:"The table's branch."`
}

// targetFlags name a pipeline's positions.
type targetFlags struct {
	Tables  tableFlags   `embed:"" group:"Table"`
	Catalog catalogFlags `embed:"" group:"Catalog"`
	Name    string       `group:"Table" default:"default" help:"Whose positions these are. Pipelines with different names do not share progress."`
}

func (f *targetFlags) target() (pipeline.Target, error) {
	config, err := f.Catalog.config()
	t := pipeline.Target{Catalog: config, Database: f.Tables.Database, Table: f.Tables.Table, Branch: f.Tables.Branch, Name: f.Name}
	if database, name, found := strings.CutLast(t.Table, "."); found {
		t.Database, t.Table = database, name
		if t.Database == "" || t.Table == "" {
			return t, stream.Usagef("--table %s is neither NAME nor DATABASE.NAME", f.Tables.Table)
		}
	}
	return t, err
}

// withReset adds to a pipeline's failure the start of the command that resets it.
func (f *targetFlags) withReset(err error, configFile string) error {
	var failed *pipeline.TableError
	if !errors.As(err, &failed) || failed.Table == "" {
		return err
	}
	t, _ := f.target()
	words := []string{"ingest", "reset"}
	add := func(flag, value, unless string) {
		if value != unless {
			words = append(words, "--"+flag, shellQuote(value))
		}
	}
	add("config", configFile, "")
	add("uri", f.Catalog.URI, "")
	add("warehouse", f.Catalog.Warehouse, "")
	add("s3-endpoint", f.Catalog.S3Endpoint, "")
	for _, pair := range f.Catalog.CatalogProperty {
		// The log might not know a secret once it is quoted, and the file has it anyway.
		if key, _, _ := strings.Cut(pair, "="); !secretKey.MatchString(key) {
			add("catalog-property", pair, "")
		} else if configFile == "" {
			add("catalog-property", key+"=***", "")
		}
	}
	add("database", t.Database, "default")
	add("table", failed.Table, "")
	add("branch", t.Branch, "main")
	add("name", t.Name, "default")
	return resettable{err, strings.Join(words, " ")}
}
