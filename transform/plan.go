package transform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/internal/duck"
)

// An operator is a node of DuckDB's logical plan, in which macros are expanded and names resolved.
type operator struct {
	Type        string
	Children    []*operator
	Expressions []json.RawMessage

	Scanned       struct{ Table string } `json:"function_data"`
	ColumnIndexes []struct {
		Index  uint64
		Type   string            `json:"index_type"`
		Fields []json.RawMessage `json:"child_indexes"`
	} `json:"column_indexes"`
	ProjectionIDs []int  `json:"projection_ids"`
	JoinType      string `json:"join_type"`
	DistinctType  string `json:"distinct_type"`
	All           bool   `json:"setop_all"`
	TableIndex    uint64 `json:"table_index"`
	CTEIndex      uint64 `json:"cte_index"`
	CTEName       string `json:"ctename"`
}

// An expression is what matters of one in a plan.
type expression struct {
	Type, Alias        string
	Index              int
	Partitions, Orders []json.RawMessage
}

// standIn is an empty table with input's columns. DuckDB cannot write out a plan that scans Arrow.
const standIn = "input_stand_in"

// planOf plans a SELECT. With prune, it reads no column that it could do without.
func (s *session) planOf(ctx context.Context, text string, prune bool) (plan *operator, err error) {
	conn := s.analyst
	if err := defineInput(ctx, conn, "FROM "+standIn, s.input); err != nil {
		return nil, err
	}
	// Other optimizers would draw conclusions from the table's being empty.
	if err := onlyOptimizers(ctx, conn, "unused_columns", "cte_inlining"); err != nil {
		return nil, err
	}
	defer func() {
		_, resetErr := conn.ExecContext(ctx, "RESET disabled_optimizers")
		err = errors.Join(err, resetErr)
	}()
	var answer struct {
		Message string `json:"error_message"`
		Plans   []*operator
	}
	call := fmt.Sprintf("json_serialize_plan(%s, optimize := %t)", duck.Literal(text), prune)
	var serialized []byte
	if err := conn.QueryRowContext(ctx, "SELECT "+call+"::VARCHAR").Scan(&serialized); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(nonFinite.ReplaceAll(serialized, []byte("${1}null$2")), &answer); err != nil {
		return nil, err
	}
	if len(answer.Plans) != 1 {
		return nil, errors.New(answer.Message)
	}
	return answer.Plans[0], nil
}

// onlyOptimizers turns off all others, for the whole database.
func onlyOptimizers(ctx context.Context, conn *duck.Conn, names ...string) error {
	var others string
	if err := conn.QueryRowContext(ctx, "SELECT string_agg(name, ',') FROM duckdb_optimizers() WHERE name NOT IN ?", names).Scan(&others); err != nil {
		return err
	}
	_, err := conn.ExecContext(ctx, "SET disabled_optimizers = "+duck.Literal(others))
	return err
}

func (o *operator) name() string { return strings.TrimPrefix(o.Type, "LOGICAL_") }

func (o *operator) readsInput() bool {
	return o.name() == "GET" && o.Scanned.Table == standIn
}

func (o *operator) expressions() []expression {
	all := make([]expression, len(o.Expressions))
	for i, raw := range o.Expressions {
		_ = json.Unmarshal(raw, &all[i]) // A row of VALUES is a list, and stays zero.
	}
	return all
}

// columnsRead indexes the columns that the plan takes from input.
func (o *operator) columnsRead() (columns []int) {
	if o.readsInput() {
		for _, column := range o.ColumnIndexes {
			if column.Index <= math.MaxInt32 { // Beyond lie rowid and its like.
				columns = append(columns, int(column.Index))
			}
		}
		if columns == nil {
			return []int{0} // Even rows that are only counted come in some column.
		}
	}
	for _, child := range o.Children {
		columns = append(columns, child.columnsRead()...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// across names what makes the query look across rows. It is empty if the result for any rows is
// just the results for each of them alone, put together.
func (o *operator) across() string {
	w := &walk{ctes: map[uint64]bool{}}
	w.flows(o)
	return w.across
}

type walk struct {
	// ctes says for each common table expression whether input flows into it.
	ctes   map[uint64]bool
	across string
}

var acrossNames = map[string]string{
	"AGGREGATE_AND_GROUP_BY": "an aggregate",
	"WINDOW":                 "a window function",
	"ORDER_BY":               "ORDER BY",
	"UNION":                  "a UNION that is not ALL of input's rows",
	"COMPARISON_JOIN":        "a join or subquery that needs all of input",
	"ANY_JOIN":               "a join or subquery that needs all of input",
	"CROSS_PRODUCT":          "a join or subquery that needs all of input",
}

// flows reports whether input's rows flow through an operator. What only constants and lookup
// tables flow through may do anything.
func (w *walk) flows(o *operator) bool {
	switch o.name() {
	case "CTE_REF":
		return w.ctes[o.CTEIndex]
	case "MATERIALIZED_CTE":
		// DuckDB gathers the distinct arguments of a correlated subquery, and answers each alone.
		w.ctes[o.TableIndex] = !strings.HasPrefix(o.CTEName, "__duckdb_delim_dedup") && w.flows(o.Children[0])
		return w.flows(o.Children[1])
	}
	var fed []int
	for i, child := range o.Children {
		if w.flows(child) {
			fed = append(fed, i)
		}
	}
	if len(fed) > 0 && !o.keepsRowsApart(fed) {
		w.across = cmp.Or(w.across, acrossNames[o.name()], strings.ReplaceAll(o.name(), "_", " "))
	}
	return len(fed) > 0 || o.readsInput()
}

// keepsRowsApart takes the indexes of the children through which input flows.
func (o *operator) keepsRowsApart(fed []int) bool {
	switch o.name() {
	case "PROJECTION", "FILTER", "UNNEST", "GET", "EXPRESSION_GET":
		return true
	case "UNION":
		return o.All && len(fed) == len(o.Children)
	case "WINDOW":
		return o.numbersArguments()
	case "CROSS_PRODUCT":
		return len(fed) == 1
	case "ASOF_JOIN":
		return slices.Equal(fed, []int{0}) && (o.JoinType == "INNER" || o.JoinType == "LEFT")
	case "COMPARISON_JOIN", "ANY_JOIN", "DELIM_JOIN":
		switch o.JoinType {
		case "INNER":
			return len(fed) == 1
		case "LEFT", "SEMI", "ANTI", "MARK", "SINGLE":
			return slices.Equal(fed, []int{0})
		case "RIGHT":
			return slices.Equal(fed, []int{1})
		}
	}
	return false
}

// numbersArguments recognizes the row numbers by which DuckDB matches a correlated subquery's
// answers to its rows.
func (o *operator) numbersArguments() bool {
	all := o.expressions()
	return len(all) == 1 && all[0].Alias == "limit_rownum" && len(all[0].Partitions) == 0
}

// leansOnArrival reports whether rows are picked or numbered by the order in which they happen to
// come, which is not kept when many windows run as one query.
func (o *operator) leansOnArrival() bool {
	switch o.name() {
	case "SAMPLE", "POSITIONAL_JOIN":
		return true
	case "DISTINCT":
		if o.DistinctType == "DISTINCT_ON" {
			return true
		}
	case "LIMIT":
		below := o.Children[0]
		for below.name() == "PROJECTION" {
			below = below.Children[0]
		}
		if below.name() != "ORDER_BY" {
			return true
		}
	case "WINDOW":
		if !o.numbersArguments() && slices.ContainsFunc(o.Expressions, unorderedWindow) {
			return true
		}
	}
	return slices.ContainsFunc(o.Children, (*operator).leansOnArrival)
}

func unorderedWindow(raw json.RawMessage) bool {
	var window struct {
		Orders   []json.RawMessage
		End      string
		Function struct{ Path []string } `json:"qname"`
	}
	if json.Unmarshal(raw, &window) != nil {
		return true
	}
	wholePartition := !strings.HasSuffix(window.End, "ROWS") && slices.ContainsFunc(window.Function.Path, func(name string) bool {
		return slices.Contains(totals, name)
	})
	return len(window.Orders) == 0 && !wholePartition
}

// onlyTotals reports whether the query sees its rows through aggregates that take them in any order.
func (o *operator) onlyTotals() (aggregated bool) {
	for ; !o.readsInput(); o = o.Children[0] {
		if len(o.Children) != 1 {
			return false
		}
		switch o.name() {
		case "PROJECTION", "FILTER":
		case "ORDER_BY", "LIMIT":
			if aggregated {
				return false
			}
		case "AGGREGATE_AND_GROUP_BY":
			if aggregated = true; slices.ContainsFunc(o.Expressions, feelsOrder) {
				return false
			}
		default:
			return false
		}
	}
	return aggregated
}

// feelsOrder is true of a sum of floats too, which rounds at each step.
func feelsOrder(aggregate json.RawMessage) bool {
	var call struct {
		Function  struct{ Path []string } `json:"qname"`
		Arguments []struct{ ID string }
	}
	if json.Unmarshal(aggregate, &call) != nil || len(call.Function.Path) == 0 {
		return true
	}
	name := call.Function.Path[len(call.Function.Path)-1]
	if (name == "sum" || name == "avg") && (len(call.Arguments) != 1 || call.Arguments[0].ID == "DOUBLE") {
		return true
	}
	return !slices.Contains(totals, name)
}

// An origin is what a column of the result is made of.
type origin struct {
	columns []int
	// copied says that it is its one input column, unchanged.
	copied bool
}

// origins traces each column of a plan that gives one row for each of input's, in order.
// For any other plan it is nil.
func (o *operator) origins() (origins []origin) {
	if o.readsInput() {
		for i, column := range o.ColumnIndexes {
			if len(o.ProjectionIDs) == 0 || slices.Contains(o.ProjectionIDs, i) {
				origins = append(origins, origin{copied: column.Type == "FULL_READ" && len(column.Fields) == 0})
				if column.Index <= math.MaxInt32 {
					origins[len(origins)-1].columns = []int{int(column.Index)}
				}
			}
		}
		return origins
	}
	if o.name() != "PROJECTION" {
		return nil
	}
	below := o.Children[0].origins()
	if below == nil {
		return nil
	}
	for i, e := range o.expressions() {
		if e.Type == "BOUND_REF" {
			origins = append(origins, below[e.Index])
			continue
		}
		var made origin
		var decoded any
		if json.Unmarshal(o.Expressions[i], &decoded) != nil {
			return nil
		}
		duck.Visit(decoded, func(node object) {
			delete(node, "function_data") // A lambda's body numbers its own parameters.
			if index, ok := node["index"].(float64); ok && node["type"] == "BOUND_REF" {
				made.columns = append(made.columns, below[int(index)].columns...)
			}
		})
		origins = append(origins, made)
	}
	return origins
}

// endsSorted reports whether the result keeps the order of some ORDER BY.
func (o *operator) endsSorted() bool {
	switch o.name() {
	case "PROJECTION", "FILTER", "LIMIT", "MATERIALIZED_CTE":
		return slices.ContainsFunc(o.Children, (*operator).endsSorted)
	}
	return o.name() == "ORDER_BY"
}
