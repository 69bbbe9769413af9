package query

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ingest-dev/ingest/internal/duck"
)

const allRows = math.MaxInt64

// A use is one place where a query reads a table.
type use struct {
	path []string
	// alias qualifies the table's columns in where.
	alias string
	// where holds for all rows that matter here, if it is set.
	where duck.Node
	// joined says that the table is one of several, and merged that they share columns by USING.
	joined, merged bool
	// rows is how many rows will do, whichever they are.
	rows int64
}

// usesIn finds the tables in a parse tree, and reports whether the query can read no others.
func usesIn(tree duck.Node) (uses []use, complete bool) {
	complete = tree != nil
	var walk func(value any, outer use)
	walk = func(value any, outer use) {
		for _, item := range duck.Nodes(value) {
			walk(item, use{rows: allRows})
		}
		node, _ := value.(duck.Node)
		// Only the children that are named here inherit anything.
		inherited := map[string]use{}
		call, _ := node["function"].(duck.Node)
		renamed, _ := node["column_name_alias"].([]any)
		if node["sample"] != nil || len(renamed) > 0 {
			outer = use{rows: allRows}
		}
		switch node["type"] {
		case "BASE_TABLE":
			uses = append(uses, outer.of(node))
		case "TABLE_FUNCTION":
			complete = complete && !isCall(call, "query") && !isCall(call, "query_table")
		case "SELECT_NODE":
			if where, _ := node["where_clause"].(duck.Node); node["sample"] == nil {
				inherited["from_table"] = use{where: where, rows: rowsNeeded(node)}
			}
		case "JOIN":
			using, _ := node["using_columns"].([]any)
			// The other kinds pair a row with its neighbour or its nearest, which may be in any file.
			if slices.Contains([]any{"REGULAR", "CROSS", "NATURAL"}, node["ref_type"]) && node["alias"] == "" {
				side := use{where: outer.where, joined: true, merged: outer.merged || len(using) > 0 || node["ref_type"] == "NATURAL", rows: allRows}
				inherited["left"] = side
				// WHERE cannot see the right side of a semi or anti join.
				if slices.Contains([]any{"INNER", "LEFT", "RIGHT", "FULL"}, node["join_type"]) {
					inherited["right"] = side
				}
			}
		case "SHOW_REF":
			if node["show_type"] == "SHOW" && node["query"] == nil {
				uses = append(uses, use{}.of(node))
			} else if node["show_type"] == "DESCRIBE" {
				described, _ := usesIn(duck.Node{"query": node["query"]})
				for _, u := range described {
					uses = append(uses, use{path: u.path})
				}
				return
			}
		}
		for key, child := range node {
			u, ok := inherited[key]
			if !ok {
				u.rows = allRows
			}
			walk(child, u)
		}
	}
	walk(tree, use{rows: allRows})
	return uses, complete
}

func (u use) of(ref duck.Node) use {
	u.path = pathOf(ref)
	if u.alias, _ = ref["alias"].(string); u.alias == "" {
		u.alias = u.path[len(u.path)-1]
	}
	return u
}

// rowsNeeded is the LIMIT and OFFSET of a SELECT that does nothing but pick columns.
func rowsNeeded(node duck.Node) int64 {
	modifiers := duck.Nodes(node["modifiers"])
	groups, _ := node["group_sets"].([]any)
	if len(modifiers) != 1 || modifiers[0]["limit_type"] != "ROW_COUNT" || len(groups) > 0 || node["aggregate_handling"] != "STANDARD_HANDLING" ||
		node["where_clause"] != nil || node["having"] != nil || node["qualify"] != nil {
		return allRows
	}
	plain := true
	duck.Visit(node["select_list"], func(item duck.Node) {
		plain = plain && slices.Contains([]any{nil, "STAR", "COLUMN_REF"}, item["class"])
	})
	count := func(value any) int64 {
		expression, _ := value.(duck.Node)
		text, _ := literal(expression, "INTEGER")
		n, err := strconv.ParseInt(text, 10, 32)
		plain = plain && err == nil
		return n
	}
	rows := count(modifiers[0]["limit"])
	if offset := modifiers[0]["offset"]; offset != nil {
		rows += count(offset)
	}
	if !plain {
		return allRows
	}
	return rows
}

func texts(list any) (all []string) {
	items, _ := list.([]any)
	for _, item := range items {
		all = append(all, fmt.Sprint(item))
	}
	return all
}

func pathOf(ref duck.Node) []string {
	name, _ := ref["qualified_name"].(duck.Node)
	return texts(name["path"])
}

func isCall(node duck.Node, function string) bool {
	name, _ := node["function_name"].(string)
	return strings.EqualFold(name, function)
}

func argumentsOf(call duck.Node) (all []duck.Node) {
	for _, argument := range duck.Nodes(call["arguments"]) {
		expression, _ := argument["expression"].(duck.Node)
		all = append(all, expression)
	}
	return all
}

func literal(expression duck.Node, kind string) (string, bool) {
	value, _ := expression["literal"].(duck.Node)
	text, _ := value["text"].(string)
	if value["kind"] != kind {
		return "", false
	}
	return text, true
}

func mentions(text, name string) bool {
	return regexp.MustCompile(`(?i)(^|\W)` + regexp.QuoteMeta(name) + `($|\W)`).MatchString(text)
}
