package decode

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/ingest-dev/ingest/stream"
)

// worstBatch is what a batch may take if each of its values is the longest in its dictionary.
const worstBatch = 16 << 20

// batchRows is how many rows of a row group to read at a time. The size of its pages does not tell:
// a few bytes can stand for a long list, or for many copies of a long value.
func batchRows(reader *file.Reader, number int) (int64, error) {
	group := reader.MetaData().RowGroups[number]
	var likely, worst int64
	for i, column := range group.Columns {
		m := column.MetaData
		size := max(m.TotalUncompressedSize, m.NumValues*int64(max(8, reader.MetaData().Schema.Column(i).TypeLength())))
		if m.SizeStatistics != nil && m.SizeStatistics.IsSetUnencodedByteArrayDataBytes() {
			size = max(size, m.SizeStatistics.GetUnencodedByteArrayDataBytes())
		} else if parquet.Type(m.Type) == parquet.Types.ByteArray {
			longest, err := longestInDictionary(reader.RowGroup(number), i)
			if err != nil {
				return 0, err
			}
			worst += longest * m.NumValues
		}
		likely += size
	}
	rows := min(2*stream.ChunkSize/max(likely/group.NumRows, 1), worstBatch/max(worst/group.NumRows, 1))
	return min(max(rows, 1), 4096), nil
}

func longestInDictionary(group *file.RowGroupReader, column int) (longest int64, err error) {
	pages, err := group.GetColumnPageReader(column)
	if err != nil {
		return 0, err
	}
	defer func() { _ = pages.Close() }()
	dictionary, err := pages.GetDictionaryPage()
	if dictionary == nil {
		return 0, err
	}
	for plain := dictionary.Data(); len(plain) >= 4; {
		size := min(int64(binary.LittleEndian.Uint32(plain)), int64(len(plain)-4))
		longest, plain = max(longest, size), plain[4+size:]
	}
	return longest, nil
}
