package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingest-dev/ingest/internal/render"
	"github.com/ingest-dev/ingest/pipeline"
	"github.com/ingest-dev/ingest/stream"
)

// shownSplits keeps the report of a large load on one screen.
const shownSplits = 50

type statusCmd struct {
	Target        targetFlags `embed:""`
	JSON          bool        `name:"json" help:"Print one JSON object, with every position."`
	From          []string    `group:"Kafka" sep:"none" help:"The run's kafka://BROKERS/TOPICS, to show each partition's lag." placeholder:"INPUT"`
	KafkaProperty pairs       `group:"Kafka" sep:"none" help:"A client setting under Kafka's own name." placeholder:"K=V"`
}

func (*statusCmd) Help() string {
	return `Examples:
  ingest status --table lor.character_sightings
  ingest status --table orders --from kafka://localhost:9092/orders --json`
}

func (c *statusCmd) Run(s *session) error {
	target, err := c.Target.target()
	if err != nil {
		return err
	}
	status, err := pipeline.ReadStatus(s.impatient(), target, strings.Join(c.From, ","), c.KafkaProperty.byKey())
	if err != nil {
		return err
	}
	if c.JSON {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		out.SetEscapeHTML(false)
		return out.Encode(status)
	}
	return printStatus(os.Stdout, status)
}

func printable(text string) string { return string(render.AppendPrintable(nil, []byte(text))) }

func printStatus(w io.Writer, s *pipeline.Status) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(out, "%s\t%s\n", label, printable(value))
		}
	}
	line("Table", fmt.Sprintf("%s, branch %s, format version %d", s.Table, s.Branch, s.FormatVersion))
	line("Metadata", s.MetadataLocation)
	line("Columns", s.Schema)
	line("Rows", humanize.Comma(s.Rows))
	line("Files", fmt.Sprintf("%s of data and %s of deletes, %s", humanize.Comma(s.DataFiles), humanize.Comma(s.DeleteFiles), humanize.IBytes(uint64(s.Bytes))))
	line("Snapshots", humanize.Comma(int64(s.Snapshots)))
	if s.Rejects > 0 {
		line("Rejects", fmt.Sprintf("%s, in %s%s", humanize.Comma(s.Rejects), s.Table, pipeline.RejectsSuffix))
	}
	line("Last commit", moment(s.LastCommit))
	line("Valid through", moment(s.ValidThrough))
	line("Watermark", moment(s.Watermark))
	if !slices.Equal(s.Names, []string{s.Name}) {
		line("Names", strings.Join(s.Names, ", "))
	}
	line("Stopped", s.Stopped)

	splits := slices.AppendSeq(slices.Collect(maps.Keys(s.Positions)), maps.Keys(s.Lag))
	slices.Sort(splits)
	splits = slices.DeleteFunc(slices.Compact(splits), stream.Reserved)
	if len(splits) > 0 {
		fmt.Fprint(out, "\nSplit\tPosition")
		if s.Lag != nil {
			fmt.Fprint(out, "\tLag")
		}
		fmt.Fprintln(out)
	}
	for i, split := range splits {
		if i == shownSplits {
			fmt.Fprintf(out, "and %s more; --json lists all\n", humanize.Comma(int64(len(splits)-i)))
			break
		}
		fmt.Fprintf(out, "%s\t%s", printable(split), describePosition(s.Positions[split]))
		if lag, ok := s.Lag[split]; ok {
			fmt.Fprintf(out, "\t%s", humanize.Comma(lag))
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", t.Format(time.RFC3339), humanize.Time(t))
}

func describePosition(p stream.Position) string {
	switch {
	case p == stream.Position{}:
		return "not read"
	case p.Offset == stream.Start:
		return "its start"
	case p.Offset == stream.End:
		return "its end"
	case p.Done:
		return humanize.Comma(p.Offset) + ", all"
	}
	return humanize.Comma(p.Offset)
}
