package checkpoint

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
)

// withAvroNames renames the partition fields that Avro cannot name, such as "Order Date", for a
// manifest. iceberg-go leaves this undone; readers find partition fields by their ids.
func withAvroNames(spec *iceberg.PartitionSpec) iceberg.PartitionSpec {
	fields := make([]iceberg.PartitionField, spec.NumFields())
	for i := range fields {
		fields[i] = spec.Field(i)
		var name strings.Builder
		for at, r := range fields[i].Name {
			switch digit := '0' <= r && r <= '9'; {
			case digit && at == 0:
				name.WriteString("_" + string(r))
			case digit || r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z':
				name.WriteRune(r)
			default:
				fmt.Fprintf(&name, "_x%X", r)
			}
		}
		fields[i].Name = name.String()
	}
	return iceberg.NewPartitionSpecID(spec.ID(), fields...)
}
