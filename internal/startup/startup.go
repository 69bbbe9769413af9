// Package startup spares a program the parsing of Substrait's function definitions.
//
// iceberg-go parses them before main begins, which takes 60 ms and 30 MB, and needs them only to filter the rows
// of its own scans. A program that imports this package must read rows with internal/scan instead.
//
// Go initialises packages in the order of their paths, as far as their imports allow, so this one comes
// before iceberg-go. If it did not, or if the library renamed its variable, the start would merely be slow.
package startup

import (
	"embed"
	_ "unsafe" // for go:linkname
)

// none defines no function. The library needs one file.
//
//go:embed extensions
var none embed.FS

//go:linkname definitions github.com/substrait-io/substrait.substraitExtensionsFS
var definitions embed.FS

func init() { definitions = none }
