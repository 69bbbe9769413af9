package checkpoint

import "github.com/apache/iceberg-go"

// withEmptyBounds keeps a new manifest's partition bounds that are empty text. iceberg-go holds those
// as nil, which Avro writes as null; readers take that for "only nulls", and their filters skip the manifest.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	partitions := m.Partitions()
	for _, summary := range partitions {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(partitions).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
