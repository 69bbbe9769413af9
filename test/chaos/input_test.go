package chaos

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingest-dev/ingest/test/rig"
)

const (
	batchSize  = 30
	keys       = 50
	windowSize = 40
	partitions = 3

	avroSchema = `{"type":"record","name":"r","fields":[{"name":"id","type":"long"},{"name":"key","type":"long"},` +
		`{"name":"name","type":"string"},{"name":"amount","type":"string"}]}`
)

// A record follows from its id, which is also its event time in seconds.
type record struct {
	ID     int64  `parquet:"id"`
	Key    int64  `parquet:"key"`
	Name   string `parquet:"name"`
	Amount string `parquet:"amount"`

	bad, tombstone bool
	// extra names a column that the first records do not have.
	extra string
}

func (s scenario) record(id int) record {
	r := record{ID: int64(id), Key: int64(id * 7 % keys), Name: fmt.Sprint("name-", id%3), Amount: fmt.Sprint(id % 100)}
	switch {
	case s.source != "generator" && id%67 == 20:
		r.bad, r.Amount = true, fmt.Sprintf("bad-%d-", id)
	case s.source == "kafka" && s.mode == "upsert" && id%11 == 10:
		r.tombstone = true
	case s.mode == "evolve":
		r.extra = fmt.Sprint("extra", id/150%8)
	}
	return r
}

func (r record) json() []byte {
	if r.bad {
		return fmt.Appendf(nil, `{"id":%d,"amount":%s}`, r.ID, r.Amount)
	}
	text := fmt.Appendf(nil, `{"id":%d,"key":%d,"name":%q,"amount":%s`, r.ID, r.Key, r.Name, r.Amount)
	if r.extra != "" {
		text = fmt.Appendf(text, `,%q:%d`, r.extra, r.ID)
	}
	return append(text, '}')
}

func (r record) appendAvro(to []byte) []byte {
	return appendAvroText(appendAvroText(binary.AppendVarint(binary.AppendVarint(to, r.ID), r.Key), r.Name), r.Amount)
}

func appendAvroText(to []byte, text string) []byte {
	return append(binary.AppendVarint(to, int64(len(text))), text...)
}

// inputFlags name the input. With toEnd, the run ends when it has read all that was fed.
func (r *run) inputFlags(toEnd bool) []string {
	switch r.source {
	case "generator":
		flags := []string{"--from", "faker", "--field", "id=sequence"}
		if toEnd {
			return append(flags, "--event_interval", "0", "--count", fmt.Sprint(r.fed))
		}
		return append(flags, "--event_interval", "10")
	case "objects":
		return []string{"--from", "s3://" + rig.Bucket + "/in/"}
	case "files":
		return []string{"--from", "in", fmt.Sprint("--follow=", r.follow && !toEnd)}
	}
	flags := []string{"--from", r.broker.url("in"), fmt.Sprint("--until-end=", toEnd)}
	for _, property := range []string{"session.timeout.ms=1000", "heartbeat.interval.ms=100", "metadata.max.age.ms=500", "fetch.max.wait.ms=200"} {
		flags = append(flags, "--kafka-property", property)
	}
	if r.toTopic {
		flags = append(flags, "--to", r.broker.url("out"))
	}
	if r.format == "avro" {
		flags = append(flags, "--schema-registry", r.registry)
	}
	return flags
}

func (r *run) startRegistry() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": avroSchema})
	}))
	r.t.Cleanup(server.Close)
	r.registry = server.URL
}

// feed adds a batch to the input. The generator feeds itself.
func (r *run) feed() {
	if r.source == "generator" {
		return
	}
	var batch []record
	for range batchSize {
		batch, r.fed = append(batch, r.record(r.fed)), r.fed+1
	}
	if r.source == "kafka" {
		r.produce(batch)
		return
	}
	// Most batches go on the end of the last file, where the format and the place allow it.
	if grows := r.source == "files" && (r.format == "json" || r.format == "csv"); grows && r.file != "" && r.fed%(4*batchSize) > 0 {
		file, err := os.OpenFile(r.file, os.O_APPEND|os.O_WRONLY, 0)
		r.check(err)
		_, err = file.Write(r.encode(batch))
		r.check(err)
		r.check(file.Close())
		return
	}
	name, content := fmt.Sprintf("in/%07d.%s", r.fed, r.format), string(r.encode(batch))
	if r.format == "csv" {
		content = "id,key,name,amount\n" + content
	}
	if r.source == "objects" {
		r.lake.S3.Put(name, content)
		return
	}
	r.file = filepath.Join(r.lake.Dir, name)
	r.check(os.Rename(r.lake.WriteFile("in/.unfinished", content), r.file))
}

func (r *run) encode(batch []record) (content []byte) {
	for _, rec := range batch {
		switch r.format {
		case "json", "json.gz":
			content = append(append(content, rec.json()...), '\n')
		case "csv":
			content = fmt.Appendf(content, "%d,%d,%s,%s\n", rec.ID, rec.Key, rec.Name, rec.Amount)
		case "avro":
			content = rec.appendAvro(content)
		}
	}
	var file bytes.Buffer
	switch r.format {
	case "json.gz":
		packer := gzip.NewWriter(&file)
		_, _ = packer.Write(content)
		r.check(packer.Close())
		return file.Bytes()
	case "parquet":
		r.check(parquet.Write(&file, batch, parquet.MaxRowsPerRowGroup(batchSize/2)))
		return file.Bytes()
	case "avro":
		const marker = "0123456789abcdef"
		header := appendAvroText(appendAvroText(binary.AppendVarint([]byte("Obj\x01"), 1), "avro.schema"), avroSchema)
		block := appendAvroText(binary.AppendVarint(append(header, "\x00"+marker...), batchSize), string(content))
		return append(block, marker...)
	}
	return content
}

// produce keeps the records of a key in one partition, so that they stay in order.
func (r *run) produce(batch []record) {
	var messages []*kgo.Record
	for _, rec := range batch {
		m := &kgo.Record{Topic: "in", Partition: int32(rec.Key % partitions), Key: fmt.Appendf(nil, `{"key":%d}`, rec.Key)}
		switch {
		case rec.tombstone:
		case r.format == "avro":
			m.Value = rec.appendAvro([]byte{0, 0, 0, 0, 1})
		default:
			m.Value = rec.json()
		}
		messages = append(messages, m)
	}
	r.check(r.broker.producer.ProduceSync(r.t.Context(), messages...).FirstErr())
}
