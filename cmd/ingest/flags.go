package main

import (
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/generator"
	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

// runFlags describe a pipeline. `run` and `explain` share them.
type runFlags struct {
	Target        targetFlags `embed:""`
	Schema        textOrFile  `group:"Table" help:"The input's columns, as 'id long not null, tags list<string>', or @FILE in that syntax or Iceberg's JSON." placeholder:"COLUMNS"`
	PartitionBy   []string    `group:"Table" sep:"none" help:"A new table's partitions, such as 'day(ts), bucket(16, id)'." placeholder:"FIELDS"`
	SortBy        []string    `group:"Table" sep:"none" help:"The table's sort order, which compaction follows, such as 'device, ts desc'." placeholder:"FIELDS"`
	TableProperty pairs       `group:"Table" sep:"none" help:"A table property, such as format-version=3." placeholder:"K=V"`
	Overwrite     bool        `group:"Table" help:"Read all the input, and replace the table's rows in one commit at the end."`
	UpsertKey     []string    `group:"Table" sep:"none" help:"Keep only the last record of each key. A Kafka tombstone deletes." placeholder:"COLUMNS"`
	CDC           string      `group:"Table" name:"cdc" enum:",debezium" default:"" help:"The records are change events: debezium." placeholder:"FORMAT"`
	Maintain      string      `group:"Table" enum:"auto,on,off" default:"auto" help:"Upkeep while running: auto (on tables that ingest created), on or off."`

	From           []string `group:"Source" sep:"none" help:"The input: faker (the default), a file, glob or folder, - for stdin, s3://BUCKET/PREFIX or kafka://BROKERS/TOPICS." placeholder:"INPUT"`
	Format         string   `group:"Source" help:"json, csv, tsv, parquet or avro. By default a file's extension decides, and Kafka and stdin are JSON." placeholder:"FORMAT"`
	SourceProperty pairs    `group:"Source" sep:"none" help:"A source bucket's own setting, such as s3.endpoint or s3.access-key-id." placeholder:"K=V"`

	Follow     bool     `group:"Files" help:"Keep reading new files and appended lines."`
	NoHeader   bool     `group:"Files" help:"CSV files have no header. Columns map to --schema by position."`
	Delimiter  string   `group:"Files" help:"The CSV separator, if it should not be detected." placeholder:"CHAR"`
	Encoding   string   `group:"Files" help:"The text's encoding, if it is not UTF-8, such as windows-1252." placeholder:"NAME"`
	Null       []string `group:"Files" sep:"none" help:"A CSV value that means null, such as NA." placeholder:"TEXT"`
	DateFormat string   `group:"Files" help:"How dates are spelled, such as %d/%m/%Y, or epoch, epoch_ms, epoch_us or epoch_ns." placeholder:"FORMAT"`

	Start          string `group:"Kafka" help:"Where the first run starts: earliest (the default), latest, a time, or group:NAME." placeholder:"WHERE"`
	UntilEnd       bool   `group:"Kafka" help:"Stop at the end offsets seen at the start."`
	KafkaProperty  pairs  `group:"Kafka" sep:"none" help:"A client setting under Kafka's own name, such as security.protocol." placeholder:"K=V"`
	SchemaRegistry string `group:"Kafka" help:"A Confluent-compatible registry, for Avro and JSON Schema." placeholder:"URL"`

	EventInterval millis   `group:"Generator" name:"event_interval" aliases:"event-interval" default:"5000" help:"The time between rows, in milliseconds or as 10s; 0 is full speed. Also --event-interval."`
	Count         *uint64  `group:"Generator" help:"Stop at this many rows in total, over all runs." placeholder:"N"`
	Seed          *uint64  `group:"Generator" help:"The same seed gives the same rows." placeholder:"N"`
	Field         []string `group:"Generator" sep:"none" help:"A column and its gofakeit function, such as age=number:18,99." placeholder:"NAME=FAKER"`

	Checkpoint       millis  `group:"Stream" default:"10000" help:"The time between commits, in milliseconds or as 10s."`
	WriteParallelism *int    `group:"Stream" help:"The number of workers. The default is one for each core, and at least 2." placeholder:"N"`
	DistributionMode string  `group:"Stream" enum:"hash,none" default:"hash" help:"hash gathers each partition's rows in one file; none lets each worker write its own."`
	Memory           size    `group:"Stream" default:"512MiB" help:"The memory to stay within. What does not fit goes to temporary files."`
	MaxRejects       *uint32 `group:"Stream" help:"Stop when more records than this are rejected; 0 stops at the first. No limit by default." placeholder:"N"`

	SQL       textOrFile `group:"SQL" name:"sql" help:"A DuckDB query over the relation input, or @FILE." placeholder:"QUERY"`
	Window    duration   `group:"SQL" help:"Run the query for each window of this length." placeholder:"TIME"`
	Slide     duration   `group:"SQL" help:"Begin a window this often. By default windows do not overlap." placeholder:"TIME"`
	EventTime string     `group:"SQL" help:"The column that places a row in time. The default is the Kafka timestamp." placeholder:"COLUMN"`
	MaxDelay  duration   `group:"SQL" default:"5s" help:"How far out of order rows may arrive. Later ones are rejects."`
	Idle      duration   `group:"SQL" default:"30s" help:"A split that is caught up and silent for this long no longer holds windows open."`

	Print bool   `group:"Other output" help:"Print the rows: JSON Lines, or a table on a terminal. Alone, a preview that stores nothing."`
	To    string `group:"Other output" help:"Send the rows to kafka://BROKERS/TOPIC, in place of a table." placeholder:"TOPIC"`
	HTTP  string `group:"Other output" name:"http" help:"Serve the status page, /metrics, /healthz and /readyz. :PORT listens on loopback." placeholder:"ADDR"`
}

func (f *runFlags) config() (c pipeline.Config, err error) {
	c = pipeline.Config{
		Definition: catalog.Definition{PartitionBy: f.PartitionBy, SortBy: f.SortBy, Key: names(f.UpsertKey), Properties: f.TableProperty.byKey()},
		Overwrite:  f.Overwrite, CDC: f.CDC, Maintain: f.Maintain,

		From: f.From, SourceProperties: f.SourceProperty.byKey(), Follow: f.Follow,
		Layout: decode.FileOptions{
			Format: strings.ToLower(f.Format), NoHeader: f.NoHeader, Delimiter: f.Delimiter, Encoding: f.Encoding, Null: f.Null, DateFormat: f.DateFormat,
		},
		Generator: generator.Options{Fields: f.Field, Interval: time.Duration(f.EventInterval), Count: -1},
		Start:     f.Start, UntilEnd: f.UntilEnd, KafkaProperties: f.KafkaProperty.byKey(), SchemaRegistry: f.SchemaRegistry,

		Checkpoint: time.Duration(f.Checkpoint), Parallelism: max(2, runtime.GOMAXPROCS(0)), Memory: int64(f.Memory), MaxRejects: -1,

		SQL: string(f.SQL), EventTime: f.EventTime,
		Window: time.Duration(f.Window), Slide: time.Duration(f.Slide), MaxDelay: time.Duration(f.MaxDelay), Idle: time.Duration(f.Idle),

		To: f.To, Stdin: os.Stdin, Stdout: os.Stdout,
	}
	if f.Count != nil {
		c.Generator.Count = int64(min(*f.Count, 1<<62))
	}
	if f.Seed != nil {
		c.Generator.Seed, c.Generator.HasSeed = *f.Seed, true
	}
	if f.WriteParallelism != nil {
		c.Parallelism = *f.WriteParallelism
	}
	if f.MaxRejects != nil {
		c.MaxRejects = int64(*f.MaxRejects)
	}
	if f.DistributionMode == "none" {
		c.Distribution = writer.None
	}
	if f.Print {
		c.Print = outputFormat()
	}
	if f.Schema != "" {
		if c.Declared, err = catalog.ParseSchema(string(f.Schema)); err != nil {
			return c, stream.Usagef("--schema: %w", err)
		}
	}
	c.Target, err = f.Target.target()
	return c, err
}

// outputFormat is how rows are printed unless a flag says otherwise.
func outputFormat() string {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return "table"
	}
	return "json"
}

// names splits lists that are separated by commas.
func names(lists []string) (all []string) {
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if name = strings.TrimSpace(name); name != "" {
			all = append(all, name)
		}
	}
	return all
}
