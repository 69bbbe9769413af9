package transform

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/ingest-dev/ingest/internal/duck"
)

// loadLookups reads each file that a query names into a table, and returns the query over those
// tables. So a file is read once, and every batch sees the same rows.
func loadLookups(ctx context.Context, conn *duck.Conn, text string) (string, error) {
	tree, err := editable(ctx, conn, text)
	if err != nil {
		return text, nil
	}
	var lookups []object
	duck.Visit(tree.top, func(node object) {
		if lookupName(node) != "" {
			lookups = append(lookups, node)
		}
	})
	loaded := 0
	for _, node := range lookups {
		name := fmt.Sprint("lookup_", loaded+1)
		alone, err := parse(ctx, conn, "FROM "+name)
		if err != nil {
			return "", err
		}
		table, _ := alone.top["from_table"].(object)
		alone.top["from_table"] = node
		read, err := conn.Unparse(ctx, alone.top)
		if err != nil || conn.Check(read) != nil {
			continue // Its arguments come from the rest of the query.
		}
		if _, err := conn.ExecContext(ctx, "CREATE TABLE "+name+" AS "+read); err != nil {
			return "", err
		}
		if table["alias"] = node["alias"]; table["alias"] == "" {
			table["alias"] = lookupName(node)
		}
		clear(node)
		maps.Copy(node, table)
		loaded++
	}
	if loaded == 0 {
		return text, nil
	}
	return conn.Unparse(ctx, tree.top)
}

// lookupName is the name by which a query knows a file that a node of its tree reads, or is empty.
func lookupName(node object) string {
	function, _ := node["function"].(object)
	if name, _ := function["function_name"].(string); node["type"] == "TABLE_FUNCTION" && strings.HasPrefix(name, "read_") {
		return name
	}
	if file, _ := node["table_name"].(string); node["type"] == "BASE_TABLE" && strings.Contains(file, ".") {
		name, _, _ := strings.Cut(path.Base(file), ".")
		return name
	}
	return ""
}
