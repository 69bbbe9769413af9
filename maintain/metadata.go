package maintain

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"
)

// mostLogged bounds the list where no expiry empties it. What it forgets is left to the removal of orphans.
const mostLogged = 10000

// A metadataLog lists the earlier metadata files that were seen, for catalogs that leave it to writers to delete them.
type metadataLog struct {
	mu   sync.Mutex
	seen map[string]bool
}

// Saw notes the table's earlier metadata files. Unlike the other methods, it may be called at any time.
func (k *Keeper) Saw(tbl *table.Table) {
	k.log.mu.Lock()
	defer k.log.mu.Unlock()
	if k.log.seen == nil || len(k.log.seen) > mostLogged {
		k.log.seen = map[string]bool{}
	}
	for old := range tbl.Metadata().PreviousFiles() {
		k.log.seen[old.MetadataFile] = true
	}
}

// take gives the oldest first, as their names begin with a number.
func (l *metadataLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer clear(l.seen)
	return slices.Sorted(maps.Keys(l.seen))
}

// droppedMetadata picks the logged files that the table has since dropped, if it wants them deleted and
// its catalog has not seen to that. The oldest tells, since a catalog that begins to delete leaves those dropped before.
func droppedMetadata(ctx context.Context, tbl *table.Table, logged []string, used names) []string {
	dropped := slices.DeleteFunc(logged, used.has)
	files, err := tbl.FS(ctx)
	if err != nil || len(dropped) == 0 || !tbl.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return nil
	}
	sample, err := files.Open(dropped[0])
	if err != nil {
		return nil
	}
	_ = sample.Close()
	return dropped
}
