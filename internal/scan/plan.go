// Package scan reads a table's data files by field id, with each row's position and whether it is
// deleted. iceberg-go's own scans give neither.
package scan

import (
	"bytes"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// pathFieldID is the column of a position delete file that names the data file.
const pathFieldID = 2147483546

// A File is a data file with the deletes that apply to it.
type File struct {
	iceberg.DataFile
	// Sequence is the data sequence number.
	Sequence int64
	// Deletes holds a deletion vector or position delete files, and equality delete files.
	Deletes []iceberg.DataFile
}

// Plan matches the delete files among a snapshot's live entries to its data files, as the section
// "Scan Planning" of Iceberg's specification says. The data files keep their order.
func Plan(meta table.Metadata, entries []iceberg.ManifestEntry) []File {
	var files []File
	var global []iceberg.ManifestEntry
	byTarget, byPartition := map[string][]iceberg.ManifestEntry{}, map[string][]iceberg.ManifestEntry{}
	for _, entry := range entries {
		f := entry.DataFile()
		if f.ContentType() == iceberg.EntryContentData {
			files = append(files, File{DataFile: f, Sequence: entry.SequenceNum()})
		} else if target := Target(f); target != "" {
			byTarget[target] = append(byTarget[target], entry)
		} else if spec := meta.PartitionSpecByID(int(f.SpecID())); isEquality(f) && spec != nil && spec.IsUnpartitioned() {
			global = append(global, entry)
		} else {
			byPartition[PartitionOf(f)] = append(byPartition[PartitionOf(f)], entry)
		}
	}
	for i := range files {
		f := &files[i]
		f.match(byTarget[f.FilePath()])
		if len(byPartition) > 0 {
			f.match(byPartition[PartitionOf(f)])
		}
		f.match(global)
	}
	return files
}

func (f *File) match(candidates []iceberg.ManifestEntry) {
	for _, entry := range candidates {
		switch d := entry.DataFile(); {
		case isEquality(d):
			if f.Sequence < entry.SequenceNum() {
				f.Deletes = append(f.Deletes, d)
			}
		case f.Sequence > entry.SequenceNum():
		case isVector(d):
			// A vector holds all position deletes of its file. These are matched before the others.
			f.Deletes = []iceberg.DataFile{d}
		case (len(f.Deletes) == 0 || !isVector(f.Deletes[0])) && mayName(d, f.FilePath()):
			f.Deletes = append(f.Deletes, d)
		}
	}
}

func isEquality(f iceberg.DataFile) bool { return f.ContentType() == iceberg.EntryContentEqDeletes }

func isVector(f iceberg.DataFile) bool { return f.FileFormat() == iceberg.PuffinFile }

// Target is the path of the only data file that a delete file applies to, or "" if there may be more.
func Target(deletes iceberg.DataFile) string {
	if deletes.ContentType() != iceberg.EntryContentPosDeletes {
		return ""
	}
	if path := deletes.ReferencedDataFile(); path != nil {
		return *path
	}
	if lower := deletes.LowerBoundValues()[pathFieldID]; bytes.Equal(lower, deletes.UpperBoundValues()[pathFieldID]) {
		return string(lower)
	}
	return ""
}

func mayName(deletes iceberg.DataFile, path string) bool {
	if deletes.ReferencedDataFile() != nil {
		return true
	}
	lower, upper := deletes.LowerBoundValues()[pathFieldID], deletes.UpperBoundValues()[pathFieldID]
	return string(lower) <= path && (len(upper) == 0 || path <= string(upper))
}

// PartitionOf is equal for files of the same partition of the same spec.
func PartitionOf(f iceberg.DataFile) string {
	values := map[int]string{}
	for id, value := range f.Partition() {
		// A manifest gives plain or named numbers, and narrow ones from before a type's promotion.
		switch v := value.(type) {
		case nil:
		case float32:
			values[id] = fmt.Sprint(float64(v))
		case iceberg.DecimalLiteral:
			values[id] = iceberg.Decimal(v).String()
		default:
			values[id] = fmt.Sprint(v)
		}
	}
	return fmt.Sprintf("%d %#v", f.SpecID(), values)
}
