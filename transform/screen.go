package transform

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
)

// A screen finds, in one run, rows on which the query is sure to fail: it puts the expressions of
// a SELECT from input under TRY. What it misses is left to the sieve.
type screen struct {
	// query gives each row the index of an expression that fails, or null. It is nil for a query
	// that cannot be screened.
	query       *duck.Query
	expressions []string
}

func (s *session) newScreen(ctx context.Context, conn *duck.Conn) *screen {
	tree, err := editable(ctx, conn, s.query.text)
	if err != nil {
		return &screen{}
	}
	from, ok := tree.plainSource()
	if !ok {
		return &screen{}
	}
	// tryable gives an expression's text if TRY takes it, as it does no aggregate or subquery.
	tryable := func(e object) (string, bool) {
		text, err := conn.UnparseExpression(ctx, e)
		return text, err == nil && e["class"] != "STAR" && conn.Check("SELECT 1"+from+" WHERE "+fails(text)) == nil
	}
	sc, cases := &screen{}, ""
	conditions := duck.Nodes([]any{tree.top["where_clause"]})
	if len(conditions) > 0 && conditions[0]["type"] == "CONJUNCTION_AND" {
		conditions = duck.Nodes(conditions[0]["children"])
	}
	for _, condition := range conditions {
		text, ok := tryable(condition)
		if !ok {
			return &screen{}
		}
		sc.expressions, cases = append(sc.expressions, text), cases+" WHEN TRY(("+text+") IS NOT TRUE) THEN NULL"
	}
	var collect func(e object)
	collect = func(e object) {
		if text, ok := tryable(e); ok && e["class"] != "COLUMN_REF" {
			sc.expressions = append(sc.expressions, text)
		} else if e["class"] == "FUNCTION" && e["filter"] == nil && e["function_name"] != "if" {
			for _, argument := range duck.Nodes(e["arguments"]) {
				child, _ := argument["expression"].(object)
				collect(child)
			}
		}
	}
	for _, item := range duck.Nodes(tree.top["select_list"]) {
		collect(item)
	}
	for i, text := range sc.expressions {
		cases += fmt.Sprintf(" WHEN %s THEN %d", fails(text), i)
	}
	index := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "expression", Type: iceberg.Int32Type{}})
	if sc.query, err = s.prepare(conn, "SELECT CASE"+cases+" END"+from, index); err != nil {
		return &screen{}
	}
	return sc
}

func fails(expression string) string { return "TRY((" + expression + ") IS NULL) IS NULL" }

// plainSource gives the FROM of a SELECT from input alone, in which only WHERE can spare a row
// from the select list.
func (t *tree) plainSource() (from string, ok bool) {
	table, _ := t.top["from_table"].(object)
	ctes, _ := t.top["cte_map"].(object)
	renames, _ := table["column_name_alias"].([]any)
	if !strings.EqualFold(fmt.Sprint(table["table_name"]), "input") || len(renames) > 0 || len(duck.Nodes(ctes["map"])) > 0 {
		return "", false
	}
	for _, clause := range []any{table["sample"], t.top["sample"], t.top["having"], t.top["qualify"], t.modifier("LIMIT_MODIFIER")["offset"]} {
		if clause != nil {
			return "", false
		}
	}
	if alias, _ := table["alias"].(string); alias != "" {
		return " FROM input " + duck.Ident(alias), true
	}
	return " FROM input", true
}

// pass gives bad the rows of [from, to) that it catches, and returns the others.
func (sc *screen) pass(ctx context.Context, r *runner, columns []arrow.Array, from, to int, bad func(row int, reason string)) (kept []int) {
	var verdicts parts
	defer func() { verdicts.release() }()
	if sc.query != nil && r.run(ctx, sc.query, columns, from, to, &verdicts) == nil {
		for _, rows := range verdicts {
			failing := rows.Column(0).(*array.Int32)
			for i := range failing.Len() {
				if failing.IsValid(i) {
					bad(from, "--sql: the row's values make "+sc.expressions[failing.Value(i)]+" fail")
				} else {
					kept = append(kept, from)
				}
				from++
			}
		}
	}
	for ; from < to; from++ {
		kept = append(kept, from)
	}
	return kept
}
