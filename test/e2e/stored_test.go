package e2e

import (
	"archive/zip"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/test/rig"
)

// Each archive in testdata is a bucket as some release left it, and is never made again. A release
// that changes a stored format adds its own:
//
//	go test ./test/e2e -run StoredWarehouses -store testdata/warehouse-format-2.zip
var storeAs = flag.String("store", "", "first write an archive of a warehouse that this version makes")

// A storedWarehouse has a table for each kind of state, and their inputs.
type storedWarehouse struct {
	*rig.Lake
	t      *testing.T
	broker *kafkaBroker
}

func newStoredWarehouse(t *testing.T) storedWarehouse {
	w := storedWarehouse{rig.Remote(t), t, newKafka(t, 2, "events")}
	w.broker.produce("events", 0, 100)
	return w
}

func (w storedWarehouse) files(name string) []string {
	return []string{"--from", "s3://" + rig.Bucket + "/in/" + name + "/", "--table", name, "--schema", rig.LinesSchema}
}

func (w storedWarehouse) generator(name, count string, more ...string) []string {
	return append([]string{"--table", name, "--count", count, "--event_interval", "0", "--field", "id=sequence", "--field", "name=lotrcharacter"}, more...)
}

func (w storedWarehouse) windows(more ...string) []string {
	return append([]string{"--from", w.broker.url("events"), "--table", "windows", "--checkpoint", "100", "--window", "40s", "--max-delay", "0",
		"--event-time", "epoch_ms(1000000000000 + id * 1000)", "--sql", "SELECT min(id) AS id, count(*) AS n FROM input"}, more...)
}

func (w storedWarehouse) topicID() string {
	id := w.broker.TopicInfo("events").TopicID
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// fill runs this version, and leaves each pipeline with something to go on from.
func (w storedWarehouse) fill() {
	w.S3.Put("in/files/log.jsonl", rig.Lines(0, 100))
	w.Run(w.files("files")...).Expect(0)
	w.Run(w.generator("generator", "100", "--seed", "7")...).Expect(0)
	w.Run(w.broker.into("events", "--until-end")...).Expect(0)

	for id := range 100 { // Long names make the positions outgrow the property.
		w.S3.Put(fmt.Sprintf("in/layers/%s%03d.jsonl", strings.Repeat("long/", 150), id), rig.Lines(id, id+1))
	}
	w.Run(w.files("layers")...).Expect(0)

	w.S3.Put("in/pending/log.jsonl", rig.Lines(0, 100)+"{bad}\n")
	w.CatalogProxy.Add(rig.Rule{Match: rig.Requests(http.MethodPost, "/pending_rejects"), Fault: rig.Fail(http.StatusForbidden)})
	w.Run(w.files("pending")...).Expect(1)
	w.CatalogProxy.Heal()

	run := w.Start(w.windows()...)
	untilKafkaRows(run, w.Lake, "windows", 2)
	run.Stop().Expect(0)
}

// save writes the bucket's objects, each table's metadata location under catalog/, and the topic's id.
func (w storedWarehouse) save(name string) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	must(w.t, err)
	archive := zip.NewWriter(file)
	add := func(name string, content io.Reader) error {
		entry, err := archive.Create(name)
		if err == nil {
			_, err = io.Copy(entry, content)
		}
		return err
	}
	must(w.t, add("topic-id", strings.NewReader(w.topicID())))
	for id, err := range w.Engine().ListTables(w.t.Context(), table.Identifier{"default"}) {
		must(w.t, err)
		must(w.t, add("catalog/"+id[1], strings.NewReader(w.Table("default."+id[1]).MetadataLocation())))
	}
	objects := w.S3.FS()
	must(w.t, objects.WalkDir("s3://"+rig.Bucket, func(location string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		object, err := objects.Open(location)
		if err != nil {
			return err
		}
		defer func() { _ = object.Close() }()
		return add(strings.TrimPrefix(location, "s3://"), object)
	}))
	must(w.t, archive.Close())
	must(w.t, file.Close())
}

// restore changes one thing: a new cluster cannot be given the old topic's id, so the positions get the new one.
func (w storedWarehouse) restore(name string) {
	archive, err := zip.OpenReader(name)
	must(w.t, err)
	defer func() { _ = archive.Close() }()
	read := func(name string) string {
		content, err := fs.ReadFile(archive, name)
		must(w.t, err)
		return string(content)
	}
	for _, entry := range archive.File {
		if key, ok := strings.CutPrefix(entry.Name, rig.Bucket+"/"); ok {
			w.S3.Put(key, strings.ReplaceAll(read(entry.Name), read("topic-id"), w.topicID()))
		}
	}
	must(w.t, w.Engine().CreateNamespace(w.t.Context(), table.Identifier{"default"}, nil))
	for _, entry := range archive.File {
		if name, ok := strings.CutPrefix(entry.Name, "catalog/"); ok {
			_, err := w.Engine().RegisterTable(w.t.Context(), icecat.ToIdentifier("default", name), read(entry.Name))
			must(w.t, err)
		}
	}
}

func (w storedWarehouse) expectStored(name, text string) {
	if stored := w.Table("default." + name).Properties()[positionsProperty]; !strings.Contains(stored, text) {
		w.t.Fatalf("the positions of %s lack %s: %s", name, text, stored)
	}
}

func TestStoredWarehousesResumeExactly(t *testing.T) {
	t.Parallel()
	if *storeAs != "" {
		w := newStoredWarehouse(t)
		w.fill()
		w.save(*storeAs)
	}
	archives, err := fs.Glob(os.DirFS("."), "testdata/warehouse-*.zip")
	if err != nil || len(archives) == 0 {
		t.Fatalf("there is no archive: %v", err)
	}
	for _, archive := range archives {
		t.Run(path.Base(archive), func(t *testing.T) {
			w := newStoredWarehouse(t)
			w.restore(archive)
			w.expectStored("layers", `"layers"`)
			w.expectStored("pending", `"pending_rejects"`)
			w.expectStored("windows", `"read"`)
			w.Audit("default.pending", rig.Want{Read: 100})

			w.S3.Put("in/files/log.jsonl", rig.Lines(0, 200))
			w.S3.Put("in/layers/more.jsonl", rig.Lines(100, 200))
			w.broker.produce("events", 100, 200)
			for _, flags := range [][]string{
				w.files("files"), w.files("layers"), w.generator("generator", "200"), w.broker.into("events", "--until-end"),
			} {
				w.Run(flags...).Expect(0, "resuming", "wrote 100 rows")
			}
			for _, name := range []string{"files", "layers", "generator", "events"} {
				w.Audit("default."+name, rig.Want{IDs: rig.IDs(0, 200)})
			}
			w.Run(w.generator("fresh", "200", "--seed", "7")...).Expect(0)
			w.Audit("default.generator", rig.Want{Rows: w.Rows("default.fresh")})

			w.Run(w.files("pending")...).Expect(0, "wrote 0 rows")
			w.Audit("default.pending", rig.Want{IDs: rig.IDs(0, 100), Read: 101})

			w.Run(w.windows("--until-end")...).Expect(0, "resuming")
			var windows []rig.Row
			for id := 0; id < 200; id += 40 {
				windows = append(windows, rig.Row{"id": id, "n": 40})
			}
			w.Audit("default.windows", rig.Want{Rows: windows, Read: 200, Absorbed: 195})
		})
	}
}

func TestANewerStoredFormatIsRefusedWithNothingChanged(t *testing.T) {
	t.Parallel()
	lake := rig.Remote(t)
	for end := 100; end <= 200; end += 100 {
		addEvents(t, lake, end-100, end)
		lake.Run(loadEvents("--table-property", "history.expire.min-snapshots-to-keep=1", "--table-property", "history.expire.max-snapshot-age-ms=1",
			"--maintain", "off")...).Expect(0)
	}
	lake.Change(eventsTable, func(_ *table.Table, tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{positionsProperty: `{"version": 99, "positions": ["of another shape"]}`})
	})
	addEvents(t, lake, 200, 300)
	writes := rig.Rule{Match: func(x *rig.Exchange) bool { return x.Method != http.MethodGet && x.Method != http.MethodHead }}
	toCatalog, toStore := lake.CatalogProxy.Add(writes), lake.S3Proxy.Add(writes)
	for _, command := range [][]string{
		loadEvents("--table-property", "owner=me"), loadEvents("--overwrite"),
		{"status", "--table", "events"}, {"reset", "--table", "events", "--skip", "--split", "*"}, {"maintain", "--table", "events"},
	} {
		lake.Run(command...).Expect(3, "format version 99", "Upgrade ingest")
		if n := toCatalog.Fired() + toStore.Fired(); n > 0 {
			t.Fatalf("%q sent %d writes", command, n)
		}
	}
}
