package upsert

import (
	"context"
	"math/bits"
	"slices"
)

const (
	radixBits  = 10
	fewEntries = 16
)

// A sorter puts any number of entries in order of key. Those of one key keep their order.
type sorter struct {
	tape            tape
	limit           int
	unsorted, spare []entry
	runs            []*run
}

func (ix *Index) newSorter() *sorter {
	return &sorter{tape: tape{memory: &ix.memory}, limit: min(max(int(ix.working/2/entryBytes), blockEntries), 1<<20)}
}

func (s *sorter) add(e entry) error {
	if s.unsorted = append(s.unsorted, e); len(s.unsorted) < s.limit {
		return nil
	}
	return s.flush()
}

func (s *sorter) flush() error {
	s.spare = slices.Grow(s.spare, len(s.unsorted))
	radixSort(s.unsorted, s.spare[:len(s.unsorted)], 64)
	r := &run{tape: &s.tape}
	for _, e := range s.unsorted {
		if err := r.add(e); err != nil {
			return err
		}
	}
	s.runs, s.unsorted = append(s.runs, r), s.unsorted[:0]
	return r.finish()
}

// drain passes on all entries in order.
func (s *sorter) drain(ctx context.Context, each func(entry) error) error {
	if err := s.flush(); err != nil {
		return err
	}
	s.unsorted, s.spare = nil, nil
	return merge(ctx, s.runs, each)
}

// radixSort sorts entries whose keys differ only below the given bit of their upper half. As keys are
// hashes, two or three passes leave a handful in each bucket.
func radixSort(entries, spare []entry, bit int) {
	if len(entries) <= fewEntries || bit == 0 {
		insertionSort(entries)
		return
	}
	width := min(radixBits, bit, bits.Len(uint(len(entries)))-1)
	bit -= width
	mask := uint64(1)<<width - 1
	var counts [1 << radixBits]int32
	ends := counts[:mask+1]
	for i := range entries {
		ends[entries[i].key.Hi>>bit&mask]++
	}
	sum := int32(0)
	for i, count := range ends {
		ends[i], sum = sum, sum+count
	}
	for _, e := range entries {
		bucket := e.key.Hi >> bit & mask
		spare[ends[bucket]] = e
		ends[bucket]++
	}
	copy(entries, spare)
	start := int32(0)
	for _, end := range ends {
		if end-start > fewEntries {
			radixSort(entries[start:end], spare[start:end], bit)
		} else if end-start > 1 {
			insertionSort(entries[start:end])
		}
		start = end
	}
}

func insertionSort(entries []entry) {
	for i, e := range entries {
		for ; i > 0 && less(e.key, entries[i-1].key); i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}
