package upsert

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/stream"
	"github.com/ingest-dev/ingest/test/must"
)

// A model is what the table must hold. Only other writers give a key several rows; the last is the newest.
type model map[int64][]row

func (m model) apply(r record) {
	var old row
	if rows := m[r.ID]; rows != nil {
		old = rows[len(rows)-1]
	}
	if r.keepsText {
		r.Text = old.Text
	}
	if r.keepsTags {
		r.Tags = old.Tags
	}
	if m[r.ID] = []row{r.row}; r.deletes {
		delete(m, r.ID)
	}
}

func (m model) rows() (rows []row) {
	for _, id := range slices.Sorted(maps.Keys(m)) {
		rows = append(rows, m[id]...)
	}
	return rows
}

type simulation struct {
	*fixture
	random *rand.Rand
	model  model
	// earlier is a head to roll back to, and then what it holds.
	earlier *checkpoint.Head
	then    model
}

func (s *simulation) row() row {
	text := fmt.Sprint(s.random.Uint32())
	return row{ID: s.random.Int64N(60), Part: s.random.IntN(3), Text: &text, Tags: []string{text, "x"}[:1+s.random.IntN(2)]}
}

// checkpoint writes a few batches out of order.
func (s *simulation) checkpoint() (c *Checkpoint, records []record) {
	var batches []*stream.Batch
	schema := s.head().Table.Schema()
	for range 1 + s.random.IntN(4) {
		some := make([]record, 1+s.random.IntN(25))
		for i := range some {
			some[i] = record{row: s.row(), deletes: s.random.IntN(7) == 0, keepsText: s.random.IntN(4) == 0, keepsTags: s.random.IntN(4) == 0}
		}
		batches, records = append(batches, s.batch(schema, some...)), append(records, some...)
	}
	s.random.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
	return s.write(batches...), records
}

func (s *simulation) meddle() {
	switch r := s.row(); s.random.IntN(6) {
	case 0, 1:
		// A duplicate repeats the values that may be kept, as a compaction hides which row is newer.
		if rows := s.model[r.ID]; rows != nil {
			r.Text, r.Tags = rows[0].Text, rows[0].Tags
		}
		s.append(r)
		s.model[r.ID] = append(slices.Clone(s.model[r.ID]), r)
	case 2:
		s.compact()
	case 3:
		s.deleteEqual(row{ID: r.ID, Part: 0}, row{ID: r.ID, Part: 1}, row{ID: r.ID, Part: 2})
		delete(s.model, r.ID)
	case 4:
		if s.earlier != nil {
			s.rollBack(s.earlier)
			s.model = maps.Clone(s.then)
		}
	}
}

func (s *simulation) step() {
	// The second checkpoint is written before the first is committed.
	first, firstRecords := s.checkpoint()
	second, secondRecords := s.checkpoint()
	for i, c := range []*Checkpoint{first, second} {
		for s.random.IntN(2) == 0 {
			if s.random.IntN(2) == 0 { // An attempt that loses its race.
				_, _, err := c.Changes(s.Context(), s.head())
				must.Do(err)
			}
			s.meddle()
		}
		head := s.commit(c)
		if s.random.IntN(3) > 0 {
			s.index.Follow(head)
		}
		for _, r := range [][]record{firstRecords, secondRecords}[i] {
			s.model.apply(r)
		}
		s.expect(s.model.rows()...)
		if s.random.IntN(3) == 0 {
			s.earlier, s.then = head, maps.Clone(s.model)
		}
	}
	if s.random.IntN(6) == 0 {
		s.restart()
	}
}

func TestTheTableEqualsAMapWhateverOtherWritersDo(t *testing.T) {
	for seed := range uint64(4) {
		version, memory := 2+int(seed%2), []int64{0, 8 << 20}[seed/2%2]
		t.Run(fmt.Sprintf("seed %d, version %d, %d bytes", seed, version, memory), func(t *testing.T) {
			s := &simulation{fixture: newFixture(t, columns, version, memory, "part"), random: rand.New(rand.NewPCG(seed, 0)), model: model{}}
			for range 10 {
				s.step()
			}
		})
	}
}
