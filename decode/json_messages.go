package decode

import (
	"context"

	"github.com/ingest-dev/ingest/stream"
)

// jsonMessages is one object in each Kafka message. Tombstones are counted.
type jsonMessages struct{}

func (jsonMessages) Format() string { return "json" }

func (jsonMessages) decode(d *Decoder, chunk *stream.Chunk) error {
	for i, m := range chunk.Messages {
		if m.Value == nil {
			d.endTombstone()
		} else if err := d.endRow(stream.Span{Start: int32(i), End: int32(i)}, d.appendJSON(d.root, m.Value)); err != nil {
			return err
		}
	}
	return nil
}

func (jsonMessages) infer(_ context.Context, root *shape, chunk *stream.Chunk) error {
	for _, m := range chunk.Messages {
		_ = root.settle(root.observeJSON(m.Value))
	}
	return nil
}
