package main

import (
	"fmt"

	"github.com/alecthomas/kong"
)

const description = `Streams a fake-data generator, Kafka and files into Apache Iceberg tables, exactly once.

Examples:
  ingest --database lor --table character_sightings
  ingest --from 'logs/*.jsonl.gz' --table clicks --partition-by 'day(event_time)'
  ingest --from kafka://localhost:9092/orders,refunds --table '{topic}' --upsert-key id --cdc debezium
  ingest --from orders.csv --print --sql 'SELECT region, sum(amount) AS total FROM input GROUP BY 1'
  ingest query 'SELECT * FROM lor.character_sightings LIMIT 10'

Every flag is also INGEST_FLAG_NAME in the environment, and a key in --config.

Exit codes: 0 done, 1 failed (a restart may help), 2 wrong usage, 3 stopped until a person decides.`

// printHelp follows the list of commands with the flags of the default one.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	options.Compact = true
	if err := kong.DefaultHelpPrinter(options, ctx); err != nil || ctx.Selected() != nil {
		return err
	}
	run, err := kong.Trace(ctx.Kong, []string{"run"})
	if err != nil {
		return err
	}
	fmt.Fprintln(ctx.Stdout)
	return kong.DefaultHelpPrinter(options, run)
}
