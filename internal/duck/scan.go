package duck

/*
#include <stdint.h>

extern void duckScanBind(void *info);
extern void duckScanInit(void *info);
extern void duckScanNext(void *info, void *output);
extern void duckScanForget(void *slot);
*/
import "C"

import (
	"context"
	"fmt"
	"runtime/cgo"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/ingest-dev/ingest/stream"
)

// A Scan begins one pass over a relation, and a query may make several. columns are the indexes
// of the top-level columns to read, at least one. next gives batches of just those, in that order,
// each valid until the following call, and then nil. stop, if set, ends the pass.
type Scan func(columns []int) (next func() (arrow.RecordBatch, error), stop func())

var functions atomic.Int64

// A relation is the table function behind a Scan.
type relation struct {
	scan   Scan
	fields *arrow.Schema
	types  []bindings.LogicalType
	// conn only converts Arrow, so that it is never busy with the query that is scanning.
	conn *Conn
}

// Function makes rows readable in place, without a copy. It returns the SELECT that reads them,
// for use in a view. It works on all connections until the database is closed.
func (db *DB) Function(ctx context.Context, schema *iceberg.Schema, scan Scan) (string, error) {
	fields, err := stream.ArrowSchema(schema)
	if err != nil {
		return "", err
	}
	nulls := make([]string, schema.NumFields())
	for i, field := range schema.Fields() {
		name, err := TypeName(field.Type)
		if err != nil {
			return "", fmt.Errorf("column %s: %w", Ident(field.Name), err)
		}
		nulls[i] = "NULL::" + name
	}
	conn, err := db.Connect(ctx)
	if err != nil {
		return "", err
	}
	db.mu.Lock()
	db.owned = append(db.owned, conn)
	db.mu.Unlock()
	statement, err := conn.prepare("SELECT " + strings.Join(nulls, ", "))
	if err != nil {
		return "", err
	}
	defer bindings.DestroyPrepare(&statement)
	r := &relation{scan: scan, fields: fields, conn: conn}
	for i := range nulls {
		r.types = append(r.types, bindings.PreparedStatementColumnLogicalType(statement, bindings.IdxT(i)))
	}

	name := fmt.Sprint("input_", functions.Add(1))
	function := bindings.CreateTableFunction()
	defer bindings.DestroyTableFunction(&function)
	bindings.TableFunctionSetName(function, name)
	bindings.TableFunctionSetExtraInfo(function, remember(r), C.duckScanForget)
	bindings.TableFunctionSetBind(function, C.duckScanBind)
	bindings.TableFunctionSetInit(function, C.duckScanInit)
	bindings.TableFunctionSetFunction(function, C.duckScanNext)
	bindings.TableFunctionSupportsProjectionPushdown(function, true)
	if bindings.RegisterTableFunction(conn.native, function) == bindings.StateError {
		return "", fmt.Errorf("DuckDB refused the table function %s", name)
	}
	return "SELECT * FROM " + name + "()", nil
}

func (r *relation) close() {
	for i := range r.types {
		bindings.DestroyLogicalType(&r.types[i])
	}
}

// A pass is one run of a Scan.
type pass struct {
	next     func() (arrow.RecordBatch, error)
	stop     func()
	importer *importer
	rows     arrow.RecordBatch
	at       int64
	// chunk backs the vectors that were handed out last.
	chunk bindings.DataChunk
}

func (p *pass) fill(output bindings.DataChunk) (err error) {
	bindings.DestroyDataChunk(&p.chunk)
	for p.rows == nil || p.at == p.rows.NumRows() {
		p.at = 0
		if p.rows, err = p.next(); p.rows == nil || err != nil {
			return err
		}
	}
	part := p.rows.NewSlice(p.at, min(p.at+VectorSize, p.rows.NumRows()))
	defer part.Release()
	p.at += part.NumRows()
	if p.chunk, err = p.importer.chunk(part); err != nil {
		return err
	}
	for i := range bindings.IdxT(part.NumCols()) {
		bindings.VectorReferenceVector(bindings.DataChunkGetVector(output, i), bindings.DataChunkGetVector(p.chunk, i))
	}
	bindings.DataChunkSetSize(output, bindings.IdxT(part.NumRows()))
	return nil
}

func (p *pass) close() {
	bindings.DestroyDataChunk(&p.chunk)
	p.importer.close()
	if p.stop != nil {
		p.stop()
	}
}

type closer interface{ close() }

// remember gives C a pointer that stands for value, until duckScanForget closes it.
func remember(value closer) unsafe.Pointer {
	slot := allocate[cgo.Handle]()
	*slot = cgo.NewHandle(value)
	return unsafe.Pointer(slot)
}

func recall[T closer](slot unsafe.Pointer) T { return (*cgo.Handle)(slot).Value().(T) }

//export duckScanForget
func duckScanForget(slot unsafe.Pointer) {
	recall[closer](slot).close()
	(*cgo.Handle)(slot).Delete()
	free((*cgo.Handle)(slot))
}

//export duckScanBind
func duckScanBind(handle unsafe.Pointer) {
	info := bindings.BindInfo{Ptr: handle}
	r := recall[*relation](bindings.BindGetExtraInfo(info))
	for i, t := range r.types {
		bindings.BindAddResultColumn(info, r.fields.Field(i).Name, t)
	}
	// Taken for large, the rows are streamed through joins, in order, and not gathered for them.
	bindings.BindSetCardinality(info, 1_000_000, false)
}

//export duckScanInit
func duckScanInit(handle unsafe.Pointer) {
	info := bindings.InitInfo{Ptr: handle}
	r := recall[*relation](bindings.InitGetExtraInfo(info))
	columns := make([]int, bindings.InitGetColumnCount(info))
	fields := make([]arrow.Field, len(columns))
	for i := range columns {
		columns[i] = int(bindings.InitGetColumnIndex(info, bindings.IdxT(i)))
		fields[i] = r.fields.Field(columns[i])
	}
	importer, err := newImporter(r.conn.native, arrow.NewSchema(fields, nil))
	if err != nil {
		bindings.InitSetError(info, err.Error())
		return
	}
	p := &pass{importer: importer}
	p.next, p.stop = r.scan(columns)
	bindings.InitSetInitData(info, remember(p), C.duckScanForget)
}

//export duckScanNext
func duckScanNext(handle, output unsafe.Pointer) {
	info := bindings.FunctionInfo{Ptr: handle}
	if err := recall[*pass](bindings.FunctionGetInitData(info)).fill(bindings.DataChunk{Ptr: output}); err != nil {
		bindings.FunctionSetError(info, err.Error())
	}
}
