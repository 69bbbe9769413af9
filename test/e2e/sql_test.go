package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestAnAggregateOverAnEndlessSourceIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	lake, broker := rig.Local(t), newWindowKafka(t, 1)
	lake.WriteFile("in.jsonl", rig.Lines(0, 10))
	for fix, source := range map[string][]string{
		"--count":     {"--from", "faker"},
		"--follow":    {"--from", "in.jsonl", "--follow"},
		"--until-end": {"--from", broker.url("readings"), "--schema", readingSchema},
	} {
		lake.Run(append(source, "--table", "totals", "--sql", "SELECT count(*) AS n FROM input")...).Expect(2, "an aggregate", "add --window", fix)
	}
	if lake.Table("default.totals") != nil {
		t.Error("a table was created")
	}
}

func TestARowThatFailsACastIsRejectedAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	bad := reading{0, 5, "k0", "n/a"}
	lake.WriteFile("in.jsonl", readingLines(readingsOf(0, 0, 5)...)+readingLines(bad)+readingLines(readingsOf(0, 5, 10)...))
	from := []string{"--from", "in.jsonl", "--schema", readingSchema}

	lake.Run(append(from, "--table", "each", "--sql", "SELECT v::BIGINT AS id FROM input")...).Expect(0, "rejected 1 record")
	lake.Audit("default.each", rig.Want{IDs: rig.IDs(0, 10), Read: 11})
	if raw := lake.Rows("default.each_rejects")[0]["raw"]; strings.TrimSpace(fmt.Sprintf("%s", raw)) != bad.String() {
		t.Errorf("the reject holds %s", raw)
	}
	lake.Run(append(from, "--table", "whole", "--sql", "SELECT sum(v::BIGINT) AS id FROM input")...).Expect(0)
	lake.Audit("default.whole", rig.Want{IDs: []int64{45}})
	expectRejectReasons(t, lake, "whole", "n/a")
}

func TestAQueryOverTheWholeInputNeedsOverwriteToRunOverMore(t *testing.T) {
	t.Parallel()
	lake := rig.Local(t)
	flags := []string{"--from", "in", "--table", "totals", "--sql", "SELECT count(*) AS id FROM input"}
	lake.WriteFile("in/a.jsonl", rig.Lines(0, 10))
	lake.Run(flags...).Expect(0)
	lake.Run(flags...).Expect(0)
	lake.WriteFile("in/b.jsonl", rig.Lines(10, 15))
	if again := lake.Run(flags...); again.Code < 2 || !strings.Contains(again.Stderr, "--overwrite") {
		t.Fatalf("exit %d:\n%s", again.Code, again.Stderr)
	}
	lake.Audit("default.totals", rig.Want{IDs: []int64{10}})
	lake.Run(append(flags, "--overwrite")...).Expect(0)
	lake.Audit("default.totals", rig.Want{IDs: []int64{15}})
}

func TestTheHostsTimeZoneChangesNoResult(t *testing.T) {
	t.Parallel()
	const want = `{"window_start":"2024-03-10T00:00:00Z","window_end":"2024-03-11T00:00:00Z","day":"2024-03-10","hour":23,"text":"2024-03-10 02:30:00+00"}` + "\n"
	for _, zone := range []string{"UTC", "America/New_York", "Asia/Kathmandu"} {
		lake := rig.Local(t)
		lake.WriteFile("in.csv", "local,ts\n2024-03-10 02:30:00,2024-03-10T23:30:00Z\n")
		run := func(args ...string) string {
			command := lake.Command(args...)
			command.Env = append(command.Env, "TZ="+zone, "LC_ALL=th_TH.UTF-8")
			return command.Run(t).Expect(0).Stdout
		}
		printed := run("--from", "in.csv", "--window", "1d", "--event-time", "local", "--table", "days", "--print",
			"--sql", "SELECT ts::DATE AS day, hour(ts) AS hour, local::TIMESTAMPTZ::VARCHAR AS text FROM input")
		if queried := run("query", "FROM days WHERE window_start = '2024-03-10'"); printed != want || queried != want {
			t.Errorf("in %s it printed %sand stored %s", zone, printed, queried)
		}
	}
}

func TestTheNextRunRemovesTheTemporaryFilesOfOneThatWasKilled(t *testing.T) {
	t.Parallel()
	lake, temporary := rig.Local(t), t.TempDir()
	command := func(args ...string) rig.Command {
		c := lake.Command(args...)
		c.Env = append(c.Env, "TMPDIR="+temporary)
		return c
	}
	folders := func() []string {
		found, _ := filepath.Glob(filepath.Join(temporary, "*"))
		return found
	}
	run := command("--print", "--sql", "FROM input").Start(t)
	run.Until("it has printed a row", func() bool { return run.Stdout() != "" })
	command("query", "SELECT 1").Run(t).Expect(0)
	if len(folders()) != 1 {
		t.Fatalf("beside a live run, there are %q", folders())
	}
	run.Kill()
	if err := os.WriteFile(filepath.Join(folders()[0], "spilled"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	command("query", "SELECT 1").Run(t).Expect(0)
	if len(folders()) > 0 {
		t.Errorf("%q is left", folders())
	}
}
