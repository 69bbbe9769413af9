package writer

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// Folders only help people to find files, so they are cut to fit what disks and S3 allow.
const (
	longestFolderPart = 40 // bytes of a name or a value, before escaping triples them
	longestFolders    = 500
)

// A locator names a table's new files.
type locator struct {
	root     string
	provider table.LocationProvider
	folders  bool
}

func newLocator(tbl *table.Table) (*locator, error) {
	props := tbl.Properties()
	root := cmp.Or(props[table.WriteDataPathKey], props["write.object-storage.path"], props["write.folder-storage.path"],
		strings.TrimSuffix(tbl.Location(), "/")+"/data")
	hashed, folders := props.GetBool(table.ObjectStoreEnabledKey, false), props.GetBool(table.WriteObjectStorePartitionedPathsKey, true)
	// The provider treats locations as URLs and would escape them, so it is asked only for the part below the root.
	layout := iceberg.Properties{table.WriteDataPathKey: "/"}
	for _, key := range []string{table.ObjectStoreEnabledKey, table.WriteObjectStorePartitionedPathsKey} {
		if value, ok := props[key]; ok {
			layout[key] = value
		}
	}
	provider, err := table.LoadLocationProvider("/", layout)
	return &locator{root: strings.TrimSuffix(root, "/"), provider: provider, folders: folders || !hashed}, err
}

// locate returns a location that has never been used.
func (l *locator) locate(spec *iceberg.PartitionSpec, partition map[int]any, suffix string) string {
	hash, name := path.Split(l.provider.NewDataLocation(uuid.NewString() + suffix))
	var folders string
	for _, field := range spec.Fields() {
		// The type would only add +00:00 to a timestamp.
		value := field.Transform.ToHumanStrType(nil, partition[field.FieldID])
		folder := folderPart(field.Name) + "=" + folderPart(value) + "/"
		if !l.folders || len(folders)+len(folder) > longestFolders {
			break
		}
		folders += folder
	}
	return l.root + hash + folders + name
}

func folderPart(text string) string {
	return url.QueryEscape(strings.ToValidUTF8(text[:min(len(text), longestFolderPart)], ""))
}
