package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"github.com/ulikunitz/xz"

	"github.com/ingest-dev/ingest/stream"
)

const fileMarker = "0123456789abcdef"

var numberSchema = avroRecord("R", "n", `"long"`)

// containerOf takes each block's count and bytes by turns.
func containerOf(schema, codec string, blocks ...any) []byte {
	file := avroBytes([]byte(avroMagic), 2, "avro.schema", schema, "avro.codec", codec, 0, []byte(fileMarker))
	for block := range slices.Chunk(blocks, 2) {
		file = append(file, avroBytes(block[0], string(block[1].([]byte)), []byte(fileMarker))...)
	}
	return file
}

// cutContainer frames a file that arrives step bytes at a time.
func cutContainer(file []byte, step int) (chunks []*stream.Chunk, err error) {
	layouts, err := NewLayouts(FileOptions{})
	var framer Framer
	for start, end := 0, 0; end < len(file) && err == nil || errors.Is(err, ErrShort); {
		end = min(end+step, len(file))
		if framer == nil {
			framer, start, err = layouts.Begin("in.avro", file[:end], end == len(file))
		}
		for n := 1; n > 0 && err == nil; start += n {
			var layout stream.Layout
			if n, layout, err = framer.Cut(file[start:end], end == len(file)); n > 0 {
				chunks = append(chunks, &stream.Chunk{Split: "in.avro", Data: file[start : start+n], Offset: int64(start), Layout: layout})
			}
		}
	}
	return chunks, err
}

func consumeContainer(t *testing.T, file []byte, opts Options) *changes {
	t.Helper()
	chunks, err := cutContainer(file, len(file))
	if err != nil {
		t.Fatal(err)
	}
	return consume(t, opts.Declared, opts, chunks...)
}

func TestAvroFilesAreCutAtBlocks(t *testing.T) {
	for _, codec := range []ocf.Codec{ocf.DeflateCodec(1), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		var file bytes.Buffer
		var want []string
		w, err := ocf.NewWriter(&file, avro.MustParse(numberSchema), ocf.WithCodec(codec), ocf.WithBlockCount(10))
		for n := 0; n < 95 && err == nil; n++ {
			err, want = w.Encode(map[string]any{"n": int64(n)}), append(want, fmt.Sprintf(`{"n":%d}`, n))
		}
		if err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		chunks, err := cutContainer(file.Bytes(), 1)
		if err != nil || len(chunks) != 10 {
			t.Fatalf("%s: %d chunks and %v, want one for each block", codec.Name(), len(chunks), err)
		}
		consume(t, nil, Options{}, chunks...).expect(t, want)
		consume(t, nil, Options{}, chunks[7:]...).expect(t, want[70:])
		consumeContainer(t, file.Bytes(), Options{}).expect(t, want)
	}
}

func TestAvroFilesOfTheOtherCodecs(t *testing.T) {
	var packed bytes.Buffer
	w, err := xz.NewWriter(&packed)
	if err == nil {
		_, err = w.Write(avroBytes(1, 2))
	}
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x4c\xbe\x73\x51\x00\x00\x00\x40\x00\x14\x00\x20\x00\x21\x00\x82\xb1\x77\x24\x53\x85\x09\x04\xcb\xe7\x35\x10"
	for codec, block := range map[string][]byte{"null": avroBytes(1, 2), "xz": packed.Bytes(), "bzip2": []byte(bzipped)} {
		consumeContainer(t, containerOf(numberSchema, codec, 2, block), Options{}).expect(t, []string{`{"n":1}`, `{"n":2}`})
	}
}

func TestRejectOfAnAvroFileHoldsTheRecordAsJSON(t *testing.T) {
	got := consumeContainer(t, containerOf(numberSchema, "null", 3, avroBytes(1, 1<<40, 3)), Options{Declared: numbered(optionalField("n", prim.Int32))})
	if got.expect(t, []string{`{"n":1}`, `{"n":3}`}, "out of range"); string(got.rejects[0].Raw) != `{"n":1099511627776}` {
		t.Errorf("the reject holds %q", got.rejects[0].Raw)
	}
}

func TestDamagedAvroBlockIsOneReject(t *testing.T) {
	file := containerOf(numberSchema, "null", 3, avroBytes(1), 1, avroBytes(2, 9), 1<<50, avroBytes(9), 1, avroBytes(3))
	consumeContainer(t, file, Options{}).expect(t, []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}, "2 of its records unread", "left over", "more items")

	declared := Options{Declared: numbered(optionalField("n", prim.Int64))}
	consumeContainer(t, containerOf(numberSchema, "snappy", 1, []byte("\x01\x00\x02...."), 1, []byte("\xff\xff\xff\x7f...."), 1, []byte{1}), declared).
		expect(t, nil, "checksum", "past the limit", "damaged")
	consumeContainer(t, containerOf(numberSchema, "deflate", 1, []byte("\xff\xff")), declared).expect(t, nil, "damaged")
}

func TestAvroFileThatCannotBeFramedIsAnError(t *testing.T) {
	good := containerOf(numberSchema, "null", 1, avroBytes(1))
	for phrase, file := range map[string][]byte{
		"container file": []byte(`{"n":1}`),
		"cut off":        good[:30],
		`"lzo"`:          containerOf(numberSchema, "lzo"),
		"Avro schema":    containerOf(`{"type":"what"}`, "null"),
		"marker":         append(slices.Clone(good), avroBytes(1, "x", make([]byte, 16))...),
		"past the limit": append(slices.Clone(good), avroBytes(1, 1<<40)...),
	} {
		if _, err := cutContainer(file, len(file)); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}
