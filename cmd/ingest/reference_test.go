package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var update = flag.Bool("update", false, "rewrite docs/flags.md")

const referenceHead = `# Commands and flags

<!-- Made from the code by: go test ./cmd/ingest -update -->

A flag is taken from the command line, else from ` + "`INGEST_FLAG_NAME`" + ` in the environment, else from
` + "`--config`" + `. A flag marked … may be repeated: in the environment, give one value on each line; in the
file, give a list, or a mapping for ` + "`K=V`" + `.

` + "```yaml" + `
from: kafka://localhost:9092/orders
table: orders
checkpoint: 5s
kafka-property:
  security.protocol: SASL_SSL
  sasl.jaas.config: ${KAFKA_JAAS}
` + "```" + `

Data goes to standard output, and all else to standard error.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | Failed; a restart may help |
| 2 | Wrong usage |
| 3 | [Stopped until a person decides](troubleshooting.md) |

SIGINT or SIGTERM commits what was read. An endless stream then exits 0, and an unfinished load 1.
A second signal exits at once, which loses nothing.

## Every command
`

// reference describes each flag once: a later command only names those that an earlier one has.
func reference(model *kong.Application) string {
	var out strings.Builder
	out.WriteString(referenceHead)
	described := map[string]bool{}
	table := func(flags []*kong.Flag) {
		var shared, groups []string
		rows := map[string]string{}
		for _, f := range flags {
			if f.Name == "help" {
				continue
			}
			if described[f.Name+f.Help] {
				shared = append(shared, "`--"+f.Name+"`")
				continue
			}
			described[f.Name+f.Help] = true
			group, usage, preset := "Flag", "`"+strings.TrimSpace("--"+f.Name+" "+f.PlaceHolder)+"`", ""
			if f.Group != nil {
				group = f.Group.Title
			}
			if f.IsSlice() {
				usage += " …"
			}
			if f.Default != "" {
				preset = "`" + f.Default + "`"
			}
			if !slices.Contains(groups, group) {
				groups = append(groups, group)
			}
			rows[group] += fmt.Sprintf("| %s | %s | %s |\n", usage, preset, strings.NewReplacer("<", `\<`, "*", `\*`, "|", `\|`).Replace(f.Help))
		}
		for _, group := range groups {
			fmt.Fprintf(&out, "\n| %s | Default | Meaning |\n|---|---|---|\n%s", group, rows[group])
		}
		if len(shared) > 20 {
			out.WriteString("\nIt takes the flags of `ingest run`.\n")
		} else if shared != nil {
			fmt.Fprintf(&out, "\nAs above: %s.\n", strings.Join(shared, ", "))
		}
	}
	table(model.Flags)
	for _, command := range model.Children {
		fmt.Fprintf(&out, "\n## `ingest %s`\n\n%s\n", strings.TrimSuffix(command.Summary(), " [flags]"), command.Help)
		table(command.Flags)
	}
	return out.String()
}

func TestTheFlagReferenceMatchesTheCode(t *testing.T) {
	const path = "../../docs/flags.md"
	want := reference(newParser(&cli{}, &settings{}).Model)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("docs/flags.md is out of date (%v); run: go test ./cmd/ingest -update", err)
	}
}
