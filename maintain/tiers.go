package maintain

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/scan"
)

// A policy says when files are worth rewriting.
//
// Small files are merged only if the result has growth times the rows of the largest of them. So the
// number of times that a row is rewritten is a logarithm, to that base.
type policy struct {
	files  int
	growth float64
	// A file is rewritten for its deletes once this share of its rows is deleted, or it has so many delete files.
	deleted     float64
	deleteFiles int
}

var (
	// busy is for a partition that is being written to, and quiet for one that has had no new file for quietAfter.
	busy     = policy{files: 16, growth: 8, deleted: 0.3, deleteFiles: 16}
	quiet    = policy{files: 3, growth: 2.5, deleted: 0.1, deleteFiles: 3}
	thorough = policy{files: 2, growth: 1.5, deleted: 0.05, deleteFiles: 1}
)

const (
	quietAfter = time.Hour
	// cheapBytes is the size below which a thorough run rewrites a file for a single deleted row.
	cheapBytes = 32 << 20
	// mostGroupRows lets a row's number in its group fit 32 bits.
	mostGroupRows = math.MaxInt32
)

func targetSize(props iceberg.Properties) int64 {
	return int64(max(1, props.GetInt(table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault)))
}

// A candidate is a data file, as large as it would be without its deleted rows.
type candidate struct {
	scan.File
	rows, bytes int64
	// spoiled says that the file is worth rewriting even alone.
	spoiled bool
}

// planGroups gives the groups of files that are due, each of one partition and for about one new file.
func (k *Keeper) planGroups(tbl *table.Table, c *contents) (groups [][]scan.File) {
	partitions := map[string][]scan.File{}
	for _, f := range c.files {
		if readable(f) && !c.twice[f.FilePath()] && f.Count() <= mostGroupRows {
			key := scan.PartitionOf(f)
			partitions[key] = append(partitions[key], f)
		}
	}
	recent := map[int64]bool{}
	for _, s := range tbl.Metadata().Snapshots() {
		recent[s.SnapshotID] = time.Since(time.UnixMilli(s.TimestampMs)) < quietAfter
	}
	target := targetSize(tbl.Properties())
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		p := quiet
		if k.Thorough {
			p = thorough
		} else if slices.ContainsFunc(partitions[key], func(f scan.File) bool { return recent[c.added[f.FilePath()]] }) {
			p = busy
		}
		var candidates []candidate
		for _, f := range partitions[key] {
			one := p.weigh(f)
			if id := f.SortOrderID(); k.Resort != 0 && (id == nil || *id != k.Resort) {
				one.spoiled = true
			}
			candidates = append(candidates, one)
		}
		groups = append(groups, p.group(candidates, target)...)
	}
	return groups
}

func readable(f scan.File) bool {
	return f.FileFormat() == iceberg.ParquetFile && !slices.ContainsFunc(f.Deletes, func(d iceberg.DataFile) bool {
		return d.FileFormat() != iceberg.ParquetFile && d.FileFormat() != iceberg.PuffinFile
	})
}

func (p policy) weigh(f scan.File) candidate {
	var deleted int64
	// How many of a file's rows the other kinds of delete file take cannot be told without reading them.
	shared := 0
	for _, d := range f.Deletes {
		if scan.Target(d) != "" {
			deleted += d.Count()
		} else {
			shared++
		}
	}
	share := min(1, float64(deleted)/float64(max(1, f.Count())))
	spoiled := share >= p.deleted || shared >= p.deleteFiles || len(f.Deletes) >= busy.deleteFiles ||
		p == thorough && deleted > 0 && f.FileSizeBytes() < cheapBytes
	return candidate{f, max(0, f.Count()-deleted), int64(float64(f.FileSizeBytes()) * (1 - share)), spoiled}
}

// group picks from the files of one partition.
func (p policy) group(candidates []candidate, target int64) (groups [][]scan.File) {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.rows, b.rows) })
	// Two files of over half the target would not fit into one, so they are as good as full.
	small := func(c candidate) bool { return c.bytes <= target/2 }
	var count, due int
	var rows, bytes int64
	for i, c := range candidates {
		if !small(c) {
			continue
		}
		count, rows, bytes = count+1, rows+c.rows, bytes+c.bytes
		if count >= p.files && float64(rows) >= p.growth*float64(c.rows) || bytes >= target {
			due = i + 1
		}
	}
	var chosen []candidate
	for i, c := range candidates {
		if c.spoiled || i < due && small(c) {
			chosen = append(chosen, c)
		}
	}
	// Rows that came together stay together, which keeps the bounds of a time column narrow.
	slices.SortStableFunc(chosen, func(a, b candidate) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for len(chosen) > 0 {
		n := 1
		for rows, bytes := chosen[0].Count(), chosen[0].bytes; n < len(chosen); n++ {
			if rows, bytes = rows+chosen[n].Count(), bytes+chosen[n].bytes; bytes > target || rows > mostGroupRows {
				break
			}
		}
		if n > 1 || chosen[0].spoiled {
			group := make([]scan.File, n)
			for i := range group {
				group[i] = chosen[i].File
			}
			groups = append(groups, group)
		}
		chosen = chosen[n:]
	}
	return groups
}
