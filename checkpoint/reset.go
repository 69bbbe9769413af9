package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// A Reset is a person's decision on how a stopped pipeline goes on.
type Reset struct {
	// Skip passes over what is in question. Otherwise it is read again.
	Skip bool
	// Splits name the splits to move to their start or, with Skip, their end. A final * stands for
	// any ending. Without them, the reset settles a rollback or a fork.
	Splits []string
}

// PlanReset says what the reset would change at head.
func (l *Ledger) PlanReset(ctx context.Context, head *Head, reset Reset) ([]stream.Move, error) {
	r, err := readRecord(head.Table, l.key())
	if err != nil {
		return nil, err
	}
	v, err := l.layers.view(ctx, head, r.stack)
	if err != nil {
		return nil, err
	}
	stored := v.flatten()
	wanted := maps.Clone(stored)
	switch {
	case len(reset.Splits) > 0:
		err = reset.apply(wanted)
	case l.checkHistory(head, r) == nil:
		err = stream.Usagef("the history of %s agrees with the positions of %q, so there is nothing to settle; name the splits to reset with --split, or all with --split '*'", l.branch, l.name)
	case !reset.Skip:
		wanted, err = l.fromHistory(ctx, head)
	}
	if err != nil {
		return nil, err
	}
	// A new turn fences an instance that is still running.
	if turn, ok := stored[stream.TurnSplit]; ok {
		wanted[stream.TurnSplit] = stream.Position{Offset: turn.Offset + 1}
	}
	splits := slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(wanted))
	slices.Sort(splits)
	var moves []stream.Move
	for _, split := range slices.Compact(splits) {
		if stored[split] != wanted[split] {
			moves = append(moves, stream.Move{Split: split, From: stored[split], To: wanted[split]})
		}
	}
	return moves, nil
}

func (r Reset) apply(positions stream.Positions) error {
	for _, pattern := range r.Splits {
		prefix, open := strings.CutSuffix(pattern, "*")
		found := false
		for split, old := range positions {
			if split == stream.TurnSplit || split != pattern && (!open || !strings.HasPrefix(split, prefix)) {
				continue
			}
			found, positions[split] = true, stream.Position{Offset: stream.Start}
			if r.Skip {
				end := stream.Position{Offset: stream.End}
				if split == stream.WindowSplit {
					end.Time = old.Time // The windows that were written stay closed.
				}
				positions[split] = end
			}
		}
		if !found {
			return stream.Usagef("no stored split matches %q; `ingest status` lists them", pattern)
		}
	}
	return nil
}

// Reset commits the moves that PlanReset gave, unless the positions have changed since.
func (l *Ledger) Reset(ctx context.Context, reset Reset, shown []stream.Move) error {
	_, err := l.branch.Commit(ctx, func(ctx context.Context, at *Attempt) (*Change, error) {
		r, err := readRecord(at.Table, l.key())
		if err != nil || r.Snapshot == at.SnapshotID {
			return nil, err
		}
		moves, err := l.PlanReset(ctx, at.Head, reset)
		if err != nil {
			return nil, err
		}
		if !slices.Equal(moves, shown) {
			return nil, errors.New("the positions changed meanwhile, so nothing was reset; stop the pipeline and try again")
		}
		if !reset.Skip && len(reset.Splits) == 0 {
			r.ValidThrough = 0 // It spoke of rows that the branch no longer has.
		}
		change, err := l.store(ctx, at, r, Entry{Moves: moves})
		if err != nil {
			return nil, err
		}
		change.Summary[resetKey] = "read-again"
		if reset.Skip {
			change.Summary[resetKey] = "skip"
		}
		change.Summary[resetKey] += clip(" " + strings.Join(reset.Splits, " "))
		delete(change.Summary, rangesKey)
		return change, nil
	})
	return err
}

func clip(text string) string {
	return strings.TrimRight(strings.ToValidUTF8(text[:min(len(text), summaryLimit)], ""), " ")
}
