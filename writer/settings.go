package writer

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/ingest-dev/ingest/stream"
)

const (
	defaultPageBytes   = 256 << 10 // stays in a core's cache until it is compressed
	defaultGroupMemory = 16 << 20
	memoryPerColumn    = 96 << 10 // raises defaultGroupMemory for a wide table
)

// settings are a table's write properties, fitted to the memory at hand.
type settings struct {
	codec                              compress.Codec
	fileBytes                          int64
	groupBytes, groupRows, groupMemory int
	pageBytes, pageRows, dictBytes     int
	dictionaries                       []bool        // by leaf
	modes                              []metricsMode // by leaf
	habits                             []habits      // by leaf
}

// properties reads table properties, and collects what is wrong with them.
type properties struct {
	values iceberg.Properties
	err    error
}

func (p *properties) refuse(key, cause string) {
	p.err = errors.Join(p.err, stream.Usagef("table property %s: %s; change it on the table", key, cause))
}

func (p *properties) number(key string, fallback, least, most int) int {
	text, ok := p.values[key]
	if !ok {
		return fallback
	}
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least {
		p.refuse(key, strconv.Quote(text)+" is not a whole number from "+strconv.Itoa(least)+" up")
		return fallback
	}
	return min(n, most)
}

func (p *properties) mode(key string, fallback metricsMode) metricsMode {
	text, ok := p.values[key]
	if !ok {
		return fallback
	}
	mode, err := parseMetricsMode(text)
	if err != nil {
		p.refuse(key, err.Error())
	}
	return mode
}

// newSettings reads a table's properties. memory is the most that one row group may take.
func newSettings(values iceberg.Properties, leaves []*leaf, keyColumns map[int]bool, memory int) (*settings, error) {
	p := &properties{values: values}
	s := &settings{codec: p.codec(), groupMemory: memory, habits: make([]habits, len(leaves))}
	s.fileBytes = int64(p.number(table.WriteTargetFileSizeBytesKey, 512<<20, 1, math.MaxInt))
	s.groupBytes = min(p.number(table.ParquetRowGroupSizeBytesKey, 128<<20, 1, math.MaxInt32), int(s.fileBytes))
	s.groupRows = p.number(table.ParquetRowGroupLimitKey, math.MaxInt32, 1, math.MaxInt32)
	if _, chosen := values[table.ParquetRowGroupSizeBytesKey]; !chosen {
		s.groupMemory = min(memory, max(defaultGroupMemory, len(leaves)*memoryPerColumn))
	}
	perLeaf := s.groupMemory / len(leaves)
	s.pageBytes = p.number(table.ParquetPageSizeBytesKey, defaultPageBytes, 1, math.MaxInt32)
	s.pageBytes = min(s.pageBytes, max(perLeaf/4, 1<<10))
	s.pageRows = p.number(table.ParquetPageRowLimitKey, math.MaxInt32, 1, math.MaxInt32)
	s.dictBytes = min(p.number(table.ParquetDictSizeBytesKey, 2<<20, 1, math.MaxInt32), max(perLeaf, 1<<10))

	// As in Iceberg's Java library, a wide table's later columns get no metrics unless it asks for them.
	inferred := p.number("write.metadata.metrics.max-inferred-column-defaults", 100, 0, math.MaxInt)
	if _, chosen := values[table.DefaultWriteMetricsModeKey]; chosen {
		inferred = len(leaves)
	}
	common := p.mode(table.DefaultWriteMetricsModeKey, truncate16)
	for i, l := range leaves {
		mode := common
		if i >= inferred {
			mode = noMetrics
		}
		if keyColumns[l.id] && mode <= countsOnly {
			mode = truncate16
		}
		s.modes = append(s.modes, p.mode(table.MetricsModeColumnConfPrefix+"."+l.name, mode))
		enabled := values["write.parquet.dict-encoding-enabled.column."+l.name]
		s.dictionaries = append(s.dictionaries, !strings.EqualFold(enabled, "false"))
	}
	return s, p.err
}
