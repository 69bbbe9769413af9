package decode

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/ingest-dev/ingest/stream"
)

// jsonShapes make one record each, of the kinds that decoders are slow at.
var jsonShapes = map[string]func(r *rand.Rand) string{
	"shuffled": func(r *rand.Rand) string { return someMembers(r, r.Perm(14)) },
	"sparse":   func(r *rand.Rand) string { return someMembers(r, r.Perm(300)[:8]) },
	"wide": func(r *rand.Rand) string {
		all := make([]int, 500)
		for i := range all {
			all[i] = i
		}
		return someMembers(r, all)
	},
	"deep": func(r *rand.Rand) string {
		return strings.Repeat(`{"n":1,"in":`, 30) + someMembers(r, []int{0, 1}) + strings.Repeat("}", 30)
	},
	"long": func(r *rand.Rand) string {
		return `{"text":"` + strings.Repeat("lorem ipsum dolor ", 100+r.IntN(200)) + `"}`
	},
	"escapes": func(r *rand.Rand) string {
		return someText(r, `\n`, `\"q\"`, `\u65e5\u672c`, `\ud83d\ude00`, `a\/b`, "word ")
	},
	"unicode": func(r *rand.Rand) string { return someText(r, "日本語", "für ", "привет ", "word ") },
	"floats": func(r *rand.Rand) string {
		return fmt.Sprintf(`{"a":%v,"b":%v,"c":[%v,%v,%v]}`, r.Float64(), r.NormFloat64()*1e3, r.Float64()*1e-9, r.Float64()*1e30, -r.Float64())
	},
	"rejects": func(r *rand.Rand) string {
		record := someMembers(r, []int{0, 1, 2, 3, 4, 5, 6, 7})
		return record[:len(record)-r.IntN(2)*r.IntN(50)]
	},
}

func someMembers(r *rand.Rand, numbers []int) string {
	var members []string
	for _, n := range numbers {
		value := []string{fmt.Sprint(r.IntN(1e6)), fmt.Sprintf(`"text %x"`, r.Uint32()), fmt.Sprintf("%.2f", r.Float64()*100)}[n%3]
		members = append(members, fmt.Sprintf(`"field_%d":%s`, n, value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func someText(r *rand.Rand, words ...string) string {
	text := `{"text":"`
	for range 40 {
		text += words[r.IntN(len(words))]
	}
	return text + `"}`
}

func BenchmarkJSON(b *testing.B) {
	for _, name := range []string{"clicks", "events", "sensors"} {
		b.Run(name, func(b *testing.B) {
			data, err := exec.Command("go", "run", "../bench/workloads", name, "30000").Output()
			if err != nil {
				b.Fatal(err)
			}
			benchmarkLines(b, data)
		})
	}
	for name, record := range jsonShapes {
		b.Run(name, func(b *testing.B) {
			var data []byte
			for r := rand.New(rand.NewPCG(1, 2)); len(data) < 4<<20; {
				data = append(append(data, record(r)...), '\n')
			}
			benchmarkLines(b, data)
		})
	}
}

func benchmarkLines(b *testing.B, data []byte) {
	var chunks []*stream.Chunk
	for rest := data; len(rest) > 0; {
		end := bytes.LastIndexByte(rest[:min(len(rest), stream.ChunkSize)], '\n') + 1
		chunks, rest = append(chunks, &stream.Chunk{Data: rest[:end]}), rest[end:]
	}
	ctx, rows := context.Background(), bytes.Count(data, []byte{'\n'})
	schema, err := Infer(ctx, chunks, Options{})
	if err != nil {
		b.Fatal(err)
	}
	d := decoderFor(b, schema, Options{Widen: acceptWider})
	measure := func(name string, pass func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if err := pass(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
	measure("infer", func() error {
		_, err := Infer(ctx, chunks, Options{})
		return err
	})
	measure("decode", func() error {
		for _, chunk := range chunks {
			if err := d.Decode(ctx, chunk, func(*stream.Batch) error { return nil }); err != nil {
				return err
			}
		}
		return nil
	})
}
