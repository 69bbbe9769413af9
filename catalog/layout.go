package catalog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/storage"
)

var unsafeInPath = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// freeLocation finds a folder for a new table. One that holds files may belong to a renamed table or
// to another catalog, and upkeep would take those for orphans, so it is never shared.
func (e *embedded) freeLocation(ctx context.Context, id table.Identifier, parent string) (string, error) {
	parent = cmp.Or(strings.TrimRight(parent, "/"), e.warehouse+"/"+unsafeInPath.ReplaceAllString(Name(icecat.NamespaceFromIdent(id)), "_"))
	name := icecat.TableNameFromIdent(id)
	folder := unsafeInPath.ReplaceAllString(name, "_")
	taken := folder != name // by a table whose name differs only in those characters
	err := e.store.FS(ctx).WalkDir(parent+"/"+folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		taken = true
		return fs.SkipAll
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if taken {
		folder += "-" + uuid.NewString()[:8]
	}
	return parent + "/" + folder, nil
}

// metadataFolder is taken literally. iceberg-go's location provider would turn a space into %20.
func metadataFolder(metadata table.Metadata) string {
	return strings.TrimRight(metadata.Properties().Get(table.WriteMetadataPathKey, strings.TrimRight(metadata.Location(), "/")+"/metadata"), "/")
}

// inside reports whether a location lies somewhere below a folder.
func inside(location, folder string) bool {
	return strings.HasPrefix(path.Clean(storage.LocalPath(location)), path.Clean(storage.LocalPath(folder))+"/")
}

// writeMetadata stores the metadata file that follows previous, under a name that is never used again.
func writeMetadata(files storage.FS, previous string, metadata table.Metadata) (string, error) {
	content, err := encode(metadata)
	if err != nil {
		return "", err
	}
	number := 0
	digits, _, _ := strings.Cut(path.Base(previous), "-")
	if last, err := strconv.Atoi(digits); err == nil {
		number = last + 1
	}
	extension := ".metadata.json"
	if strings.EqualFold(metadata.Properties()[table.MetadataCompressionKey], table.MetadataCompressionCodecGzip) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(content); errors.Join(err, w.Close()) != nil {
			return "", err
		}
		content, extension = packed.Bytes(), ".gz"+extension
	}
	location := fmt.Sprintf("%s/%05d-%s%s", metadataFolder(metadata), number, uuid.New(), extension)
	return location, files.WriteFile(location, content)
}

// encode spares the second pass that json.Marshal makes over a marshaler's output, a fifth of a commit's time.
func encode(metadata table.Metadata) ([]byte, error) {
	if marshaler, ok := metadata.(json.Marshaler); ok {
		return marshaler.MarshalJSON()
	}
	return json.Marshal(metadata)
}

// forgotten lists the metadata files that a commit has dropped from the log, if the table wants them deleted.
func forgotten(base, next table.Metadata) (locations []string) {
	if base == nil || !next.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return nil
	}
	kept, folder := slices.Collect(next.PreviousFiles()), metadataFolder(next)
	for old := range base.PreviousFiles() {
		if !slices.Contains(kept, old) && inside(old.MetadataFile, folder) {
			locations = append(locations, old.MetadataFile)
		}
	}
	return locations
}

// Locations names a table's new files. Use it in place of the table's own LocationProvider,
// which takes locations for URLs, and so sends the files of "my data" to "my%20data".
func Locations(tbl *table.Table) (table.LocationProvider, error) {
	escaped := strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F").Replace
	props := maps.Clone(tbl.Properties())
	for _, key := range []string{table.WriteDataPathKey, table.WriteMetadataPathKey} {
		if folder, set := props[key]; set {
			props[key] = escaped(folder)
		}
	}
	provider, err := table.LoadLocationProvider(escaped(tbl.Location()), props)
	return literalLocations{provider}, err
}

type literalLocations struct{ table.LocationProvider }

func (l literalLocations) NewDataLocation(name string) string {
	return literal(l.LocationProvider.NewDataLocation, name)
}

func (l literalLocations) NewMetadataLocation(name string) string {
	return literal(l.LocationProvider.NewMetadataLocation, name)
}

// literal undoes the escapes of locate, and keeps those that name has of its own.
func literal(locate func(string) string, name string) string {
	location, _ := url.PathUnescape(locate(strings.ReplaceAll(name, "%", "%25")))
	return location
}
