package transform

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ingest-dev/ingest/internal/duck"
)

type object = duck.Node

// nonFinite finds the bare words by which DuckDB writes such doubles into JSON.
var nonFinite = regexp.MustCompile(`(:)-?(?:NaN|Infinity)([,}])`)

// A tree is DuckDB's parse of a SELECT, which can be changed and turned back into SQL.
type tree struct {
	// top is the outermost SELECT or set operation.
	top object
}

func parse(ctx context.Context, conn *duck.Conn, text string) (*tree, error) {
	top, err := conn.Parse(ctx, text)
	if errors.Is(err, duck.ErrNotSelect) {
		err = errors.New("its last statement is of another kind, or is a PIVOT without IN, whose columns would depend on the data")
	}
	return &tree{top}, err
}

// editable parses a query, unless writing its tree out again would change its meaning.
func editable(ctx context.Context, conn *duck.Conn, text string) (*tree, error) {
	t, err := parse(ctx, conn, text)
	if err != nil {
		return nil, err
	}
	written, err := conn.Unparse(ctx, t.top)
	if err != nil {
		return nil, err
	}
	again, err := parse(ctx, conn, written)
	if err != nil {
		return nil, err
	}
	for _, each := range []*tree{t, again} {
		duck.Visit(each.top, func(node object) {
			delete(node, "query_location")
			delete(node, "query_location_length")
		})
	}
	if !reflect.DeepEqual(t.top, again.top) {
		return nil, errors.New("DuckDB cannot write this query out again")
	}
	return t, nil
}

func (t *tree) hasAlias(name string) bool {
	return slices.ContainsFunc(duck.Nodes(t.top["select_list"]), func(item object) bool {
		alias, _ := item["alias"].(string)
		return strings.EqualFold(alias, name)
	})
}

func (t *tree) modifier(kind string) object {
	for _, modifier := range duck.Nodes(t.top["modifiers"]) {
		if modifier["type"] == kind {
			return modifier
		}
	}
	return nil
}

// addColumn selects one more expression, if the outermost query is a SELECT.
func (t *tree) addColumn(expression any) bool {
	list, ok := t.top["select_list"].([]any)
	if ok {
		t.top["select_list"] = append(list, expression)
	}
	return ok
}

// whereToColumn makes the outermost WHERE a last column, and reports whether there was one.
func (t *tree) whereToColumn() bool {
	where := t.top["where_clause"]
	if where == nil {
		return false
	}
	t.top["where_clause"] = nil
	return t.addColumn(where)
}

// exposeOrder makes every key of the outermost ORDER BY a column, and breaks its ties by the
// query's own columns, whose names are given. It returns the same order in terms of the names that
// alias gives, and the new number of columns.
func (t *tree) exposeOrder(names []string) (keys []string, width int, err error) {
	width = len(names)
	order := t.modifier("ORDER_MODIFIER")
	orders := duck.Nodes(order["orders"])
	var rewritten []any
	by := func(column int, direction, nulls any) {
		keys = append(keys, fmt.Sprint("c", column, orderWords[direction], orderWords[nulls]))
		rewritten = append(rewritten, object{"type": direction, "null_order": nulls, "expression": position(column)})
	}
	for _, o := range orders {
		key, _ := o["expression"].(object)
		switch column := columnNamedBy(key, names); {
		case column >= 0:
			by(column, o["type"], o["null_order"])
		case key["class"] == "STAR" && key["expr"] == nil && len(orders) == 1: // ORDER BY ALL
			for column := range names {
				by(column, o["type"], o["null_order"])
			}
		case key["class"] != "STAR" && key["class"] != "COLLATE" && t.modifier("DISTINCT_MODIFIER") == nil && t.addColumn(key):
			by(width, o["type"], o["null_order"])
			width++
		default:
			return nil, 0, errors.New("a key of ORDER BY cannot be made a column")
		}
	}
	for column := range names {
		by(column, "ORDER_DEFAULT", "ORDER_DEFAULT")
	}
	order["orders"] = rewritten
	return keys, width, nil
}

// position is the key of an ORDER BY that stands for a column.
func position(column int) object {
	return object{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": object{"kind": "INTEGER", "text": strconv.Itoa(column + 1)}}
}

var orderWords = map[any]string{"ORDER_DEFAULT": "", "ASCENDING": " ASC", "DESCENDING": " DESC", "NULLS FIRST": " NULLS FIRST", "NULLS LAST": " NULLS LAST"}

// columnNamedBy finds the column that a key of ORDER BY gives by position or by name, or is -1.
func columnNamedBy(key object, names []string) int {
	if literal, ok := key["literal"].(object); ok && literal["kind"] == "INTEGER" {
		position, _ := strconv.Atoi(fmt.Sprint(literal["text"]))
		return position - 1
	}
	if key["class"] == "POSITIONAL_REFERENCE" {
		position, _ := strconv.Atoi(fmt.Sprint(key["index"]))
		return position - 1
	}
	if path, _ := key["column_names"].([]any); len(path) == 1 {
		return slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, fmt.Sprint(path[0])) })
	}
	return -1
}
