// Package evolve holds Iceberg's rule for how a column's type may grow.
package evolve

import "github.com/apache/iceberg-go"

// Promotes lists the changes of type that every format version allows.
// iceberg.PromoteType is for reading files, and allows more.
func Promotes(from, to iceberg.Type) bool {
	switch from := from.(type) {
	case iceberg.Int32Type:
		return to == iceberg.PrimitiveTypes.Int64
	case iceberg.Float32Type:
		return to == iceberg.PrimitiveTypes.Float64
	case iceberg.DecimalType:
		to, ok := to.(iceberg.DecimalType)
		return ok && to.Scale() == from.Scale() && to.Precision() > from.Precision()
	}
	return false
}
