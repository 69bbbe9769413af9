package query

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/duck"
)

// A filter only chooses files: DuckDB still applies the whole WHERE to their rows. So whatever is not
// understood here keeps every file, and a constant counts only if it is exactly a value of its
// column's type.

const (
	// maxConstants is the longest IN list that is worth comparing with each file.
	maxConstants = 1000
	microsPerDay = 86_400_000_000
)

// A filter reports whether a file or a manifest may hold a row that the query needs.
type filter func(evidence) bool

func keepAll(evidence) bool { return true }

func anyOf(filters []filter) filter {
	return func(e evidence) bool { return slices.ContainsFunc(filters, func(f filter) bool { return f(e) }) }
}

func allOf(filters []filter) filter {
	return func(e evidence) bool { return !slices.ContainsFunc(filters, func(f filter) bool { return !f(e) }) }
}

// A translator turns the WHERE of one use into a filter.
type translator struct {
	use
	ctx    context.Context
	schema *iceberg.Schema
	// A failure would end conn's transaction, so constants are tried on trial first.
	trial, conn *duck.Conn
}

func filterOf(ctx context.Context, r *relation, trial, conn *duck.Conn) filter {
	var filters []filter
	for _, u := range r.uses {
		t := &translator{u, ctx, r.schema, trial, conn}
		filters = append(filters, t.translate(u.where))
	}
	return anyOf(filters)
}

var mirrored = map[any]string{
	"COMPARE_EQUAL":    "COMPARE_EQUAL",
	"COMPARE_LESSTHAN": "COMPARE_GREATERTHAN", "COMPARE_LESSTHANOREQUALTO": "COMPARE_GREATERTHANOREQUALTO",
	"COMPARE_GREATERTHAN": "COMPARE_LESSTHAN", "COMPARE_GREATERTHANOREQUALTO": "COMPARE_LESSTHANOREQUALTO",
}

func (t *translator) translate(node duck.Node) filter {
	child := func(key string) duck.Node {
		n, _ := node[key].(duck.Node)
		return n
	}
	children := duck.Nodes(node["children"])
	switch kind := node["type"]; {
	case kind == "CONJUNCTION_AND" || kind == "CONJUNCTION_OR":
		var parts []filter
		for _, c := range children {
			parts = append(parts, t.translate(c))
		}
		if kind == "CONJUNCTION_OR" {
			return anyOf(parts)
		}
		return allOf(parts)
	case mirrored[kind] != "":
		return allOf([]filter{t.compare(child("left"), kind, child("right")), t.compare(child("right"), mirrored[kind], child("left"))})
	case kind == "COMPARE_BETWEEN":
		// The three are compared in one type, so each end counts only if the other does.
		if column, values := t.constants(child("input"), child("lower"), child("upper")); values != nil {
			return interval{lower: values[0].lower, upper: values[1].upper}.in(column)
		}
	case kind == "COMPARE_IN" && len(children) <= maxConstants:
		return t.compare(children[0], "COMPARE_EQUAL", children[1:]...)
	case kind == "OPERATOR_IS_NOT_NULL":
		if column, ok := t.column(children[0]); ok {
			return interval{}.in(column)
		}
	case kind == "OPERATOR_IS_NULL" && !t.joined: // An outer join makes nulls of the rows that are left out.
		if column, ok := t.column(children[0]); ok {
			return nullIn(column)
		}
	case isCall(node, "~~") || isCall(node, "starts_with"):
		return t.prefix(node)
	}
	return keepAll
}

func (t *translator) compare(term duck.Node, kind any, constants ...duck.Node) filter {
	column, values := t.constants(term, constants...)
	if values == nil {
		return keepAll
	}
	var filters []filter
	for _, v := range values {
		switch kind {
		case "COMPARE_LESSTHAN":
			v = interval{upper: v.lower, open: true}
		case "COMPARE_LESSTHANOREQUALTO":
			v = interval{upper: v.upper}
		case "COMPARE_GREATERTHAN":
			v = interval{lower: v.upper, open: true}
		case "COMPARE_GREATERTHANOREQUALTO":
			v = interval{lower: v.lower}
		}
		filters = append(filters, v.in(column))
	}
	return anyOf(filters)
}

func (t *translator) prefix(call duck.Node) filter {
	arguments := argumentsOf(call)
	if len(arguments) != 2 {
		return keepAll
	}
	column, ok := t.column(arguments[0])
	start, isText := literal(arguments[1], "STRING")
	if !ok || !isText || !column.Type.Equals(iceberg.StringType{}) {
		return keepAll
	}
	if wild := strings.IndexAny(start, "%_"); wild >= 0 && isCall(call, "~~") {
		start = start[:wild]
	}
	// No UTF-8 has the byte 0xff.
	return interval{lower: iceberg.StringLiteral(start), upper: iceberg.StringLiteral(start + "\xff")}.in(column)
}

// column finds the table's column of plain values, perhaps within structs, that an expression is.
func (t *translator) column(node duck.Node) (field iceberg.NestedField, ok bool) {
	path := texts(node["column_names"])
	switch {
	case len(path) > 1 && strings.EqualFold(path[0], t.alias):
		path = path[1:]
	case len(path) == 0 || t.merged || t.joined && len(path) > 1 || len(path) > 2 && strings.EqualFold(path[1], t.alias):
		return field, false
	}
	fields := t.schema.Fields()
	for _, name := range path {
		i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
		if i < 0 {
			return field, false
		}
		field, fields = fields[i], nil
		if parent, ok := field.Type.(*iceberg.StructType); ok {
			fields = parent.FieldList
		}
	}
	_, ok = field.Type.(iceberg.PrimitiveType)
	return field, ok
}

// constants gives, for each expression, the values of a column that make term equal to it. The
// term is a column, or a timestamp's date.
func (t *translator) constants(term duck.Node, expressions ...duck.Node) (iceberg.NestedField, []interval) {
	inner, _ := term["child"].(duck.Node)
	target, _ := term["type_expr"].(duck.Node)
	daily := term["type"] == "OPERATOR_CAST" && strings.EqualFold(fmt.Sprint(target["type_name"]), "date")
	if daily {
		term = inner
	}
	column, ok := t.column(term)
	if !ok || daily && !column.Type.Equals(iceberg.TimestampType{}) && !column.Type.Equals(iceberg.TimestampTzType{}) {
		return column, nil
	}
	as := column.Type
	if daily {
		as = iceberg.DateType{}
	}
	var values []interval
	for _, value := range t.evaluate(as, expressions) {
		v := interval{lower: value, upper: value}
		if daily {
			midnight := iceberg.TimestampLiteral(value.(iceberg.DateLiteral)) * microsPerDay
			v = interval{lower: midnight, upper: midnight + microsPerDay - 1}
		}
		values = append(values, v)
	}
	return column, values
}

// evaluate has DuckDB work out constant expressions as values of a type. It gives all or none.
func (t *translator) evaluate(as iceberg.Type, expressions []duck.Node) (values []iceberg.Literal) {
	name, err := duck.TypeName(as)
	if err != nil {
		return nil
	}
	// Against any other type, it is the column that DuckDB would cast, and not always exactly.
	spelling, alike := "v::VARCHAR", `kind NOT IN ('FLOAT', 'DOUBLE', 'BOOLEAN')`
	switch as.(type) {
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.DecimalType, iceberg.DateType:
	case iceberg.Float32Type, iceberg.Float64Type:
		alike = "isfinite(v)"
	case iceberg.StringType, iceberg.UUIDType, iceberg.BooleanType:
		alike = "kind IN ('VARCHAR', '" + name + "')"
	case iceberg.TimestampType:
		spelling = "strftime(v, '%Y-%m-%dT%H:%M:%S.%f')"
	case iceberg.TimestampTzType:
		spelling = "strftime(v, '%Y-%m-%dT%H:%M:%S.%f+00:00')"
	default:
		return nil
	}
	var columns []string
	for _, expression := range expressions {
		if !t.isConstant(expression) {
			return nil
		}
		text, err := t.trial.UnparseExpression(t.ctx, expression)
		if err != nil {
			return nil
		}
		// TRY refuses random() and its like.
		columns = append(columns, fmt.Sprintf("{v: TRY(CAST(%[1]s AS %[2]s)), kind: typeof(%[1]s), exact: CAST(%[1]s AS %[2]s) = %[1]s}",
			"("+text+")", name))
	}
	query := fmt.Sprintf("SELECT CASE WHEN exact AND %s THEN %s END FROM (SELECT unnest([%s], max_depth := 2))", alike, spelling, strings.Join(columns, ", "))
	if _, err := t.trial.ExecContext(t.ctx, query); err != nil {
		return nil
	}
	rows, err := t.conn.QueryContext(t.ctx, query)
	if err != nil {
		return nil
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var text sql.NullString
		if rows.Scan(&text) != nil || !text.Valid {
			return nil
		}
		value, err := iceberg.StringLiteral(text.String).To(as)
		if err != nil {
			return nil
		}
		values = append(values, value)
	}
	if len(values) != len(expressions) {
		return nil
	}
	return values
}

// isConstant holds if an expression needs no row, and compares text byte by byte.
func (t *translator) isConstant(expression duck.Node) bool {
	constant := true
	duck.Visit(expression, func(node duck.Node) {
		switch node["class"] {
		case "SUBQUERY", "COLLATE", "STAR":
			constant = false
		case "COLUMN_REF":
			name := strings.ToLower(strings.Join(texts(node["column_names"]), "."))
			_, hidden := t.schema.FindFieldByNameCaseInsensitive(name)
			constant = constant && !hidden && (name == "current_date" || name == "current_timestamp")
		}
	})
	return constant
}
