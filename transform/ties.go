package transform

// When many windows run as one query, DuckDB sorts their rows together, and which of two equal rows
// comes first depends on the other windows, and so on where checkpoints fall. So every ORDER BY whose
// ties could show in the result gets more keys. A query that cannot be given them runs window by window.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/internal/duck"
)

// placedInput is input with placeColumn, which rises in the source's order.
const (
	placedInput = "__placed_input"
	placeColumn = "__place"
)

var (
	// These give tied rows the same value.
	ranks = []string{"rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist"}
	// These have no frame.
	numberers = []string{"row_number", "lag", "lead", "ntile"}
	// These take rows in any order.
	totals = []string{"count", "count_star", "sum", "avg", "min", "max"}
	// These aggregates keep the order of their own ORDER BY.
	gatherers = []string{"list", "array_agg", "string_agg", "group_concat", "listagg", "first", "last", "any_value", "arbitrary"}
)

// A tieBreaker adds keys to one query's tree.
type tieBreaker struct {
	// byPlace and byValues are keys: the source's order, and all columns of the FROM.
	byPlace, byValues object
	// shadowed says that the query has an input of its own.
	shadowed, changed bool
	err               error
}

func (c *closer) breakTies(ctx context.Context) error {
	conn := c.planner.conn
	keys, err := conn.Parse(ctx, "SELECT "+placeColumn+", row(*COLUMNS(*))")
	if err != nil {
		return err
	}
	top, err := conn.Parse(ctx, c.text)
	if err != nil {
		return err
	}
	list := duck.Nodes(keys["select_list"])
	b := &tieBreaker{byPlace: list[0], byValues: list[1]}
	var queries []object
	duck.Visit(top, func(node object) {
		b.shadowed = b.shadowed || strings.EqualFold(fmt.Sprint(node["key"]), "input")
		if node["modifiers"] != nil {
			queries = append(queries, node)
		}
	})
	for i, query := range queries {
		b.inFunctions(query)
		if i > 0 { // exposeOrder has seen to the outermost.
			b.beforeLimit(query)
		}
	}
	if b.err != nil || !b.changed {
		return b.err
	}
	if _, err := editable(ctx, conn, c.text); err != nil {
		return err
	}
	text, err := conn.Unparse(ctx, top)
	if err != nil {
		return err
	}
	before, err := c.conn.Describe(c.over(0, false, c.text))
	if err != nil {
		return err
	}
	after, err := c.conn.Describe(c.over(0, false, text))
	if err != nil {
		return err
	}
	if !duck.SameTypes(before, after) {
		return errors.New("the keys that break ties would show in the result")
	}
	c.text = text
	return nil
}

// own calls each for the nodes of a query's expressions, but not for those of other queries within it.
func own(value any, each func(object)) {
	for _, item := range duck.Nodes(value) {
		own(item, each)
	}
	if node, ok := value.(object); ok && node["modifiers"] == nil {
		each(node)
		for _, child := range node {
			own(child, each)
		}
	}
}

func (b *tieBreaker) inFunctions(query object) {
	var sorted, stars []object
	windowed := map[int]bool{}
	items := duck.Nodes(query["select_list"])
	for i, part := range append(slices.Clone(items), object{"rest": []any{query["qualify"], query["having"]}, "more": query["modifiers"]}) {
		own(part, func(node object) {
			name := strings.ToLower(fmt.Sprint(node["function_name"]))
			switch inner, _ := node["order_bys"].(object); {
			case node["class"] == "STAR":
				stars = append(stars, node)
			case node["class"] == "WINDOW":
				if windowed[i] = true; b.showsTies(name, node) {
					sorted = append(sorted, node)
				}
			case len(duck.Nodes(inner["orders"])) > 0 && slices.Contains(gatherers, name) && node["distinct"] != true:
				sorted = append(sorted, inner)
			}
		})
	}
	from, _ := query["from_table"].(object)
	direct := !b.shadowed && from["type"] == "BASE_TABLE" && strings.EqualFold(fmt.Sprint(from["table_name"]), "input")
	groups := duck.Nodes(query["group_expressions"])
	placed := false
	for _, node := range sorted {
		switch {
		case node["class"] == "WINDOW" && (len(groups) > 0 || query["aggregate_handling"] == "FORCE_AGGREGATES"):
			b.add(node, groups...)
			for i, item := range items {
				if !windowed[i] {
					b.add(node, item)
				}
			}
		case direct:
			b.add(node, b.byPlace)
			placed = true
		case query["qualify"] != nil && (from["type"] == "SUBQUERY" || from["type"] == "BASE_TABLE"):
			// QUALIFY takes no COLUMNS, but a relation's name stands for its whole row.
			if from["alias"] == "" {
				from["alias"] = cmp.Or[any](from["table_name"], "unnamed_subquery")
			}
			b.add(node, object{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": []any{from["alias"]}})
		default:
			b.add(node, b.byValues)
		}
	}
	if !placed {
		return
	}
	if from["alias"] == "" {
		from["alias"] = "input"
	}
	from["table_name"], from["qualified_name"] = placedInput, object{"path": []any{placedInput}}
	for _, star := range stars {
		if excluded, _ := star["exclude_list"].([]any); star["expr"] == nil {
			star["exclude_list"] = append(excluded, placeColumn)
		}
	}
}

// showsTies reports whether a window function needs more keys.
func (b *tieBreaker) showsTies(name string, window object) bool {
	frame := fmt.Sprint(window["start"], " ", window["end"])
	switch {
	case len(duck.Nodes(window["arg_orders"])) > 0 || window["exclude_clause"] != "NO_OTHER" && window["exclude_clause"] != "CURRENT_ROW":
	case len(duck.Nodes(window["orders"])) == 0 || slices.Contains(ranks, name):
		return false
	case slices.Contains(numberers, name) || !strings.Contains(frame, "RANGE") && !strings.Contains(frame, "GROUPS"):
		return true
	case slices.Contains(totals, name):
		return false
	case name == "first_value" && frame == "UNBOUNDED_PRECEDING CURRENT_ROW_RANGE":
		return true
	}
	b.err = fmt.Errorf("more keys would change the frame of %s", name)
	return false
}

// beforeLimit orders a subquery's ties by its columns, after which they are the same rows.
func (b *tieBreaker) beforeLimit(query object) {
	t := &tree{query}
	order := t.modifier("ORDER_MODIFIER")
	if order == nil || t.modifier("LIMIT_MODIFIER") == nil {
		return
	}
	items := duck.Nodes(query["select_list"])
	if len(items) == 0 {
		b.err = errors.New("a set operation within the query has a LIMIT")
	}
	for i, item := range items {
		if item["class"] == "STAR" {
			b.add(order, b.byValues)
		} else {
			b.add(order, position(i))
		}
	}
}

func (b *tieBreaker) add(sorted object, keys ...object) {
	orders, _ := sorted["orders"].([]any)
	for _, key := range keys {
		orders = append(orders, object{"type": "ORDER_DEFAULT", "null_order": "ORDER_DEFAULT", "expression": key})
	}
	sorted["orders"], b.changed = orders, true
}
