package maintain

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/checkpoint"
	"github.com/ingest-dev/ingest/storage"
)

const (
	// OrphanAge is the age from which a file that the table does not reach is deleted.
	OrphanAge = 3 * 24 * time.Hour
	// LeastOrphanAge leaves a file that is about to be committed an hour for its commit to arrive.
	LeastOrphanAge = checkpoint.MaxFileAge + time.Hour
)

// swept are the folders of a table's location in which writers leave files.
var swept = []string{"data", "metadata", "_ingest"}

type stray struct {
	path     string
	size     int64
	modified time.Time
}

func (k *Keeper) sweep(ctx context.Context, head *checkpoint.Head, age time.Duration, o *Outcome) error {
	tbl := head.Table
	if !mayDelete(tbl) {
		return nil
	}
	_, used, err := k.inUse(ctx)
	if err != nil {
		return err
	}
	files, err := storageOf(ctx, tbl)
	if err != nil {
		return err
	}
	strays, metadata, err := listStrays(files, tbl.Location(), used, time.Now().Add(-age))
	if err != nil || len(strays) == 0 {
		return err
	}
	if !k.DryRun {
		now, err := storeTime(files, tbl.Location())
		if err != nil {
			return err
		}
		strays = slices.DeleteFunc(strays, func(s stray) bool { return s.modified.After(now.Add(-age)) })
	}
	theirs, err := k.neighbours(ctx, tbl, files, metadata)
	if err != nil {
		return err
	}
	// Pending rejects move from the one table to the other, so this is read before the table itself.
	pending, err := k.pendingRejects(ctx, tbl)
	if err != nil {
		return err
	}
	if tbl, used, err = k.inUse(ctx); err != nil || !mayDelete(tbl) {
		return err
	}
	k.reach.keepOnly(tbl)
	used.add(pending...)
	var orphans []string
	var bytes int64
	for _, s := range strays {
		if !used.has(s.path) && !slices.ContainsFunc(theirs, func(folder string) bool { return within(s.path, folder) }) {
			orphans, bytes = append(orphans, s.path), bytes+s.size
			slog.Debug("an orphan", "file", s.path)
		}
	}
	if !k.DryRun {
		err = remove(ctx, tbl, orphans)
	}
	if err == nil && len(orphans) > 0 {
		o.Files, o.Summary = len(orphans), fmt.Sprintf("%s (%s) deleted", counted(len(orphans), "orphan file"), humanize.IBytes(uint64(bytes)))
	}
	return err
}

func storageOf(ctx context.Context, tbl *table.Table) (storage.FS, error) {
	files, err := tbl.FS(ctx)
	if listable, ok := files.(storage.FS); ok || err != nil {
		return listable, err
	}
	return nil, errors.New("its storage cannot be listed")
}

// listStrays finds the old files that are not in use, and the metadata files of any age that are not.
func listStrays(files storage.FS, location string, used names, before time.Time) (strays []stray, metadata []string, err error) {
	visit := func(location string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || used.has(location) {
			return unlessMissing(err)
		}
		base := entry.Name()
		if strings.HasSuffix(strings.TrimSuffix(base, ".gz"), ".metadata.json") {
			metadata = append(metadata, location)
		}
		if strings.HasPrefix(base, ".") || strings.HasPrefix(base, "_") || base == "version-hint.text" {
			return nil
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().Before(before) {
			strays = append(strays, stray{location, info.Size(), info.ModTime()})
		}
		return unlessMissing(err)
	}
	for _, folder := range swept {
		if err := files.WalkDir(strings.TrimRight(location, "/")+"/"+folder, visit); err != nil {
			return nil, nil, err
		}
	}
	return strays, metadata, nil
}

// storeTime reads the clock that stamps the files, in case this machine's is ahead.
func storeTime(files storage.FS, location string) (time.Time, error) {
	probe := strings.TrimRight(location, "/") + "/metadata/" + uuid.NewString() + ".clock"
	if err := files.WriteFile(probe, []byte{0}); err != nil {
		return time.Time{}, err
	}
	file, err := files.Open(probe)
	if err != nil {
		return time.Time{}, err
	}
	info, err := file.Stat()
	if err = errors.Join(err, file.Close(), files.Remove(probe)); err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// pendingRejects are the files that were written for a rejects table, and that only its main table names so far.
func (k *Keeper) pendingRejects(ctx context.Context, tbl *table.Table) ([]string, error) {
	id := slices.Clone(tbl.Identifier())
	main, isRejects := strings.CutSuffix(id[len(id)-1], k.RejectsSuffix)
	if !isRejects || main == "" {
		return nil, nil
	}
	id[len(id)-1] = main
	owner, err := k.catalog.Load(ctx, id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return checkpoint.HeldFiles(owner)
}

// neighbours gives the folders in which other tables may have files. It finds them by their metadata
// files, whichever catalog they are in, and asks this catalog for those that keep only data here.
func (k *Keeper) neighbours(ctx context.Context, tbl *table.Table, files storage.FS, metadata []string) ([]string, error) {
	found := make([][]string, len(metadata))
	err := forEach(ctx, len(metadata), func(i int) error {
		id, err := tableUUID(files, metadata[i])
		if err == nil && id != "" && !strings.EqualFold(id, tbl.Metadata().TableUUID().String()) {
			folder, _, _ := strings.CutLast(metadata[i], "/")
			if path.Base(folder) == "metadata" {
				folder = strings.TrimSuffix(folder, "/metadata")
			}
			found[i] = []string{folder}
		}
		return unlessMissing(err)
	})
	if err != nil {
		return nil, err
	}
	ids, err := k.catalog.Tables(ctx)
	if err != nil {
		return nil, fmt.Errorf("look for tables that share its folder: %w", err)
	}
	listed := make([][]string, len(ids))
	err = forEach(ctx, len(ids), func(i int) error {
		if slices.Equal(ids[i], tbl.Identifier()) {
			return nil
		}
		// One that we may not load still shows by its metadata files.
		other, err := k.catalog.Load(ctx, ids[i])
		if catalog.IsOutage(err) {
			return err
		}
		if err == nil {
			listed[i] = foldersNear(other, tbl.Location())
		}
		return nil
	})
	theirs := slices.Concat(append(found, listed...)...)
	slices.Sort(theirs)
	if slices.ContainsFunc(theirs, func(folder string) bool { return within(tbl.Location(), folder) }) {
		slog.Warn("orphan files are left alone, since another table has files at this table's location", "table", k.branch.String(), "location", tbl.Location())
	}
	return slices.Compact(theirs), err
}

// foldersNear narrows the location of a table that a location is nested in to the folders that it writes to.
func foldersNear(other *table.Table, location string) []string {
	all := folders(other)
	if root := all[0]; within(location, root) && !within(root, location) {
		all = all[1:]
		for _, folder := range swept {
			all = append(all, root+"/"+folder)
		}
	}
	return all
}

// tableUUID reads as little of a metadata file as it can. It gives "" for one that a crash left unfinished.
func tableUUID(files iceio.IO, location string) (string, error) {
	file, err := files.Open(location)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	source := &watched{Reader: file}
	buffered := bufio.NewReader(source)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if text, err = gzip.NewReader(buffered); err != nil {
			return "", source.err
		}
	}
	decoder := json.NewDecoder(text)
	for _, err = decoder.Token(); err == nil && decoder.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if err == nil && key == "table-uuid" {
			return strings.Trim(string(value), `"`), nil
		}
	}
	return "", source.err
}

// watched tells a failure to read from content that makes no sense.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}
