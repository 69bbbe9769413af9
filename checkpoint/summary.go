package checkpoint

import (
	"maps"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Our keys in a snapshot's summary. They are a stored format; see docs/storage.md.
const (
	commitIDKey     = "ingest.commit-id"
	nameKey         = "ingest.name"
	rangesKey       = "ingest.ranges"
	watermarkKey    = "ingest.watermark"
	validThroughKey = "ingest.valid-through"
	positionsKey    = "ingest.positions"
	positionFileKey = "ingest.positions-file"
	retiredKey      = "ingest.retired-files"
	resetKey        = "ingest.reset"
)

// A tally counts files as the summary fields of the Iceberg spec do.
type tally struct {
	dataFiles, records, bytes                          int64
	deleteFiles, positionFiles, vectors, equalityFiles int64
	positionDeletes, equalityDeletes                   int64
}

func tallyOf(files []iceberg.DataFile) (t tally) {
	for _, f := range files {
		size := f.FileSizeBytes()
		switch {
		case f.ContentType() == iceberg.EntryContentData:
			t.dataFiles, t.records = t.dataFiles+1, t.records+f.Count()
		case f.ContentType() == iceberg.EntryContentEqDeletes:
			t.equalityFiles, t.equalityDeletes = t.equalityFiles+1, t.equalityDeletes+f.Count()
		case f.FileFormat() == iceberg.PuffinFile:
			t.vectors, t.positionDeletes = t.vectors+1, t.positionDeletes+f.Count()
			size = orZero(f.ContentSizeInBytes())
		default:
			t.positionFiles, t.positionDeletes = t.positionFiles+1, t.positionDeletes+f.Count()
		}
		t.bytes += size
	}
	t.deleteFiles = t.positionFiles + t.vectors + t.equalityFiles
	return t
}

func summarize(parent *table.Snapshot, change *Change) *table.Summary {
	add, remove := tallyOf(change.Add), tallyOf(change.Remove)
	props := iceberg.Properties{"engine-name": "ingest"}
	for _, c := range []struct {
		addedKey, removedKey, totalKey string
		added, removed                 int64
	}{
		{"added-data-files", "deleted-data-files", "total-data-files", add.dataFiles, remove.dataFiles},
		{"added-records", "deleted-records", "total-records", add.records, remove.records},
		{"added-files-size", "removed-files-size", "total-files-size", add.bytes, remove.bytes},
		{"added-delete-files", "removed-delete-files", "total-delete-files", add.deleteFiles, remove.deleteFiles},
		{"added-position-deletes", "removed-position-deletes", "total-position-deletes", add.positionDeletes, remove.positionDeletes},
		{"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes", add.equalityDeletes, remove.equalityDeletes},
		{"added-position-delete-files", "removed-position-delete-files", "", add.positionFiles, remove.positionFiles},
		{"added-equality-delete-files", "removed-equality-delete-files", "", add.equalityFiles, remove.equalityFiles},
		{"added-dvs", "removed-dvs", "", add.vectors, remove.vectors},
	} {
		if c.added > 0 {
			props[c.addedKey] = strconv.FormatInt(c.added, 10)
		}
		if c.removed > 0 {
			props[c.removedKey] = strconv.FormatInt(c.removed, 10)
		}
		// A total that the parent lacks is unknown, and stays out.
		if before, known := count(parent, c.totalKey); c.totalKey != "" && known && before+c.added >= c.removed {
			props[c.totalKey] = strconv.FormatInt(before+c.added-c.removed, 10)
		}
	}
	maps.Copy(props, change.Summary)

	operation := table.OpOverwrite
	switch {
	case change.Rewrite:
		operation = table.OpReplace
	case len(change.Remove) == 0 && add.deleteFiles == 0:
		operation = table.OpAppend
	case add.dataFiles == 0:
		operation = table.OpDelete
	}
	return &table.Summary{Operation: operation, Properties: props}
}

func summaryValue(s *table.Snapshot, key string) string {
	if s == nil || s.Summary == nil {
		return ""
	}
	return s.Summary.Properties[key]
}

// count reads a number from a snapshot's summary. Before the first snapshot, all are zero.
func count(s *table.Snapshot, key string) (n int64, known bool) {
	n, err := strconv.ParseInt(summaryValue(s, key), 10, 64)
	return n, s == nil || err == nil
}

// Totals describe a head's live files, as far as its summary tells.
type Totals struct {
	// Rows leaves out the rows that position deletes name.
	Rows, Bytes, DataFiles, DeleteFiles int64
}

// Totals reads the head's summary.
func (h *Head) Totals() Totals {
	total := func(key string) int64 {
		n, _ := count(h.Snapshot, "total-"+key)
		return n
	}
	return Totals{max(0, total("records")-total("position-deletes")), total("files-size"), total("data-files"), total("delete-files")}
}
