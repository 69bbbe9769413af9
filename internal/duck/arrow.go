package duck

/*
#include <stdint.h>
#include <stdlib.h>

// The bindings hide these functions behind a build tag, and link the library that has them.
// Every handle of DuckDB's C API is a pointer.
extern void *duckdb_schema_from_arrow(void *conn, void *schema, void **converted);
extern void duckdb_destroy_arrow_converted_schema(void **converted);
extern void *duckdb_data_chunk_from_arrow(void *conn, void *array, void *converted, void **chunk);
extern void *duckdb_to_arrow_schema(void *options, void **types, char **names, uint64_t count, void *schema);
extern void *duckdb_data_chunk_to_arrow(void *options, void *chunk, void *array);
*/
import "C"

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	"github.com/apache/arrow-go/v18/arrow/memory"
	bindings "github.com/duckdb/duckdb-go-bindings"
)

// VectorSize is the most rows that DuckDB takes or gives at a time.
const VectorSize = 2048

// allocate gives zeroed C memory for a T, which C may fill with pointers and keep.
func allocate[T any]() *T {
	var zero T
	return (*T)(C.calloc(1, C.size_t(unsafe.Sizeof(zero))))
}

func free[T any](p *T) { C.free(unsafe.Pointer(p)) }

// An importer turns Arrow rows of one schema into DuckDB's chunks.
type importer struct {
	conn      bindings.Connection
	converted unsafe.Pointer
}

func newImporter(conn bindings.Connection, schema *arrow.Schema) (*importer, error) {
	exported := allocate[cdata.CArrowSchema]()
	defer free(exported)
	cdata.ExportArrowSchema(schema, exported)
	defer cdata.ReleaseCArrowSchema(exported)
	var converted unsafe.Pointer
	if err := errorAt(C.duckdb_schema_from_arrow(conn.Ptr, unsafe.Pointer(exported), &converted)); err != nil {
		return nil, err
	}
	return &importer{conn, converted}, nil
}

// chunk refers to the buffers of rows, and keeps them alive until it is destroyed.
func (im *importer) chunk(rows arrow.RecordBatch) (bindings.DataChunk, error) {
	columns := slices.Clone(rows.Columns())
	for i, column := range columns {
		// DuckDB misreads a slice of nested lists and structs, so those are copied.
		if len(column.Data().Children()) > 0 && sliced(column.Data()) {
			whole, err := array.Concatenate([]arrow.Array{column}, memory.DefaultAllocator)
			if err != nil {
				return bindings.DataChunk{}, err
			}
			defer whole.Release()
			columns[i] = whole
		}
	}
	rows = array.NewRecordBatch(rows.Schema(), columns, rows.NumRows())
	defer rows.Release()
	exported := allocate[cdata.CArrowArray]()
	defer free(exported)
	cdata.ExportArrowRecordBatch(rows, exported, nil)
	defer cdata.ReleaseCArrowArray(exported) // Nothing is left to release once DuckDB has taken it.
	var chunk unsafe.Pointer
	err := errorAt(C.duckdb_data_chunk_from_arrow(im.conn.Ptr, unsafe.Pointer(exported), im.converted, &chunk))
	return bindings.DataChunk{Ptr: chunk}, err
}

func sliced(data arrow.ArrayData) bool {
	return data.Offset() > 0 || slices.ContainsFunc(data.Children(), sliced)
}

func (im *importer) close() {
	converted := im.converted
	C.duckdb_destroy_arrow_converted_schema(&converted)
}

// exportedSchema gives the Arrow types in which DuckDB hands over a result.
func exportedSchema(options bindings.ArrowOptions, result *bindings.Result) (*arrow.Schema, error) {
	count := int(bindings.ColumnCount(result))
	types, names := make([]unsafe.Pointer, count), make([]*C.char, count)
	name := C.CString("column")
	defer free(name)
	for i := range count {
		t := bindings.ColumnLogicalType(result, bindings.IdxT(i))
		defer bindings.DestroyLogicalType(&t)
		types[i], names[i] = t.Ptr, name
	}
	schema := allocate[cdata.CArrowSchema]()
	defer free(schema)
	if err := errorAt(C.duckdb_to_arrow_schema(options.Ptr, &types[0], &names[0], C.uint64_t(count), unsafe.Pointer(schema))); err != nil {
		return nil, err
	}
	return cdata.ImportCArrowSchema(schema)
}

// exportChunk copies a chunk into Arrow rows, which the caller releases.
func exportChunk(options bindings.ArrowOptions, chunk bindings.DataChunk, schema *arrow.Schema) (arrow.RecordBatch, error) {
	exported := allocate[cdata.CArrowArray]()
	defer free(exported)
	if err := errorAt(C.duckdb_data_chunk_to_arrow(options.Ptr, chunk.Ptr, unsafe.Pointer(exported))); err != nil {
		return nil, err
	}
	return cdata.ImportCRecordBatchWithSchema(exported, schema)
}

// errorAt takes over a duckdb_error_data, which may be null.
func errorAt(handle unsafe.Pointer) error {
	if handle == nil {
		return nil
	}
	data := bindings.ErrorData{Ptr: handle}
	defer bindings.DestroyErrorData(&data)
	if !bindings.ErrorDataHasError(data) {
		return nil
	}
	return &Error{kind: bindings.ErrorDataErrorType(data), Message: bindings.ErrorDataMessage(data)}
}
