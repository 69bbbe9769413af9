package duck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/ingest-dev/ingest/stream"
)

// A Conn is a connection that also speaks Arrow. It does one thing at a time: while the rows of a
// query are being received, any other work needs another Conn.
type Conn struct {
	*sql.Conn
	native bindings.Connection
	// frees undo what was made on the connection, and run when it is closed.
	frees []func()
}

// Connect opens a connection, which must be closed before the database.
func (db *DB) Connect(ctx context.Context) (*Conn, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to DuckDB: %w", err)
	}
	c := &Conn{Conn: conn}
	// The driver has no accessor for its handle.
	return c, conn.Raw(func(driver any) error {
		c.native.Ptr = reflect.ValueOf(driver).Elem().FieldByName("conn").FieldByName("Ptr").UnsafePointer()
		return nil
	})
}

// Close frees the connection with its appenders.
func (c *Conn) Close() error {
	for _, free := range c.frees {
		free()
	}
	c.frees = nil
	return c.Conn.Close()
}

// An Error is DuckDB's refusal of a statement, or of a value.
type Error struct {
	kind    bindings.ErrorType
	Message string
}

func (e *Error) Error() string { return e.Message }

// BadValue reports whether err lies with the values that a query met, such as a failed cast, and
// not with the query or the machine.
func BadValue(err error) bool {
	var e *Error
	if !errors.As(err, &e) {
		return false
	}
	switch e.kind {
	case bindings.ErrorTypeConversion, bindings.ErrorTypeOutOfRange, bindings.ErrorTypeInvalidInput,
		bindings.ErrorTypeDecimal, bindings.ErrorTypeDivideByZero, bindings.ErrorTypeMismatchType,
		bindings.ErrorTypeInvalidType, bindings.ErrorTypeNotImplemented, bindings.ErrorTypeSyntax,
		bindings.ErrorTypeBinder, bindings.ErrorTypeParser:
		return true
	}
	return false
}

// OutOfMemory reports whether a query needed more memory than it may have.
func OutOfMemory(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.kind == bindings.ErrorTypeOutOfMemory
}

// Statements cuts SQL text at the semicolons that DuckDB's parser takes to end a statement, and
// leaves out those that are empty.
func (c *Conn) Statements(text string) ([]string, error) {
	if _, err := c.countStatements(text); err != nil {
		return nil, err
	}
	var statements []string
	text += "\n;"
	for start, i := 0, 0; i < len(text); i++ {
		if text[i] != ';' {
			continue
		}
		// Inside a string or a comment, what follows the semicolon adds no statement.
		before, err := c.countStatements(text[start:i])
		if after, _ := c.countStatements(text[start:i] + ";SELECT 1"); err != nil || after <= before {
			continue
		}
		if before > 0 {
			statements = append(statements, strings.TrimSpace(text[start:i]))
		}
		start = i + 1
	}
	return statements, nil
}

func (c *Conn) countStatements(text string) (int, error) {
	var extracted bindings.ExtractedStatements
	count := bindings.ExtractStatements(c.native, text, &extracted)
	defer bindings.DestroyExtracted(&extracted)
	if message := bindings.ExtractStatementsError(extracted); message != "" {
		return 0, &Error{kind: bindings.ErrorTypeParser, Message: message}
	}
	return int(count), nil
}

// An Appender copies Arrow rows into a table.
type Appender struct {
	native   bindings.Appender
	importer *importer
}

// CreateTable makes a table, which all connections see, and an appender for rows of
// stream.ArrowSchema(schema). The table keeps the order in which they come.
func (c *Conn) CreateTable(ctx context.Context, name string, schema *iceberg.Schema) (*Appender, error) {
	fields, err := stream.ArrowSchema(schema)
	if err != nil {
		return nil, err
	}
	columns := make([]string, schema.NumFields())
	for i, field := range schema.Fields() {
		typeName, err := TypeName(field.Type)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", field.Name, err)
		}
		columns[i] = Ident(field.Name) + " " + typeName
	}
	if _, err := c.ExecContext(ctx, "CREATE TABLE "+Ident(name)+" ("+strings.Join(columns, ", ")+")"); err != nil {
		return nil, err
	}
	a := &Appender{}
	if a.importer, err = newImporter(c.native, fields); err != nil {
		return nil, err
	}
	c.frees = append(c.frees, func() {
		bindings.AppenderClear(a.native)
		bindings.AppenderDestroy(&a.native)
		a.importer.close()
	})
	return a, a.check(bindings.AppenderCreate(c.native, "", name, &a.native))
}

// Append copies rows. Queries see them after Flush.
func (a *Appender) Append(rows arrow.RecordBatch) error {
	for at := int64(0); at < rows.NumRows(); at += VectorSize {
		part := rows.NewSlice(at, min(at+VectorSize, rows.NumRows()))
		chunk, err := a.importer.chunk(part)
		part.Release()
		if err != nil {
			return err
		}
		err = a.check(bindings.AppendDataChunk(a.native, chunk))
		bindings.DestroyDataChunk(&chunk)
		if err != nil {
			return err
		}
	}
	return nil
}

// Flush puts all that was appended into the table.
func (a *Appender) Flush() error { return a.check(bindings.AppenderFlush(a.native)) }

func (a *Appender) check(state bindings.State) error {
	if state == bindings.StateSuccess {
		return nil
	}
	return fmt.Errorf("append to a DuckDB table: %s", bindings.AppenderError(a.native))
}
