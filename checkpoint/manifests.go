package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// Manifests are merged in tiers: mergeFanIn of about the same number of entries become one. So a
// manifest list stays short, and an entry is rewritten only a few times in its life.
const (
	tierBits   = 4
	mergeFanIn = 1 << tierBits
	// maxEntries bounds the memory that it takes to write, merge or rewrite one manifest.
	maxEntries = 4096
)

// ErrNotLive says that a change removes a file that the head does not hold.
var ErrNotLive = errors.New("a file to be removed is no longer part of the table")

// A manifestKind is what all entries of a manifest have in common.
type manifestKind struct {
	content iceberg.ManifestContent
	spec    int32
}

func kindOfManifest(m iceberg.ManifestFile) manifestKind {
	return manifestKind{m.ManifestContent(), m.PartitionSpecID()}
}

func kindOfFile(f iceberg.DataFile) manifestKind {
	if f.ContentType() == iceberg.EntryContentData {
		return manifestKind{iceberg.ManifestContentData, f.SpecID()}
	}
	return manifestKind{iceberg.ManifestContentDeletes, f.SpecID()}
}

// A FileID tells a table's files apart. Deletion vectors share a path.
type FileID struct {
	Path   string
	Offset int64
}

// IDOf is a file's FileID.
func IDOf(f iceberg.DataFile) FileID { return FileID{f.FilePath(), orZero(f.ContentOffset())} }

// SameFiles reports whether two lists hold the same files, in any order.
func SameFiles(a, b []iceberg.DataFile) bool {
	in := map[FileID]bool{}
	for _, f := range a {
		in[IDOf(f)] = true
	}
	return len(a) == len(b) && !slices.ContainsFunc(b, func(f iceberg.DataFile) bool { return !in[IDOf(f)] })
}

// nextManifests writes what the change needs, and lists all manifests of the new snapshot.
func (at *Attempt) nextManifests(ctx context.Context, change *Change) ([]iceberg.ManifestFile, error) {
	old, err := at.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	added := map[manifestKind][]iceberg.ManifestEntry{}
	for _, f := range change.Add {
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &at.SnapshotID, change.DataSequence, nil, f)
		added[kindOfFile(f)] = append(added[kindOfFile(f)], entry)
	}
	var next []iceberg.ManifestFile
	for kind, entries := range added {
		for part := range slices.Chunk(entries, maxEntries) {
			manifest, err := at.writeManifest(ctx, kind, part, nil, nil)
			if err != nil {
				return nil, err
			}
			next = append(next, manifest)
		}
	}

	removed, touched := map[FileID]bool{}, map[manifestKind]bool{}
	for _, f := range change.Remove {
		removed[IDOf(f)], touched[kindOfFile(f)] = false, true
	}
	for _, group := range at.groupManifests(old, change.MergeManifests) {
		kind := kindOfManifest(group[0])
		if len(group) == 1 && !touched[kind] && (group[0].HasAddedFiles() || group[0].HasExistingFiles()) {
			next = append(next, group[0])
			continue
		}
		entries, err := at.Entries(ctx, group)
		if err != nil {
			return nil, err
		}
		var kept, dropped []iceberg.ManifestEntry
		for _, entry := range slices.Concat(entries...) {
			id := IDOf(entry.DataFile())
			if _, ok := removed[id]; ok {
				removed[id], dropped = true, append(dropped, entry)
			} else {
				kept = append(kept, entry)
			}
		}
		// Only the entries prove a manifest empty: some engines leave its counts at zero.
		if len(kept)+len(dropped) == 0 {
			continue
		}
		manifest := group[0]
		if len(group) > 1 || len(dropped) > 0 {
			if manifest, err = at.writeManifest(ctx, kind, nil, kept, dropped); err != nil {
				return nil, err
			}
		}
		next = append(next, manifest)
	}
	for id, found := range removed {
		if !found {
			return nil, fmt.Errorf("%w: %s", ErrNotLive, id.Path)
		}
	}
	return next, nil
}

// groupManifests gathers the manifests that are due to be merged, and leaves each other one alone in a group.
func (h *Head) groupManifests(manifests []iceberg.ManifestFile, all bool) [][]iceberg.ManifestFile {
	type tier struct {
		manifestKind
		level int
	}
	props := h.Table.Properties()
	merging := all || props.GetBool(table.ManifestMergeEnabledKey, true)
	targetSize := int64(props.GetInt(table.ManifestTargetSizeBytesKey, table.ManifestTargetSizeBytesDefault))
	var groups [][]iceberg.ManifestFile
	var order []tier
	tiers := map[tier][]iceberg.ManifestFile{}
	for _, m := range manifests {
		live := liveEntries(m)
		if !merging || live <= 0 || live >= maxEntries/2 || m.Length() >= targetSize/2 {
			groups = append(groups, []iceberg.ManifestFile{m})
			continue
		}
		t := tier{manifestKind: kindOfManifest(m)}
		if !all {
			t.level = (bits.Len(uint(live)) - 1) / tierBits
		}
		if tiers[t] == nil {
			order = append(order, t)
		}
		tiers[t] = append(tiers[t], m)
	}
	for _, t := range order {
		due := all || len(tiers[t]) >= mergeFanIn
		entries, size := 0, int64(0)
		for i, m := range tiers[t] {
			entries, size = entries+liveEntries(m), size+m.Length()
			if i == 0 || !due || entries > maxEntries || size > targetSize {
				groups, entries, size = append(groups, nil), liveEntries(m), m.Length()
			}
			groups[len(groups)-1] = append(groups[len(groups)-1], m)
		}
	}
	return groups
}

// MergeableManifests counts the manifests that a Change with MergeManifests would do away with.
func (h *Head) MergeableManifests(ctx context.Context) (int, error) {
	manifests, err := h.Manifests(ctx)
	return len(manifests) - len(h.groupManifests(manifests, true)), err
}

func liveEntries(m iceberg.ManifestFile) int {
	return int(m.AddedDataFiles()) + int(m.ExistingDataFiles())
}

func (at *Attempt) writeManifest(ctx context.Context, kind manifestKind, added, existing, deleted []iceberg.ManifestEntry) (iceberg.ManifestFile, error) {
	meta := at.Table.Metadata()
	spec := meta.PartitionSpecByID(int(kind.spec))
	if spec == nil {
		return nil, fmt.Errorf("write a manifest: the table no longer has partition spec %d", kind.spec)
	}
	var buf bytes.Buffer
	w, err := iceberg.NewManifestWriter(meta.Version(), &buf, withAvroNames(spec), schemaFor(meta, spec), at.SnapshotID, iceberg.WithManifestWriterContent(kind.content))
	if err != nil {
		return nil, fmt.Errorf("write a manifest: %w", err)
	}
	err = errors.Join(each(added, w.Add), each(existing, w.Existing), each(deleted, w.Delete), w.Close())
	if err != nil {
		return nil, fmt.Errorf("write a manifest: %w", err)
	}
	path, err := at.writeMetadata(ctx, uuid.NewString()+"-m0.avro", buf.Bytes())
	if err != nil {
		return nil, err
	}
	manifest, err := w.ToManifestFile(path, int64(buf.Len()))
	if err != nil {
		return nil, fmt.Errorf("write a manifest: %w", err)
	}
	return withEmptyBounds(manifest), nil
}

func each(entries []iceberg.ManifestEntry, write func(iceberg.ManifestEntry) error) error {
	for _, entry := range entries {
		if err := write(entry); err != nil {
			return err
		}
	}
	return nil
}

// schemaFor is the newest schema that has all the spec's source columns; an old spec's may be dropped.
func schemaFor(meta table.Metadata, spec *iceberg.PartitionSpec) *iceberg.Schema {
	covers := func(schema *iceberg.Schema) bool {
		for _, field := range spec.Fields() {
			if _, ok := schema.FindFieldByID(field.SourceID()); !ok {
				return false
			}
		}
		return true
	}
	current := meta.CurrentSchema()
	if !covers(current) {
		for _, schema := range slices.Backward(meta.Schemas()) {
			if covers(schema) {
				return schema
			}
		}
	}
	return current
}
