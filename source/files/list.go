package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/ingest-dev/ingest/decode"
	"github.com/ingest-dev/ingest/storage"
	"github.com/ingest-dev/ingest/stream"
)

// A place is one value of --from.
type place struct {
	from string
	// base is the file or folder, as typed, that comes before the first wildcard. pattern is the rest.
	base, pattern string
}

// An entry is a file as it was listed.
type entry struct {
	// path is the split. name is the way there as the user typed it, which tells the format and the
	// key=value folders.
	path, name string
	size       int64
	// inode is 0 where there is none.
	inode uint64
	// stamp changes whenever the file does.
	stamp uint64
}

func newEntry(path, name string, info fs.FileInfo) *entry {
	return &entry{path: path, name: name, size: info.Size(), inode: inodeOf(info), stamp: stampOf(info)}
}

func (e *entry) remote() bool { return storage.IsS3(e.path) }

func (p place) remote() bool { return storage.IsS3(p.base) }

func parsePlace(from string) (place, error) {
	p := place{from: from, base: filepath.ToSlash(storage.LocalPath(from))}
	if storage.IsS3(from) {
		_, rest, _ := strings.Cut(from, "://")
		p.base = "s3://" + rest
	} else if _, err := os.Stat(p.base); err == nil {
		return p, nil // a name may hold brackets
	} else if strings.Contains(p.base, "://") {
		return p, stream.Usagef("--from cannot read %s:// addresses; give a path, s3://, kafka://, or pipe the data to --from -", strings.Split(from, "://")[0])
	}
	for at := 0; ; {
		wild := strings.IndexAny(p.base[at:], "*?[{")
		if wild < 0 {
			return p, nil
		}
		at += wild
		folder, _, inFolder := strings.Cut(p.base[at:], "/")
		if _, err := os.Stat(p.base[:at+len(folder)]); inFolder && err == nil {
			at += len(folder)
			continue
		}
		cut := strings.LastIndex(p.base[:at], "/") + 1
		p.base, p.pattern = p.base[:cut], strings.TrimSuffix(p.base[cut:], "/")
		if p.base == "s3://" || !doublestar.ValidatePattern(p.pattern) {
			return p, stream.Usagef("--from %s is neither a file nor a valid glob; check its spelling and brackets", from)
		}
		return p, nil
	}
}

// folderPrefix gives what the splits within a folder begin with.
func folderPrefix(folder string) string {
	if _, rest, _ := strings.Cut(folder, "://"); storage.IsS3(folder) {
		return "s3://" + strings.TrimSuffix(rest, "/") + "/"
	}
	folder = storage.LocalPath(folder)
	path, err := resolve(folder)
	if err != nil && filepath.Dir(folder) != folder { // it is made later
		return folderPrefix(filepath.Dir(filepath.Clean(folder))) + filepath.Base(folder) + "/"
	}
	return strings.TrimSuffix(path, "/") + "/"
}

func resolve(name string) (string, error) {
	path, err := filepath.Abs(name)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	return filepath.ToSlash(path), err
}

// list finds the files, in path order. With first, a place without any is a mistake, unless it is
// followed and could fill.
func (s *Source) list(ctx context.Context, first bool) ([]*entry, error) {
	var all []*entry
	for _, p := range s.places {
		w := walk{place: p, exclude: s.exclude, visited: map[string]bool{}}
		var err error
		if p.remote() {
			err = w.bucket(s.store.FS(ctx))
		} else {
			err = w.disk(ctx)
		}
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && first:
			return nil, stream.Usagef("--from %s: there is no such file or folder; check the path", p.from)
		case err != nil && !missing:
			return nil, fmt.Errorf("list %s: %w", p.from, err)
		case len(w.found) == 0 && first && !s.opts.Follow:
			return nil, stream.Usagef("--from %s matches no file; check the path, or wait for files with --follow", p.from)
		}
		all = append(all, w.found...)
	}
	slices.SortStableFunc(all, func(a, b *entry) int { return strings.Compare(a.path, b.path) })
	return slices.CompactFunc(all, func(a, b *entry) bool { return a.path == b.path }), nil
}

// A walk gathers the files of one place.
type walk struct {
	place
	exclude []string
	visited map[string]bool
	found   []*entry
}

// excluded reports whether a path is in an excluded folder that the place itself is not in.
func (w *walk) excluded(root, path string) bool {
	return slices.ContainsFunc(w.exclude, func(folder string) bool {
		return strings.HasPrefix(path, folder) && !strings.HasPrefix(root+"/", folder)
	})
}

// hidden reports whether a name is one that tools leave beside data, such as .crc files, _SUCCESS
// and _temporary. A pattern that spells out the first character finds it all the same.
func (w *walk) hidden(name string, isFolder bool) bool {
	if name == "" || name[0] != '.' && name[0] != '_' || strings.Contains("/"+w.pattern, "/"+name[:1]) {
		return false
	}
	if isFolder {
		return name[0] == '.' || !strings.Contains(name, "=")
	}
	return name[0] == '.' || decode.FormatByName(name) == ""
}

// matches reports whether the pattern names a file, or a folder that it is in.
func (w *walk) matches(relative string) bool {
	return w.pattern == "" || doublestar.MatchUnvalidated(w.pattern, relative) || doublestar.MatchUnvalidated(w.pattern+"/*/**", relative)
}

// mayHold reports whether anything within a folder can match.
func (w *walk) mayHold(relative string) bool {
	parts := strings.Split(w.pattern, "/")
	for i, name := range strings.Split(relative, "/") {
		if w.pattern == "" || i >= len(parts) || strings.Contains(parts[i], "**") || strings.Contains(parts[i], "{") {
			break
		}
		if !doublestar.MatchUnvalidated(parts[i], name) {
			return false
		}
	}
	return true
}

func (w *walk) disk(ctx context.Context) error {
	root, err := resolve(w.base)
	if err != nil {
		return err
	}
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		w.found = append(w.found, newEntry(root, w.base, info))
		return nil
	}
	return w.folder(ctx, root, root, "")
}

func (w *walk) folder(ctx context.Context, root, folder, relative string) error {
	if w.visited[folder] || w.excluded(root, folder+"/") {
		return nil
	}
	w.visited[folder] = true
	children, err := os.ReadDir(folder)
	for i := 0; err == nil && i < len(children); i++ {
		err = w.child(ctx, root, strings.TrimSuffix(folder, "/")+"/"+children[i].Name(), relative+children[i].Name(), children[i])
		if errors.Is(err, fs.ErrNotExist) { // gone since it was listed, or a link to nothing
			err = nil
		}
	}
	return errors.Join(err, ctx.Err())
}

func (w *walk) child(ctx context.Context, root, path, relative string, child fs.DirEntry) (err error) {
	if child.Type().IsRegular() && !w.matches(relative) {
		return nil
	}
	if child.Type()&fs.ModeSymlink != 0 {
		if path, err = resolve(path); err != nil {
			return err
		}
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || w.hidden(child.Name(), info.IsDir()):
		return err
	case info.IsDir() && w.mayHold(relative):
		return w.folder(ctx, root, path, relative+"/")
	case info.Mode().IsRegular() && (child.Type().IsRegular() || w.matches(relative)):
		w.found = append(w.found, newEntry(path, filepath.Join(w.base, relative), info))
	}
	return nil
}

// bucket takes the place for an object, and else for a folder. Asked for a folder's name, S3 may deny
// the request, or give the empty object with which some tools mark a folder.
func (w *walk) bucket(store storage.FS) error {
	literal := w.base + w.pattern
	if strings.HasSuffix(literal, "/") || strings.Count(literal, "/") <= 2 || strings.Contains(literal, "*") {
		return w.prefix(store)
	}
	object, err := store.Open(literal)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return w.prefix(store)
	case storage.IsDenied(err):
		if w.prefix(store) == nil && len(w.found) > 0 {
			return nil
		}
		return err
	case err != nil:
		return err
	}
	info, err := object.Stat()
	if err = errors.Join(err, object.Close()); err != nil {
		return err
	}
	if info.Size() == 0 {
		if err := w.prefix(store); len(w.found) > 0 || err != nil && !storage.IsDenied(err) {
			return err
		}
	}
	w.found = append(w.found, newEntry(literal, literal, info))
	return nil
}

func (w *walk) prefix(store storage.FS) error {
	root := strings.TrimSuffix(w.base, "/")
	return store.WalkDir(root, func(path string, object fs.DirEntry, err error) error {
		relative := strings.TrimPrefix(path, root+"/")
		if err != nil || w.excluded(root, path) || !w.matches(relative) {
			return err
		}
		names := strings.Split(relative, "/")
		for i, name := range names {
			if w.hidden(name, i < len(names)-1) || strings.HasSuffix(name, "_$folder$") {
				return nil
			}
		}
		info, err := object.Info()
		if err == nil {
			w.found = append(w.found, newEntry(path, path, info))
		}
		return err
	})
}

// constantsOf reads the key=value folders of a name, as Hive and Spark write them.
func constantsOf(name string) (constants []stream.Constant) {
	if !strings.Contains(name, "=") {
		return nil
	}
	folders := strings.Split(filepath.ToSlash(name), "/")
	for _, folder := range folders[:len(folders)-1] {
		key, value, ok := strings.Cut(folder, "=")
		if !ok || key == "" {
			continue
		}
		k := stream.Constant{Name: unescape(key), Value: unescape(value), Null: value == "" || value == "__HIVE_DEFAULT_PARTITION__"}
		constants = slices.DeleteFunc(constants, func(outer stream.Constant) bool { return strings.EqualFold(outer.Name, k.Name) })
		constants = append(constants, k)
	}
	return constants
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
