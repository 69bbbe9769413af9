package files

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/ingest-dev/ingest/stream"
)

func TestALoadAddsOnlyWhatIsNew(t *testing.T) {
	x := newTable(t)
	x.write("in/b.jsonl", lines(200, 400))
	x.write("in/a.jsonl", lines(0, 200))
	x.load("in")
	if x.backlog.Left != 0 || x.backlog.Total != int64(len(lines(0, 400))) {
		t.Errorf("the backlog ended as %+v", x.backlog)
	}
	commits := x.commits
	x.write("in/a.jsonl", lines(0, 200))
	if x.load("in"); x.commits != commits {
		t.Error("a file that was written again as it was made a commit")
	}
	x.append("in/b.jsonl", lines(400, 410))
	x.write("in/c.jsonl", lines(410, 420))
	x.load("in")
	x.expect(lines(0, 420))
}

func TestEachFormatResumesAfterAnyChunk(t *testing.T) {
	const n = 25000
	var rows, csv strings.Builder
	csv.WriteString("Title\n\nid,text\n")
	for id := range n {
		fmt.Fprintf(&rows, `{"id":%d,"text":"one line,\n\"another\" line of some length"}`+"\n", id)
		fmt.Fprintf(&csv, "%d,\"one line,\n\"\"another\"\" line of some length\"\n", id)
	}
	packer, err := zstd.NewWriter(nil)
	must(t, err)
	var utf16 []byte
	for _, b := range []byte(csv.String()) {
		utf16 = append(utf16, b, 0)
	}
	for name, content := range map[string]string{
		"in.jsonl":     rows.String(),
		"in.jsonl.zst": string(packer.EncodeAll([]byte(rows.String()), nil)),
		"in.json":      "[" + strings.ReplaceAll(strings.TrimSpace(rows.String()), "\n", ",") + "]",
		"in.csv":       csv.String(),
		"in.csv.gz":    gzipped(csv.String()),
		"utf16.csv":    "\xff\xfe" + string(utf16),
		"in.parquet":   parquetOf(t, rows.String(), n/3),
	} {
		t.Run(name, func(t *testing.T) {
			x := newTable(t)
			x.write(name, content)
			runs := 0
			for err := errCrash; err != nil; runs++ {
				x.crashAfter = 1
				if err = x.try(name); err != nil && !errors.Is(err, errCrash) {
					t.Fatal(err)
				}
			}
			if x.expect(rows.String()); runs < 4 || !x.positions[x.path(name)].Done {
				t.Errorf("after %d runs the position is %v", runs, x.positions)
			}
			x.crashAfter = 0
			x.move(name, "moved-"+name)
			x.load("moved-" + name)
			x.expect(rows.String())
		})
	}
}

func TestAMovedFileIsTheSameFileAndACopyIsNot(t *testing.T) {
	x := newTable(t)
	x.write("in/a.jsonl", lines(0, 1))
	x.write("in/b.jsonl", lines(0, 1))
	x.write("in/c.jsonl", lines(0, 500))
	want := lines(0, 1) + lines(0, 1) + lines(0, 500)
	x.load("in")
	x.move("in", "out")
	x.append("out/c.jsonl", lines(500, 501))
	x.load("out")
	if x.expect(want + lines(500, 501)); len(x.positions) != 3 {
		t.Errorf("the old paths were not forgotten: %v", x.positions)
	}
	x.write("copy/a.jsonl", lines(0, 1))
	x.load("copy")
	x.expect(want + lines(500, 501) + lines(0, 1))
}

func TestRotationLosesAndRepeatsNothing(t *testing.T) {
	for _, from := range []string{"app.log", "app.log*"} {
		x := newTable(t)
		x.write("app.log", lines(0, 200))
		x.load(from)
		for id := 200; id < 1400; id += 300 {
			x.append("app.log", lines(id, id+100))
			if old, err := os.ReadFile(x.path("app.log.1")); err == nil {
				x.write("app.log.2.gz", gzipped(string(old)))
			}
			x.move("app.log", "app.log.1")
			x.write("app.log", lines(id+100, id+300))
			x.load(from)
			x.expect(lines(0, id+300))
		}
		if len(x.positions) > 3 {
			t.Errorf("positions pile up: %v", x.positions)
		}
	}
}

func TestAChangedFileStopsUntilItIsReset(t *testing.T) {
	rows := func(first, end int) string {
		return "id\n" + strings.NewReplacer(`{"id":`, "", "}", "").Replace(lines(first, end))
	}
	for name, content := range map[string]string{
		"shorter": rows(0, 10), "longer": rows(1, 3000), "empty": "",
		"edited in the middle": strings.Replace(rows(0, 2000), "1000", "9999", 1),
	} {
		t.Run(name, func(t *testing.T) {
			x := newTable(t)
			x.write("in.csv", rows(0, 2000))
			x.load("in.csv")
			x.write("new", content)
			x.move("new", "in.csv")
			stop, ok := errors.AsType[*stream.StopError](x.try("in.csv"))
			if !ok || !slices.Equal(stop.Splits, []string{x.path("in.csv")}) || stop.ReadAgain == "" || stop.Skip == "" {
				t.Fatalf("got %+v", stop)
			}
			x.expect(lines(0, 2000))
		})
	}
	x := newTable(t)
	x.write("in.csv", rows(0, 5))
	x.positions[x.path("in.csv")] = stream.Position{Offset: stream.End}
	x.load("in.csv")
	x.append("in.csv", "5\n")
	x.load("in.csv")
	x.positions[x.path("in.csv")] = stream.Position{Offset: stream.Start}
	x.load("in.csv")
	x.expect(lines(5, 6) + lines(0, 6))
}

func TestAFileWithoutRecordsMayBeReplaced(t *testing.T) {
	x := newTable(t)
	x.write("in.csv", "name\n")
	x.load("in.csv")
	x.write("in.csv", "id\n0\n")
	x.load("in.csv")
	x.expect(lines(0, 1))
}

func TestALastLineThatWasStillBeingWrittenIsMended(t *testing.T) {
	for _, c := range []struct {
		name, before, after, want string
		reasons                   []string
	}{
		{"in.jsonl", `{"id":0}`, "\n" + lines(1, 2), lines(0, 2), nil},
		{"in.jsonl", `{"id":0}`, lines(1, 2), lines(0, 2), nil},
		{"in.jsonl", lines(0, 1) + `{"id"`, ":1}\n", lines(0, 2), []string{""}},
		{"in.json", "[\n" + lines(0, 1) + "]\n", "[" + lines(1, 2) + "]", lines(0, 2), nil},
		{"in.csv", "id", "\n0\n", lines(0, 1), nil},
		{"in.csv", "id\r\n0", "\r\n1\r\n", lines(0, 2), nil},
		{"in.csv", "id\n0\n1", "7\n2\n", lines(0, 3), []string{"still being written"}},
		{"in.csv", "s\nx\n\"a\n", "b\"\n", `{"s":"x"}` + "\n" + `{"s":"a\nb"}` + "\n", []string{"never closed"}},
	} {
		x := newTable(t)
		x.write(c.name, c.before)
		x.load(c.name)
		x.write(c.name, c.before)
		x.load(c.name)
		x.append(c.name, c.after)
		x.load(c.name)
		x.load(c.name)
		x.expect(c.want, c.reasons...)
	}
}

func TestFollowingTakesWholeLinesThroughRotation(t *testing.T) {
	x := newTable(t)
	x.write("app.log", lines(0, 200)+`{"id":2`)
	x.follow("app.log")
	x.await(lines(0, 200))
	x.append("app.log", "00}\n")
	x.await(lines(0, 201))

	x.append("app.log", lines(201, 202))
	x.move("app.log", "app.log.1")
	x.write("app.log", lines(202, 203))
	x.await(lines(0, 203))
	x.append("app.log.1", lines(203, 204)) // its writer has not reopened yet
	x.await(lines(0, 204))

	x.move("app.log.1", "app.log.2")
	x.write("app.log.1", lines(202, 203)+lines(204, 205)) // copied, then emptied
	x.write("app.log", "")
	x.await(lines(0, 205))
	x.append("app.log", lines(205, 206))
	x.await(lines(0, 206))
}

func TestAListingFromBothSidesOfARenameRepeatsNothing(t *testing.T) {
	x := newTable(t)
	x.write("app.log", lines(0, 3))
	x.load(".")
	source, err := New(t.Context(), Options{From: []string{x.dir}})
	must(t, err)
	x.move("app.log", "app.log.1")
	after, err := source.list(t.Context(), false)
	must(t, err)
	source.listing = append(source.listing, after...)
	must(t, source.Read(t.Context(), x))
	x.expect(lines(0, 3))
}

func TestFollowingWaitsForTheRestOfNewFiles(t *testing.T) {
	x := newTable(t)
	packed, columns := gzipped(lines(1, 2)), parquetOf(t, `{"id":2,"text":"x"}`, 1)
	x.write("a.gz", packed[:12])
	x.write("b.parquet", columns[:50])
	x.write("c.csv", "id,te")
	x.write("d.jsonl", lines(0, 1))
	x.follow(".")
	x.await(lines(0, 1))
	x.append("a.gz", packed[12:])
	x.await(lines(0, 2))
	x.append("b.parquet", columns[50:])
	x.append("c.csv", "xt\n3,y\n4,")
	x.await(lines(0, 2) + `{"id":2,"text":"x"}` + "\n" + `{"id":3,"text":"y"}` + "\n")
}
