package stream

import (
	"context"
	"time"

	"github.com/apache/iceberg-go"
)

// A Source cuts its splits into chunks.
type Source interface {
	// Sample returns up to limit bytes of records, spread over the splits, and consumes nothing.
	// The first chunk holds the first records. With wait, a source that may get more input later
	// waits until it has a record. The chunks are the caller's to keep, and have no Release.
	Sample(ctx context.Context, limit int, wait bool) ([]*Chunk, error)
	// Read sends every record beyond feed.Stored, each split's in order. It returns nil at the end
	// of the input, and ctx's error promptly when ctx is done. After another writer has displaced
	// this one it is called again, with a new feed, and starts over from what that feed has stored.
	Read(ctx context.Context, feed Feed) error
	// Bounded reports whether Read ends by itself.
	Bounded() bool
	Close() error
}

// A Timed source can tell how complete the stored rows are; see Checkpoint.ValidThrough.
type Timed interface {
	ValidThrough(Positions) time.Time
}

// A Feed is the pipeline as a source sees it. Its methods may be called concurrently.
type Feed interface {
	// Stored reads the committed positions afresh. It leaves out the Reserved names.
	Stored(ctx context.Context) (Positions, error)
	// Send takes over the chunk, and blocks while the pipeline is full.
	Send(ctx context.Context, chunk *Chunk) error
	// Flush returns once all that was sent before it is committed. In a run that commits only at
	// its end, it returns at once.
	Flush(ctx context.Context) error
	// Group names the instances that share this pipeline's splits. It is empty where this process
	// must read them all by itself, as in a preview. With exclusive, one member gets all splits.
	Group() (name string, exclusive bool)
	// Started is called once, before the first records, to say where reading begins:
	// "resuming at offset 120, written 5 days ago". It ends the first line of the log.
	Started(where string)
	// Remaining says how much input has yet to be sent, in the source's own unit.
	Remaining(Backlog)
}

// A Backlog measures a source's unread input.
type Backlog struct {
	// Left is what has not been sent yet, and Total what there was when reading began; Total is 0
	// for an input without an end.
	Left, Total int64
	// Unit is "bytes" or "records".
	Unit string
}

// A Sink is where a pipeline ends: a table, a Kafka topic or the terminal.
type Sink interface {
	// Stored reads the committed positions afresh, the Reserved names included.
	Stored(ctx context.Context) (Positions, error)
	// Widen makes room for the fields of wanted, which has no usable field ids, and returns the
	// schema that batches must have from now on. Batches of an earlier schema are still taken.
	Widen(ctx context.Context, wanted *iceberg.Schema) (*iceberg.Schema, error)
	// Begin opens the next checkpoint. The one before it may still be taking batches or committing.
	// Checkpoints are committed one at a time, in the order in which they began.
	Begin() Pending
}

// Pending is the output of one checkpoint, unseen until it is committed.
type Pending interface {
	// Write may be called concurrently, and takes the batch's rejects too.
	Write(ctx context.Context, batch *Batch) error
	// Commit stores the output and the moves atomically. It returns ErrDisplaced if a split is
	// no longer where its move began.
	Commit(ctx context.Context, checkpoint Checkpoint) error
	// Abort frees the output's memory. It is called in place of Commit, or after one that failed.
	Abort()
}
