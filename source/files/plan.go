package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// copyPause is how long a followed file that begins like another is held back. Rotation often makes
// a copy first, and removes or empties the original a moment later.
const copyPause = 3 * time.Second

// A plan works out which stored position belongs to which listed file.
type plan struct {
	*run
	listed map[string]*entry
	// holds says, for the splits that were looked at, whether their path still has their bytes.
	holds map[string]bool
	// heirs maps a path to the split whose bytes it now has, and claimed is the reverse.
	heirs   map[string]string
	claimed map[string]bool
	// waiting are new files that are left for a later round.
	waiting map[string]bool
	index   *index
}

// plan gives the moves that let positions follow their bytes, which it applies to r.positions, and
// the files to read: those that have moved, as they are the older, and then the others.
func (r *run) plan(ctx context.Context, listing []*entry) (moves []stream.Move, due []*entry, err error) {
	p := &plan{
		run: r, listed: make(map[string]*entry, len(listing)), holds: make(map[string]bool, len(r.positions)),
		heirs: map[string]string{}, claimed: map[string]bool{}, waiting: map[string]bool{},
	}
	listing = p.withStrays(listing)
	changed, unknown, err := p.check(ctx, listing)
	if err != nil {
		return nil, nil, err
	}
	if len(unknown) > 0 && len(r.positions) > 0 && (r.opts.Follow || len(changed) > 0 || len(p.holds) < len(r.positions) || p.sharesInode(unknown)) {
		p.index = newIndex(r.positions)
		if err := p.findHeirs(ctx, unknown); err != nil {
			return nil, nil, err
		}
		found, err := p.searchBeside(ctx, changed)
		if err != nil {
			return nil, nil, err
		}
		listing = append(listing, found...)
	}
	changed = slices.DeleteFunc(changed, func(e *entry) bool { return p.waiting[e.path] && !p.claimed[e.path] })
	if err := p.stopFor(changed); err != nil {
		return nil, nil, err
	}
	moves = p.moves(changed)
	r.positions.Apply(moves)
	var moved []*entry
	for _, e := range listing {
		switch {
		case p.waiting[e.path] || r.finished(e):
		case p.heirs[e.path] != "":
			moved = append(moved, e)
		default:
			due = append(due, e)
		}
	}
	return moves, append(moved, due...), nil
}

// finished reports whether a file is known to have nothing beyond its position.
func (r *run) finished(e *entry) bool {
	position := r.positions[e.path]
	if m := r.known[e.path]; m != nil && m.read == e.stamp || e.size == 0 && position.Offset == 0 {
		return true
	}
	_, stamp := markOf(position)
	return position.Done && stamp == e.stamp
}

func (p *plan) withStrays(listing []*entry) []*entry {
	for _, e := range listing {
		p.listed[e.path] = e
	}
	var strays []*entry
	for path, name := range p.strays {
		if info, err := os.Stat(path); err != nil || p.listed[path] != nil {
			delete(p.strays, path)
		} else {
			p.listed[path] = newEntry(path, name, info)
			strays = append(strays, p.listed[path])
		}
	}
	return append(strays, listing...)
}

// check finds the files that no longer have the bytes of their position, and all those, these
// included, whose bytes are unknown.
func (p *plan) check(ctx context.Context, listing []*entry) (changed, unknown []*entry, err error) {
	var doubtful []*entry
	for _, e := range listing {
		position, m := p.positions[e.path], p.known[e.path]
		switch at, stamp := identityOf(position); {
		case position.Offset < 0 || at.offset > 0 && (stamp == e.stamp || m != nil && m.matched == e.stamp):
			p.holds[e.path] = true
		case at.offset > 0:
			doubtful = append(doubtful, e)
			p.memo(e.path)
		case !p.finished(e):
			unknown = append(unknown, e)
		}
	}
	holds := make([]bool, len(doubtful))
	err = each(ctx, doubtful, func(ctx context.Context, i int) (err error) {
		holds[i], err = p.verify(ctx, doubtful[i], p.known[doubtful[i].path])
		return err
	})
	for i, e := range doubtful {
		if p.holds[e.path] = holds[i]; !holds[i] {
			changed, unknown = append(changed, e), append(unknown, e)
		}
	}
	return changed, unknown, err
}

// sharesInode reports whether one of the files is also listed under a name whose position it holds.
func (p *plan) sharesInode(entries []*entry) bool {
	inodes := map[uint64]bool{}
	for _, e := range entries {
		inodes[e.inode] = e.inode != 0
	}
	for split, holds := range p.holds {
		if holds && inodes[p.listed[split].inode] {
			return true
		}
	}
	return false
}

// verify reports whether a file begins with the bytes of its position.
func (p *plan) verify(ctx context.Context, e *entry, m *memo) (bool, error) {
	f, err := p.open(ctx, e)
	if err != nil {
		return false, err
	}
	defer f.release()
	at, stamp := identityOf(p.positions[e.path])
	var before []byte
	var ok bool
	if at.head == wholeFile {
		var whole mark
		whole, _, err = f.edges()
		ok = whole.sameBytes(at)
	} else {
		before, ok, err = f.resume(ctx, at, stamp, m.seen)
	}
	if ok && err == nil {
		m.matched, m.seen = f.stamp, trailOf(f.inode, before)
		if p.positions[e.path].Done && f.isPlain() && f.size == at.offset {
			m.read = f.stamp // only touched
		}
	}
	return ok, err
}

// hasLeft reports whether a split's bytes are no longer at its path.
func (p *plan) hasLeft(ctx context.Context, split string) (bool, error) {
	if holds, checked := p.holds[split]; checked {
		// A listing is not taken at one instant: it may show a file both before and after a rename.
		if e := p.listed[split]; holds && e != nil && !e.remote() {
			if info, err := os.Stat(split); err != nil || inodeOf(info) != e.inode || info.Size() < e.size {
				return false, errReplaced
			}
		}
		return !holds, nil
	}
	if storage.IsS3(split) && !slices.ContainsFunc(p.places, place.remote) {
		return false, nil // this run knows no store to ask, and a download is a copy
	}
	e, err := p.stat(ctx, split)
	holds := false
	if err == nil {
		if _, stamp := identityOf(p.positions[split]); stamp == e.stamp {
			holds = true
		} else {
			holds, err = p.verify(ctx, e, p.memo(split))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("see whether %s was moved or copied: %w", split, err)
	}
	p.holds[split] = holds
	return !holds, nil
}

// stat finds a stored split that is not in the listing.
func (p *plan) stat(ctx context.Context, split string) (*entry, error) {
	if slices.ContainsFunc(p.places, func(in place) bool { return in.remote() && in.covers(split) }) {
		return nil, fs.ErrNotExist
	}
	handle, err := p.store.FS(ctx).Open(split)
	if err != nil {
		return nil, err
	}
	defer func() { _ = handle.Close() }()
	info, err := handle.Stat()
	if err != nil {
		return nil, err
	}
	// A link now stands where the bytes were, and they are known by where it leads.
	if resolved, err := resolve(split); err == nil && resolved != split || info.IsDir() {
		return nil, fs.ErrNotExist
	}
	return newEntry(split, split, info), nil
}

// findHeirs gives each file the position, if there is one, whose bytes it begins with and which
// have left their own path. Of several it takes the one that is furthest on.
func (p *plan) findHeirs(ctx context.Context, entries []*entry) error {
	matches := make([]match, len(entries))
	err := each(ctx, entries, func(ctx context.Context, i int) (err error) {
		matches[i], err = p.index.match(ctx, p.Source, entries[i])
		return err
	})
	if err != nil {
		return err
	}
	for i, e := range entries {
		for _, key := range slices.Backward(matches[i].marks) {
			// A split that is claimed, or has not left, is of no use to any other file either.
			for splits := p.index.splits[key]; len(splits) > 0 && p.heirs[e.path] == ""; splits = splits[1:] {
				left, err := p.hasLeft(ctx, splits[0])
				if err != nil {
					return err
				}
				if p.index.splits[key] = splits[1:]; left {
					p.heirs[e.path], p.claimed[splits[0]] = splits[0], true
				}
			}
		}
		if p.opts.Follow && !e.remote() && matches[i].alike && p.heirs[e.path] == "" {
			m := p.memo(e.path)
			if m.appeared.IsZero() {
				m.appeared = time.Now()
			}
			p.waiting[e.path] = time.Since(m.appeared) < copyPause
		}
	}
	return nil
}

// searchBeside looks for the old bytes of changed files among their neighbours that are not part of
// the input, as app.log.1 is not when the input is app.log.
func (p *plan) searchBeside(ctx context.Context, changed []*entry) (found []*entry, err error) {
	searched := map[string]bool{}
	for _, e := range changed {
		folder := path.Dir(e.path)
		if p.claimed[e.path] || e.remote() || searched[folder] {
			continue
		}
		searched[folder] = true
		children, err := os.ReadDir(folder)
		if err != nil {
			return nil, fmt.Errorf("look for the old content of %s: %w", e.name, err)
		}
		var neighbours []*entry
		for _, child := range children {
			info, err := child.Info()
			beside := path.Join(folder, child.Name())
			if err != nil || !info.Mode().IsRegular() || p.listed[beside] != nil || !isReadable(beside) {
				continue
			}
			vacant := p.positions[beside].Offset == 0
			if p.positions[beside].Fingerprint != "" {
				if vacant, err = p.hasLeft(ctx, beside); err != nil {
					return nil, err
				}
			}
			if vacant {
				neighbours = append(neighbours, newEntry(beside, beside, info))
			}
		}
		if err := p.findHeirs(ctx, neighbours); err != nil {
			return nil, err
		}
		for _, n := range neighbours {
			if old := p.listed[p.heirs[n.path]]; old != nil {
				n.name = old.name
				found = append(found, n)
			} else if p.heirs[n.path] != "" { // it was never part of this input, so it is not read
				p.listed[n.path] = n
			}
		}
	}
	for _, e := range found {
		p.listed[e.path], p.strays[e.path] = e, e.name
	}
	return found, nil
}

func isReadable(path string) bool {
	f, err := os.Open(path)
	return err == nil && f.Close() == nil
}

// stopFor stops the run for changed files whose old bytes are nowhere. It lets pass those that a
// rotation has pushed off its end: a stray, or a finished file whose path a moved one has taken.
func (p *plan) stopFor(changed []*entry) error {
	var lost []string
	for _, e := range changed {
		_, stray := p.strays[e.path]
		if !p.claimed[e.path] && !stray && (p.heirs[e.path] == "" || !p.positions[e.path].Done) {
			lost = append(lost, e.path)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	cause, them := lost[0]+" has", "it"
	if len(lost) > 1 {
		cause, them = fmt.Sprintf("%s and %d more files have", lost[0], len(lost)-1), "them"
	}
	return &stream.StopError{
		Cause:     fmt.Sprintf("%s changed: what was loaded from %s is no longer there, nor in any other file (to replace the table's rows, use --overwrite)", cause, them),
		ReadAgain: "load all of the new content, beside the rows of the old",
		Skip:      "leave out the present content, and load only what is appended to it",
		Splits:    lost,
	}
}

// moves hands each position to its heir, and forgets it where it was.
func (p *plan) moves(changed []*entry) (moves []stream.Move) {
	to := stream.Positions{}
	for _, e := range changed {
		to[e.path] = stream.Position{}
		if _, stray := p.strays[e.path]; stray && p.heirs[e.path] == "" {
			delete(p.strays, e.path)
			p.waiting[e.path] = true
		}
	}
	for _, split := range p.heirs {
		to[split] = stream.Position{}
	}
	for heir, split := range p.heirs {
		e, old := p.listed[heir], p.positions[split]
		at, _ := identityOf(old)
		to[heir] = at.position(e.stamp, old.Done && (at.head == wholeFile || at.offset == e.size))
		if old.Offset == 0 {
			to[heir] = stream.Position{Fingerprint: to[heir].Fingerprint, Read: old.Read}
		}
	}
	for _, split := range slices.Sorted(maps.Keys(to)) {
		delete(p.known, split)
		moves = append(moves, stream.Move{Split: split, From: p.positions[split], To: to[split]})
	}
	if len(p.heirs) > 0 {
		heir := slices.Min(slices.Collect(maps.Keys(p.heirs)))
		slog.Info("files have moved; going on where they were left", "files", len(p.heirs), "from", p.heirs[heir], "to", heir)
	}
	return moves
}

// covers reports whether the listing of a place in S3 would hold an object, if it existed.
func (p place) covers(object string) bool {
	relative, within := strings.CutPrefix(object, strings.TrimSuffix(p.base, "/")+"/")
	return within && (&walk{place: p}).matches(relative)
}
