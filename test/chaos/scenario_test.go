package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// A scenario is the pipeline that a seed runs.
type scenario struct {
	// source is generator, files, objects or kafka.
	source, format string
	follow         bool
	// mode is append, evolve (new columns keep appearing), filter, upsert or window.
	mode    string
	toTopic bool

	rest, s3, upkeep   bool
	partitionBy        string
	version, instances int
	checkpointMillis   int
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func drawScenario(random *rand.Rand) scenario {
	s := scenario{
		source:           pick(random, "generator", "files", "files", "objects", "kafka", "kafka", "kafka", "kafka"),
		mode:             pick(random, "append", "append", "evolve", "filter", "upsert", "upsert", "window", "window"),
		rest:             random.IntN(3) > 0,
		s3:               random.IntN(3) > 0,
		upkeep:           random.IntN(2) > 0,
		partitionBy:      pick(random, "", "", "name", "bucket(3, amount)"),
		version:          pick(random, 2, 2, 3),
		instances:        pick(random, 1, 1, 2, 3),
		checkpointMillis: pick(random, 40, 80, 160),
	}
	switch s.source {
	case "kafka":
		s.format, s.toTopic = pick(random, "json", "json", "avro"), s.mode != "upsert" && random.IntN(3) == 0
	case "files", "objects":
		s.format, s.follow = pick(random, "json", "json.gz", "csv", "parquet", "avro"), random.IntN(2) == 0
	}
	if s.mode == "evolve" && (s.format != "json" || s.toTopic) {
		s.mode = "append"
	}
	// Each run that ends closes all windows, and a bucket is followed too slowly for a quick seed.
	if s.source == "objects" {
		if s.follow = false; s.mode == "window" {
			s.source = "files"
		}
	}
	s.follow = s.follow || s.source == "files" && s.mode == "window"
	s.s3 = s.s3 || s.source == "objects"
	if s.toTopic {
		s.rest, s.s3, s.upkeep, s.partitionBy = false, false, false, ""
	}
	return s
}

func (s scenario) checkpoint() time.Duration {
	return time.Duration(s.checkpointMillis) * time.Millisecond
}

// endless reports whether an instance runs until it is stopped.
func (s scenario) endless() bool { return s.source == "generator" || s.source == "kafka" || s.follow }

// flags are those of all runs, except for the input's.
func (s scenario) flags() []string {
	flags := []string{"--verbose", "--checkpoint", s.checkpoint().String()}
	input := "input"
	if s.source == "generator" {
		input = fmt.Sprintf("(SELECT id, id * 7 %% %d AS key, 'name-' || id %% 3 AS name, id %% 100 AS amount FROM input)", keys)
	} else if s.mode != "evolve" {
		flags = append(flags, "--schema", "id long, key long, name string, amount long")
	}
	switch {
	case s.mode == "filter":
		flags = append(flags, "--sql", "SELECT id, key, name, amount FROM "+input+" WHERE id % 5 > 0")
	case s.mode == "window":
		// A partition that counted as idle for a moment could make its next rows late. Files come in order.
		idle := "1h"
		if s.source == "files" {
			idle = "50ms"
		}
		flags = append(flags, "--window", fmt.Sprint(windowSize, "s"), "--event-time", "epoch_ms(1000000000000 + id * 1000)", "--max-delay", "0", "--idle", idle,
			"--sql", "SELECT min(id) AS id, name, count(*) AS n, sum(amount) AS amount FROM "+input+" GROUP BY name")
	case s.source == "generator":
		flags = append(flags, "--sql", "SELECT * FROM "+input)
	}
	if s.toTopic {
		return flags
	}
	flags = append(flags, "--table", "t", "--table-property", fmt.Sprint("format-version=", s.version))
	if s.mode == "upsert" {
		flags = append(flags, "--upsert-key", "key")
	}
	if s.partitionBy != "" {
		flags = append(flags, "--partition-by", s.partitionBy)
	}
	if !s.upkeep {
		return append(flags, "--maintain", "off")
	}
	return append(flags, "--table-property", "history.expire.min-snapshots-to-keep=3", "--table-property", "history.expire.max-snapshot-age-ms=1")
}
