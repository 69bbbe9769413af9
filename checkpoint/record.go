package checkpoint

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
)

const (
	// formatVersion is that of a record and the files that it names; see docs/storage.md.
	formatVersion  = 1
	propertyPrefix = "ingest.positions."
)

// A record is the table property that holds the positions of one branch and name.
type record struct {
	Version int `json:"version"`
	// Snapshot and Sequence are those of the snapshot that was committed with this record.
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
	stack
	// ValidThrough is in Unix milliseconds.
	ValidThrough int64            `json:"valid_through,omitempty"`
	Pending      []PendingRejects `json:"pending_rejects,omitempty"`
}

// PendingRejects are the rejects of one checkpoint, which may not be in the rejects table yet.
type PendingRejects struct {
	// Sequence is that of the checkpoint's snapshot.
	Sequence int64 `json:"sequence"`
	// Table is the UUID of the rejects table that the files were written for.
	Table string       `json:"table"`
	Files []RejectFile `json:"files"`
}

// A RejectFile is a data file of the rejects table.
type RejectFile struct {
	Path string `json:"path"`
	// Entry is the file's manifest entry, as iceberg-go's codec encodes it for Spec and Format.
	Entry  []byte `json:"entry"`
	Spec   int    `json:"spec"`
	Format int    `json:"format"`
}

// propertyKey escapes its parts, so that no two pairs share a key.
func propertyKey(branch, name string) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), ".", "%2E") }
	return propertyPrefix + escape(branch) + "." + escape(name)
}

// Names lists the names that have positions on the head's branch.
func (h *Head) Names() []string {
	var names []string
	for key := range h.Table.Properties() {
		if escaped, ok := strings.CutPrefix(key, propertyKey(h.branch.name, "")); ok {
			if name, err := url.QueryUnescape(escaped); err == nil {
				names = append(names, name)
			}
		}
	}
	return names
}

// readRecord gives the zero record where the table has no such property.
func readRecord(tbl *table.Table, key string) (record, error) {
	var r record
	text, ok := tbl.Properties()[key]
	if !ok {
		return r, nil
	}
	err := json.Unmarshal([]byte(text), &r)
	switch name := catalog.Name(tbl.Identifier()); {
	case r.Version > formatVersion:
		return r, stream.Stopf("the positions in %s have format version %d, and this release reads up to %d; nothing was changed. Upgrade ingest",
			name, r.Version, formatVersion)
	case err != nil || r.Version < 1:
		return r, stream.Stopf("the property %s of %s is damaged (%v); remove it, and run again to see the ways to go on", key, name, describe(err))
	}
	return r, nil
}

func describe(err error) string {
	if err == nil {
		return "it has no version"
	}
	return fmt.Sprint(err)
}

// HeldFiles lists the files that the table's positions need, beyond what its manifests name: those
// under _ingest/, and rejects that may not be in the rejects table yet.
func HeldFiles(tbl *table.Table) ([]string, error) {
	var held []string
	for key := range tbl.Properties() {
		if !strings.HasPrefix(key, propertyPrefix) {
			continue
		}
		r, err := readRecord(tbl, key)
		if err != nil {
			return nil, err
		}
		for _, l := range r.Layers {
			held = append(held, ownPath(tbl, l.File))
		}
		for _, pending := range r.Pending {
			for _, f := range pending.Files {
				held = append(held, f.Path)
			}
		}
	}
	for _, s := range tbl.Metadata().Snapshots() {
		held = append(held, SnapshotFiles(tbl, &s)...)
	}
	return held, nil
}

// SnapshotFiles lists the files under _ingest/ that are of no more use once the snapshot has expired.
func SnapshotFiles(tbl *table.Table, s *table.Snapshot) []string {
	var paths []string
	for name := range strings.FieldsSeq(summaryValue(s, positionFileKey) + " " + summaryValue(s, retiredKey)) {
		paths = append(paths, ownPath(tbl, name))
	}
	return paths
}
