package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/test/rig"
)

func appendToFile(t *testing.T, path, content string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err == nil {
		_, err = f.WriteString(content)
	}
	if err != nil || f.Close() != nil {
		t.Fatalf("append to %s: %v", path, err)
	}
}

func renameFile(t *testing.T, from, to string) {
	t.Helper()
	if err := os.Rename(from, to); err != nil {
		t.Fatal(err)
	}
}

// expectFileColumns compares a table's top-level columns with "name type, name type".
func expectFileColumns(t *testing.T, schema *iceberg.Schema, want string) {
	t.Helper()
	var columns []string
	for _, f := range schema.Fields() {
		columns = append(columns, f.Name+" "+f.Type.Type())
	}
	if got := strings.Join(columns, ", "); got != want {
		t.Errorf("the columns are %s, want %s", got, want)
	}
}

func TestSensorCSVLoadsAsDeclaredOrAsInferred(t *testing.T) {
	const header = "ts,device,co,humidity,light,lpg,motion,smoke,temp"
	const row = `"1772323200.000000","02:00:00:00:00:0a","0.0049559","51.0","false","0.00765","true","0.0204","22.7"` + "\n"
	declared := strings.ReplaceAll(header, ",", " string, ") + " string"
	lake := rig.Local(t)
	lake.WriteFile("bare/1.csv", row)
	lake.WriteFile("bare/2.csv", row)
	lake.WriteFile("headed.csv", header+"\n"+row)

	lake.Run("--from", "bare", "--table", "bare", "--no-header", "--schema", declared).Expect(0)
	lake.Run("--from", "headed.csv", "--table", "headed").Expect(0)

	expectFileColumns(t, lake.Table("default.bare").Schema(), declared)
	text := rig.Row{"ts": "1772323200.000000", "humidity": "51.0", "light": "false"}
	lake.Audit("default.bare", rig.Want{Rows: []rig.Row{text, text}})
	expectFileColumns(t, lake.Table("default.headed").Schema(),
		"ts double, device string, co double, humidity double, light boolean, lpg double, motion boolean, smoke double, temp double")
	lake.Audit("default.headed", rig.Want{Rows: []rig.Row{{"device": "02:00:00:00:00:0a", "co": 0.0049559, "motion": true}}})
}

func TestALoadRunAgainAddsOnlyNewFilesWhereverTheFolderIs(t *testing.T) {
	lake := rig.Local(t)
	lake.WriteFile("in/a.jsonl", rig.Lines(0, 100))
	lake.WriteFile("in/_SUCCESS", "done")
	load := func(from string) rig.Result { return lake.Run("--from", from, "--table", "t") }
	load("in").Expect(0)
	if load(".").Expect(0, "nothing is new"); lake.Snapshots("default.t") != 1 {
		t.Error("a load with nothing new made a snapshot")
	}
	lake.WriteFile("in/b.csv", "TS;Id\n2024-03-01T12:00:00Z;100\n")
	load("in").Expect(0)
	renameFile(t, filepath.Join(lake.Dir, "in"), filepath.Join(lake.Dir, "archive"))
	load("archive").Expect(0)
	load("in/*.jsonl").Expect(2, "no such file")
	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 101)})
}

func TestThousandsOfFilesLeaveTheTablesMetadataSmall(t *testing.T) {
	const files = 5000
	lake := rig.Local(t)
	for id := range files {
		lake.WriteFile(fmt.Sprintf("in/%d/%d.jsonl", id%10, id), rig.Lines(id, id+1))
	}
	lake.Run("--from", "in", "--table", "t", "--checkpoint", "20").Expect(0)
	lake.Run("--from", "in", "--table", "t").Expect(0, "nothing is new")

	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, files)})
	size := 0
	for key, value := range lake.Table("default.t").Properties() {
		size += len(key) + len(value)
	}
	if size > 70<<10 {
		t.Errorf("the table's properties hold %d bytes", size)
	}
}

func TestAnObjectThatIsCutAtALineEndIsFetchedAgain(t *testing.T) {
	lake := rig.Remote(t)
	location := lake.S3.Put("in/a.jsonl", rig.Lines(0, 10000))
	atLineEnd := rig.CutAt(func(body []byte) int { return bytes.LastIndexByte(body[:len(body)/2], '\n') + 1 })
	gets := 0
	cut := lake.S3Proxy.Add(rig.Rule{Fault: atLineEnd, Match: func(x *rig.Exchange) bool {
		if !rig.Requests(http.MethodGet, "in/a.jsonl")(x) {
			return false
		}
		gets++
		return gets%2 == 1
	}})

	lake.Run("--from", location, "--table", "t").Expect(0)

	cut.Wait(2)
	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 10000), Read: 10000})
}

// quotedCSV has rows of several lines, so that most line ends are within quotes.
func quotedCSV(first, end int) string {
	text := bytes.NewBufferString("id,note\n")
	for id := first; id < end; id++ {
		fmt.Fprintf(text, "%d,\"dear %d,\n7,\"\"seven\"\"\n8,eight\n\"\n", id, id)
	}
	return text.String()
}

func TestAFollowedCSVResumesBetweenRowsAfterAKill(t *testing.T) {
	lake := rig.Local(t)
	whole := quotedCSV(0, 30000)
	within := strings.Index(whole, "dear 20000,\n") + len("dear 20000,\n")
	path := lake.WriteFile("in.csv", whole[:within])
	args := []string{"--from", "in.csv", "--table", "t", "--checkpoint", "50"}

	follower := lake.Start(append(args, "--follow")...)
	follower.Until("the whole rows", func() bool { return len(lake.Rows("default.t")) >= 20000 })
	follower.Kill()
	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 20000), Read: 20000})
	appendToFile(t, path, whole[within:])
	lake.Run(args...).Expect(0, "resuming")

	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 30000), Read: 30000})
}

func TestAReplacedFileStopsAndThePrintedResetGoesOn(t *testing.T) {
	lake := rig.Local(t)
	load := func() rig.Result { return lake.Run("--from", "my export.csv", "--table", "t") }
	lake.WriteFile("my export.csv", quotedCSV(0, 100))
	load().Expect(0)

	lake.WriteFile("my export.csv", quotedCSV(100, 110))
	followKafkaAdvice(t, lake, load().Expect(3, "my export.csv has changed"), "--read-again")
	load().Expect(0)

	path := lake.WriteFile("my export.csv", quotedCSV(200, 500))
	followKafkaAdvice(t, lake, load().Expect(3, "has changed"), "--skip")
	load().Expect(0)
	appendToFile(t, path, "110,appended\n")
	load().Expect(0)

	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 111)})
}

func TestFollowingMakesNoSnapshotWhileIdleAndNoFileForEachShape(t *testing.T) {
	lake := rig.Remote(t)
	var shapes strings.Builder
	for id := range 200 {
		fmt.Fprintf(&shapes, `{"id":%d,"%c":1}`+"\n", id, 'a'+id%2)
	}
	lake.WriteFile("in/a.jsonl", shapes.String())
	lake.WriteFile("in/b.jsonl", `{"id":2`)
	follower := lake.Start("--from", "in", "--table", "t", "--follow", "--checkpoint", "15")
	follower.Until("the rows", func() bool { return len(lake.Rows("default.t")) == 200 })
	commits := lake.CatalogProxy.Add(rig.Rule{Match: rig.Commits})
	time.Sleep(100 * 15 * time.Millisecond)
	follower.Stop().Expect(0)

	files := lake.Table("default.t").CurrentSnapshot().Summary.Properties["total-data-files"]
	if commits.Fired() > 0 || lake.Snapshots("default.t") != 1 || files != "1" {
		t.Errorf("%d commits while idle, %d snapshots, %s files", commits.Fired(), lake.Snapshots("default.t"), files)
	}
}

func TestMendedRejectsAreLoadedAgainThroughAPipe(t *testing.T) {
	lake := rig.Local(t)
	lake.WriteFile("in.jsonl", `{"id":0,"price":1}`+"\n"+`{"id":1,"price":"n/a"}`+"\n"+`{"id":2,"price":3}`+"\n")
	lake.WriteFile("in.csv", "price,id\n4,3\nn/a,4\n6,5\n")
	lake.Run("--from", "in.*", "--table", "t", "--schema", "id long, price long").Expect(0, "n/a")

	for extension, flags := range map[string][]string{"jsonl": nil, "csv": {"--format", "csv", "--no-header", "--schema", "price long, id long"}} {
		mended := lake.Run("query", "--format", "raw",
			"SELECT replace(decode(raw), 'n/a', '0') FROM t_rejects WHERE split LIKE '%."+extension+"'").Expect(0)
		reload := lake.Command(slices.Concat([]string{"--from", "-", "--table", "t"}, flags)...)
		reload.Stdin = strings.NewReader(mended.Stdout)
		reload.Run(t).Expect(0)
	}

	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 6)})
}

func TestAFolderInS3LoadsThoughItsNameIsDeniedOrIsAnEmptyObject(t *testing.T) {
	lake := rig.Remote(t)
	lake.S3.Put("denied/a.jsonl", rig.Lines(0, 5))
	lake.S3.Put("marked/a.jsonl", rig.Lines(5, 9))
	lake.S3Proxy.Add(rig.Rule{
		Match: func(x *rig.Exchange) bool { return x.URL.Path == "/lake/denied" }, Fault: rig.FailS3(403, "AccessDenied"),
	})
	lake.Run("--from", "s3://lake/denied", "--from", lake.S3.Put("marked", ""), "--table", "t").Expect(0)
	lake.Audit("default.t", rig.Want{IDs: rig.IDs(0, 9)})
}
