package pipeline

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/generator"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/writer"
)

const topicPlaceholder = "{topic}"

// Config describes a run. Its fields are the flags of `ingest run`.
type Config struct {
	Target
	// Definition has no Schema: that follows from the input.
	Definition catalog.Definition
	Declared   *iceberg.Schema
	Overwrite  bool
	CDC        string
	Maintain   string

	// From is empty where the flag was left out.
	From             []string
	SourceProperties map[string]string
	Follow           bool
	Layout           decode.FileOptions
	Generator        generator.Options

	Start           string
	UntilEnd        bool
	KafkaProperties map[string]string
	SchemaRegistry  string

	Checkpoint   time.Duration
	Parallelism  int
	Distribution writer.Distribution
	Memory       int64
	// MaxRejects is negative where there is no limit.
	MaxRejects int64

	SQL                           string
	Window, Slide, MaxDelay, Idle time.Duration
	EventTime                     string

	// Print is "", "json" or "table".
	Print string
	To    string

	Stdin  io.Reader
	Stdout io.Writer
}

type sourceKind int

const (
	fromGenerator sourceKind = iota
	fromFiles
	fromKafka
)

func isKafka(location string) bool { return strings.HasPrefix(strings.ToLower(location), "kafka://") }

func (c *Config) sourceKind() sourceKind {
	switch {
	case len(c.From) == 0 || slices.Equal(c.From, []string{stream.GeneratorSplit}):
		return fromGenerator
	case isKafka(c.From[0]):
		return fromKafka
	}
	return fromFiles
}

func (c *Config) fromStdin() bool { return slices.Contains(c.From, "-") }

func (c *Config) transforms() bool { return c.SQL != "" || c.Window > 0 }

func (c *Config) upserts() bool { return len(c.Definition.Key) > 0 }

func (c *Config) perTopic() bool { return strings.Contains(c.Table, topicPlaceholder) }

func (c *Config) sourceName() string {
	const shown = 3
	if len(c.From) > shown {
		return strings.Join(c.From[:shown], ", ") + " and more"
	}
	return cmp.Or(strings.Join(c.From, ", "), stream.GeneratorSplit)
}

// sinkName is short, as it labels metrics.
func (c *Config) sinkName() string {
	if c.Table != "" {
		return c.Database + "." + c.Table
	}
	return cmp.Or(c.To, "preview")
}

// Check reports all flags that contradict each other, or that would silently have no effect.
func (c *Config) Check() error {
	var mistakes []error
	refuse := func(wrong bool, message string) {
		if wrong {
			mistakes = append(mistakes, stream.Usagef("%s", message))
		}
	}
	kind := c.sourceKind()
	generating := len(c.Generator.Fields) > 0 || c.Generator.HasSeed || c.Generator.Count >= 0
	laidOut := c.Layout.NoHeader || c.Layout.Delimiter != "" || c.Layout.Encoding != "" || len(c.Layout.Null) > 0

	refuse(c.Table == "" && c.To == "" && c.Print == "", "there is nowhere to write: give --table NAME, --to kafka://BROKERS/TOPIC or --print")
	refuse(c.Table != "" && c.To != "", "--to takes the place of a table: leave out --table or --to")
	refuse(c.To != "" && !isKafka(c.To), "--to takes kafka://BROKERS/TOPIC")
	refuse(len(c.From) > 1 && slices.ContainsFunc(c.From, isKafka), "Kafka must be the only --from; list several topics as kafka://BROKERS/a,b")
	refuse(c.perTopic() && kind != fromKafka, "--table with {topic} needs --from kafka://BROKERS/TOPICS")
	refuse(generating && kind != fromGenerator, "--count, --seed and --field are for the generator; leave them out, or leave out --from")
	refuse(c.Follow && kind != fromFiles, "--follow is for files; Kafka and the generator are followed anyway")
	refuse(laidOut && kind != fromFiles, "--no-header, --delimiter, --encoding and --null are for files")
	refuse((c.UntilEnd || c.Start != "" || c.SchemaRegistry != "") && kind != fromKafka, "--start, --until-end and --schema-registry need --from kafka://BROKERS/TOPICS")
	refuse(c.Overwrite && c.Table == "", "--overwrite needs --table")
	refuse(c.upserts() && c.To != "", "--upsert-key is for tables; to key a topic's records, select a column named _key")
	refuse(kind == fromKafka && c.Layout.Format == decode.Avro && c.SchemaRegistry == "", "Avro from Kafka needs --schema-registry, which has the records' schemas")
	refuse(kind == fromKafka && !slices.Contains([]string{"", decode.JSON, decode.Avro}, c.Layout.Format), "Kafka records can be read as --format json or avro; Protobuf and others are not supported")
	refuse(c.CDC != "" && c.Table != "" && !c.upserts(), "--cdc needs --upsert-key, the columns of the source table's primary key")
	refuse((c.Slide > 0 || c.EventTime != "") && c.Window == 0, "--slide and --event-time need --window")
	refuse(c.Checkpoint <= 0, "--checkpoint must be more than 0")
	refuse(c.Parallelism < 1, "--write-parallelism must be at least 1")
	mistakes = append(mistakes, CheckMemory(c.Memory))
	refuse(c.Branch == "" || c.Name == "" || c.Database == "", "--database, --branch and --name cannot be empty")
	return errors.Join(mistakes...)
}
