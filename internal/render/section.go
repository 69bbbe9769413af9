package render

import (
	"fmt"
	"strings"
)

// Section adds a title, an indented body and an empty line to a report.
func Section(report *strings.Builder, title, body string) {
	fmt.Fprintf(report, "%s\n  %s\n\n", title, strings.ReplaceAll(strings.TrimRight(body, "\n"), "\n", "\n  "))
}
