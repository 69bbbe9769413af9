package maintain

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
)

// An expiry is what a table's retention settings no longer keep.
type expiry struct {
	refs      []string
	snapshots map[int64]bool
	kept      int
}

// planExpiry follows "Snapshot Retention Policy" in Iceberg's specification. As in its Java library, a
// snapshot that no ref leads to stays until it is old, since it may be staged or just rolled back.
func planExpiry(meta table.Metadata, now time.Time) (*expiry, error) {
	settings := map[string]int64{
		table.MinSnapshotsToKeepKey: table.MinSnapshotsToKeepDefault,
		table.MaxSnapshotAgeMsKey:   table.MaxSnapshotAgeMsDefault,
		table.MaxRefAgeMsKey:        table.MaxRefAgeMsDefault,
	}
	props := meta.Properties()
	for key := range settings {
		if text, set := props[key]; set {
			n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			if err != nil || n < 0 {
				return nil, fmt.Errorf("the table property %s is %q, which is not a whole number from 0 up; change it", key, text)
			}
			settings[key] = n
		}
	}
	byID := map[int64]*table.Snapshot{}
	for _, s := range meta.Snapshots() {
		byID[s.SnapshotID] = &s
	}
	young := func(s *table.Snapshot, age *int64, key string) bool {
		return now.UnixMilli()-s.TimestampMs <= orElse(age, settings[key])
	}
	e := &expiry{snapshots: map[int64]bool{}}
	kept, led := map[int64]bool{}, map[int64]bool{}
	if current := meta.CurrentSnapshot(); current != nil {
		kept[current.SnapshotID] = true
	}
	for name, ref := range meta.Refs() {
		s := byID[ref.SnapshotID]
		if s != nil && name != table.MainBranch && !young(s, ref.MaxRefAgeMs, table.MaxRefAgeMsKey) {
			e.refs = append(e.refs, name)
			continue
		}
		kept[ref.SnapshotID] = true
		least, keeping := orElse(ref.MinSnapshotsToKeep, int(settings[table.MinSnapshotsToKeepKey])), true
		for n := 0; s != nil && ref.SnapshotRefType == table.BranchRef && n < len(byID); n++ {
			if keeping = keeping && (n < least || young(s, ref.MaxSnapshotAgeMs, table.MaxSnapshotAgeMsKey)); keeping {
				kept[s.SnapshotID] = true
			}
			if led[s.SnapshotID] = true; s.ParentSnapshotID == nil {
				break
			}
			s = byID[*s.ParentSnapshotID]
		}
	}
	for id, s := range byID {
		if kept[id] || !led[id] && young(s, nil, table.MaxSnapshotAgeMsKey) {
			e.kept++
		} else {
			e.snapshots[id] = true
		}
	}
	return e, nil
}

func orElse[T any](own *T, fallback T) T {
	if own != nil {
		return *own
	}
	return fallback
}
