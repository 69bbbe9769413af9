package pipeline

import "github.com/ingest-dev/ingest/stream"

// CheckMemory refuses a --memory that no command can work in.
func CheckMemory(memory int64) error {
	if memory < 16<<20 {
		return stream.Usagef("--memory must be at least 16MiB")
	}
	return nil
}

// A budget divides --memory. The rest is for chunks in flight and the garbage collector's slack.
type budget struct{ writers, source, sql, index, upkeep int64 }

func (c *Config) budget() budget {
	b := budget{writers: c.Memory * 3 / 8, source: c.Memory / 8, upkeep: c.Memory / 8}
	switch {
	case c.transforms() && c.upserts():
		b.writers, b.sql, b.index = c.Memory/8, c.Memory/4, c.Memory/4
	case c.transforms():
		b.writers, b.sql = c.Memory/4, c.Memory/2
	case c.upserts():
		b.writers, b.index = c.Memory/8, c.Memory/2
	}
	return b
}

// among shares out what each of n pipelines holds by itself. Their writers share one pool.
func (b budget) among(n int) budget {
	return budget{b.writers, b.source / int64(n), b.sql / int64(n), b.index / int64(n), b.upkeep / int64(n)}
}
