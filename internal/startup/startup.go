// Package startup holds the garbage collector back while the program's libraries initialise.
//
// One of iceberg-go's dependencies parses YAML for 30 MB of small objects before main begins, and
// each collection on the way marks them anew. Go initialises packages in the order of
// their paths, as far as their imports allow, so this one, which imports so little, comes earlier.
package startup

import "runtime/debug"

// Holding back more would save little, and leave what survives spread over more memory.
var percent = debug.SetGCPercent(200)

// Done lets the collector run as it was configured.
func Done() { debug.SetGCPercent(percent) }
