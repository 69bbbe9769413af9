package duck

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
)

// A Node is part of DuckDB's parse tree, as json_serialize_sql gives it.
type Node = map[string]any

// ErrNotSelect says that a statement has no tree.
var ErrNotSelect = errors.New("the statement is not a SELECT")

// Parse gives the outermost query of one SELECT, DESCRIBE, SUMMARIZE or SHOW.
func (c *Conn) Parse(ctx context.Context, text string) (Node, error) {
	var serialized []byte
	if err := c.QueryRowContext(ctx, "SELECT json_serialize_sql("+Literal(text)+")::VARCHAR").Scan(&serialized); err != nil {
		return nil, err
	}
	var whole struct{ Statements []struct{ Node Node } }
	decoder := json.NewDecoder(bytes.NewReader(serialized))
	decoder.UseNumber()
	if err := decoder.Decode(&whole); err != nil {
		return nil, err
	}
	if len(whole.Statements) != 1 {
		return nil, ErrNotSelect
	}
	return whole.Statements[0].Node, nil
}

// Unparse turns a query's tree back into SQL.
func (c *Conn) Unparse(ctx context.Context, query Node) (text string, err error) {
	serialized, err := json.Marshal(Node{"error": false, "statements": []Node{{"node": query}}})
	if err != nil {
		return "", err
	}
	return text, c.QueryRowContext(ctx, "SELECT json_deserialize_sql("+Literal(string(serialized))+")").Scan(&text)
}

// UnparseExpression turns one expression of a tree back into SQL.
func (c *Conn) UnparseExpression(ctx context.Context, expression Node) (string, error) {
	alone, err := c.Parse(ctx, "SELECT 1")
	if err != nil {
		return "", err
	}
	expression = maps.Clone(expression)
	delete(expression, "alias")
	alone["select_list"] = []any{expression}
	text, err := c.Unparse(ctx, alone)
	return strings.TrimPrefix(text, "SELECT "), err
}

// Visit calls each for every node within a part of a tree, parents first.
func Visit(value any, each func(Node)) {
	switch value := value.(type) {
	case Node:
		each(value)
		for _, child := range value {
			Visit(child, each)
		}
	case []any:
		for _, child := range value {
			Visit(child, each)
		}
	}
}

// Nodes gives the nodes of a list in a tree.
func Nodes(list any) (all []Node) {
	items, _ := list.([]any)
	for _, item := range items {
		if item, ok := item.(Node); ok {
			all = append(all, item)
		}
	}
	return all
}
