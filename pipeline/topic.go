package pipeline

import (
	"context"

	"github.com/ingest-dev/ingest/source/kafka"
)

// A topicSink is the destination of --to.
type topicSink struct {
	*kafka.Sink
	schemaless
	name string
}

func openTopic(ctx context.Context, j *job) (*topicSink, error) {
	config, err := kafka.Parse(j.To, j.KafkaProperties)
	if err != nil {
		return nil, err
	}
	from, _ := j.source.(*kafka.Source)
	sink, err := kafka.NewSink(ctx, config, kafka.SinkOptions{Name: j.Name, From: from, Checkpoint: j.Checkpoint})
	if err != nil {
		return nil, err
	}
	name := config.String()
	if from == nil {
		name += " (which keeps no position for this input, so every run sends it from the beginning)"
	}
	return &topicSink{Sink: sink, name: name}, nil
}

func (s *topicSink) String() string { return s.name }
